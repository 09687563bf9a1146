"""`verdict` on a run's folder."""

import json
import shutil
from pathlib import Path

import pytest
from sklearn.metrics import roc_auc_score

import unhorse

RELEASED = Path(__file__).parents[2] / "stored/release-0.2"


@pytest.mark.parametrize("name", ["harden", "harden-topics"])
def test_a_hardened_model_is_judged_against_the_model_before_it(name):
    result, stored = (
        unhorse.verdict(RELEASED / name),
        json.loads((RELEASED / name / "result.json").read_text()),
    )
    assert (result.candidate, result.baseline) == ("model", stored["before"])
    assert result.difference.mean == pytest.approx(stored["clean_difference"]["mean"])
    assert unhorse.verdict(RELEASED / name, baseline="nbsvm").candidate == "model"


def test_a_metric_of_scores_needs_a_run_that_stored_them(hardened):
    with pytest.raises(unhorse.UnhorseError, match="stored no scores"):
        unhorse.verdict(RELEASED / "harden", metric="auc")
    saved = json.loads((hardened[1] / "predictions.json").read_text())
    by_hand = {
        arm: roc_auc_score(saved["labels"], [row[1] for row in saved["arms"][arm][0]["probabilities"]])
        for arm in ("model", hardened[0].before)
    }
    difference = unhorse.verdict(hardened[1], metric="auc").difference.mean
    assert difference == pytest.approx(by_hand["model"] - by_hand[hardened[0].before])


def test_the_command_is_quoted_for_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(RELEASED / "compare/predictions.json", "R&D run.json")
    assert unhorse.verdict("R&D run.json").command == "unhorse verdict 'R&D run.json'"
    monkeypatch.setattr("sys.platform", "win32")
    assert unhorse.verdict("R&D run.json").command == 'unhorse verdict "R&D run.json"'
