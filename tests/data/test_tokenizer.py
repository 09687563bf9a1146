from collections import Counter
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from words import dropping_markup

from unhorse.text.subwords import Subwords
from unhorse.text.texts import Pair
from unhorse.text.tokenizer import UNKNOWN, Tokenizer


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Good.<br /><br/>Isn’t it?", "good . isn't it ?"),
        ('<a href="x">Tom &amp; Jerry</a>', '< a href = " x " > tom & jerry'),
        ("a<BR / ><!-- --><p>it&apos;s<b></b>", "a it's"),
        ("<!--you won--><o:prize>", "< ! - - you won - - > < o : prize >"),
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
    assert [ids.tolist() for ids in sequences] == [[UNKNOWN] * 3, [UNKNOWN], [2, UNKNOWN]]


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


PIECES = ["word ", "it's", "好", "&amp;", "e\u0301", "<", ">", "\n" * 900, '<a href="' + "x y " * 900 + '">']


@given(
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=6),
    st.integers(1, 40),
    st.booleans(),
    st.booleans(),
)
def test_the_first_tokens_of_a_long_text_are_those_of_reading_all_of_it(pieces, count, paired, stored):
    text = "".join(pieces) * (1 + 9000 // len("".join(pieces)))
    text, tokenizer = Pair("a b", text) if paired else text, Tokenizer.fit(PIECES)
    tokenizer = dropping_markup(tokenizer) if stored else tokenizer
    ids = tokenizer.backend.encode(text).ids
    assert tokenizer.encode([text], count)[0].tolist() == (ids[:count] or [UNKNOWN])
    assert tokenizer.longer_than([text], count) == (len(ids) > count)
    assert tokenizer.locate(text, count) == [w for w in tokenizer.locate(text) if w.tokens.start < count]


class Watched:
    """Wraps a tokenizer's backend, and keeps the length of the longest text that it is given."""

    def __init__(self, backend):
        self.backend, self.longest = backend, 0

    def __getattr__(self, name):
        found = getattr(self.backend, name)
        return partial(self.call, found) if name.startswith("encode") else found

    def __call__(self, given, **options):
        return self.call(self.backend, given, **options)

    def call(self, method, given, **options):
        texts = [given] if isinstance(given, str) else given
        self.longest = max(self.longest, *(len("".join(text)) for text in texts))
        return method(given, **options)


@pytest.mark.parametrize(
    "text", ["fine film " * 50_000, "好" * 500_000, Pair("a," * 250_000, "b " * 250_000)], ids=len
)
def test_only_the_start_of_a_huge_text_is_tokenised(text):
    tokenizer = Tokenizer(Watched(Tokenizer.of([]).backend))
    assert len(tokenizer.encode([text], 100)[0]) == len(tokenizer.locate(text, 100)) == 100
    assert tokenizer.longer_than([text], 100)
    assert tokenizer.backend.longest < 10_000


@pytest.mark.hf
@pytest.mark.parametrize("name", ["bert", "gpt2"])
def test_subwords_of_a_huge_text_come_from_the_part_that_is_read(name, tmp_path):
    import tiny
    import transformers

    backend = transformers.AutoTokenizer.from_pretrained(tiny.save_base(tmp_path, name, ["a fine film"]))
    tokenizer, text = Subwords(Watched(backend)), "A fine film, " * 3000 + "fine"
    for side in ("right", "left"):
        backend.truncation_side = side
        expected = backend(text, truncation=True, max_length=20).input_ids
        assert (tokenizer.encode([text], 20)[0] - 1).tolist() == expected
        words = tokenizer.locate(text, 20)
        assert words[0].start == 0 if side == "right" else words[-1].end == len(text)
        assert (tokenizer.backend.longest < 5000) == (side == "right")
