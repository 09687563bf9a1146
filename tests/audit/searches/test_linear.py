"""NB-SVM's scores of edits against those of the edited texts."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from words import SPAN_EDITS, Rewrite, attack, constraints_of, dropping_markup, space_of

from unhorse.audit.searches.goals import Goal
from unhorse.audit.searches.queries import Oracle, Query
from unhorse.audit.searches.victim import Victim, victim_for
from unhorse.data.examples import Examples
from unhorse.models.linear import fits
from unhorse.models.linear.fits import fit_linear
from unhorse.text.texts import Pair
from unhorse.text.tokenizer import Tokenizer

WORDS = ["wa", "wb", "wc", "wg", "wq", ",", "'", "<", ">", "&", "好"]
PIECES = [*WORDS, "Wa", " ", " ", "\n", "<br />", '<a x="wa, wb">', "&amp;", "\u0301", "-", "new"]
TABLE = {"wa": ["wb", "novel", "wc wg", "w.a"], "wc": ["wa"], "好": ["wb"]}
EDITS = [*SPAN_EDITS.values(), Rewrite("[<,]", "", ">")]


@pytest.fixture(scope="module", params=["dense", "sparse", "stored"])
def linear(request):
    draw = random.Random(0)
    texts = ["", *(" ".join(draw.choices(WORDS, k=6)) for _ in range(89))]
    rows, fit = Examples(texts, list("012") * 30), Tokenizer.fit
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fits, "MOST_WEIGHTS", 0 if request.param == "sparse" else 10**6)
        if request.param == "stored":
            patch.setattr(Tokenizer, "fit", lambda texts: dropping_markup(fit(texts)))
        return fit_linear(rows, rows, ["0", "1", "2"])


@given(
    st.lists(st.sampled_from(PIECES), max_size=12), st.sets(st.sampled_from(EDITS), max_size=2), st.randoms()
)
def test_every_move_scores_as_its_text_does(linear, pieces, edits, draw):
    text = "".join(piece + draw.choice(["", " "]) for piece in [*pieces, " wa"])
    text = Pair("wc wa", text) if draw.random() < 0.2 else text
    space = space_of(text, constraints_of(TABLE, *sorted(edits, key=EDITS.index)))
    oracle, candidates = Oracle(space, Goal(0), 0.0, 100, np.random.default_rng(0), False), [()]
    for _ in range(4):
        candidates.append(space.after(candidates[-1], draw.choice(space.swaps.tolist())))
    queries = [Query(oracle, candidate, np.arange(len(space.sites))) for candidate in candidates]
    fast, slow = victim_for(linear).answer(queries), Victim(linear.probabilities).answer(queries)
    assert np.concatenate(fast) == pytest.approx(np.concatenate(slow), abs=1e-9)


def test_an_edit_that_completes_a_long_tag_scores_as_its_text_does(linear):
    space = space_of(f'wa <a x="{"wb, " * 60}" wc> wg', constraints_of(Rewrite(" wc", "")))
    oracle = Oracle(space, Goal(0), 0.0, 100, np.random.default_rng(0), False)
    queries = [Query(oracle, (), space.swaps)]
    fast, slow = victim_for(linear).answer(queries), Victim(linear.probabilities).answer(queries)
    assert fast[0] == pytest.approx(slow[0], abs=1e-9)


@pytest.mark.parametrize("search", ["auto", "pwws", "genetic"])
def test_an_attack_finds_the_same_and_reads_whole_texts_only_to_check(linear, search):
    draw, victim, read = random.Random(1), victim_for(linear), []
    texts = ["wa", *(" ".join(draw.choices(WORDS[:7], k=30)) for _ in range(8))]
    victim.probabilities = lambda texts: read.extend(texts) or linear.probabilities(texts)
    fast, slow = (
        attack(one, constraints_of(TABLE), texts, search, max_queries=300)
        for one in (victim, Victim(linear.probabilities))
    )
    assert fast == slow
    assert 2 * len(texts) < len(read) <= 3 * len(texts)
