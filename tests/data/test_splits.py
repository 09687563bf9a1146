from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unhorse import UnhorseError
from unhorse.data.examples import Examples
from unhorse.data.splits import overlap, split


def examples(**counts):
    rows = [(f"{label} {index}", label) for label, count in counts.items() for index in range(count)]
    return Examples(*map(list, zip(*rows, strict=True)))


def test_a_fifth_is_test_and_a_tenth_of_the_rest_dev_in_every_class():
    splits = split(examples(a=500, b=100, c=3), None, None, seed=0)
    assert splits.test.class_counts() == {"a": 100, "b": 20, "c": 1}
    assert splits.dev.class_counts() == {"a": 40, "b": 8, "c": 1}
    assert splits.train.class_counts() == {"a": 360, "b": 72, "c": 1}


def test_the_seed_decides_and_the_row_order_does_not():
    data = examples(a=50, b=50)
    assert split(data, None, None, 1) == split(data.take(reversed(range(100))), None, None, 1)
    assert set(split(data, None, None, 1).test.texts) != set(split(data, None, None, 2).test.texts)


@given(
    st.lists(st.tuples(st.integers(0, 15), st.sampled_from(["", " ", "<br>"]), st.sampled_from("ab"))),
    st.integers(0, 9),
)
def test_duplicates_never_straddle_and_no_row_is_lost(extra, seed):
    base = examples(a=3, b=3)
    texts = base.texts + [(f"Text {n}" if tail else f"text {n}") + tail for n, tail, _ in extra]
    splits = split(Examples(texts, base.labels + [label for *_, label in extra]), None, None, seed)
    parts = [splits.train, splits.dev, splits.test]
    assert Counter(text for part in parts for text in part.texts) == Counter(texts)
    seen = [{text.lower().removesuffix("<br>").strip() for text in part.texts} for part in parts]
    assert sum(map(len, seen)) == len(set().union(*seen))
    assert all(set(part.labels) == {"a", "b"} for part in parts)


def test_a_much_repeated_text_does_not_swamp_the_test_rows():
    base = examples(a=50, b=50)
    data = Examples(base.texts + ["ok"] * 100, base.labels + ["a"] * 100)
    assert {len(split(data, None, None, seed).test) for seed in range(10)} == {40}


def test_given_files_are_used_whole_and_their_overlap_counted():
    test = Examples(["A  1", "new"], ["a", "b"])
    splits = split(examples(a=10, b=10), None, test, 0)
    assert (splits.test, len(splits.train), overlap(test, splits.train, splits.dev)) == (test, 18, 1)


@pytest.mark.parametrize(
    ("data", "test", "message"),
    [
        (examples(a=9), None, "Every row has the label 'a'"),
        (examples(a=9, rare=2), None, "class 'rare'.*at least 3"),
        (Examples(["x", "y", "z", "s", "S", "s "], list("aaabbb")), None, "class 'b'"),
        (examples(a=9, b=9), examples(c=1), "`test` data has labels.*'c'"),
    ],
)
def test_what_cannot_be_split_is_refused(data, test, message):
    with pytest.raises(UnhorseError, match=message):
        split(data, None, test, 0)
