"""Each text has a number."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unhorse.notes import Note
from unhorse.registry import REGRESSION
from unhorse.results import NumberPrediction
from unhorse.stats.catalogue import RMSE, SPEARMAN
from unhorse.stats.tasks.task import Array, Floats, Task


@dataclass(frozen=True)
class Regression(Task):
    """The network learns standardised labels, so that no setting depends on their unit."""

    mean: float = 0.0
    scale: float = 1.0
    tolerance: float | None = None
    """In an attack, a prediction is right while it is this near to the label."""

    name = REGRESSION
    output_name = "values"
    linear_model = "ridge"
    answers = "a number"
    metrics = ("rmse", "spearman")
    reported = (RMSE, SPEARMAN)

    def encode(self, labels: Sequence[str], classes: Sequence[str]) -> Array:
        return np.array([float(label) for label in labels])

    def decode(self, encoded: Array, classes: Sequence[str]) -> list[Any]:
        return list(map(float, encoded))

    def fitted(self, labels: Array) -> Self:
        scale = float(labels.std()) or 1.0
        return replace(self, mean=float(labels.mean()), scale=scale, tolerance=float(f"{scale / 2:.2g}"))

    def targets(self, labels: Array) -> Array:
        return self.logits(labels).astype(np.float32)

    def outputs(self, logits: Floats) -> Floats:
        return logits * self.scale + self.mean

    def logits(self, outputs: Floats) -> Floats:
        return (outputs - self.mean) / self.scale

    def decisions(self, outputs: Floats) -> Array:
        return outputs[:, 0]

    def prediction(self, outputs: Floats, classes: Sequence[str]) -> NumberPrediction:
        (value,) = outputs.tolist()
        label = f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
        if self.tolerance and abs(value) > 100 * self.tolerance:  # The labels differ only in later digits.
            label = f"{value:.{max(0, 1 - math.floor(math.log10(self.tolerance)))}f}"
        return NumberPrediction(label=label, probability=None, value=value)

    def constants(self, labels: Array, classes: int) -> list[Floats]:
        return [labels.mean(keepdims=True)]

    def right_between(self, label: Array) -> tuple[Floats, Floats]:
        assert self.tolerance is not None
        return np.array([label - self.tolerance]), np.array([label + self.tolerance])

    def constant_accuracy(self, labels: Array) -> float:
        assert self.tolerance is not None
        rising = np.sort(labels)
        covered = np.searchsorted(rising, rising + 2 * self.tolerance) - np.arange(len(rising))
        return float(covered.max() / len(rising))


def tolerance_note(tolerance: float) -> Note:
    return Note(
        "tolerance",
        f"Under attack, a prediction is right while it is within {tolerance:g} of its label. The majority "
        "class is the one number that is that near to the most labels.",
    )
