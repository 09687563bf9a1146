import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import accuracy_score, f1_score

import unhorse
from unhorse.stats.metrics import ACCURACY, MACRO_F1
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
        ([(1, 1, 39), (1, 0, 1)], "one class"),
        ([(1, 1, 30), (1, 0, 10)], None),
        ([(0, 0, 26), (0, 1, 24), (1, 0, 24), (1, 1, 26)], "no better"),
        ([(0, 0, 2600), (0, 1, 2400), (1, 0, 2400), (1, 1, 2600)], None),
        ([(0, 0, 860), (0, 1, 40), (1, 0, 55), (1, 1, 45)], "no better"),
        ([(0, 0, 2), (0, 1, 1), (1, 1, 3)], None),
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


@pytest.mark.parametrize("gained", range(40, 80, 3))
def test_a_lead_counts_where_a_sign_test_finds_it(gained):
    labels, predicted = rows((0, 0, 560), (0, 1, 40), (1, 1, gained), (1, 0, 160 - gained))
    p_value = binomtest(gained, gained + 40, alternative="greater").pvalue
    assert (triviality(labels, predicted) is None) == (p_value < 0.05)


@pytest.mark.parametrize("metric", [ACCURACY, MACRO_F1], ids=lambda metric: metric.name)
@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.8, 0.2], [0.25] * 4])
def test_a_model_that_guesses_is_seldom_cleared(metric, shares):
    guesses = np.random.default_rng(0).choice(len(shares), (200, 2, 150), p=shares)
    assert np.mean([triviality(*pair, metric) is None for pair in guesses]) < 0.08  # 5%, and some luck.


def test_a_verdict_on_several_labels_is_not_won_by_giving_every_row_the_same():
    labels = np.random.default_rng(0).random((300, 3)) < 0.6
    arms = {"old": ~labels, "new": np.ones_like(labels)}
    found = unhorse.verdict(labels.astype(int), {name: [run.astype(int)] for name, run in arms.items()})
    assert (found.difference.low > 0, found.verdict, "same answer" in found.withheld) == (
        True,
        "undecided",
        True,
    )
