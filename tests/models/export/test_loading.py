"""An export as a model: `unhorse.load`, and the commands that take one."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from messages import made_up_messages
from serving import BATCHES, NO_TORCH, PAIRS, serve
from tokenizers import Tokenizer

import unhorse
from unhorse import UnhorseError

STORED = Path(__file__).parents[2] / "stored"
RELEASED = STORED / "release-0.2"
TEXTS = [text for text, _ in made_up_messages(20)]


@pytest.mark.parametrize("name", ["release-0.2/pairs", "release-0.2/votes", "multi-label", "regression"])
def test_it_answers_and_decides_as_the_model_does(name, tmp_path):
    model = unhorse.load(STORED / name)
    unhorse.export(model, tmp_path)
    export = pickle.loads(pickle.dumps(unhorse.load(tmp_path)))
    assert (export.classes, export.text_columns) == (model.classes, model.text_columns)
    assert (export.task, export.threshold) == (model.task, model.threshold)
    batches = PAIRS if len(model.text_columns) == 2 else [*BATCHES, ["half \ud83d an emoji"]]
    for batch in batches:
        np.testing.assert_allclose(export.probabilities(batch), model.probabilities(batch), 1e-5, 1e-5)
    assert export.probabilities([]).shape == (0, len(model.classes))
    ours, theirs = (unhorse.predict(one, text=batches[0]).predictions for one in (tmp_path, model))
    assert [one.label for one in ours] == [one.label for one in theirs]


@pytest.mark.parametrize(("name", "threshold"), [("export", 0.5), ("export-nbsvm", None)])
def test_an_export_of_the_last_release_opens(name, threshold):
    export = unhorse.load(RELEASED / name)
    assert (export.classes, export.threshold) == (["ham", "spam"], threshold)
    np.testing.assert_allclose(export.probabilities(TEXTS), serve(RELEASED / name, TEXTS), atol=1e-6)
    with pytest.raises(UnhorseError, match="single texts"):
        export.probabilities([("one", "two")])


def test_no_text_is_padded_to_a_long_neighbour(monkeypatch):
    export, sizes = unhorse.load(RELEASED / "export-nbsvm"), []
    run = export.session.runtime.run
    monkeypatch.setattr(
        export.session.runtime, "run", lambda _, given: sizes.append(given["input_ids"].size) or run(_, given)
    )
    short = export.probabilities(["call now"] * 200)
    mixed = export.probabilities(["call now"] * 100 + ["word " * 5000] + ["call now"] * 100)
    assert sum(sizes[1:]) == sizes[0] + 5000
    assert np.array_equal(np.delete(mixed, 100, 0), short)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "newer release"),
        ({"crc32": 1}, "model.onnx is not the file"),
        ({"classes": ["one", "two", "three"]}, "do not fit"),
        ({"threshold": 0.5, "target": "other"}, "none of the classes"),
        ({"task": "unheard of"}, "damaged|unheard of"),
    ],
)
def test_a_damaged_export_is_refused(change, message, tmp_path):
    config = shutil.copytree(RELEASED / "export-nbsvm", tmp_path / "copy") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(UnhorseError, match=message):
        unhorse.load(config.parent)


def test_an_old_export_scores_run_together_words_as_onnx_defines():
    """Unmended, this graph fails on this text with onnxruntime 1.27."""
    from onnx.reference import ReferenceEvaluator
    from onnx.reference.op_run import OpRun

    class GatherElements(OpRun):
        """The evaluator's own fails on rows as long as these in onnx 1.17."""

        def _run(self, data, indices, axis):
            return (np.take_along_axis(data, indices, axis),)

    text, folder = "motheryourgardenyou have and today", RELEASED / "export"
    ids = np.array([Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids])
    reference = ReferenceEvaluator(str(folder / "model.onnx"), new_ops=[GatherElements])
    (expected,) = reference.run(None, {"input_ids": ids})
    np.testing.assert_allclose(unhorse.load(folder).probabilities([text]), expected, atol=1e-5)


def test_an_old_export_is_mended_for_a_runtime_that_would_misread_it(monkeypatch, tmp_path):
    unhorse.export(RELEASED / "votes", tmp_path)
    monkeypatch.setattr("onnxruntime.__version__", "1.27.0")
    stored = (RELEASED / "export/model.onnx").read_bytes()
    assert unhorse.load(RELEASED / "export").session.graph.count(b"Where") > stored.count(b"Where")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(UnhorseError, match=r"^\S+ was exported by unhorse 0\.2.*pip install onnx$"):
        unhorse.load(RELEASED / "export")
    assert unhorse.load(tmp_path).session.graph == (tmp_path / "model.onnx").read_bytes()
    monkeypatch.setattr("onnxruntime.__version__", "1.32.0")
    assert unhorse.load(RELEASED / "export").session.graph == stored


def test_a_command_that_needs_the_model_itself_says_so():
    with pytest.raises(UnhorseError, match="holds an export, and this needs the model"):
        unhorse.explain(RELEASED / "export", text="call now")


SCRIPT = """
import unhorse
export, data = sys.argv[1:]
assert len(unhorse.predict(export, data).predictions) == 150
few = {"progress": False, "max_queries": 3}
audit = unhorse.attack(export, data, threat="leet", limit=2, **few)
assert (audit.settings.target, audit.settings.threshold) == ("ham", 0.5)
unhorse.shield(export, data, "shielded", audit_rows=2, **few)
unhorse.export("shielded/model", "served", threshold=0.7)
assert unhorse.load("served").threshold == 0.7
assert len(unhorse.predict("served", data, explain=True).predictions) == 150
"""


@pytest.mark.slow
def test_the_commands_take_an_export_where_torch_is_missing(tmp_path):
    command = [sys.executable, "-c", NO_TORCH + SCRIPT, RELEASED / "export", RELEASED / "sms.csv"]
    subprocess.run(command, cwd=tmp_path, check=True)
