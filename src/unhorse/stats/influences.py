"""Metrics that are no mean over rows, written as one: the metric plus each row's influence on it.

A row's influence is the number of rows times the metric's derivative by that row's weight. Influences sum to
zero, so the mean of what these functions return is exactly the metric, and its spread gives the interval.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unhorse.stats.intervals import Scores

Marks = NDArray[np.bool_]
OneClass = Callable[[Marks, Scores], Scores]
"""Scores one class against the rest, from which rows have it and each row's score for it."""
# Where no false alarm is allowed, the slope rests on two gaps between rows. This is Student's t(4) over z.
_ROUGH_SLOPE = 1.42


class _Order:
    """Sums over the rows whose value lies below, at or above each row's own."""

    def __init__(self, values: Scores) -> None:
        self._place = np.unique(values, return_inverse=True)[1]

    def at_most(self, weights: ArrayLike) -> Scores:
        return np.cumsum(np.bincount(self._place, weights), dtype=np.float64)[self._place]

    def at_least(self, weights: ArrayLike) -> Scores:
        return np.cumsum(np.bincount(self._place, weights)[::-1], dtype=np.float64)[::-1][self._place]

    def below(self, weights: NDArray[Any]) -> Scores:
        """Count each tie as a half."""
        summed: Scores = (self.at_most(weights) + weights.sum() - self.at_least(weights)) / 2
        return summed


def auc(positive: Marks, scores: Scores) -> Scores:
    """Return the area under the ROC curve, with the influences of DeLong et al. (1988)."""
    order, positives, negatives = _Order(scores), positive.sum(), (~positive).sum()
    beaten, beating = order.below(~positive) / negatives, 1 - order.below(positive) / positives
    area = beaten[positive].mean()
    found: Scores = area + len(scores) * np.where(
        positive, (beaten - area) / positives, (beating - area) / negatives
    )
    return found


def average_precision(positive: Marks, scores: Scores) -> Scores:
    order = _Order(scores)
    flagged = order.at_least(np.ones(len(scores)))
    precision = order.at_least(positive) / flagged
    mean = precision[positive].mean()
    # A row is also flagged at the threshold of every positive row below it, and moves the precision there.
    on_others = positive * order.at_most(positive / flagged) - order.at_most(positive * precision / flagged)
    found: Scores = mean + (positive * (precision - mean) + on_others) * len(scores) / positive.sum()
    return found


def recall_at(rate: float, positive: Marks, scores: Scores) -> Scores:
    """Return the best recall of any threshold that flags at most `rate` of the negative rows.

    The negative rows set the threshold. Their influence is the ROC curve's slope, taken over the ranks
    among which another sample would have set it.
    """
    negatives = np.sort(scores[~positive])[::-1]
    allowed = min(int(rate * len(negatives) + 1e-9), len(negatives) - 1)
    reach = int(np.ceil(2 * np.sqrt((allowed + 1) * (1 - rate))))
    strict, lax = max(0, allowed - reach), min(len(negatives) - 1, allowed + reach)
    least, recall, most = ((scores[positive] > negatives[rank]).mean() for rank in (strict, allowed, lax))
    # The row at the threshold counts too, or nothing would vary where no false alarm is allowed.
    flagged, alarms = scores > negatives[allowed], scores >= negatives[allowed]
    if (alarms & ~flagged & ~positive).sum() != 1:
        alarms = flagged
    by_threshold = (alarms[~positive].mean() - alarms) * (most - least) / max(1, lax - strict)
    if allowed == 0:
        by_threshold *= _ROUGH_SLOPE
    found: Scores = recall + len(scores) * np.where(
        positive, (flagged - recall) / positive.sum(), by_threshold
    )
    return found


def over_classes(measure: OneClass, labels: NDArray[Any], predictions: ArrayLike) -> Scores:
    """Average a measure over the classes that some rows have and others lack.

    `labels` has each row's class, or a column of 0 and 1 for each class. Of two classes only the second is
    measured, and one score a row will do. Logits of exclusive classes are turned into probabilities.
    """
    scores = np.asarray(predictions, dtype=np.float64)
    if labels.ndim == 1:
        are_logits = scores.ndim == 2 and not ((scores >= 0) & (scores <= 1)).all()
        if scores.ndim == 2 and scores.shape[1] == 2:
            scores = scores[:, 1] - scores[:, 0] if are_logits else scores[:, 1]
        if scores.ndim == 1:
            return measure(labels == 1, scores)
        if are_logits:
            scores = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
        labels = labels[:, None] == np.arange(scores.shape[1])
    varied = [at for at, column in enumerate(labels.T) if 0 < column.sum() < len(column)]
    total = sum((measure(labels[:, at] == 1, scores[:, at]) for at in varied), np.zeros(len(labels)))
    return total / len(varied)


def f1(right: NDArray[Any], named: NDArray[Any]) -> Scores:
    """Return the mean of the columns' F1, from each row's true positives and its true plus predicted ones."""
    totals = named.sum(0)
    each = 2 * right.sum(0) / totals
    found: Scores = each.mean() + ((2 * right - each * named) / totals).mean(1) * len(right)
    return found


def entity_f1(labels: Any, predictions: Any) -> Scores:
    """Return the F1 of whole entities, given a sequence of tags for each row."""
    pairs = [
        (entities(tuple(true)), entities(tuple(predicted)))
        for true, predicted in zip(labels, predictions, strict=True)
    ]
    right = np.array([[len(true & predicted)] for true, predicted in pairs])
    return f1(right, np.array([[len(true) + len(predicted)] for true, predicted in pairs]))


@lru_cache(maxsize=10_000)  # Every run is scored against the same labels.
def entities(tags: tuple[str, ...]) -> frozenset[tuple[str, int, int]]:
    """Return the kind, start and end of each entity. As in CoNLL's scorer, a stray I tag opens one."""
    found = set()
    kind, start = None, 0
    for at, tag in enumerate([*tags, "O"]):
        if kind is not None and (tag[0] in "OBSU" or tag[2:] != kind or tags[at - 1][0] in "ESLU"):
            found.add((kind, start, at))
            kind = None
        if kind is None and tag != "O":
            kind, start = tag[2:], at
    return frozenset(found)


def negative_rmse(labels: NDArray[Any], predictions: ArrayLike) -> Scores:
    squares = ((labels - np.asarray(predictions)) ** 2).reshape(len(labels), -1).mean(1)
    root = np.sqrt(squares.mean())
    found: Scores = -root - (squares - root**2) / (2 * root) if root else squares
    return found


def spearman(labels: NDArray[Any], predictions: ArrayLike) -> Scores:
    """Return the correlation of the ranks. Constant predictions get 0."""
    orders, count = (_Order(labels), _Order(np.asarray(predictions))), len(labels)
    ranks = [order.below(np.ones(count)) / count - 0.5 for order in orders]

    def covariance(first: int, second: int) -> tuple[float, Scores]:
        # A row also raises the rank of every row above it.
        terms = ranks[first] * ranks[second]
        terms -= (orders[first].below(ranks[second]) + orders[second].below(ranks[first])) / count
        return float((ranks[first] * ranks[second]).mean()), terms - terms.mean()

    both, on_both = covariance(0, 1)
    first, on_first = covariance(0, 0)
    second, on_second = covariance(1, 1)
    if first == 0 or second == 0:
        return np.zeros(count)
    on_spreads = (on_first / first + on_second / second) / 2
    found: Scores = (both + on_both - both * on_spreads) / np.sqrt(first * second)
    return found
