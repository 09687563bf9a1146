from collections import Counter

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


def test_words_are_counted_once_a_text_and_can_be_renumbered():
    texts = ["spam spam spam spam a b c", "a b c", "a b", "a"]
    whole = Tokenizer.fit(texts)
    counts = whole.texts_with(whole.encode(texts))
    assert counts == Counter(word for text in texts for word in set(text.split()))
    assert list(counts.values()) == sorted(counts.values(), reverse=True)
    assert Tokenizer.of(["b", "a"]).ids_of(["a", "b", "z"]).tolist() == [3, 2, 1]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(
                [
                    "Hi",
                    "İz",
                    "naïve",
                    "cafe\u0301",
                    "\u1112\u1161\u11ab",
                    "ｶﾞ",
                    "ﬁn",
                    "😀",
                    "&amp;",
                    "it&#x27;s",
                    "it’s",
                ]
            ),
            st.sampled_from([" ", "<br />", "\n\t", "&nbsp;"]),
        )
    )
)
def test_spans_point_at_the_users_own_characters(pieces):
    text = "".join(word + gap for word, gap in pieces)
    assert [text[word.start : word.end] for word in Tokenizer.of([]).locate(text, 999)] == [
        word for word, _ in pieces
    ]
