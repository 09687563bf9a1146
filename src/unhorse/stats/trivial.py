"""What a model scores by ignoring the text, and whether a model does any more than that.

Nothing fools a model that always gives one answer, so robustness means something only in one that does more.
That is judged on the clean texts: a real model may well fall below the majority class under attack.
"""

import numpy as np
from numpy.typing import ArrayLike

from unhorse.results import Triviality
from unhorse.stats.intervals import Groups, Scores
from unhorse.stats.metrics import ACCURACY, Metric

TRIVIALITIES: dict[Triviality, str] = {
    "constant": "gives the same answer to all or nearly all texts",
    "no better": "does no better on clean texts than one that ignores them, or only by what may be chance",
    "one class": "cannot be told from a constant one on data with only one class",
}
"""How a sentence says why a model shows no skill."""
NEARLY_ALL = 0.8
_BEYOND_CHANCE = 1.645  # A lead of this many standard errors passes a one-sided test at 5%.


def majority_score(labels: ArrayLike, metric: Metric = ACCURACY) -> float:
    """Return the score of always predicting the commonest of these labels."""
    return float(_majority_scores(np.unique(labels, return_inverse=True)[1], metric).mean())


def _majority_scores(classes: Groups, metric: Metric) -> Scores:
    return metric.row_scores(classes, np.full_like(classes, np.bincount(classes).argmax()))


def is_constant(labels: ArrayLike, predicted: ArrayLike) -> bool:
    """Say whether the model gives its commonest answer to nearly all rows, those of other classes too."""
    answers = np.asarray(predicted)
    commonest = np.bincount(answers).argmax()
    given, elsewhere = answers == commonest, np.not_equal(labels, commonest)
    return bool(elsewhere.any() and min(given.mean(), given[elsewhere].mean()) >= NEARLY_ALL)


def triviality(labels: ArrayLike, predicted: ArrayLike, metric: Metric = ACCURACY) -> Triviality | None:
    """Say why these predictions show no skill, or return None if they show some. Classes go by number."""
    classes, answers = np.asarray(labels), np.asarray(predicted)
    right = classes == answers
    if (classes == classes[0]).all():  # Nothing beats the majority class, and only errors show anything.
        return "one class" if right.mean() >= NEARLY_ALL else None
    if is_constant(classes, answers):
        return "constant"
    scores, majority = metric.row_scores(classes, answers), _majority_scores(classes, metric)
    if 1 - scores.mean() <= (1 - majority.mean() + 1e-12) / 2:
        return None  # Halving the errors counts even on too few rows for any test.
    # In macro-F1 a coin beats the majority class, so the same answers in a random order are a rival too.
    shuffled = np.bincount(answers, minlength=classes.max() + 1)[classes] / len(answers)
    return None if _beyond_chance(scores - majority) and _beyond_chance(right - shuffled) else "no better"


def leads(paired: Scores) -> bool:
    """Say whether paired differences in row scores are above zero by a one-sided test at 5%."""
    return bool(paired.mean() > _BEYOND_CHANCE * paired.std() / np.sqrt(len(paired)) + 1e-12)


def _beyond_chance(gains: Scores) -> bool:
    """Test the sum of paired differences. For accuracy this is McNemar's test."""
    return bool(gains.sum() > _BEYOND_CHANCE * np.linalg.norm(gains) + 1e-9)
