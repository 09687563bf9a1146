import numpy as np
import pytest
import torch
from words import attack, rules_of

from unhorse.attacks import searches
from unhorse.attacks.runner import LabelledText, Runner
from unhorse.attacks.victims import Victim
from unhorse.threats.sentences import SentenceConstraint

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
    runner = Runner(Victim(sentiment), ["a", "b"], rules_of(TABLE, max_changed=0.5), [], "auto", 99, None, 0)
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

    runner = Runner(Victim(counting), ["a", "b"], rules_of(TABLE), [], "auto", 50, None, 0)
    (one,) = runner.attempts([LabelledText(1, "fine " * 30_000, "a", 0)], reports.append)
    assert (one.outcome, one.truncated, one.queries, len(scored)) == ("robust", True, 50, 50)
    assert reports


@pytest.mark.parametrize(
    "state", [(2,), (0, 1), (0, 2), (3,)], ids=["no success", "one word twice", "over budget", "a blank"]
)
def test_a_search_that_lies_is_not_believed(monkeypatch, state):
    def liar(ask):
        yield []
        return state

    def victim(texts):
        return sentiment([text if "good" in text else "awful" for text in texts])

    monkeypatch.setitem(searches.SEARCHES, "liar", liar)
    (one,) = attack(Victim(victim), rules_of(TABLE, max_edits=1), ["good fine"], "liar")
    assert (one.outcome, one.adversarial) == ("robust", None)


@pytest.mark.parametrize(("banned", "found"), [("none", "awful"), ("awful", "poor"), ("awful poor", None)])
def test_after_a_judge_refuses_a_swap_the_search_goes_on_without_it(banned, found):
    judge = SentenceConstraint(
        lambda text: torch.tensor(float(text in banned.split())), lambda old, new: 0.5 - new
    )
    (one,) = attack(Victim(sentiment), rules_of(TABLE), ["good"], judges=[judge])
    assert one.adversarial == found
