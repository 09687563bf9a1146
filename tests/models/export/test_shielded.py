"""Exports of shields, with them and without."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import serving
import topics
from messages import made_up_messages
from shielded import HARMFUL, HARMLESS, keyword_model

import unhorse
from unhorse import UnhorseError
from unhorse.commands.cli.app import run

ROOT = Path(__file__).parents[3]
STORED = ROOT / "tests/stored"
TEXTS, LABELS = map(list, zip(*made_up_messages(120), strict=True))
DISGUISED = [text.replace("e", "3").replace("o", "\u043e") for text in TEXTS[:30]]


@pytest.fixture(scope="module")
def shield():
    return unhorse.Shield(STORED / "release-0.2/nbsvm", "ham", false_alarms=0.1).fit(TEXTS, LABELS)


def test_the_export_keeps_the_shield_and_the_bare_recipe_fails(shield, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shield.save("shielded")
    assert run(["export", "shielded", "--out", "served"]) == 0
    unhorse.export("served", "served")  # The same export may be repeated.
    assert "unhorse.load('served')" in capsys.readouterr().out
    assert not list(Path("served").rglob("*.safetensors"))
    export = unhorse.load("served")
    assert (export.threshold, export.target, export.false_alarms) == (shield.threshold, "ham", 0.1)
    np.testing.assert_allclose(export.probabilities(DISGUISED), shield.probabilities(DISGUISED), atol=1e-5)
    assert not np.allclose(
        export.probabilities(DISGUISED), unhorse.load(shield.model).probabilities(DISGUISED)
    )
    recipe = re.search(r"```python\n(import numpy.*?)```", (ROOT / "docs/serving.md").read_text(), re.DOTALL)
    with pytest.raises(Exception, match="No such file"):
        exec(recipe[1], {})
    assert not Path("served/model.onnx").exists()
    with pytest.raises(UnhorseError, match="holds other files"):
        unhorse.export(shield, "served", no_shield=True)


def test_without_the_shield_it_has_the_bare_models_threshold(shield, tmp_path):
    result, bare = unhorse.export(shield, tmp_path, no_shield=True), unhorse.load(shield.model)
    config = json.loads((tmp_path / "config.json").read_text())
    assert (result.shielded, result.note_codes) == (False, ["no_shield"])
    assert (config["threshold"], config["target"]) == (shield.fitted.bare_threshold, "ham")
    harmless = [text for text, label in zip(TEXTS, LABELS, strict=True) if label == "ham"]
    assert 0.07 < (serving.serve(tmp_path, harmless)[:, 1] >= config["threshold"]).mean() <= 0.1
    serving.assert_serves(tmp_path, bare, [DISGUISED])


@pytest.mark.slow
def test_a_shield_gets_the_users_threshold_for_its_own_target(shield, tmp_path):
    with pytest.raises(UnhorseError, match="fitted with"):
        unhorse.export(shield, tmp_path, threshold=0.9, target="spam")
    assert unhorse.export(shield, tmp_path, threshold=0.9).threshold == 0.9
    assert (unhorse.load(tmp_path).threshold, unhorse.load(tmp_path).false_alarms) == (0.9, None)


def assert_sigmoids_are_exported(model, texts, labels, target, folder):
    shield = unhorse.Shield(model, target, false_alarms=0.2).fit(texts, labels)
    unhorse.export(shield, folder / "served")
    export = unhorse.load(folder / "served")
    assert (export.classes, export.threshold) == (shield.classes, shield.threshold)
    np.testing.assert_allclose(export.probabilities(texts), shield.probabilities(texts), atol=1e-4)
    unhorse.export(shield, folder / "bare", no_shield=True)
    labelled = [bool(one.labels) for one in unhorse.predict(folder / "bare", text=texts).predictions]
    flagged = shield.fitted.model.probabilities(texts)[:, 1] >= shield.fitted.bare_threshold
    assert labelled == flagged.tolist()
    assert 0 < sum(labelled) < len(texts)


@pytest.mark.slow
def test_a_shield_around_several_labels(tmp_path):
    unhorse.train(rows := topics.labelled(150), tmp_path / "model", epochs=2, progress=False)
    texts, labels = [row["text"] for row in rows], [row["labels"] for row in rows]
    assert_sigmoids_are_exported(tmp_path / "model", texts, labels, "none", tmp_path)


@pytest.mark.hf
@pytest.mark.slow
def test_a_shield_around_sigmoids_from_elsewhere(tmp_path):
    import tiny
    import transformers

    tiny.save_base(folder := tmp_path / "model", "bert", TEXTS)
    model = tiny.model("bert", words=len(transformers.AutoTokenizer.from_pretrained(folder)))
    model.config.problem_type = "multi_label_classification"
    model.config.id2label = {at: f"harm {at}" for at in range(model.config.num_labels)}
    model.save_pretrained(folder)
    assert_sigmoids_are_exported(folder, TEXTS, LABELS, "ham", tmp_path)


@pytest.mark.slow
def test_a_shield_around_a_function_is_refused(tmp_path):
    labels = ["ok"] * 40 + ["bad"] * len(HARMFUL)
    shield = unhorse.Shield(keyword_model, "ok").fit(HARMLESS[:40] + HARMFUL, labels)
    with pytest.raises(UnhorseError, match="Cannot export this Shield: only"):
        unhorse.export(shield, tmp_path / "out")
    assert not list(tmp_path.iterdir())
