import numpy as np
import pytest
import torch
import words
from words import Rewrite, attack, constraints_of

from unhorse.attacks.runner import LabelledText, Runner
from unhorse.attacks.victims import Victim
from unhorse.registry import SEARCHES
from unhorse.threats.pretrained import SentenceConstraint

TABLE = {"good": ["awful", "poor"], "fine": ["okay"]}


def sentiment(texts):
    if any("poison" in text for text in texts):
        raise RuntimeError("cannot read that")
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
    runner = Runner(
        Victim(sentiment), ["a", "b"], constraints_of(TABLE, max_changed=0.5), [], "auto", 99, None, 0
    )
    assert [(one.outcome, one.reason) for one in runner.attempts(rows)] == [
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

    runner = Runner(Victim(counting), ["a", "b"], constraints_of(TABLE), [], "auto", 50, None, 0)
    (one,) = runner.attempts([LabelledText(1, "fine " * 30_000, "a", 0)], reports.append)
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
    limit = SentenceConstraint(
        lambda text: torch.tensor(float(text in banned.split())), lambda old, new: 0.5 - new
    )
    (one,) = attack(Victim(sentiment), constraints_of(TABLE), ["good"], limits=[limit])
    assert one.adversarial == found
