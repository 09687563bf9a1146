"""The attacker's goal against a multi-label model or a regression: to push any output out of its bounds."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from unhorse.audit.searches.queries import Floats, Goal
from unhorse.results import Prediction
from unhorse.stats.tasks.task import Problem

_RIGHT, _WRONG = 0, 1
_USUAL_MARGIN = 2.0  # The searches judge their progress on the scale of a classifier's logits.


@dataclass(frozen=True, eq=False, kw_only=True)
class Bounded(Goal):
    """To the searches and the runner, it has two classes: the answer is right, or it is not."""

    label: int = field(default=_RIGHT)
    problem: Problem
    low: Floats
    high: Floats
    """These are the bounds on the logits."""
    unit: float

    @classmethod
    def of(cls, problem: Problem, label: str, classes: Sequence[str]) -> "Bounded":
        bounds = problem.right_between(problem.encode([label], classes)[0])
        low, high = (np.where(np.isinf(bound), bound, problem.logits(bound)) for bound in bounds)
        width = float((high - low).min())
        unit = width / 2 / _USUAL_MARGIN if np.isfinite(width) else 1.0
        return cls(problem=problem, low=low, high=high, unit=unit)

    def logits(self, probabilities: Floats) -> Floats:
        return self.problem.logits(probabilities)

    def decisions(self, probabilities: Floats) -> NDArray[np.int64]:
        return np.where(self.margins(self.logits(probabilities)) < 0, _WRONG, _RIGHT)

    def margins(self, logits: Floats) -> Floats:
        return np.asarray(np.minimum(logits - self.low, self.high - logits).min(1) / self.unit)

    def signs(self, logits: Floats) -> Floats:
        signs, rooms = np.zeros(len(logits)), np.stack([logits - self.low, self.high - logits])
        side, column = np.unravel_index(rooms.argmin(), rooms.shape)
        signs[column] = (-1 if side else 1) / self.unit
        return signs

    def prediction(self, probabilities: Floats, classes: Sequence[str]) -> Prediction:
        return Prediction(label=self.problem.prediction(probabilities, classes).label, probability=None)
