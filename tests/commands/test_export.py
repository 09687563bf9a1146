"""`unhorse export`: its folder, its output and its refusals."""

import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import serving
import torch

import unhorse
from unhorse import UnhorseError
from unhorse.commands.cli.app import run
from unhorse.models.kinds import word_models
from unhorse.models.networks import Network

STORED = Path(__file__).parents[1] / "stored/v1"
FILES = ["config.json", "model.onnx", "tokenizer.json"]


@pytest.fixture
def vanilla():
    return STORED / "compare/vanilla"


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_command_writes_three_files_and_prints_only_its_result(vanilla, tmp_path, capfd):
    out = tmp_path / "new" / "served"
    assert run(["export", str(vanilla), "--out", str(out), "--json"]) == 0
    printed, model = capfd.readouterr(), unhorse.load(vanilla)
    result, config = json.loads(printed.out), json.loads((out / "config.json").read_text())
    assert printed.err == ""
    assert sorted(contents(tmp_path)) == ["new", "new/served", *(f"new/served/{name}" for name in FILES)]
    assert out.stat().st_mode == out.parent.stat().st_mode
    assert (config["classes"], config["threshold"], config["target"]) == (model.classes, None, None)
    assert result["size"] == sum((out / name).stat().st_size for name in FILES[1:])
    assert 0 < result["largest_difference"] < 1e-5
    serving.assert_serves(out, model)


def test_the_docs_example_serves_it(vanilla, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unhorse.export(vanilla, "served")
    page, names = (Path(__file__).parents[2] / "docs/serving.md").read_text(), {}
    exec(re.search(r"```python\n(import numpy.*?)```", page, re.DOTALL)[1], names)
    assert names["probabilities"] == pytest.approx(unhorse.load(vanilla).probabilities(names["texts"]), 1e-4)


def test_the_same_export_may_be_repeated_but_nothing_is_overwritten(vanilla, tmp_path, monkeypatch, capsys):
    (out := tmp_path / "served").mkdir()
    monkeypatch.chdir(out)
    assert [run(["export", str(vanilla), "--out", "."]) for _ in range(2)] == [0, 0]
    assert "Exported to ." in capsys.readouterr().out
    assert sorted(path.name for path in Path.cwd().iterdir()) == FILES
    before = contents(tmp_path), contents(vanilla)
    for taken in (out, out / "config.json", tmp_path, vanilla):
        with pytest.raises(UnhorseError, match=r"holds other files|is a file"):
            unhorse.export(vanilla.with_name("nbsvm"), taken)
    with pytest.raises(UnhorseError, match="Cannot write"):
        unhorse.export(vanilla, out / "config.json" / "below")
    assert (contents(tmp_path), contents(vanilla)) == before
    assert unhorse.load(out).classes == unhorse.load(vanilla).classes


def test_what_is_no_classifier_is_refused_by_name(tmp_path):
    for model, message in [
        (STORED / "lm", "holds a language model"),
        ("serve:probabilities", "serve:probabilities: it is a function"),
        (lambda texts: [[0.5, 0.5]] * len(texts), "it is a function"),
        (torch.nn.Linear(2, 2), "Cannot export this Linear: only"),
        (tmp_path / "absent", "no model in"),
    ]:
        with pytest.raises(UnhorseError, match=message):
            unhorse.export(model, tmp_path / "out")
    assert not contents(tmp_path)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (
            lambda logits, ids: logits * 2 if ids.shape[1] > 200 else logits,
            "other probabilities .* long texts",
        ),
        (lambda logits, ids: logits * ids.shape[1], "other probabilities"),
        (lambda logits, ids: logits.lgamma(), "does not convert to ONNX .*lgamma"),
    ],
    ids=["a branch that the trace fixes", "padding changes the answer", "no such operator"],
)
def test_a_failure_is_named_quietly_and_leaves_nothing(fault, message, vanilla, tmp_path, monkeypatch, capfd):
    forward = Network.forward
    monkeypatch.setattr(Network, "forward", lambda network, ids: fault(forward(network, ids), ids))
    with pytest.raises(UnhorseError, match=f"Cannot export {re.escape(str(vanilla))}: .*{message}"):
        unhorse.export(vanilla, tmp_path / "new" / "out")
    assert (contents(tmp_path), capfd.readouterr()) == ({}, ("", ""))


