"""No text before or after a message lowers a monotone model's harmful scores."""

from dataclasses import replace
from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from provable import AWKWARD, WHITESPACE, hostile, random_monotone
from serving import serve

import unhorse
from unhorse.models.neural import NeuralClassifier
from unhorse.text.texts import Pair

PIECES = ["win", "prize", "nn", "e", "w i n", "pr1z3", "0800", "é", "£", "가", "ガ", *WHITESPACE[:8], " "]
MODEL = random_monotone(["".join(PIECES), " ".join(PIECES[::-1]), "".join(AWKWARD), *PIECES], 3, 0)


def odds(probabilities):
    return np.log(probabilities[:, :-1] / probabilities[:, -1:])


def test_every_short_padding_of_every_short_text():
    strings = ["".join(one) for size in range(5) for one in product("ab 1", repeat=size)]
    model = random_monotone(strings, 2, 0)
    scores = dict(zip(strings, odds(model.probabilities(strings))[:, 0], strict=True))
    # Longer padding is this step over again.
    assert all(scores[text] >= max(scores[text[1:]], scores[text[:-1]]) for text in strings)
    assert len(set(scores.values())) > 100


@settings(max_examples=200)
@given(hostile(PIECES), hostile(PIECES, 8), hostile(PIECES))
def test_hostile_text_that_is_glued_on_lowers_no_score(before, message, after):
    alone, *padded = odds(
        MODEL.probabilities([message, before + message, message + after, before + message + after])
    )
    assert (np.array(padded) >= alone - 1e-5).all()


def test_no_mark_that_is_glued_on_displaces_one_that_spells_a_word():
    """NFKD would put a dot below in front of the acute that ends a message."""
    model = random_monotone(["má mạ bá bạ", "ばか ばか", "mạ má"], 2, 0)
    strings = ["".join(one) for size in range(5) for one in product("má\u0301\u0323ﾞ", repeat=size)]
    scores = dict(zip(strings, odds(model.probabilities(strings))[:, 0], strict=True))
    assert all(scores[text] >= max(scores[text[1:]], scores[text[:-1]]) for text in strings)
    assert scores["má"] > odds(model.probabilities(["ma"]))[0, 0]


@given(st.lists(st.sampled_from([*PIECES, *AWKWARD, "n" * 9, "-" * 9]), max_size=12), st.integers(1, 7))
def test_a_text_that_is_scored_in_pieces_gets_the_same_logits(pieces, size):
    ids, table = torch.from_numpy(MODEL.encode(["".join(pieces)])[0]).long(), MODEL.network.table
    assert torch.equal(table.of_long_text(ids, size), table(ids[None]))


def test_each_half_of_a_pair_may_be_padded_at_each_end():
    halves = ["".join(one) for size in range(3) for one in product("ab 1‖", repeat=size)]
    pairs = [Pair(*one) for one in product(halves, repeat=2)]
    model = random_monotone(pairs, 2, 0)
    scores = dict(zip(product(halves, repeat=2), odds(model.probabilities(pairs))[:, 0], strict=True))
    for (first, second), score in scores.items():
        shorter = [(first[1:], second), (first[:-1], second), (first, second[1:]), (first, second[:-1])]
        assert score >= max(scores[one] for one in shorter)
    assert len(set(scores.values())) > 30


SCEPTICS = [
    ("<!--", "-->"),
    ('<a href="', '">'),
    ("w", "e"),
    ("&", ";"),
    ("\u202e", "\u0338\u0301"),
    ("x" * 70_000, ""),
    ("dinner tonight " * 3000, " sorry" * 3000),
]


def test_markup_marks_and_length_hide_nothing_even_in_the_export(tmp_path):
    unhorse.export(MODEL, tmp_path)
    texts = ["win a prize", "", *(f"{before}win a prize{after}" for before, after in SCEPTICS)]
    found = MODEL.probabilities(texts)
    alone, empty, *padded = odds(found)
    assert (alone > empty + 1).any()
    assert (np.array(padded) >= alone - 1e-5).all()
    np.testing.assert_allclose(serve(tmp_path, texts), found, atol=1e-6)


@pytest.mark.slow
def test_every_character_is_read_alike_beside_any_known_one():
    """Each is put between letters that it could compose with, and between marks that it could reorder."""
    every = [one for one in map(chr, range(0x110000)) if not "\ud800" <= one <= "\udfff"]

    def known(text):
        ids = MODEL.encode([text])[0]
        return ids[ids > 1]

    assert len(known("é")) == 2  # Its accent is known.
    fence = "e\u0301\u1100\u1161\u0323"
    for start in range(0, len(every), 2**16):
        part = every[start : start + 2**16]
        if start < 0x20000 or 0xE0000 <= ord(part[-1]) < 0xF1000:
            alone = [ids[ids > 1] for ids in MODEL.encode(part)]
            between = known(fence)
            expected = np.concatenate([piece for ids in alone for piece in (between, ids)])
            assert np.array_equal(known("".join(fence + one for one in part)), expected)


@given(st.floats(0.01, 0.99))
def test_a_score_that_only_just_reaches_the_threshold_is_not_certified(threshold):
    """An export's probabilities have 32 bits, so it might not catch the third."""
    harms = np.array([threshold - 1e-9, threshold, threshold + 1e-7, threshold + 1e-4])
    model = replace(MODEL, threshold=threshold, target="C")
    with patch.object(
        NeuralClassifier, "probabilities", return_value=np.stack([harms, 0 * harms, 1 - harms], 1)
    ):
        found = model.certify(["a text"] * 4).radii > 0
    assert found.tolist() == [False, False, False, True]
