"""The verdict and its words, on outcomes that are written by hand."""

from types import SimpleNamespace

import pytest
from messages import made_up_messages

from unhorse.experiments.hardening.evasions import EvasionOutcomes, Flags
from unhorse.experiments.hardening.experiment import read_hardening
from unhorse.experiments.hardening.scorecard import BeforeAndAfter, HardenedOutcome
from unhorse.registry import THREATS
from unhorse.settings.commands import HardenOptions


@pytest.fixture(scope="module")
def plan():
    tests, _, audit = read_hardening(HardenOptions(data=made_up_messages(600), target="ham"))
    return SimpleNamespace(tests=tests, audit=audit)


def outcome(plan, holds, *, alarms=0.0, threats=(*THREATS, "all"), trivial=None):
    def first(share, rows):
        return [row < share * len(rows) for row in range(len(rows))]

    rows, spam = plan.audit.rows, [label == "spam" for label in plan.tests.test.labels]
    attacked = EvasionOutcomes(
        clean=first(1, rows),
        held=dict.fromkeys(threats, first(holds, rows)),
        budgets=dict.fromkeys(threats, ""),
        tested=threats,
        immune=[],
        notes=[],
        trivial=trivial,
        examples=[],
    )
    changed = {
        "disguised": first(alarms, plan.audit.harmless),
        "padded": first(0, plan.audit.harmless),
    }
    caught = Flags(threshold=0.5, test=spam, changed=changed)
    return HardenedOutcome(
        dev_accuracy=1, dev_score=1, predicted=spam, epochs=[], evasions=attacked, flags=caught
    )


def judged(plan, after, before, held_out=()):
    return BeforeAndAfter(
        plan.tests, plan.audit, {"hardened": after, "tfidf": before}, "tfidf", held_out
    ).scorecard()


@pytest.mark.parametrize(("holds", "verdict"), [(0.9, "better"), (0.52, "undecided"), (0.1, "worse")])
def test_the_verdict_follows_the_difference_under_attack(plan, holds, verdict):
    card, withheld = judged(plan, outcome(plan, holds), outcome(plan, 0.5))
    assert (card.verdict, withheld) == (verdict, None)
    assert card.difference.mean == pytest.approx(holds - 0.5, abs=0.03)


def test_flagging_whatever_is_odd_earns_no_verdict(plan):
    card, withheld = judged(plan, outcome(plan, 0.9, alarms=0.5), outcome(plan, 0.5))
    assert (card.verdict, "50.0% of disguised harmless texts" in withheld) == ("undecided", True)
    card, withheld = judged(plan, outcome(plan, 1, trivial="constant"), outcome(plan, 0.5))
    assert (card.verdict, "same answer" in withheld) == ("undecided", True)


def test_a_held_out_figure_never_comes_from_a_fit_that_trained_on_the_threat(plan):
    held_out = [outcome(plan, 0.25, threats=["leet"])]
    card, _ = judged(plan, outcome(plan, 1), outcome(plan, 0.5), held_out)
    shares = {name: row.held_out and row.held_out.mean for name, row in card.threats.items()}
    assert shares == dict.fromkeys(THREATS) | {"leet": 0.25, "rewrites": 1, "synonyms": 1}
    assert card.average.held_out is card.together.held_out is None


def test_harmless_texts_are_really_disguised_and_padded(plan):
    texts, changed = [row.text for row in plan.audit.harmless], plan.audit.changed_harmless
    assert all(map(str.__ne__, texts, changed["disguised"]))
    for text, padded in zip(texts, changed["padded"], strict=True):
        assert f" {text} " in padded
        assert (
            sum(
                padded.split().count(cue)
                for cue in ["dinner", "tonight", "mother", "homework", "garden", "sorry"]
            )
            == 10
        )
