"""Comparisons and studies in which an arm ignores the text, or an attack skips rows."""

import json
import random
from types import SimpleNamespace

import pytest
import torch
from noted import note_of
from pages import rows_of

import unhorse
from unhorse.audit.outcomes import Attempt
from unhorse.commands.cli.app import run
from unhorse.data.examples import Examples
from unhorse.experiments.classifiers.robustness import (
    SwapOutcomes,
    robustness_of,
    scores_under_attack,
    swap_audits,
)
from unhorse.experiments.tuning.store import TrialStore
from unhorse.notes import code_of
from unhorse.settings.training import Settings
from unhorse.training import fit
from unhorse.training.fit import TrainingRows

AUDIT = "unhorse.experiments.classifiers.robustness.audit"


def reviews(count, seed=0):
    """Three in four are `up`. The only cue has a synonym that is the other class's cue."""
    draw, filler = random.Random(seed), ["the", "of", "and", "with", "in", "on", "at", "by", "for", "to"]
    return [
        (
            f"it {'began' if n % 4 else 'started'} {' '.join(draw.sample(filler, 5))}",
            "up" if n % 4 else "down",
        )
        for n in range(count)
    ]


@pytest.fixture
def options(quick):
    eager = {"model": "cnn", "embedding_learning_rate": 0.2, "embedding_dropout": 0}
    return quick | eager | {"dev": reviews(20, 200), "test": reviews(60, 300), "seeds": 2, "audit_rows": 60}


@pytest.fixture
def make_constant(monkeypatch):
    """Makes each network whose training is `chosen` always give the same answer."""

    def patch(chosen, answer=1):
        real = fit.train

        def train(training, *others):
            network, epochs = real(training, *others)
            if chosen(training.settings, training.objective):
                with torch.no_grad():
                    list(network.parameters())[-1][answer] = 1e4
            return network, epochs

        monkeypatch.setattr(fit, "train", train)

    return patch


def is_adversarial(settings, objective):
    return objective is not None and objective.follows_gradient


@pytest.mark.parametrize("arm", ["adversarial", "vanilla"])
def test_a_constant_arm_wins_no_verdict_on_robustness(options, make_constant, tmp_path, arm):
    make_constant(is_adversarial if arm == "adversarial" else lambda settings, objective: objective is None)
    result = unhorse.compare(reviews(120), tmp_path, workers=1, **options)
    found = result.robustness
    assert found.difference.low * found.difference.high > 0
    assert (found.arms[arm].mean, found.majority_accuracy, result.perturbed_majority_accuracy) == (0.75,) * 3
    assert (found.verdict, found.trivial) == ("undecided", {arm: "constant"})
    assert f"the {arm} arm leads with a model that gives the same answer" in found.summary
    assert result.verdict == ("worse" if arm == "adversarial" else "better")
    page = (tmp_path / "report.html").read_text()
    assert ["Majority class", "75.0%", "75.0%"] in rows_of(page)
    assert [row[0] for row in rows_of(page) if "no skill" in row[0]] == [f"{arm.capitalize()} shows no skill"]


def test_a_constant_arm_does_not_beat_one_that_is_worse_than_the_majority_class(options, make_constant):
    make_constant(is_adversarial)
    flipped = [(text, "up" if n % 10 else label) for n, (text, label) in enumerate(reviews(200, 300))]
    result = unhorse.compare(reviews(120), workers=1, **options | {"test": flipped, "audit_rows": 0})
    assert (result.difference.low > 0, result.verdict) == (True, "undecided")
    assert result.withheld in result.summary[0]


@pytest.mark.slow
def test_a_study_by_robustness_neither_picks_nor_crowns_a_constant_model(
    inline, options, make_constant, tmp_path, capsys
):
    make_constant(lambda settings, objective: settings.dropout == 0 or is_adversarial(settings, objective))
    (space := tmp_path / "space.toml").write_text("dropout = [0.0, 0.1]")
    result = inline(
        unhorse.study, reviews(120), tmp_path / "run", select="robust", trials=4, space=space, **options
    )
    vanilla = result.searches["vanilla"]
    assert {(one.settings["dropout"], one.score > 0) for one in vanilla.trials} == {(0, False), (0.1, True)}
    assert vanilla.winner.settings["dropout"] == 0.1
    assert result.difference.low > 0
    assert (result.verdict, result.contrasts["adversarial"].verdict) == ("undecided", "undecided")
    assert "leads with a model that gives the same answer" in result.summary[0]
    assert result.best_arm != "adversarial"
    assert any(
        code_of(note) == "trivial_trials" and "adversarial" in note and "4 of 4" in note
        for note in result.notes
    )
    assert run(["study-report", str(tmp_path / "run")]) == 0
    assert ["Majority", "75.0%"] in [
        line.replace("class", "").split() for line in capsys.readouterr().out.splitlines()
    ]
    assert json.loads((tmp_path / "run" / "result.json").read_text())["plan"]["majority_accuracy"] == 0.75


def test_an_error_in_a_trials_audit_is_raised_and_not_stored(inline, options, monkeypatch, tmp_path):
    monkeypatch.setattr(AUDIT, lambda *given, **more: [][0])
    with pytest.raises(IndexError):
        inline(unhorse.study, reviews(120), tmp_path, select="robust", trials=2, **options)
    assert not any(TrialStore(tmp_path).trials().values())


def test_one_fit_is_not_called_one_of_several(tmp_path):
    rows, idle = reviews(120), {"learning_rate": 1e-9, "embedding_learning_rate": 1e-9, "epochs": 1}
    result = unhorse.train(rows, tmp_path, model="cnn", device="cpu", progress=False, **idle)
    assert "had a fit" not in note_of(result, "no_skill")


@pytest.fixture
def rows():
    examples = Examples(*map(list, zip(*reviews(12), strict=True)))
    return TrainingRows(examples, examples, ["down", "up"], "classification", ["text"])


@pytest.fixture
def audit(rows):
    return swap_audits(Settings(), rows.classes, [rows.dev], 12)[0]


def test_a_row_that_one_fit_skipped_is_scored_for_no_arm(audit, rows):
    def fit(*outcomes):
        return SwapOutcomes(table=[list(outcomes)])

    rest = ["robust"] * 2 + ["fooled", "wrong"]
    audited = {
        "vanilla": [fit(*["skipped"] * 8, *rest), fit(*["robust"] * 8, *rest)],
        "adversarial": [fit(*["robust"] * 8, *rest)] * 2,
    }
    found = robustness_of([audit], audited, {}, rows)
    assert (found.rows, found.skipped, found.difference.mean) == (4, 8, 0)
    assert (found.arms["vanilla"].mean, found.clean["vanilla"]) == (2 / 4, 3 / 4)
    assert "could not be attacked on them: 8" in found.summary
    assert scores_under_attack([audit], audited)[0]["vanilla"].tolist() == [[1, 1, 0, 0]] * 2


def test_a_trial_is_not_scored_on_skipped_rows(audit, monkeypatch):
    def answer(*outcomes):
        attempts = [Attempt(row=0, original="", label="", outcome=one, reason="why") for one in outcomes]
        monkeypatch.setattr(AUDIT, lambda *given, **more: SimpleNamespace(worst=attempts))

    model = SimpleNamespace(classes=["down", "up"], victim=lambda: None)
    answer("skipped", "skipped", "robust", "fooled")
    assert audit.accuracy(model) == 0.5
    answer("skipped")
    with pytest.raises(unhorse.UnhorseError, match="skipped for this: why"):
        audit.accuracy(model)
