"""What fine-tuning does with a trained head. At this learning rate, a model stays as it starts."""

import numpy as np
import pytest
import tiny
import topics
import torch
import transformers

import unhorse
from unhorse.notes import code_of

pytestmark = pytest.mark.hf
FROZEN = {"learning_rate": 1e-12, "epochs": 1, "objective": "none", "device": "cpu", "progress": False}
PRICED = topics.priced(60)
TEXTS = [row["text"] for row in PRICED]
slow = pytest.mark.slow


@pytest.fixture
def classifier(tmp_path):
    """Saves a classifier with these labels, and gives its logits for TEXTS in plain transformers."""

    def save(family, names, scale=1.0, shift=0.0, **options):
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            tiny.save_base(tmp_path / "old", family, TEXTS)
        )
        options |= {"num_labels": len(names), "id2label": dict(enumerate(names))}
        model = tiny.model(family, words=len(tokenizer), **options).eval()
        head = [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)][-1]
        head.weight.data *= scale
        if head.bias is not None:
            head.bias.data.normal_(shift)
        model.save_pretrained(tmp_path / "old")
        with torch.no_grad():
            return torch.cat([model(**tokenizer(text, return_tensors="pt")).logits for text in TEXTS])

    return save


@pytest.fixture
def fine_tuned(tmp_path):
    """Gives the outputs for TEXTS after training on these labels, and the notes on the head."""

    def train(labels, **options):
        rows = [{"text": text, "label": labels[at % len(labels)]} for at, text in enumerate(TEXTS)]
        data = topics.save(tmp_path / "data.jsonl", rows)
        result = unhorse.train(data, tmp_path / "new", model=tmp_path / "old", **FROZEN | options)
        notes = [note for note in result.notes if code_of(note) == "head_not_kept"]
        return unhorse.load(tmp_path / "new").probabilities(TEXTS), notes

    return train


@pytest.mark.parametrize(
    ("family", "names", "labels", "rows"),
    [
        ("roberta", ["Spam", "HAM", "eggs"], ["eggs", "ham", "spam"], [2, 1, 0]),
        pytest.param("gpt2", ["c", "a", "b"], ["a", "b", "c"], [1, 2, 0], marks=slow),
        pytest.param("bart", ["c", "a", "b"], ["a", "c"], [1, 0], marks=slow),
        pytest.param("bert", ["LABEL_0", "LABEL_1"], [0, 1], [0, 1], marks=slow),
    ],
)
def test_a_head_is_kept_for_its_classes_in_any_order(classifier, fine_tuned, family, names, labels, rows):
    logits, (found, notes) = classifier(family, names), fine_tuned(labels)
    np.testing.assert_allclose(found, logits[:, rows].softmax(1), atol=1e-5)
    assert not notes


@pytest.mark.parametrize("kind", [None, pytest.param("multi_label_classification", marks=slow)])
def test_a_head_is_kept_for_several_labels(classifier, fine_tuned, kind):
    logits = classifier("bert", ["toxic", "insult", "threat"], problem_type=kind)
    found, notes = fine_tuned([["toxic", "insult"], [], ["threat"]])
    np.testing.assert_allclose(found, logits[:, [1, 2, 0]].sigmoid(), atol=1e-5)
    assert not notes


@slow
@pytest.mark.parametrize(
    ("name", "labels", "column"),
    [("abuse", ["abuse", "fine"], 0), ("toxic", ["fine", "toxic"], 1), ("LABEL_0", [0, 1], 1)],
)
def test_one_logit_stays_the_probability_of_its_class(classifier, fine_tuned, name, labels, column):
    logits, (found, notes) = classifier("bert", [name]), fine_tuned(labels)
    np.testing.assert_allclose(found[:, column], logits[:, 0].sigmoid(), atol=1e-5)
    assert not notes


@slow
@pytest.mark.parametrize("kind", [None, "regression"])
def test_a_regression_is_kept_in_the_unit_of_its_labels(classifier, fine_tuned, kind):
    values = classifier("roberta", ["LABEL_0"], scale=100, shift=1000, problem_type=kind)
    found, notes = fine_tuned([row["price"] for row in PRICED], task="regression")
    np.testing.assert_allclose(found, values, rtol=1e-5)
    assert not notes


@slow
@pytest.mark.parametrize("names", [["LABEL_0"], ["grammar", "style"]])
def test_a_regression_of_other_quantities_starts_afresh_with_a_note(classifier, fine_tuned, names):
    classifier("bert", names, shift=1e9, problem_type="regression")
    found, (note,) = fine_tuned([1, 2, 3, 4, 5], task="regression")
    assert abs(found - 3).max() < 1
    assert "is not kept" in note


def test_a_head_for_other_classes_starts_afresh_with_a_note(classifier, fine_tuned):
    classifier("bert", ["spam", "ham"], scale=100)
    found, (note,) = fine_tuned(["bad", "good"])
    assert abs(found - 0.5).max() < 0.1
    assert "is not kept, since it predicts ['spam', 'ham'] and not ['bad', 'good']" in note


@slow
def test_a_model_without_a_head_gets_no_note(fine_tuned, tmp_path):
    tiny.save_base(tmp_path / "old", "bert", TEXTS)
    assert not fine_tuned([0, 1, 2])[1]
