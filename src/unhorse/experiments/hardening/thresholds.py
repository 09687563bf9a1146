"""Rows that a model did not train on, and the threshold that they give for a rate of false alarms.

Few dev rows give a rough threshold. Then the training rows help, each scored by a fit that went without it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import harm
from unhorse.audit.sigmoids import Detector
from unhorse.audit.threshold import rank_for, rough_threshold_notes, rows_wanted, threshold_for
from unhorse.data.duplicates import groups_of
from unhorse.data.examples import Examples, is_harmless
from unhorse.notes import Note
from unhorse.training.fit import TrainingRows

_FOLDS = 5
# The fewer false alarms the dev rows give, the more characters are worth five more fits.
_WORTH_FITTING = {5: 3e6, 20: 2e5}
_EVEN = 0.5

Refit = Callable[[TrainingRows], Any]


@dataclass(frozen=True)
class HeldOut:
    """A model with its dev rows, and then any further fits, each with the rows that it went without."""

    fits: list[tuple[Any, Examples]]

    @property
    def model(self) -> Any:
        return self.fits[0][0]

    @cached_property
    def rows(self) -> Examples:
        return Examples.joined([rows for _, rows in self.fits])

    @cached_property
    def outputs(self) -> Floats:
        return np.concatenate([model.probabilities(rows.texts) for model, rows in self.fits])

    def changed(self, change: Callable[[Any], Any]) -> "HeldOut":
        return HeldOut([(change(model), rows) for model, rows in self.fits])

    def harmless(self, target: str) -> NDArray[np.bool_]:
        return np.array([is_harmless(label, target) for label in self.rows.labels], bool)

    def harms(self, target: str) -> Floats:
        model = self.model
        if model.task.exclusive:
            return harm(self.outputs, model.classes.index(target))
        return Detector(target, model.classes).probabilities(model.task, self.outputs)[:, 1]

    def recall(self, target: str, rate: float) -> float:
        harms, harmless = self.harms(target), self.harmless(target)
        return float(
            (harms[~harmless] >= threshold_for(harms[harmless], rate)).sum() / max(1, sum(~harmless))
        )

    def with_threshold(self, target: str, rate: float) -> tuple[Any, float]:
        """Return the model and its threshold. A multi-label model comes back with that in its labels' own."""
        model, threshold = self.model, threshold_for(self.harms(target)[self.harmless(target)], rate)
        if model.task.exclusive:
            return model, threshold
        return replace(
            model, task=Detector(target, model.classes).flagging_from(model.task, threshold)
        ), _EVEN


def held_out(
    model: Any,
    rows: TrainingRows,
    target: str | None,
    rate: float,
    refit: Refit | None,
    plain: int | None = None,
) -> HeldOut:
    """`refit` trains the same model on other rows, if that is quick and its start has met none of them.

    Only the first so many `plain` training rows are like new texts, and so are scored.
    """
    fits = [(model, rows.dev)]
    if target is None or refit is None:
        return HeldOut(fits)
    alarms = rate * sum(is_harmless(label, target) for label in rows.dev.labels)
    characters = sum(map(len, rows.train.texts))
    if any(alarms < few and characters <= most for few, most in _WORTH_FITTING.items()):
        fits += [(refit(replace(rows, train=train)), left) for train, left in _folds(rows.train, plain)]
    return HeldOut(fits)


def _folds(rows: Examples, plain: int | None) -> Iterator[tuple[Examples, Examples]]:
    """Deal out each label's groups in turn. A scarce label's stay in every fit."""
    groups = groups_of(rows.texts, rows.labels, rows.groups)
    by_label: dict[str, list[int]] = {}
    for group, first in zip(*np.unique(groups, return_index=True), strict=True):
        by_label.setdefault(rows.labels[first], []).append(group)
    plenty = [own for own in by_label.values() if len(own) >= _FOLDS]
    for fold in range(_FOLDS if plenty else 0):
        is_left = np.isin(groups, [group for own in plenty for group in own[fold::_FOLDS]])
        train, left = (rows.take(np.flatnonzero(marks).tolist()) for marks in (~is_left, is_left[:plain]))
        if len(left) and train.class_counts().keys() == rows.class_counts().keys():
            yield train, left


def threshold_notes(rows: int, rate: float | None) -> tuple[list[str], list[Note]]:
    """Return a warning if so few harmless rows cannot set the threshold, or else a note if it is rough."""
    if rate is not None and not rank_for(rows, rate):
        warning = (
            f"The threshold could not be set for {100 * rate:g}% false alarms: {rows:,} harmless rows are "
            "too few, so it may flag far more new texts. "
            f"Give a --dev file with {rows_wanted(rate):,} harmless rows."
        )
        return [warning], []
    return [], rough_threshold_notes(rows, rate, "A --dev file")
