"""Scores runs against the labels, by a named metric or by the user's own function."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from unhorse.errors import UnhorseError
from unhorse.notes import Note
from unhorse.settings.verdict import ScoringOptions
from unhorse.stats.catalogue import metric_named, on_rows, own_metric, scores_by_fold
from unhorse.stats.intervals import Groups, Scores
from unhorse.stats.metrics import MACRO_F1, Metric
from unhorse.stats.predictions.arrays import Array, Column
from unhorse.stats.predictions.evidence import Truth
from unhorse.stats.predictions.runs import run_reader

_FEWEST_BLOCKS, _MOST_BLOCKS = 30, 100
_MOST_ROWS_SCORED = 1_000_000


class Scoring:
    def __init__(self, truth: Truth, options: ScoringOptions) -> None:
        self.folds = truth.folds
        self._function = options.metric if callable(options.metric) else None
        self._lower_is_better = options.lower_is_better
        self.groups = blocks_of(truth.groups, truth.folds) if self._function else truth.groups
        metric = _metric_for(options)
        self.reader = run_reader(metric, truth.labels, options)
        labels = self.reader.labels
        if options.metric is None and labels.ndim > 1:
            metric = MACRO_F1
        self.metric = on_rows(metric, labels, self.groups)
        if metric.reads == "scores" and self.folds is not None:
            for fold in range(self.folds.max() + 1):
                if ((own := labels[self.folds == fold]) == own[0]).all():
                    raise UnhorseError(
                        f"Fold {fold}, counting from 0, has only one class, and so no {metric.label}. "
                        "Use fewer folds, or stratified ones."
                    )

    def row_scores(self, run: Column) -> Scores:
        """Return the run's signed score for each row. Their mean is the metric."""
        labels, predictions = self.reader.labels, self.reader.read(run)
        if self._function is not None:
            return jackknife(self._signed(self._function, run), self.groups, labels, predictions)
        return scores_by_fold(self.metric, labels, predictions, self.folds)

    def signed_score(self, run: Column) -> float:
        """Return the mean of `row_scores`, with one call of the user's function."""
        if self._function is None:
            return float(self.row_scores(run).mean())
        return self._signed(self._function, run)(self.reader.labels, run.values)

    def _signed(self, function: Callable[[Any, Any], float], run: Column) -> Callable[[Array, Array], float]:
        score = partial(_called, function, run)
        if self._lower_is_better is None:
            self._find_direction(score, run.values)
        return lambda labels, predictions: self.metric.signed(score(labels, predictions))

    def _find_direction(self, score: Callable[[Array, Array], float], predictions: Array) -> None:
        """Take the function for a loss if perfect predictions get less than those of other rows."""
        labels = perfect = self.reader.labels
        score(labels, predictions)  # A fault in the function is not to be hidden below.
        if labels.ndim == 1 and predictions.ndim == 2:
            perfect = np.unique(labels, return_inverse=True)[1][:, None] == np.arange(predictions.shape[1])
        elif labels.dtype.kind == "U" and predictions.dtype.kind == "f":
            perfect = labels == np.unique(labels)[-1]
        perfect = perfect.astype(np.float64) if predictions.dtype.kind == "f" else perfect
        order, lead = np.random.default_rng(0).permutation(len(labels)), 0.0
        for best in (perfect, predictions):
            with suppress(UnhorseError), np.errstate(all="ignore"):
                lead = lead or score(labels, best) - score(labels, best[order])
        self._lower_is_better = lead < 0
        self.metric = on_rows(own_metric(self.metric.label, lower_is_better=lead < 0), labels, self.groups)
        side, other = ("lower", False) if lead < 0 else ("higher", True)
        sentence = (
            f"A {side} {self.metric.label} was taken to be better. If not, give lower_is_better={other}."
        )
        self.reader.notes.append(Note("direction_guessed", sentence))


def _metric_for(options: ScoringOptions) -> Metric:
    if callable(options.metric):
        name = getattr(getattr(options.metric, "func", options.metric), "__name__", "<lambda>")
        return own_metric(
            "score" if name == "<lambda>" else name, lower_is_better=bool(options.lower_is_better)
        )
    if not isinstance(options.metric, str | None):
        raise UnhorseError(f"`--metric` must be a name or a function, and not {options.metric!r}.")
    if options.lower_is_better is not None:
        raise UnhorseError("`--lower-is-better` is for a function of your own. Leave it out.")
    return metric_named(options.metric or "accuracy", options.false_alarms)


def _called(function: Callable[[Any, Any], Any], run: Column, labels: Array, predictions: Array) -> float:
    part = "" if len(labels) == len(run) else " less a few rows, which the interval needs"
    try:
        found = function(
            *(rows.tolist() if rows.dtype == object else rows.copy() for rows in (labels, predictions))
        )
        score = float(getattr(found, "statistic", found))
    except Exception as error:
        raise UnhorseError(
            f"`--metric` must take labels and predictions, and return one number. On {run.name}{part}, "
            f"it failed with {type(error).__name__}: {error}"
        ) from error
    if not math.isfinite(score):
        raise UnhorseError(f"`--metric` gave {score} for {run.name}{part}. It must give a finite number.")
    return score


def blocks_of(groups: Groups, folds: Groups | None = None) -> Groups:
    """Deal whole groups into as many blocks as a function can be called for. A block keeps to one fold."""
    draws = int(groups.max()) + 1
    count = min(draws, int(np.clip(_MOST_ROWS_SCORED // len(groups), _FEWEST_BLOCKS, _MOST_BLOCKS)))
    order = np.random.default_rng(0).permutation(draws)
    if folds is None:
        return (order % count)[groups]
    fold_of_group = np.zeros(draws, dtype=np.int64)
    fold_of_group[groups] = folds
    rank = np.argsort(np.lexsort((order, fold_of_group)))
    blocks = fold_of_group * count + rank * count // draws
    return np.unique(blocks[groups], return_inverse=True)[1]


def jackknife(
    score: Callable[[Array, Array], float], blocks: Groups, labels: Array, predictions: Array
) -> Scores:
    """Return row scores for any function, by leaving out one block of rows at a time."""
    whole, sizes = score(labels, predictions), np.bincount(blocks)
    kept = (blocks != block for block in range(len(sizes)))
    without = np.array([score(labels[rows], predictions[rows]) for rows in kept])
    influence = ((whole - without) * (len(labels) - sizes) / sizes)[blocks]
    return np.asarray(whole + influence - influence.mean())
