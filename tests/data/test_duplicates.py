import random
import string
from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from unhorse.data.duplicates import groups_of, numbered

SHORT = "The soup was cold"
LONG = "We waited an hour for a table by the window, and when the soup came at last it was cold and salty"


def prose(draw, words):
    return ["".join(draw.choices(string.ascii_lowercase, k=4)) for _ in range(words)]


@pytest.mark.parametrize(
    ("text", "copy"),
    [
        *(
            (SHORT, SHORT + end)
            for end in (".", "!!", "…", " RT", " https://t.co/a1B2", " bit.ly/x9", "\u200b")
        ),
        (SHORT, f"RT @ann_1: “{SHORT.upper()}”"),
        (SHORT, f"Fwd: Re: > {SHORT}"),
        (SHORT, f"--- Forwarded message ---\nFrom: Ann\nDate: Monday\nSubject: Dinner\n\n{SHORT}"),
        ("The soup was cold again today", "The soup was cold again today #news"),
        ("The soup was cold again today", "The soup was cold again today. Sent from my phone"),
        ("Your code is 482913", "Your code is 100277"),
        (
            "Dear Ann, your parcel is waiting at the depot until Friday",
            "Dear Bob, your parcel is waiting at the depot until Friday",
        ),
        (LONG, LONG.replace("hour", "huor").replace("salty", "sweet")),
        (
            LONG,
            f"Forwarded message\nFrom: ann@example.com\nSubject: dinner\n\n{LONG}\n\nSent from my phone",
        ),
        (
            "我们等了一个小时才有桌子，汤上来的时候已经凉了",
            "我们等了两个小时才有桌子，汤上来的时候已经凉了。",
        ),
    ],
)
def test_a_copy_shares_its_texts_group(text, copy):
    assert groups_of([text, "Another text", copy], ["a"] * 3).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "texts",
    [
        ("good film", "not good film"),
        ("I really liked this film", "I really hated this film"),
        ("rated 1/10", "rated 9/10"),
        ("see you :)", "see you :("),
        ("wow 👍", "wow 👎"),
        ("好看", "不好看"),
        ("http://one.example/a", "http://two.example/b"),
        ("!!!", "???"),
        ("dog bites man", "man bites dog"),
    ],
)
def test_short_texts_that_differ_stay_apart(texts):
    assert groups_of(texts).tolist() == [0, 1]


def test_another_label_sets_apart_a_minimal_pair_but_not_a_long_copy():
    pair = "I do think that this film is worth your time", "I do not think that this film is worth your time"
    assert groups_of([*pair, LONG, f"{LONG} again"], list("abab")).tolist() == [0, 1, 2, 2]


def test_it_finds_what_comparing_all_pairs_does_in_any_order():
    draw, texts = random.Random(0), []
    for _ in range(80):
        words = prose(draw, draw.randint(20, 60))
        for rate in (0, 0.05, 0.1, 0.3):
            texts.append([prose(draw, 1)[0] if draw.random() < rate else word for word in words])
    sets, linked = [set(pairwise(["", *words, ""])) for words in texts], np.eye(len(texts))
    for (i, one), (j, other) in combinations(enumerate(sets), 2):
        linked[i, j] = len(one & other) >= 0.75 * len(one)
    expected = numbered(connected_components(linked, directed=False)[1].tolist())
    assert 100 < expected.max() < 250
    assert groups_of([" ".join(words) for words in texts]).tolist() == expected.tolist()
    backwards = groups_of([" ".join(words) for words in reversed(texts)])
    assert numbered(backwards[::-1].tolist()).tolist() == expected.tolist()


def test_named_groups_join_through_copies_and_an_empty_name_joins_nothing():
    texts, authors = ["a", "b", "b!", "c", "d", "e"], ["ann", "ann", "bob", "bob", "", ""]
    assert groups_of(texts, named=authors).tolist() == [0, 0, 0, 0, 1, 2]


def test_a_footer_under_every_text_makes_no_copies():
    draw = random.Random(0)
    footer, bodies = prose(draw, 60), [prose(draw, 9) for _ in range(40)]
    texts = [" ".join(body + footer) for body in [*bodies, [*bodies[0], "again"], []]]
    assert groups_of(texts, ["a", "b"] * 21).tolist() == [*range(40), 0, 40]
