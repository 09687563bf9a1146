import pytest
from hypothesis import given
from hypothesis import strategies as st

from unhorse.data.tokenizer import UNKNOWN, Tokenizer


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Good.<br /><br/>Isn’t it?", "good . isn't it ?"),
        ('<a href="x.html">Tom &amp; Jerry</a>', "tom & jerry"),
        ('a<br / ><!-- c --><o:p><a href = "x">it&apos;s', "a it's"),
        ("3 <b and c> 2", "3 < b and c > 2"),
        ("Cafe\u0301 CAFÉ\x85ok\x08", "café café ok"),
        ("好电影 ok हिन्दी", "好 电 影 ok हिन्दी"),
    ],
)
def test_tokens(text, tokens):
    tokenizer = Tokenizer.fit([text])
    assert [tokenizer.words[index] for index in tokenizer.encode([text])[0]] == tokens.split()


def test_no_text_can_spell_padding_or_be_empty():
    sequences = Tokenizer.fit(["a"]).encode(["<pad>", "", "a b"])
    assert [ids.tolist() for ids in sequences] == [[UNKNOWN], [UNKNOWN], [2, UNKNOWN]]


def test_narrowing_counts_texts_and_agrees_with_encoding_afresh():
    texts = ["spam spam spam spam a b c", "a b c", "a b", "a"]
    whole = Tokenizer.fit(texts)
    assert whole.narrowed(whole.encode(texts), min_texts=2, size=9)[0].words[2:] == ["a", "b", "c"]
    narrow, renumber = whole.narrowed(whole.encode(texts), min_texts=2, size=2)
    assert (
        renumber[whole.encode(texts)[0]].tolist() == narrow.encode(texts)[0].tolist() == [1, 1, 1, 1, 2, 3, 1]
    )


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["Hi", "İz", "naïve", "ﬁn", "😀", "&amp;", "it&#x27;s", "it’s"]),
            st.sampled_from([" ", "<br />", "\n\t", "&nbsp;"]),
        )
    )
)
def test_spans_point_at_the_users_own_characters(pieces):
    text = "".join(word + gap for word, gap in pieces)
    assert [text[start:end] for start, end in Tokenizer.of([]).spans(text)] == [word for word, _ in pieces]
