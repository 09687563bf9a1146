"""The adversary's schedule, and the objectives of weights, in the commands."""

import json

import pytest
from noted import note_of

import unhorse
from unhorse.commands.cli.app import run


@pytest.fixture
def epochs(reviews, quick, tmp_path_factory):
    def train(**settings):
        return unhorse.train(reviews, tmp_path_factory.mktemp("run"), model="cnn", **quick | settings)

    return train


def test_before_its_start_the_adversary_changes_nothing(epochs):
    vanilla, late = epochs(objective="none"), epochs(strength=0.1, start=0.5, warmup=0)
    assert [one.perturbation_size for one in late.epochs] == [None, None, *[pytest.approx(0.1)] * 2]
    assert [one.dev_loss for one in late.epochs[:2]] == [one.dev_loss for one in vanilla.epochs[:2]]
    assert late.epochs[2].dev_loss != vanilla.epochs[2].dev_loss
    assert late.best_epoch > 2


def test_the_flags_reach_training(reviews, quick_flags, tmp_path, capsys):
    flags = ["--objective", "fgm+awp", "--every", "3", "--warmup", "1000", "--model", "cnn", "--json"]
    assert run(["train", str(reviews), "--out", str(tmp_path), *quick_flags, *flags]) == 0
    result = json.loads(capsys.readouterr().out)
    last = (-(-result["data"]["train_rows"] // 16) - 1) // 3 * 3
    assert result["epochs"][0]["perturbation_size"] == pytest.approx(0.02 * (last + 1) / 1000)


def test_an_absurd_size_gets_a_note(epochs):
    assert "200%" in note_of(epochs(strength=2, epochs=1), "large_perturbation")


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["sam", "lazyfgm", unhorse.AWP(embeddings=unhorse.PGD())], ids=str)
def test_each_can_be_compared(reviews, quick, objective):
    options = {"model": "cnn", "seeds": 2, "audit_rows": 0, "workers": 1}
    arms = unhorse.compare(reviews, objective=objective, **quick | options).arms
    losses = {arms[name].runs[0].epochs[-1].dev_loss for name in ("vanilla", "adversarial", "noise")}
    assert len(losses) == 3
    assert arms["adversarial"].accuracy > 0.8


def test_a_language_model_trains_on_until_the_start(corpus, small_lm, tmp_path):
    options = small_lm | {"epochs": 4, "patience": 1, "learning_rate": 0.3, "start": 0.75}
    assert unhorse.lm_train(corpus, tmp_path, **options).best_epoch == 4


def test_a_start_past_the_end_gets_a_note(epochs):
    assert "late_start" in epochs(start=500, epochs=1).note_codes


@pytest.mark.slow
def test_a_late_start_is_no_handicap(reviews, quick):
    options = {"model": "cnn", "seeds": 2, "audit_rows": 0, "workers": 1, "strength": 0, "start": 0.75}
    arms = unhorse.compare(reviews, **quick | options | {"epochs": 12}).arms
    assert [run.best_epoch for run in arms["vanilla"].runs] == [run.best_epoch for run in arms["noise"].runs]
