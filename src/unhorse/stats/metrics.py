"""A fit's score as one number for each row, whose mean it is, so that one kind of interval serves all."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_IMBALANCED = 3


def row_scores(metric: str, labels: NDArray[np.int64], predictions: ArrayLike) -> NDArray[np.float64]:
    """For macro-F1, that score plus each row's influence on it. Classes with no row are left out."""
    predicted = np.asarray(predictions)
    right: NDArray[np.float64] = (labels == predicted).astype(np.float64)
    if metric == "accuracy":
        return right
    size = int(max(labels.max(), predicted.max())) + 1
    present = np.bincount(labels, minlength=size) > 0
    named = (np.bincount(labels, minlength=size) + np.bincount(predicted, minlength=size)).clip(min=1)
    f1 = 2 * np.bincount(labels, right, size) / named
    weights = present * len(labels) / named / present.sum()
    influence = (2 * right - f1[labels]) * weights[labels] - f1[predicted] * weights[predicted]
    scores: NDArray[np.float64] = f1[present].mean() + influence
    return scores


def macro_f1(labels: NDArray[np.int64], predictions: ArrayLike) -> float:
    return float(row_scores("macro-f1", labels, predictions).mean())


def is_imbalanced(counts: list[int]) -> bool:
    return max(counts) >= _IMBALANCED * min(counts)
