import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import unhorse
from unhorse import UnhorseError, compare_function
from unhorse.errors import DivergedError

LABELS = np.linspace(0, 1, 40)
QUIET = {"metric": "rmse", "seeds": 2, "progress": False}


class Fit:
    """Its error is least at a strength of 0.04, and noise gains nothing. A stored run knows this source."""

    def __init__(self, stop_at=None):
        self.calls, self.stop_at = [], stop_at

    def __call__(self, objective, seed):
        if len(self.calls) == self.stop_at:
            raise KeyboardInterrupt
        self.calls.append((objective, seed, random.random(), np.random.random(), float(torch.rand(1))))
        radius = objective.radius if objective.follows_gradient else 0
        error = (0.1 + 10 * abs(radius - 0.04)) * np.random.default_rng(seed).normal(size=40)
        return {"dev": (LABELS + error)[:30], "test": LABELS + error}


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("unhorse.experiments.own_function.write_report", lambda *given, **more: None)


def test_three_arms_share_each_seed_and_the_callers_states_stay():
    fit, before = (
        Fit(),
        (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
    )
    result = compare_function(fit, LABELS, objective=unhorse.FGSM(strength=0.05), seed=7, **QUIET)
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
    vanilla, adversarial, noise = (call[0] for call in fit.calls[:3])
    assert not vanilla
    assert (adversarial, noise) == (unhorse.FGSM(strength=0.05), unhorse.Noise(strength=0.05, norm="sign"))
    assert [call[1] for call in fit.calls] == [7, 7, 7, 8, 8, 8]
    assert len({call[1:] for call in fit.calls}) == 2
    runs = {"vanilla": [], "adversarial": []}
    for objective, seed, *_ in list(fit.calls):
        if objective != noise:
            runs["adversarial" if objective else "vanilla"].append(fit(objective, seed)["test"])
    assert result.difference == unhorse.verdict(LABELS, runs, metric="rmse").difference


def test_the_vanilla_objective_gives_the_plain_gradient_in_one_pass(network, batch):
    compare_function(fit := Fit(), LABELS, **QUIET)
    (ids, labels), passes = batch, []

    def loss():
        passes.append(1)
        return torch.nn.functional.cross_entropy(network.eval()(ids), labels)

    expected = torch.autograd.grad(loss(), list(network.parameters()))
    unhorse.Adversary(network, fit.calls[0][0]).backward(loss, mask=ids > 0)
    assert len(passes) == 2
    for parameter, gradient in zip(network.parameters(), expected, strict=True):
        assert torch.equal(parameter.grad.to_dense(), gradient.to_dense())


def test_dev_picks_the_strength_on_a_seed_of_its_own():
    result = compare_function(fit := Fit(), LABELS, dev_labels=LABELS[:30], **QUIET)
    assert [trial.strength for trial in result.trials] == [0.01, 0.02, 0.04, 0.08]
    assert result.strength == 0.04
    assert [call[1] for call in fit.calls] == [2, 2, 2, 2, 0, 0, 0, 1, 1, 1]
    assert [call[0].radius for call in fit.calls[4:7]] == [0, 0.04, 0.04]


def test_a_stopped_run_goes_on_and_a_finished_one_is_not_repeated(tmp_path):
    tuned = QUIET | {"dev_labels": LABELS[:30], "strengths": [0.01, 0.05]}
    with pytest.raises(KeyboardInterrupt):
        compare_function(Fit(stop_at=5), LABELS, tmp_path, **tuned)
    with pytest.raises(UnhorseError, match="holds a different run: the hash of `labels`"):
        compare_function(Fit(), LABELS + 1, tmp_path, **tuned)
    resumed = compare_function(fit := Fit(), LABELS, tmp_path, **tuned)
    assert len(fit.calls) == 3
    assert resumed.arms == compare_function(Fit(), LABELS, **tuned).arms
    assert compare_function(Fit(stop_at=0), LABELS, tmp_path, **tuned) == resumed
    assert unhorse.verdict(tmp_path).difference == resumed.difference


def test_a_fit_that_diverges_loses_no_other(tmp_path):
    def fit(objective, seed):
        if seed:
            raise DivergedError("The loss is NaN.")
        return LABELS

    with pytest.raises(UnhorseError, match="vanilla-1 diverged"):
        compare_function(fit, LABELS, tmp_path, **QUIET)
    assert len(list(tmp_path.glob(".work/*.json"))) == 3


def test_a_stored_unfinished_run_goes_on(tmp_path):
    sample = Path(__file__).parents[1] / "stored/predictions-1"
    folder = shutil.copytree(sample / "unfinished", tmp_path / "run")
    result = compare_function(fit := Fit(), LABELS, folder, **QUIET)
    assert len(fit.calls) == 4
    assert dict(result.difference) == pytest.approx(
        json.loads((sample / "function/result.json").read_text())["difference"]
    )


@pytest.mark.parametrize(
    ("fit", "keywords", "message"),
    [
        (lambda objective, seed: LABELS[1:], {}, "39 entries in the test predictions of the fit vanilla-0"),
        (lambda objective, seed: LABELS * np.nan, {}, "fit vanilla-0, index 0 is missing"),
        (lambda objective, seed: None, {}, "as a list or an array"),
        (lambda objective, seed: LABELS, {"dev_labels": LABELS}, "must return a dict"),
        (lambda seed: LABELS, {}, "a function of an objective and a seed"),
        (Fit(), {"strengths": [0.1]}, "needs `dev_labels`"),
        (Fit(), {"objective": "noise"}, "run anyway"),
    ],
)
def test_a_fault_is_refused_at_the_first_fit_and_leaves_the_folder_free(fit, keywords, message, tmp_path):
    with pytest.raises(UnhorseError, match=message):
        compare_function(fit, LABELS, tmp_path, **QUIET, **keywords)
    assert compare_function(Fit(), LABELS, tmp_path, **QUIET).rows == 40