def test_an_interrupted_export_leaves_nothing(vanilla, tmp_path, monkeypatch, capsys):
    def interrupt(*given, **more):
        raise KeyboardInterrupt

    monkeypatch.setattr("unhorse.models.export.folder.differences", interrupt)
    assert run(["export", str(vanilla), "--out", str(tmp_path / "out")]) == 130
    assert (contents(tmp_path), capsys.readouterr().err) == ({}, "unhorse: Interrupted.\n")


@pytest.mark.parametrize("is_new", [True, False])
def test_an_export_that_was_killed_while_it_wrote_is_tidied_and_finished(is_new, vanilla, tmp_path):
    unhorse.export(vanilla, tmp_path / "whole")
    out = tmp_path / "killed/out"
    staging = (out.parent if is_new else out) / ".partial-0a1b"
    shutil.copytree(tmp_path / "whole", staging / "files")
    (staging / ".unhorse.lock").touch()
    if not is_new:
        (staging / "files/model.onnx").rename(out / "model.onnx")
    unhorse.export(vanilla, out)
    assert list(out.parent.iterdir()) == [out]
    assert contents(out) == contents(tmp_path / "whole")


def test_nothing_is_on_disk_until_the_check_has_passed(vanilla, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "unhorse.models.export.folder.differences", lambda *_, pairs: seen.append(contents(tmp_path)) or [0.0]
    )
    unhorse.export(vanilla, tmp_path / "out")
    assert seen == [{}]


def test_weights_too_large_for_one_file_are_refused(vanilla, tmp_path):
    model = unhorse.load(vanilla)
    model.network.spare = torch.nn.Parameter(torch.empty(2**29, device="meta"))
    with pytest.raises(UnhorseError, match=r"weights take 2\.1 GB"):
        unhorse.export(model, tmp_path)


def test_the_missing_extra_is_named(vanilla, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert run(["export", str(vanilla), "--out", str(tmp_path)]) == 2
    assert "pip install '.[export]'" in capsys.readouterr().err


def test_the_callers_modes_change_nothing(vanilla, tmp_path):
    unhorse.export(vanilla, tmp_path / "usual")
    with torch.inference_mode(), torch.autocast("cpu"):
        unhorse.export(unhorse.load(vanilla), tmp_path / "other")
    assert contents(tmp_path / "usual") == contents(tmp_path / "other")


@pytest.mark.slow
def test_a_clean_environment_serves_every_kind(reviews, lines, quick, tmp_path):
    import tiny

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "clean"], check=True)
    python = [tmp_path / "clean/bin/python", "-I"]
    wanted = [f"{name}=={version(name)}" for name in ("onnxruntime", "tokenizers")]
    subprocess.run([*python, "-m", "pip", "install", "--quiet", "--no-compile", *wanted], check=True)
    for absent in ("torch", "unhorse", "onnx", "transformers"):
        assert subprocess.run([*python, "-c", f"import {absent}"], capture_output=True).returncode == 1

    for name in word_models():
        unhorse.train(reviews, tmp_path / name, model=name, **quick)
    base = tiny.save_base(tmp_path / "base", "bert", lines)
    unhorse.train(reviews, tmp_path / "bert", model=base, epochs=2, learning_rate=0.01, progress=False)
    for folder in (STORED / "compare/nbsvm", *(tmp_path / name for name in (*word_models(), "bert"))):
        unhorse.export(folder, out := tmp_path / f"served-{folder.name}")
        command, given = [*python, serving.__file__, out], json.dumps(serving.BATCHES)
        answers = subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout
        for batch, found in zip(serving.BATCHES, json.loads(answers), strict=True):
            np.testing.assert_allclose(found, unhorse.load(folder).probabilities(batch), atol=1e-5)
