"""What is changed in a stored result as it is read."""

import json
import shutil
from pathlib import Path

import pytest

import unhorse
from unhorse.commands.cli.app import run
from unhorse.runtime.folder import stored_result

SAMPLES = Path(__file__).resolve().parent


def edited(sample, tmp_path, change, file="result.json"):
    folder = tmp_path / "run"
    if not folder.exists():
        shutil.copytree(SAMPLES / sample, folder)
    stored = json.loads((folder / file).read_text())
    change(stored)
    (folder / file).write_text(json.dumps(stored))
    return folder


@pytest.mark.parametrize(
    ("sample", "kind"),
    [("v1/compare", "Comparison"), ("release-0.2/audit", "Audit"), ("release-0.2/lm-study", "LMStudy")],
)
def test_a_result_outlives_the_options_that_it_names(sample, kind, tmp_path):
    gone = {"defence": "a removed one", "attack": "a removed one", "removed_flag": 3}
    folder = edited(sample, tmp_path, lambda stored: stored["settings"].update(gone))
    settings = stored_result(folder, getattr(unhorse, kind)).settings
    assert (settings.seed, settings.removed_flag) == (0, 3)
    assert settings.model_dump().items() >= gone.items()


def test_the_figures_of_0_1_are_given_under_todays_keys():
    trained = stored_result(SAMPLES / "v1/train", unhorse.Training)
    assert (trained.test_score, trained.dev_score) == (trained.test_interval, trained.dev_accuracy)
    assert (trained.settings.task, trained.settings.target) == ("classification", None)
    for arm in stored_result(SAMPLES / "v1/compare", unhorse.Comparison).arms.values():
        assert arm.test_score.model_dump() == {"mean": arm.accuracy, "low": arm.low, "high": arm.high}
        assert arm.test_scores == {"accuracy": arm.accuracy, "macro-f1": arm.macro_f1}
        assert [one.test_score for one in arm.runs] == [one.test_accuracy for one in arm.runs]
    audit = stored_result(SAMPLES / "v1/attack", unhorse.Audit)
    assert (audit.threats["synonyms"].robust_interval, audit.given) == (audit.robust_interval, ["limit"])


def test_no_interval_is_invented_for_a_macro_f1_of_0_1(tmp_path):
    folder = edited("v1/compare", tmp_path, lambda stored: stored["settings"].update(metric="macro-f1"))
    result = stored_result(folder, unhorse.Comparison)
    arm = result.arms["vanilla"]
    assert arm.test_score.model_dump() == {"mean": arm.macro_f1, "low": 0, "high": 1}
    assert result.note_codes[-1] == "no_interval"


@pytest.mark.parametrize("learnt", [False, True])
def test_a_hardened_model_of_0_2_that_learnt_nothing_is_not_offered(learnt, tmp_path, monkeypatch, capsys):
    def answer(saved):
        labels = saved["labels"]
        saved["arms"]["model"][0]["predictions"] = labels if learnt else ["ham"] * len(labels)

    def flag_at_random(stored):
        detection = stored["models"]["hardened"]["detection"]
        detection["recall"] = detection["false_alarms"]["clean"]
        stored["verdict"] = "undecided"

    edited("release-0.2/harden", tmp_path, answer, "predictions.json")
    folder = edited("release-0.2/harden", tmp_path, flag_at_random)
    result = stored_result(folder, unhorse.Hardening)
    assert result.trivial == (None if learnt else "constant")
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLES / "release-0.2/sms.csv", tmp_path)
    (folder / "report.html").write_text("To serve it: unhorse export")  # 0.2 offered every model.
    assert run([*result.command.split()[1:-1], "run"]) == 0
    printed = capsys.readouterr().out
    assert ("unhorse export" in printed) == learnt
    assert ("unhorse export" in (folder / "report.html").read_text()) == learnt
    assert ("learnt nothing" in printed.splitlines()[0]) != learnt
