"""The verdict and its words, on outcomes that are written by hand."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from messages import made_up_messages

from unhorse.experiments.hardening.evasions import Evaluation, EvasionAudit, Flags
from unhorse.experiments.hardening.experiment import read_hardening
from unhorse.experiments.hardening.scorecard import BeforeAndAfter
from unhorse.registry import THREATS
from unhorse.settings.commands import HardenOptions
from unhorse.text.threats.catalogue import trained_by_default


@pytest.fixture(scope="module")
def audit():
    return read_hardening(HardenOptions(data=made_up_messages(600), target="ham"))[2]


def outcome(audit, holds, *, alarms=0.0, threats=(*THREATS, "all"), trivial=None):
    def first(share, rows):
        return [row < share * len(rows) for row in range(len(rows))]

    rows, spam = audit.rows, [label == "spam" for label in audit.tests.rows.labels]
    changed = {
        "disguised": first(alarms, audit.harmless),
        "padded": first(0, audit.harmless),
    }
    caught = Flags(threshold=0.5, test=spam, changed=changed)
    return Evaluation(
        dev_accuracy=1,
        dev_score=1,
        predicted=spam,
        clean=first(1, rows),
        held=dict.fromkeys(threats, first(holds, rows)),
        budgets=dict.fromkeys(threats, ""),
        tested=threats,
        immune=[],
        trivial_when_attacked=trivial,
        examples=[],
        flags=caught,
    )


def judged(audit, after, before, held_out=()):
    models = {"hardened": after, "tfidf": before}
    return BeforeAndAfter(audit, models, "tfidf", trained_by_default(has_target=True), held_out).scorecard()


@pytest.mark.parametrize(("holds", "verdict"), [(0.9, "better"), (0.52, "undecided"), (0.1, "worse")])
def test_the_verdict_follows_the_difference_under_attack(audit, holds, verdict):
    card, withheld = judged(audit, outcome(audit, holds), outcome(audit, 0.5))
    assert (card.verdict, withheld) == (verdict, None)
    assert card.difference.mean == pytest.approx(holds - 0.5, abs=0.03)


def test_flagging_whatever_is_odd_earns_no_verdict(audit):
    card, withheld = judged(audit, outcome(audit, 0.9, alarms=0.5), outcome(audit, 0.5))
    assert (card.verdict, "50.0% of disguised harmless texts" in withheld) == ("undecided", True)
    card, withheld = judged(audit, outcome(audit, 1, trivial="constant"), outcome(audit, 0.5))
    assert (card.verdict, "same answer" in withheld) == ("undecided", True)


def test_a_held_out_figure_never_comes_from_a_fit_that_trained_on_the_threat(audit):
    held_out = [outcome(audit, 0.25, threats=["leet"])]
    card, _ = judged(audit, outcome(audit, 1), outcome(audit, 0.5), held_out)
    shares = {name: row.held_out and row.held_out.mean for name, row in card.threats.items()}
    untrained = dict.fromkeys(THREATS.keys() - trained_by_default(has_target=True), 1)
    assert shares == dict.fromkeys(THREATS) | untrained | {"leet": 0.25}
    assert card.average.held_out is card.together.held_out is None


def test_harmless_texts_are_really_disguised_and_padded(audit):
    texts, changed = [row.text for row in audit.harmless], audit.changed_harmless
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


def test_any_two_scorers_can_be_judged(audit):
    def scorer(read):
        def probabilities(texts):
            cues = [sum(word in spam_words for word in read(text).split()) for text in texts]
            return np.array([[1 / (1 + count), count / (1 + count)] for count in cues])

        return SimpleNamespace(classes=["ham", "spam"], probabilities=probabilities)

    spam_words = {"winner", "prize", "claim", "jackpot", "voucher", "bonus"}
    brief = EvasionAudit(audit.tests, "ham", 0.1, count=6, max_queries=30, seed=0)
    scorers = {"plain": scorer(str), "hardened": scorer(lambda text: text.encode("ascii", "ignore").decode())}
    models = {name: brief.evaluate(one, 0.6) for name, one in scorers.items()}
    found = BeforeAndAfter(brief, models, "plain").findings(scorers["hardened"])
    assert (found["trivial"], found["recall_difference"].mean) == (None, 0)
    assert found["robustness"].threats["invisible"].difference.mean > 0


def test_judging_needs_no_torch():
    modules = "unhorse.experiments.hardening.scorecard, unhorse.experiments.reports.hardening"
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.modules['torch'] = None; import {modules}"], check=True
    )
