"""Each text has one class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unhorse.registry import CLASSIFICATION
from unhorse.results import Prediction, Triviality
from unhorse.stats.metrics import ACCURACY, MACRO_F1, Metric
from unhorse.stats.tasks.task import Array, Floats, Task
from unhorse.stats.trivial import triviality


@dataclass(frozen=True)
class SingleLabel(Task):
    name = CLASSIFICATION
    exclusive = True
    answers = "{} classes"
    metrics = ("accuracy", "macro-f1", "auc", "average-precision", "recall")
    reported = (ACCURACY, MACRO_F1)

    def encode(self, labels: Sequence[str], classes: Sequence[str]) -> Array:
        numbers = {label: number for number, label in enumerate(classes)}
        return np.array([numbers[label] for label in labels])

    def decode(self, encoded: Array, classes: Sequence[str]) -> list[Any]:
        return [classes[number] for number in encoded]

    def outputs(self, logits: Floats) -> Floats:
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return np.asarray(odds / odds.sum(1, keepdims=True))

    def logits(self, outputs: Floats) -> Floats:
        logs: Floats = np.log(outputs.clip(1e-300))
        return logs

    def decisions(self, outputs: Floats) -> Array:
        return np.asarray(outputs.argmax(1))

    def prediction(self, outputs: Floats, classes: Sequence[str]) -> Prediction:
        return Prediction(label=classes[int(outputs.argmax())], probability=outputs.max())

    def constants(self, labels: Array, classes: int) -> list[Floats]:
        return [np.bincount(labels, minlength=classes) / len(labels)]

    def triviality(self, labels: Array, decisions: Array, metric: Metric | None = None) -> Triviality | None:
        return triviality(labels, decisions, metric if metric and metric.reads == "classes" else ACCURACY)

    def stored(self) -> dict[str, Any]:
        return {}


SINGLE_LABEL = SingleLabel()
