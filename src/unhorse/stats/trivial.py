"""What a model scores by ignoring the text, and whether a model does any more than that.

Nothing fools a model that always gives one answer, so robustness means something only in one that does more.
That is judged on the clean texts: a real model may well fall below the majority class under attack.
"""

import numpy as np
from numpy.typing import ArrayLike

from unhorse.results import Triviality
from unhorse.stats.metrics import ACCURACY, Metric

_NEARLY_ALL = 0.8


def majority_score(labels: ArrayLike, metric: Metric = ACCURACY) -> float:
    """Return the score of always predicting the commonest of these labels."""
    numbers = np.unique(labels, return_inverse=True)[1]
    return float(metric.row_scores(numbers, np.full_like(numbers, np.bincount(numbers).argmax())).mean())


def is_constant(labels: ArrayLike, predicted: ArrayLike) -> bool:
    """Say whether the model gives its commonest answer to nearly all rows, those of other classes too."""
    answers = np.asarray(predicted)
    commonest = np.bincount(answers).argmax()
    given, elsewhere = answers == commonest, np.not_equal(labels, commonest)
    return bool(elsewhere.any() and min(given.mean(), given[elsewhere].mean()) >= _NEARLY_ALL)


def triviality(labels: ArrayLike, predicted: ArrayLike, metric: Metric = ACCURACY) -> Triviality | None:
    """Say why these predictions show no skill, or return None if they show some. Classes go by number."""
    classes = np.asarray(labels)
    if (classes == classes[0]).all():  # Nothing beats the majority class, and only an error shows anything.
        return "one class" if np.equal(classes, predicted).all() else None
    if is_constant(classes, predicted):
        return "constant"
    lead = metric.row_scores(classes, predicted).mean() - majority_score(classes, metric)
    return "no better" if lead < 1e-12 else None
