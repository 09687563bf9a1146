import pytest

from unhorse.text.evasions.words import letters_of, words_of


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Grüße, cafe\u0301! don't", "Grüße cafe\u0301 don t"),
        ("नमस्ते שָׁלוֹם مَجاني İyi", "नमस्ते שָׁלוֹם مَجاني İyi"),
        ("see https://example.com/free?x=win now", "see now"),
        ("see WWW.EXAMPLE.COM or shop.example.co.uk/win or bit.ly/Free now", "see or or now"),
        ("see http now", "see now"),
        ("write first.last+tag@mail.example.org or @some_one #today", "write or today"),
        ("win £1,000 or 150p on the 2nd with code AB12CD", "win or on the with code"),
        ('<a href="offer">click</a><br /> &amp; &#39; go', "click go"),
        ("a <b and c> d", "a b and c d"),
        ("first ‖ second", "first second"),
        ("home.Then well...maybe snake_case m²", "home Then well maybe snake case m"),
        ("key " + "x" * 100, "key"),
        ("", ""),
    ],
)
def test_the_words_that_may_be_disguised(text, words):
    assert [text[start:end] for start, end in words_of(text)] == words.split()


def test_a_letter_keeps_its_marks_and_a_conjunct_stays_whole():
    assert letters_of("cafe\u0301s") == ["c", "a", "f", "e\u0301", "s"]
    assert letters_of("नमस्ते") == ["न", "म", "स्ते"]
