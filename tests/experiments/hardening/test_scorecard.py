"""The verdict and its words, on outcomes that are written by hand."""

import pytest
from messages import made_up_messages

from unhorse.experiments.hardening.evaluation import Attacked, Caught
from unhorse.experiments.hardening.scorecard import Judge
from unhorse.experiments.hardening.task import HardenedOutcome, Hardener
from unhorse.registry import THREATS
from unhorse.settings.commands import HardenOptions


@pytest.fixture(scope="module")
def task():
    return Hardener(HardenOptions(data=made_up_messages(600), target="ham"))


def outcome(task, holds, *, alarms=0.0, threats=(*THREATS, "all"), trivial=None):
    def first(share, rows):
        return [row < share * len(rows) for row in range(len(rows))]

    rows, spam = task.evaluation.rows, [label == "spam" for label in task.rows.splits.test.labels]
    attacked = Attacked(
        clean=first(1, rows),
        held=dict.fromkeys(threats, first(holds, rows)),
        budgets=dict.fromkeys(threats, ""),
        tested=threats,
        immune=[],
        out_of_queries=[],
        trivial=trivial,
        examples=[],
    )
    changed = {
        "disguised": first(alarms, task.evaluation.harmless),
        "padded": first(0, task.evaluation.harmless),
    }
    caught = Caught(threshold=0.5, rows=spam, changed=changed)
    return HardenedOutcome(dev_accuracy=1, dev_score=1, predicted=spam, attacked=attacked, caught=caught)


def judged(task, after, before, held_out=()):
    return Judge(task, {"hardened": after, "tfidf": before}, held_out, "tfidf").scorecard()


@pytest.mark.parametrize(("holds", "verdict"), [(0.9, "better"), (0.52, "undecided"), (0.1, "worse")])
def test_the_verdict_follows_the_difference_under_attack(task, holds, verdict):
    card, withheld = judged(task, outcome(task, holds), outcome(task, 0.5))
    assert (card.verdict, withheld) == (verdict, None)
    assert card.difference.mean == pytest.approx(holds - 0.5, abs=0.03)


def test_flagging_whatever_is_odd_earns_no_verdict(task):
    card, withheld = judged(task, outcome(task, 0.9, alarms=0.5), outcome(task, 0.5))
    assert (card.verdict, "50.0% of disguised harmless texts" in withheld) == ("undecided", True)
    card, withheld = judged(task, outcome(task, 1, trivial="constant"), outcome(task, 0.5))
    assert (card.verdict, "same answer" in withheld) == ("undecided", True)


def test_a_held_out_figure_never_comes_from_a_fit_that_trained_on_the_threat(task):
    held_out = [outcome(task, 0.25, threats=["leet"])]
    card, _ = judged(task, outcome(task, 1), outcome(task, 0.5), held_out)
    shares = {name: row.held_out and row.held_out.mean for name, row in card.threats.items()}
    assert shares == dict.fromkeys(THREATS) | {"leet": 0.25, "rewrites": 1, "synonyms": 1}
    assert card.average.held_out is card.together.held_out is None


def test_harmless_texts_are_really_disguised_and_padded(task):
    texts, evaluation = [row.text for row in task.evaluation.harmless], task.evaluation
    assert all(map(str.__ne__, texts, evaluation.disguised()))
    for text, padded in zip(texts, evaluation.padded(), strict=True):
        assert f" {text} " in padded
        assert (
            sum(
                padded.split().count(cue)
                for cue in ["dinner", "tonight", "mother", "homework", "garden", "sorry"]
            )
            == 10
        )
