"""Audits of a dataset whose label is a `ClassLabel`, by models that know its names or only its numbers."""

from types import SimpleNamespace

import pytest

import unhorse

NAMES = ["pos", "neg"]  # They are not in alphabetical order.
ROWS = [
    {"text": f"a {word} film {row}", "label": n}
    for row in range(30)
    for n, word in enumerate(["good", "bad"])
]


class Dataset(list):
    features = {"label": SimpleNamespace(names=NAMES)}  # noqa: RUF012


@pytest.mark.parametrize("training", [list, Dataset])
def test_a_trained_model_is_audited_by_numbers_or_by_names(training, quick, tmp_path):
    unhorse.train(training(ROWS), tmp_path, model="cnn", objective="none", **quick)
    for audit in (unhorse.attack, unhorse.certify):
        assert audit(tmp_path, Dataset(ROWS), limit=8, progress=False).clean_accuracy == 1


@pytest.mark.parametrize(
    ("classes", "label_map"),
    [
        (None, None),
        (NAMES, None),
        (["LABEL_0", "LABEL_1"], None),
        ("xy", {0: "x", 1: "y"}),
        ("xy", {"pos": "x", "neg": "y"}),
    ],
)
def test_a_functions_columns_follow_the_datasets_order(classes, label_map):
    def model(texts):
        rows = [[0.9, 0.1] if "good" in text else [0.1, 0.9] for text in texts]
        return [dict(zip(classes, row, strict=True)) for row in rows] if classes else rows

    assert (
        unhorse.attack(model, Dataset(ROWS), label_map=label_map, limit=8, progress=False).clean_accuracy == 1
    )
