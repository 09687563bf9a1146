import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import accuracy_score, f1_score

from unhorse.stats.metrics import MACRO_F1
from unhorse.stats.trivial import majority_score, triviality


def rows(*cells):
    """Spell out (label, prediction, count) cells as labels and predictions."""
    return np.repeat([cell[:2] for cell in cells], [cell[2] for cell in cells], axis=0).T


def test_the_majority_class_scores_what_a_dummy_classifier_does():
    labels = np.random.default_rng(0).choice(["a", "b", "c"], 200, p=[0.2, 0.7, 0.1])
    predicted = DummyClassifier().fit(labels, labels).predict(labels)
    assert majority_score(labels) == accuracy_score(labels, predicted)
    assert majority_score(labels, MACRO_F1) == pytest.approx(f1_score(labels, predicted, average="macro"))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([(1, 1, 990), (0, 1, 10)], "constant"),
        ([(1, 0, 990), (0, 0, 10)], "constant"),
        ([(1, 1, 990), (0, 1, 8), (0, 0, 2)], "constant"),
        ([(1, 1, 50), (0, 1, 45), (0, 0, 5)], "constant"),
        ([(0, 2, 30), (1, 2, 30), (2, 2, 30), (1, 1, 1)], "constant"),
        ([(0, 0, 25), (0, 1, 25), (1, 0, 25), (1, 1, 25)], "no better"),
        ([(0, 1, 50), (1, 0, 50)], "no better"),
        ([(1, 1, 40)], "one class"),
        ([(1, 1, 39), (1, 0, 1)], None),
        ([(1, 1, 990), (0, 1, 4), (0, 0, 6)], None),
        ([(0, 0, 1), (1, 1, 1)], None),
        ([(n, n if n < 10 else (n + 1) % 200, 1) for n in range(200)], None),
    ],
)
def test_which_predictions_show_no_skill(cells, expected):
    assert triviality(*rows(*cells)) == expected


def test_a_model_that_trades_accuracy_for_a_rare_class_has_skill_in_macro_f1():
    labels, predicted = rows((0, 0, 900), (0, 1, 60), (1, 1, 40))
    assert (triviality(labels, predicted), triviality(labels, predicted, MACRO_F1)) == ("no better", None)
