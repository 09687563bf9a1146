"""Each text has any number of labels, or none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from unhorse.data.examples import NO_LABEL, LabelSet, names_in
from unhorse.errors import UnhorseError, option
from unhorse.registry import MULTI_LABEL
from unhorse.results import MultiLabelPrediction
from unhorse.stats.metrics import ACCURACY, MACRO_F1, Metric
from unhorse.stats.tasks.task import Array, Floats, Task

_EVEN = 0.5
# The nearest to a half come first, so that they win a tie.
_THRESHOLDS = np.array(sorted([0.01, 0.02, 0.03, *np.arange(1, 19) / 20], key=lambda one: abs(one - _EVEN)))
_ROWS_FOR_OWN_THRESHOLD = 50  # With fewer dev rows of a label, its best threshold is mostly luck.
_SUREST = 1e-15


@dataclass(frozen=True)
class MultiLabel(Task):
    thresholds: Sequence[float] | None = None
    """A text gets each label whose probability reaches its threshold. Without them, that is a half."""

    name = MULTI_LABEL
    usual_model = "hybrid"  # The mean of an LSTM's states loses the one word that gives a rare label.
    answers = "any number of {} labels"
    metrics = ("macro-f1", "accuracy", "auc", "average-precision", "recall")
    reported = (MACRO_F1, ACCURACY)

    def thresholds_for(self, classes: int) -> Floats:
        return np.full(classes, _EVEN) if self.thresholds is None else np.array(self.thresholds)

    def encode(self, labels: Sequence[str], classes: Sequence[str]) -> Array:
        numbers = {label: number for number, label in enumerate(classes)}
        marks = np.zeros((len(labels), len(classes)), np.int8)
        for row, label in enumerate(labels):
            marks[row, [numbers[name] for name in names_in(label)]] = 1
        return marks

    def decode(self, encoded: Array, classes: Sequence[str]) -> list[Any]:
        return [[classes[number] for number in np.flatnonzero(row).tolist()] for row in encoded]

    def targets(self, labels: Array) -> Array:
        return labels.astype(np.float32)

    def starting_bias(self, labels: Array) -> Floats:
        """Start each label at its share of the rows. From a half, rare ones would first swamp the loss."""
        return self.logits((labels.sum(0) + 1) / (len(labels) + 2))

    def outputs(self, logits: Floats) -> Floats:
        odds = np.exp(-np.abs(logits))  # These are the less likely answer's, so they cannot overflow.
        return np.asarray(np.where(logits < 0, odds, 1) / (1 + odds))

    def logits(self, outputs: Floats) -> Floats:
        shares = outputs.clip(1e-300, 1 - _SUREST)
        return np.asarray(np.log(shares / (1 - shares)))

    def decisions(self, outputs: Floats) -> Array:
        return (outputs >= self.thresholds_for(outputs.shape[1])).astype(np.int8)

    def prediction(self, outputs: Floats, classes: Sequence[str]) -> MultiLabelPrediction:
        (labels,) = self.decode(self.decisions(outputs[None]), classes)
        probabilities = dict(zip(classes, outputs.tolist(), strict=True))
        return MultiLabelPrediction(
            label=LabelSet(labels), probability=None, labels=labels, probabilities=probabilities
        )

    def constants(self, labels: Array, classes: int) -> list[Floats]:
        different, counts = np.unique(labels, axis=0, return_counts=True)
        return [different[counts.argmax()].astype(np.float64), np.ones(classes)]

    def tuned(self, outputs: Floats, labels: Array, metric: Metric) -> Self:
        """Pick one threshold for all labels and then, unless for accuracy, each common label's own."""
        marks = labels.astype(bool)
        rows = labels.sum(0)
        right, f1 = [], []
        for threshold in _THRESHOLDS:
            given = outputs >= threshold
            right.append((given == marks).all(1).sum())
            f1.append(2 * (given & marks).sum(0) / (given.sum(0) + rows).clip(min=1))
        if metric == ACCURACY:
            chosen = np.full(len(rows), np.argmax(right))
        else:
            chosen = np.where(rows >= _ROWS_FOR_OWN_THRESHOLD, np.argmax(f1, 0), np.sum(f1, 1).argmax())
        return replace(self, thresholds=_THRESHOLDS[chosen].tolist())

    def target_in(self, target: str, classes: Sequence[str]) -> int:
        """Rows without a label count as one more class, after the labels."""
        names = [*classes, NO_LABEL]
        if target not in names or list(classes) == [target]:
            raise UnhorseError(
                f"{option('target', target)} must be {NO_LABEL}, for texts without a label, or the one "
                f"harmless label among {names[:-1][:20]}."
            )
        return names.index(target)

    def right_between(self, label: Array) -> tuple[Floats, Floats]:
        thresholds = self.thresholds_for(len(label))
        return np.where(label, thresholds, -np.inf), np.where(label, np.inf, thresholds)
