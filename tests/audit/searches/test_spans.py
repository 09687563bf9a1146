"""Attacks with edits that insert, delete, split and join."""

from dataclasses import replace

import numpy as np
import pytest
from words import SPAN_EDITS, Rewrite, attack, constraints_of, every_text, fewest_edits

from unhorse.audit.searches.victim import Victim, victim_for
from unhorse.registry import SEARCHES
from unhorse.text.synonyms.transformations import SynonymTable
from unhorse.text.texts import Pair, apply_edits


def short(texts):
    return [" ".join(text.split()[:4]) for text in texts[:30]]


def fooled_and_possible(victim, transformations, texts, search):
    """Also check that each success is a text that brute force reaches."""
    attempts = attack(victim, constraints_of(*transformations, max_edits=2), texts, search)
    assert not any(one.failed for one in attempts)
    fooled = [one for one in attempts if one.outcome == "fooled"]
    for one in fooled:
        assert every_text(one.original, transformations, 2)[one.adversarial] <= len(one.edits) <= 2
        assert apply_edits(one.original, [(e.start, e.end, e.word) for e in one.edits]) == one.adversarial
        assert str(victim.probabilities([one.adversarial]).argmax()) != one.label
    return len(fooled), sum(bool(fewest_edits(victim.probabilities, t, transformations, 2)) for t in texts)


@pytest.mark.parametrize("is_function", [False, True])
@pytest.mark.parametrize("name", SPAN_EDITS)
def test_auto_fools_every_text_that_brute_force_does(model, texts, name, is_function):
    victim = Victim(model.probabilities) if is_function else victim_for(model)
    fooled, possible = fooled_and_possible(victim, [SPAN_EDITS[name]], short(texts), "auto")
    assert fooled == possible > 0


@pytest.mark.parametrize("search", SEARCHES)
def test_overlapping_edits_against_brute_force(model, table, texts, search):
    transformations = [SynonymTable(table), *SPAN_EDITS.values()]
    fooled, possible = fooled_and_possible(victim_for(model), transformations, short(texts), search)
    assert fooled >= possible * (1 if search == "auto" else 0.6) > 5


def test_auto_scores_exactly_the_texts_that_brute_force_reaches():
    text, scored = "wa wg", set()

    def unmoved(texts):
        scored.update(texts)
        return np.tile([0.9, 0.1], (len(texts), 1))

    attack(Victim(unmoved), constraints_of(*SPAN_EDITS.values(), max_edits=2), [text])
    blanked = every_text(text, [Rewrite(edit.pattern, "") for edit in SPAN_EDITS.values()], 1)
    assert scored == {text, *blanked, *every_text(text, SPAN_EDITS.values(), 2)}


@pytest.mark.parametrize("search", SEARCHES)
def test_a_search_ends_when_overlaps_leave_no_room_within_the_budget(model, search):
    """The whole text is one site, which overlaps both of the others."""
    constraints = constraints_of(
        Rewrite("^.*$", "wa  wb  wc", "wa wb wc wc", "wa wa wb wc"), Rewrite(" ", "  ")
    )
    model.network.output.bias.data[0] = 100
    (one,) = attack(victim_for(model), constraints, ["wa wb wc"], search)
    assert (one.outcome, one.reason) == ("robust", None)


def test_an_attack_on_a_pair_keeps_each_edit_in_its_half(model, texts):
    pairs = [Pair(text, other) for text, other in zip(short(texts), short(texts[30:]), strict=True)]
    victim = victim_for(replace(model, text_columns=["a", "b"]))
    constraints = constraints_of(
        *SPAN_EDITS.values(), Rewrite(" ‖ ", " wa wa wa ", " wb wb wb ", " wc wc wc ")
    )
    fooled = [one for one in attack(victim, constraints, pairs) if one.edits]
    assert len(fooled) > 5
    for one in fooled:
        plain = apply_edits(str(one.original), [(edit.start, edit.end, edit.word) for edit in one.edits])
        assert plain.split(" ‖ ") == one.adversarial_pair
