"""What `harden` stored in format 1 must keep opening. Running this file writes the sample anew."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import unhorse
from unhorse.models.training_rows import read_splits

SAMPLE = Path(__file__).resolve().parent / "hardening"
OPTIONS = {"model": "cnn", "epochs": 2, "embedding_size": 4, "hidden_size": 2, "defend_against": "leet"}
OPTIONS |= {"target": "ham", "audit_rows": 2, "max_queries": 10, "workers": 1, "progress": False}


def test_a_finished_run_reprints_and_its_model_keeps_its_threshold_and_splits(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLE, tmp_path / "copy"))
    stored, result = (
        json.loads(Path("run/result.json").read_text()),
        unhorse.harden("data.csv", "run", **OPTIONS),
    )
    assert (result.summary, result.robustness.difference.mean) == (
        stored["summary"],
        stored["robustness"]["difference"]["mean"],
    )
    assert result.summary[0] in Path("run/report.html").read_text()
    assert unhorse.load("run/model").threshold == stored["threshold"]
    assert list(read_splits(Path("run/model")).values()).count("test") == result.data.test_rows

    Path("run/model/splits.json").write_text('{"format": 2}')
    with pytest.raises(unhorse.UnhorseError, match="newer release"):
        read_splits(Path("run/model"))


if __name__ == "__main__":
    sys.path.insert(0, str(SAMPLE.parents[1]))
    from conftest import save_csv
    from messages import made_up_messages

    SAMPLE.mkdir()
    os.chdir(SAMPLE)
    save_csv(Path("data.csv"), made_up_messages(45))
    unhorse.harden("data.csv", "run", device="cpu", **OPTIONS)
    for spare in ("report.html", ".unhorse.lock", "model/ngrams.safetensors"):
        Path("run", spare).unlink(missing_ok=True)
