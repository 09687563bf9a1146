"""Exports in 8 bits, and with the user's own threshold."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import serving
import torch
from messages import made_up_messages

import unhorse
from unhorse import UnhorseError
from unhorse.models.export import quantising

STORED = Path(__file__).parents[2] / "stored"
RELEASED = STORED / "release-0.2"
TEXTS = list(dict.fromkeys(text for text, _ in made_up_messages(300)))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Export a random transformer with a threshold among its scores, so that rounding changes decisions."""
    import tiny
    import transformers

    tiny.save_base(folder := tmp_path_factory.mktemp("bert"), "bert", TEXTS)
    sizes = {"hidden_size": 96, "intermediate_size": 256, "num_hidden_layers": 1, "num_attention_heads": 2}
    words = len(transformers.AutoTokenizer.from_pretrained(folder))
    config = transformers.BertConfig(vocab_size=words, initializer_range=0.1, **sizes)
    torch.manual_seed(0)
    transformers.BertForSequenceClassification(config).save_pretrained(folder)
    model = replace(unhorse.load(folder), max_length=64, text_columns=["text"])
    threshold = float(np.quantile(model.probabilities(TEXTS)[:, 1], 0.9))
    unhorse.export(model, out := tmp_path_factory.mktemp("whole"), threshold=threshold, target="LABEL_0")
    return out


def flagged(folder):
    return np.array([one.label != "LABEL_0" for one in unhorse.predict(folder, text=TEXTS).predictions])


@pytest.mark.hf
def test_it_is_smaller_and_flags_as_many_texts(whole, tmp_path):
    result = unhorse.export(whole, tmp_path, int8=True, data=TEXTS)
    assert (tmp_path / "model.onnx").stat().st_size < 0.45 * (whole / "model.onnx").stat().st_size
    assert flagged(tmp_path).sum() == flagged(whole).sum() > 0
    assert (result.int8.texts, result.int8.changed) == (
        len(TEXTS),
        (flagged(tmp_path) != flagged(whole)).sum(),
    )
    together = serving.serve(tmp_path, TEXTS)
    assert 0 < np.abs(together - serving.serve(whole, TEXTS)).max() < 0.05
    alone = np.concatenate([serving.serve(tmp_path, [text]) for text in TEXTS[:20]])
    assert np.median(np.abs(alone - together[:20])) < 1e-6


@pytest.mark.hf
def test_the_threshold_follows_scores_that_drift(whole, tmp_path, monkeypatch):
    import onnx

    def drifting(content):
        model = onnx.load_from_string(content)
        (bias,) = (one for one in model.graph.initializer if one.name.endswith("classifier.bias"))
        bias.CopyFrom(onnx.numpy_helper.from_array(np.array([0, 1], np.float32), bias.name))
        return model.SerializeToString()

    monkeypatch.setattr("unhorse.models.export.writing.quantised", drifting)
    result = unhorse.export(whole, tmp_path, int8=True, data=TEXTS)
    assert result.threshold > result.int8.threshold_before + 0.05
    assert np.array_equal(flagged(tmp_path), flagged(whole))


@pytest.mark.hf
def test_too_many_other_decisions_are_refused(whole, tmp_path, monkeypatch):
    monkeypatch.setattr(quantising, "_LARGEST_FACTOR", 1)
    with pytest.raises(UnhorseError, match=r"in 8 bits it decides \d+ of"):
        unhorse.export(whole, tmp_path / "out", int8=True, data=TEXTS)
    assert not list(tmp_path.iterdir())


def test_a_model_without_matrices_stays_as_it_is(tmp_path):
    result = unhorse.export(RELEASED / "export-nbsvm", tmp_path, int8=True, data=RELEASED / "sms.csv")
    assert (result.int8, result.note_codes) == (None, ["nothing_to_quantise"])


def test_the_users_threshold_decides(tmp_path):
    scores = serving.serve(RELEASED / "export-nbsvm", TEXTS)[:, 1]
    threshold = float(np.quantile(scores, 0.95)) - 1e-6
    unhorse.export(RELEASED / "export-nbsvm", tmp_path, threshold=threshold, target="ham")
    labels = [one.label for one in unhorse.predict(tmp_path, text=TEXTS).predictions]
    assert labels == np.where(scores >= threshold, "spam", "ham").tolist()
    assert labels != np.where(scores >= 0.5, "spam", "ham").tolist()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("release-0.2/nbsvm", {"int8": True}, "needs `data`"),
        ("release-0.2/nbsvm", {"data": TEXTS}, "is for an int8"),
        ("release-0.2/nbsvm", {"target": "ham"}, "is for `threshold`"),
        ("release-0.2/nbsvm", {"threshold": 0.5}, "needs `target`"),
        ("release-0.2/nbsvm", {"threshold": 0.5, "target": "eggs"}, "none of the classes"),
        ("release-0.2/votes", {"int8": True, "data": TEXTS}, "void this model's proofs"),
        ("regression", {"threshold": 0.5}, "regression has no"),
    ],
)
def test_what_cannot_work_is_refused(model, options, message, tmp_path):
    with pytest.raises(UnhorseError, match=message):
        unhorse.export(STORED / model, tmp_path / "out", **options)
