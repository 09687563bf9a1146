import numpy as np
import pytest
from scipy.special import softmax
from words import attack, constraints_of, fewest_edits

from unhorse.audit.searches.victim import Victim, victim_for
from unhorse.registry import SEARCHES
from unhorse.text.synonyms.transformations import SynonymTable

BLIND = [name for name in SEARCHES if not hasattr(SEARCHES[name], "needs_gradient")]


def adding(weights, seen=None):
    """A victim whose lead for class 0 is the sum of its words' weights."""

    def probabilities(texts):
        if seen is not None:
            seen.append(list(texts))
        return softmax([[sum(weights.get(word, 0) for word in text.split()), 0] for text in texts], axis=1)

    return Victim(probabilities)


@pytest.mark.parametrize("search", SEARCHES)
def test_against_brute_force(model, table, texts, search):
    attempts = attack(victim_for(model), constraints_of(table, max_edits=2), texts, search)
    fewest = [fewest_edits(model.probabilities, text, [SynonymTable(table)], 2) for text in texts]
    possible = sum(size is not None for size in fewest)
    assert 10 < possible < len(texts) - 3
    fooled = [(one, size) for one, size in zip(attempts, fewest, strict=True) if one.outcome == "fooled"]
    assert len(fooled) >= possible * {"auto": 1, "beam": 0.95, "genetic": 0.95}.get(search, 0.75)
    for one, size in fooled:
        swaps = [(a, b) for a, b in zip(one.original.split(), one.adversarial.split(), strict=True) if a != b]
        assert size <= len(swaps) == len(one.edits) <= 2
        assert all(new in table[old] for old, new in swaps)
        assert str(model.probabilities([one.adversarial]).argmax()) == one.after.label != one.label


def test_auto_leaves_no_edit_that_is_not_needed(model, table, texts):
    longer = [f"{text} {text} {text}" for text in texts]
    several = [one for one in attack(victim_for(model), constraints_of(table), longer) if len(one.edits) > 1]
    assert len(several) > 5
    for one in several:
        old, new = one.original.split(), one.adversarial.split()
        undone = [" ".join([*new[:i], old[i], *new[i + 1 :]]) for i in range(len(old)) if old[i] != new[i]]
        assert set(model.probabilities(undone).argmax(1)) == {int(one.label)}


@pytest.mark.parametrize("search", SEARCHES)
def test_a_target_class_is_reached_or_not_counted(model, table, texts, search):
    attempts = attack(victim_for(model), constraints_of(table), texts, search, target=1)
    assert {one.after.label for one in attempts if one.outcome == "fooled"} == {"1"}
    assert all((one.outcome == "skipped") == (one.label == "1") for one in attempts)


@pytest.mark.parametrize("search", BLIND)
@pytest.mark.parametrize("limit", [1, 2, 7, 40, 10**6])
def test_queries_are_counted_truly_and_kept_within_the_budget(search, limit):
    seen, table = [], {word: [word + "x", word + "y"] for word in "bcdefg"}
    victim = adding(dict.fromkeys("bcdefg", 1) | {"zz": 1}, seen)
    (one,) = attack(victim, constraints_of(table), ["zz b c d e f g"], search, max_queries=limit)
    assert one.outcome == "robust"
    assert sum(map(len, seen[1:])) == one.queries <= limit


def test_pwws_scores_once_and_then_orders_by_saliency_times_effect():
    # Swapping c helps a little more, but b matters far more to the prediction.
    victim = adding({"b": 3, "bx": 1, "by": 2, "c": -1, "cx": -3.1, "zz": -0.5})
    (one,) = attack(victim, constraints_of({"b": ["by", "bx"], "c": ["cx"]}), ["zz c b"], "pwws")
    assert (one.adversarial, one.queries) == ("zz c bx", 1 + 2 + 3)


def test_greedy_starts_at_the_word_that_matters_most():
    victim = adding({"b": 1, "c": 2, "bx": -9, "cx": -2})
    (one,) = attack(victim, constraints_of({"b": ["bx"], "c": ["cx"]}), ["b c"], "greedy")
    assert (one.adversarial, one.queries) == ("b cx", 1 + 2 + 1)


def test_auto_finds_swaps_that_only_work_together():
    def probabilities(texts):
        lead = [-1 if text == "bx cx dx e" else 1 + text.count("x") for text in texts]
        return softmax(np.outer(lead, [1, 0]), axis=1)

    constraints = constraints_of({word: [word + "x", word + "y"] for word in "bcde"})
    found = {
        name: attack(Victim(probabilities), constraints, ["b c d e"], name)[0] for name in ("greedy", "auto")
    }
    assert (found["greedy"].outcome, found["auto"].adversarial) == ("robust", "bx cx dx e")


def test_many_texts_share_each_call_of_the_model():
    alone, together = [], []
    for seen, count in ((alone, 1), (together, 20)):
        attack(
            adding({"b": 1, "c": 1, "cx": -2}, seen),
            constraints_of({"b": ["bx"], "c": ["cx"]}),
            ["b c"] * count,
        )
    assert len(together) == len(alone)
