"""Scoring any `Scorer` on a run's clean test rows. Nothing here knows how a model was trained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from unhorse.audit.rows import LabelledText
from unhorse.audit.scorer import Floats, Scorer
from unhorse.data.duplicates import groups_of
from unhorse.data.examples import Examples
from unhorse.data.splits import Splits
from unhorse.errors import UnhorseError
from unhorse.results import Epoch, Interval, Record, Triviality
from unhorse.stats.catalogue import interval_of, on_rows, scores_by_fold
from unhorse.stats.intervals import Groups, Scores
from unhorse.stats.metrics import ACCURACY, Metric
from unhorse.stats.tasks.task import Array, Task, task_of
from unhorse.stats.verdict import Contrast, contrast

_MOST_PROBABILITIES = 100_000


class Tested(Record):
    """What one model made of the clean dev and test rows."""

    dev_score: float
    dev_accuracy: float | None
    predicted: list[Any]
    """The decision for each test row: the number of a class, a 0 or 1 for each label, or a number."""
    probabilities: list[list[float]] | None = None
    """Each test row's probability of each class, unless that is too many numbers to store."""
    trivial_on_dev: Triviality | None = None
    """It is judged only where the test rows have one class, and so can show no skill."""


@dataclass(frozen=True)
class TestSet:
    """A run's test rows, which are those of all folds in order. Most runs have one fold."""

    splits: list[Splits]
    task: Task
    asked_metric: Metric

    @property
    def classes(self) -> list[str]:
        return self.splits[0].classes

    @cached_property
    def rows(self) -> Examples:
        return Examples.joined([fold.test for fold in self.splits])

    @cached_property
    def labels(self) -> Array:
        return self.labels_of(self.rows)

    @cached_property
    def groups(self) -> Groups:
        return groups_of(self.rows.texts, self.rows.labels, self.rows.groups)

    @cached_property
    def folds(self) -> Groups | None:
        sizes = [len(fold.test) for fold in self.splits]
        return np.repeat(np.arange(len(sizes)), sizes) if len(sizes) > 1 else None

    @cached_property
    def metric(self) -> Metric:
        """The run's own metric, with what its intervals need to know of these rows."""
        return on_rows(self.asked_metric, self.labels, self.groups)

    def labels_of(self, rows: Examples) -> Array:
        return self.task.encode(rows.labels, self.classes)

    def blind_score(self, rows: Examples) -> float:
        """Return the signed score, on these rows, of the best model that ignores the text."""
        return float(self.task.blind_scores(self.metric, self.labels_of(rows), len(self.classes)).mean())

    def check_has_draws(self) -> None:
        if self.groups.max() < 1:
            raise UnhorseError(
                "The test rows hold only one text or group, and an interval needs more. Add some."
            )

    def record(self, model: Scorer, outputs: Floats, fold: int = 0, kept: Epoch | None = None) -> Tested:
        """Record a model's `outputs` for a fold's test rows. An epoch that was `kept` has its dev scores."""
        task, metric, splits = task_of(model), self.asked_metric, self.splits[fold]
        if kept is None:
            labels, on_dev = self.labels_of(splits.dev), model.probabilities(splits.dev.texts)
            dev_score = task.score(metric, labels, on_dev)
            dev_accuracy = task.score(ACCURACY, labels, on_dev) if ACCURACY in task.reported else None
        else:
            dev_score, dev_accuracy = kept.dev_score, kept.dev_accuracy
        is_small = outputs.size <= max(_MOST_PROBABILITIES, 2 * len(outputs)) and np.isfinite(outputs).all()
        is_stored = metric.reads == "scores" or (is_small and metric.reads != "numbers")
        return Tested(
            dev_score=dev_score,
            dev_accuracy=dev_accuracy,
            predicted=task.decisions(outputs).tolist(),
            probabilities=outputs.tolist() if is_stored else None,
            trivial_on_dev=self.triviality_on_dev(model, fold) if self._has_one_class else None,
        )

    def scores(self, fits: Sequence[Tested], metric: Metric) -> Scores:
        runs = (one.probabilities if metric.reads == "scores" else one.predicted for one in fits)
        return np.array([scores_by_fold(metric, self.labels, np.array(run), self.folds) for run in runs])

    def interval(self, fits: Sequence[Tested], metric: Metric) -> Interval:
        return interval_of(metric, self.scores(fits, metric), self.groups, self.folds)

    def accuracy(self, fits: Sequence[Tested]) -> Interval | None:
        return self.interval(fits, ACCURACY) if ACCURACY in self.task.reported else None

    @property
    def _has_one_class(self) -> bool:
        return self.task.exclusive and len(set(self.rows.labels)) == 1

    def triviality(self, fits: Sequence[Tested]) -> Triviality | None:
        """Say why one of the fits shows no skill. Test rows of one class leave that to the dev rows."""
        if self._has_one_class:
            found = (one.trivial_on_dev for one in fits)
        else:
            found = (self.task.triviality(self.labels, np.array(one.predicted), self.metric) for one in fits)
        return next(filter(None, found), None)

    def triviality_on_dev(self, model: Scorer, fold: int = 0) -> Triviality | None:
        """Say why a model shows no skill on the dev rows or, if those are all alike, on the training rows."""
        train, dev, _ = self.splits[fold].parts
        rows = dev if len(set(dev.labels)) > 1 else train
        decisions = task_of(model).decisions(model.probabilities(rows.texts))
        return self.task.triviality(self.labels_of(rows), decisions, self.asked_metric)

    def contrasts(self, arms: Mapping[str, Sequence[Tested]]) -> partial[dict[str, Contrast]]:
        """Return `contrast`, with these arms' scores and all that it needs to know of the rows."""
        return partial(
            contrast,
            {name: self.scores(fits, self.metric) for name, fits in arms.items()},
            self.metric,
            self.groups,
            folds=self.folds,
            trivial=lambda name: self.triviality(arms[name]),
            blind=self.blind_score(self.rows),
        )


def numbered_rows(rows: Examples, classes: list[str]) -> list[LabelledText]:
    """Return the rows as an audit takes them."""
    numbers = {label: number for number, label in enumerate(classes)}
    cells = zip(rows.texts, rows.labels, rows.groups or [""] * len(rows), strict=True)
    return [
        LabelledText(at, text, label, numbers.get(label, 0), group)
        for at, (text, label, group) in enumerate(cells)
    ]
