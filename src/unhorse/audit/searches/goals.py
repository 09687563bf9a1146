"""What counts as fooling the model, and how far a text is from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unhorse.audit.scorer import Floats
from unhorse.results import Prediction
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.stats.tasks.task import Task

_TIE = 1e-9  # Of two equal scores, a prediction takes the first class.
_RIGHT, _WRONG = 0, 1
_USUAL_MARGIN = 2.0  # The searches judge their progress on the scale of a classifier's logits.


@dataclass(frozen=True)
class Goal:
    """To make the model give any class but `label`, or else the class `target`."""

    label: int
    target: int | None = None
    threshold: float | None = None
    """With one, a text is caught while the probability that it is not of the target class reaches it."""

    def decisions(self, probabilities: Floats) -> NDArray[np.int64]:
        """Return the class that each row of probabilities is taken for."""
        if self.target is None or self.threshold is None:
            return np.asarray(probabilities.argmax(1))
        rivals = np.where(np.arange(probabilities.shape[1]) == self.target, -1, probabilities)
        return np.where(harm(probabilities, self.target) >= self.threshold, rivals.argmax(1), self.target)

    def logits(self, probabilities: Floats) -> Floats:
        return SINGLE_LABEL.logits(probabilities)

    def prediction(self, probabilities: Floats, classes: Sequence[str]) -> Prediction:
        decision = self.decisions(probabilities[None]).item()
        return Prediction(label=classes[decision], probability=probabilities[decision])

    def is_right(self, predicted: int) -> bool:
        """Say whether a clean text's class is right. Under a threshold, being caught is all that counts."""
        return predicted == self.label if self.threshold is None else predicted != self.target

    def margins(self, logits: Floats) -> Floats:
        """Return how far each row of logits is from fooling the model. Below zero, it does."""
        if self.target is not None and self.threshold is not None:
            others = logits[:, [column != self.target for column in range(logits.shape[1])]]
            odds: Floats = np.logaddexp.reduce(others, axis=1) - logits[:, self.target]
            return odds - (math.log(self.threshold) - math.log(max(1 - self.threshold, 1e-16)) - _TIE)
        column = self.label if self.target is None else self.target
        logits = logits - _TIE * np.arange(logits.shape[1])
        rivals = logits.copy()
        rivals[:, column] = -np.inf
        lead: Floats = logits[:, column] - rivals.max(1)
        return lead if self.target is None else -lead

    def signs(self, logits: Floats) -> Floats:
        """Return the gradient of one text's margin with respect to its logits."""
        signs = np.zeros(len(logits))
        signs[self.label if self.target is None else self.target] = 1
        signs[np.where(signs, -np.inf, logits).argmax()] = -1
        return signs if self.target is None else -signs

    def is_met(self, predicted: int) -> bool:
        return predicted != self.label if self.target is None else predicted == self.target


def decisions_of(model: Any, probabilities: Floats) -> NDArray[np.int64]:
    """Return the class that the model takes each row for, at its own `threshold` if it has one."""
    threshold = getattr(model, "threshold", None)
    target = None if threshold is None else model.classes.index(model.target)
    return Goal(0, target, threshold).decisions(probabilities)


def harm(probabilities: Floats, target: int) -> Floats:
    """Return each row's probability of not being the target class. A sum keeps a tiny one exact."""
    return np.asarray(np.delete(probabilities, target, axis=1).sum(1))


@dataclass(frozen=True, eq=False, kw_only=True)
class Bounded(Goal):
    """The goal against a multi-label model or a regression: to push any output out of its bounds.

    To the searches and the runner, it has two classes: the answer is right, or it is not.
    """

    label: int = field(default=_RIGHT)
    task: Task
    low: Floats
    high: Floats
    """These are the bounds on the logits."""
    unit: float

    @classmethod
    def of(cls, task: Task, label: str, classes: Sequence[str]) -> "Bounded":
        bounds = task.right_between(task.encode([label], classes)[0])
        low, high = (np.where(np.isinf(bound), bound, task.logits(bound)) for bound in bounds)
        width = float((high - low).min())
        unit = width / 2 / _USUAL_MARGIN if np.isfinite(width) else 1.0
        return cls(task=task, low=low, high=high, unit=unit)

    def logits(self, probabilities: Floats) -> Floats:
        return self.task.logits(probabilities)

    def decisions(self, probabilities: Floats) -> NDArray[np.int64]:
        return np.where(self.margins(self.logits(probabilities)) < 0, _WRONG, _RIGHT)

    def margins(self, logits: Floats) -> Floats:
        return np.asarray(np.minimum(logits - self.low, self.high - logits).min(1) / self.unit)

    def signs(self, logits: Floats) -> Floats:
        signs = np.zeros(len(logits))
        rooms = np.stack([logits - self.low, self.high - logits])
        side, column = np.unravel_index(rooms.argmin(), rooms.shape)
        signs[column] = (-1 if side else 1) / self.unit
        return signs

    def prediction(self, probabilities: Floats, classes: Sequence[str]) -> Prediction:
        return Prediction(label=self.task.prediction(probabilities, classes).label, probability=None)
