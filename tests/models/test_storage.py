import json
import shutil

import numpy as np
import pytest
import torch

import unhorse
from unhorse import UnhorseError
from unhorse.runtime.devices import choose_device

TEXTS = ["a superb, witty film", "dull", "never seen words"]


@pytest.mark.parametrize("arm", ["adversarial", "nbsvm"])
def test_a_saved_model_predicts_the_same_and_overwrites_nothing(compared, tmp_path, arm, monkeypatch):
    model = unhorse.load(compared[1] / arm)
    monkeypatch.setenv("HOME", str(tmp_path))
    model.save("~")
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "config.json",
        "model.safetensors",
        *(["ngrams.safetensors"] if arm == "adversarial" else []),
        "splits.json",
        "tokenizer.json",
    ]
    assert np.array_equal(unhorse.load(tmp_path).probabilities(TEXTS), model.probabilities(TEXTS))
    with pytest.raises(UnhorseError, match="exists already"):
        model.save(tmp_path)


def test_saving_overwrites_no_file_of_the_same_name_and_then_writes_none(compared, tmp_path):
    (tmp_path / "splits.json").write_text("mine")
    with pytest.raises(UnhorseError, match=r"splits\.json exists already"):
        unhorse.load(compared[1] / "vanilla").save(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"splits.json": "mine"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", json.dumps({"format": 99}), "newer release"),
        ("config.json", json.dumps({"format": 1}), "damaged"),
        ("config.json", "{", "damaged"),
        ("model.safetensors", "cut short", "damaged"),
        ("tokenizer.json", "", "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(compared, tmp_path, name, content, message):
    folder = shutil.copytree(compared[1] / "vanilla", tmp_path / "model")
    (folder / name).write_text(content)
    with pytest.raises(UnhorseError, match=message):
        unhorse.load(folder)


def test_a_comparisons_folder_points_to_its_arms(compared):
    with pytest.raises(UnhorseError, match=r"Name one of .*adversarial"):
        unhorse.load(compared[1])


@pytest.mark.parametrize(
    ("gpus", "mps", "expected"), [(2, True, "cuda"), (0, True, "mps"), (0, False, "cpu")]
)
def test_auto_takes_the_best_device_present(monkeypatch, gpus, mps, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert choose_device("auto") == choose_device(expected) == torch.device(expected)
    for name in ("cuda:2", "tpu", "cpu:x"):
        with pytest.raises(UnhorseError, match=f"`device='{name}'` is not available"):
            choose_device(name)


@pytest.mark.parametrize(
    ("arm", "change"),
    [("vanilla", {"classes": ["a"]}), ("nbsvm", {"classes": ["a"]}), ("vanilla", {"max_length": None})],
)
def test_a_config_that_does_not_fit_its_weights_is_refused(compared, tmp_path, arm, change):
    config = shutil.copytree(compared[1] / arm, tmp_path / "model") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(UnhorseError, match="damaged"):
        unhorse.load(config.parent)


@pytest.mark.parametrize(("name", "arm"), [("model.safetensors", "noise"), ("tokenizer.json", "nbsvm")])
def test_a_whole_file_of_another_model_is_refused_by_name(compared, tmp_path, name, arm):
    folder = shutil.copytree(compared[1] / "vanilla", tmp_path / "model")
    (folder / name).write_bytes((compared[1] / arm / name).read_bytes())
    with pytest.raises(UnhorseError, match=f"{name} is not the file that was saved"):
        unhorse.load(folder)
