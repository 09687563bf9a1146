"""The metrics that predictions can be scored by, and the one that a user's function makes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from unhorse.errors import UnhorseError
from unhorse.results import Interval
from unhorse.settings.experiment import USUAL_FALSE_ALARMS
from unhorse.settings.types import listed
from unhorse.stats import influences, intervals
from unhorse.stats.influences import over_classes
from unhorse.stats.intervals import Groups, Scores
from unhorse.stats.metrics import ACCURACY, MACRO_F1, METRICS, Metric, PlainMetric

_OTHER_NAMES = {"roc-auc": "auc", "auroc": "auc", "ap": "average-precision", "f1-macro": "macro-f1"}


AUC = Metric("auc", "AUC", "auc", partial(over_classes, influences.auc), reads="scores")
AVERAGE_PRECISION = Metric(
    "average-precision",
    "average precision",
    "average_precision",
    partial(over_classes, influences.average_precision),
    reads="scores",
)
ENTITY_F1 = Metric("entity-f1", "entity F1", "entity_f1", influences.entity_f1, reads="tags")
RMSE = PlainMetric(
    "rmse",
    "RMSE",
    "rmse",
    influences.negative_rmse,
    reads="numbers",
    bounds=(0, np.inf),
    lower_is_better=True,
)
SPEARMAN = PlainMetric(
    "spearman", "Spearman correlation", "spearman", influences.spearman, reads="numbers", bounds=(-1, 1)
)


def recall_at(false_alarms: float) -> Metric:
    label = f"recall at {100 * false_alarms:g}% false alarms"
    measure = partial(influences.recall_at, false_alarms)
    return Metric("recall", label, "recall", partial(over_classes, measure), reads="scores")


RECALL = recall_at(USUAL_FALSE_ALARMS)
NAMED = {
    metric.name: metric
    for metric in (ACCURACY, MACRO_F1, AUC, AVERAGE_PRECISION, RECALL, RMSE, SPEARMAN, ENTITY_F1)
}


def metric_named(name: str, false_alarms: float | None = None) -> Metric:
    text = re.sub("[ _]", "-", name.strip().lower())
    if (metric := NAMED.get(_OTHER_NAMES.get(text, text))) is None:
        raise UnhorseError(
            f"`--metric` cannot be {name}. It must be {listed(NAMED)}, or in Python a function."
        )
    if false_alarms is None:
        return metric
    if metric is not RECALL:
        raise UnhorseError("`--false-alarms` is for `--metric recall`. Give that too, or leave it out.")
    return recall_at(false_alarms)


def metric_in(settings: Any, classes: Sequence[str] = ()) -> Metric:
    """Return the metric that a run's settings or a study's plan names.

    Given the run's `classes`, a metric of scores measures only any `positive` one, against the rest.
    """
    metric = (METRICS | NAMED)[settings.metric]
    if metric is RECALL and settings.false_alarms is not None:
        metric = recall_at(settings.false_alarms)
    if not classes or settings.positive is None:
        return metric
    positive = classes.index(settings.positive)
    return replace(metric, row_scores=partial(_of_class, metric.row_scores, positive), positive=positive)


def _of_class(measure: Callable[[Any, Any], Scores], positive: int, labels: Any, scores: Any) -> Scores:
    marks = labels == positive if labels.ndim == 1 else labels[:, positive]
    return measure(marks.astype(np.int64), scores[:, positive])


def on_rows(metric: Metric, labels: Any, groups: Groups) -> Metric:
    """Return the metric with what its intervals need to know of the classes of these test rows."""
    if metric.reads == "anything" and labels.ndim == 1 and labels.dtype != object:
        classes, counts = np.unique(labels, return_counts=True)
        rare = groups[labels == classes[counts.argmin()]].tolist()
        return replace(metric, rare_groups=frozenset(rare)) if counts.min() > 1 else metric
    if metric.reads == "tags":
        labels = np.array([[bool(influences.entities(tuple(tags)))] for tags in labels])
    elif metric.name != MACRO_F1.name and metric.reads != "scores":
        return metric
    if labels.ndim == 1:
        # An error counts most between the two rarest classes.
        counts = np.sort(np.unique(labels, return_counts=True)[1])
        metric = replace(metric, leverage=max(1.0, float((1 / counts[:2]).mean() * counts.mean())))
    sizes, others = intervals.independent_rows(labels, groups)
    if metric.reads == "scores":
        sizes = np.minimum(sizes, others)
        if metric.positive is not None:
            sizes = sizes[[metric.positive]]
        elif labels.ndim == 1 and len(sizes) == 2:  # Of two classes, only the second is measured.
            sizes = sizes[1:]
    return replace(metric, class_sizes=tuple(sizes[sizes > 0].tolist()))


def scores_by_fold(metric: Metric, labels: Any, predictions: Any, folds: Groups | None) -> Scores:
    """Return the row scores. Different fits' scores are not on one scale, so each fold ranks its own."""
    if folds is None or metric.reads != "scores":
        return metric.row_scores(labels, predictions)
    scores = np.empty(len(labels))
    for fold in range(folds.max() + 1):
        rows = folds == fold
        scores[rows] = metric.row_scores(labels[rows], predictions[rows])
    return scores


def interval_of(metric: Metric, scores: Scores, groups: Groups, folds: Groups | None) -> Interval:
    """Return an arm's own interval, and at least the one with each fold as a single draw."""
    own = metric.interval(scores, groups)
    if folds is None:
        return own
    half = intervals.margin(scores, folds, intervals.UPPER)
    least, most = metric.bounds
    low, high = min(own.low, own.mean - half), max(own.high, own.mean + half)
    return Interval(mean=own.mean, low=max(least, low), high=min(most, high))


def own_metric(label: str, *, lower_is_better: bool) -> Metric:
    """Return the metric of a user's function. Its row scores come from a jackknife, and not from here."""
    unbounded = (-np.inf, np.inf)
    return PlainMetric(
        "function", label, "score", reads="anything", bounds=unbounded, lower_is_better=lower_is_better
    )
