from types import SimpleNamespace

import numpy as np
import pytest
import torch
import words
from words import Rewrite, attack, constraints_of

from unhorse.audit.campaign import audit
from unhorse.audit.rows import LabelledText
from unhorse.audit.searches import runner as runner_module
from unhorse.audit.searches.victim import Victim, VictimError, victim_for
from unhorse.registry import SEARCHES
from unhorse.text.threats.threat import Threat

TABLE = {"good": ["awful", "poor"], "fine": ["okay"]}


def swaps(table, **limits):
    return [Threat("synonyms", constraints_of(table, **limits), search="auto")]


def sentiment(texts):
    if any("poison" in text for text in texts):
        raise VictimError("RuntimeError: cannot read that")
    bad = np.array([0.9 if "awful" in text else 0.7 if "poor" in text else 0.2 for text in texts])
    return np.stack([1 - bad, bad], 1)


def test_every_text_gets_an_outcome_and_a_bad_one_ends_nothing():
    texts = [
        "good film",
        "awful film",
        "fine film",
        "😀 👍",
        "这部电影很好",
        " <br /> ",
        "good poison",
        "good",
    ]
    rows = [LabelledText(number, text, "a", 0) for number, text in enumerate(texts)]
    found = audit(Victim(sentiment), ["a", "b"], rows, swaps(TABLE, max_changed=0.5))
    assert [(one.outcome, one.reason) for one in found.worst] == [
        ("fooled", None),
        ("wrong", None),
        ("robust", None),
        ("unchangeable", None),
        ("unchangeable", None),
        ("skipped", "empty text"),
        ("skipped", "the model failed with RuntimeError: cannot read that"),
        ("unchangeable", None),
    ]


def test_a_very_long_text_gets_bounded_work_and_shows_progress():
    scored, reports = [], []

    def counting(texts):
        scored.extend(texts)
        return sentiment(texts)

    rows = [LabelledText(1, "fine " * 30_000, "a", 0)]
    (one,) = audit(
        Victim(counting), ["a", "b"], rows, swaps(TABLE), max_queries=50, report=reports.append
    ).worst
    assert (one.outcome, one.truncated, one.queries, len(scored)) == ("robust", True, 50, 50)
    assert reports


@pytest.mark.parametrize(
    ("claimed", "outcome"),
    [
        pytest.param((0, 3), "fooled", id="the truth"),
        pytest.param((3,), "robust", id="no success"),
        pytest.param((0, 1), "robust", id="one word twice"),
        pytest.param((0, 2), "robust", id="an insertion inside a swapped word"),
        pytest.param((0, 3, 4), "robust", id="over budget"),
        pytest.param((5,), "robust", id="a blank"),
    ],
)
def test_a_search_that_lies_is_not_believed(monkeypatch, claimed, outcome):
    def liar(oracle):
        yield []
        return claimed

    def victim(texts):
        return sentiment([text if "good" in text else "awful" for text in texts])

    monkeypatch.setattr(words, "liar", liar, raising=False)
    monkeypatch.setitem(SEARCHES.paths, "liar", "words:liar")
    constraints = constraints_of(TABLE, Rewrite("(?<=go)", "-"), max_edits=2)
    (one,) = attack(Victim(victim), constraints, ["good fine fine"], "liar")
    assert (one.outcome, bool(one.adversarial), bool(one.edits)) == (outcome, *[outcome == "fooled"] * 2)


@pytest.mark.parametrize(("banned", "found"), [("none", "awful"), ("awful", "poor"), ("awful poor", None)])
def test_after_a_sentence_constraint_rejects_a_swap_the_search_goes_on_without_it(banned, found):
    def limit(original, texts):
        return [-1 if text in banned.split() else 1 for text in texts]

    (one,) = attack(Victim(sentiment), constraints_of(TABLE), ["good"], limits=[limit])
    assert one.adversarial == found


def broken(*arguments):
    raise torch.OutOfMemoryError("no room")


def test_an_error_of_a_network_or_its_device_is_raised(model, table, texts, monkeypatch):
    victim, rows = victim_for(model), [LabelledText(n, text, "0", 0) for n, text in enumerate(texts)]
    monkeypatch.setattr(model.network, "classify", broken)
    with pytest.raises(torch.OutOfMemoryError):
        audit(victim, model.classes, rows, swaps(table))


@pytest.mark.parametrize("part", ["search", "transformation", "limit"])
def test_an_error_in_the_audits_own_parts_is_not_blamed_on_a_function(part, monkeypatch):
    transformation, limits = Rewrite("good", "awful"), []
    if part == "search":
        monkeypatch.setitem(SEARCHES.paths, "auto", f"{__name__}:broken")
    elif part == "transformation":
        transformation.propose = broken
    else:
        limits = [broken]
    with pytest.raises(torch.OutOfMemoryError):
        attack(Victim(sentiment), constraints_of(transformation), ["good film"], limits=limits)


def test_a_round_of_many_logits_is_answered_in_parts_with_the_same_result(monkeypatch):
    texts, victim, sizes = ["good fine film"] * 6 + ["fine fine"], Victim(sentiment), []
    whole, answer = attack(victim, constraints_of(TABLE), texts), victim.answer
    monkeypatch.setattr(runner_module, "_LOGITS_AT_ONCE", 8)
    victim.answer = lambda queries: sizes.append(sum(len(q.moves) for q in queries)) or answer(queries)
    assert attack(victim, constraints_of(TABLE), texts) == whole
    assert max(sizes) == 4


def test_a_network_is_attacked_on_no_more_of_a_huge_text_than_matters(model, table, texts, monkeypatch):
    monkeypatch.setattr(runner_module, "_LONGEST", 200)
    starts, spaces = [" ".join(texts[first : first + 20]) for first in range(0, 40, 8)], []
    huge, victim = [start + " wq" * 100_000 for start in starts], victim_for(model)
    constraints = constraints_of(table, max_edits=5)
    expected = attack(victim, constraints, starts)
    rows = [LabelledText(n, text, "", int(expected[n].label)) for n, text in enumerate(huge)]
    watched = SimpleNamespace(space=lambda *given: spaces.append(constraints.space(*given)) or spaces[-1])
    found = audit(victim, model.classes, rows, [Threat("", watched, search="auto")], max_queries=10**6).worst
    assert [one.edits for one in found] == [one.edits for one in expected]
    assert {len(one.adversarial) for one in found if one.edits} & set(map(len, huge))
    assert max(len(space.text) for space in spaces) < 10_000
