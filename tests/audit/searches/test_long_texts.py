"""The search for evasions on long texts, where a query for each word would take quadratic time."""

import random
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from messages import FILLER
from words import attack, space_of

from unhorse.audit.searches.victim import Victim
from unhorse.text.threats.catalogue import built_in
from unhorse.text.threats.space import Draft, EditSpace
from unhorse.text.threats.threat import Together


def threat(name):
    return built_in(name)


def attacked(is_caught, words):
    draw = random.Random(0)
    text = " ".join([*draw.choices(FILLER, k=words - 9), "prize", *draw.choices(FILLER, k=8)])

    def probabilities(texts):
        return np.array([[0.9, 0.1] if is_caught(text) else [0.1, 0.9] for text in texts])

    (attempt,) = attack(Victim(probabilities), threat("case"), [text], "disguise", max_queries=5000)
    return attempt


def test_a_model_that_cannot_see_the_threat_costs_no_more_queries_on_a_longer_text(monkeypatch):
    handled, after = [], EditSpace.after
    monkeypatch.setattr(EditSpace, "after", lambda *given: handled.append(len(given[1])) or after(*given))
    attempt = attacked(lambda text: True, 1200)
    assert attempt.outcome == "robust"
    assert attempt.queries < 320
    assert sum(handled) < 40 * 1200


def test_the_one_word_that_matters_is_found_at_the_end_of_a_long_text():
    attempt = attacked(lambda text: "prize" in text, 1200)
    assert [edit.word.lower() for edit in attempt.edits] == ["prize"]
    assert attempt.queries < 300


def test_needless_edits_of_a_long_text_are_undone_in_groups():
    attempt = attacked(lambda text: " the the " in text, 1200)
    assert {edit.word.lower() for edit in attempt.edits} == {"the"}
    assert len(attempt.edits) == attempt.original.count(" the the ") > 1
    assert attempt.queries < 600


@pytest.fixture(scope="module", params=["alone", "together"])
def space(request):
    together = Together([threat("spacing"), threat("leet"), threat("padding")])
    return space_of("win a free prize now", threat("spacing") if request.param == "alone" else together)


@given(st.randoms())
def test_a_draft_agrees_with_making_one_move_after_another(space, draw):
    draft, moves = Draft(space), []
    for site in draw.choices(range(len(space.spans)), k=10):
        swaps = space.swaps_at(site).tolist()
        fitting = [swap for swap in swaps if space.within_budget(space.after(draft.candidate, swap))]
        assert draft.affordable(swaps) == fitting
        if fitting:
            moves.append(draw.choice(fitting))
            draft.add(moves[-1])
    assert draft.candidate == reduce(space.after, moves, ())
