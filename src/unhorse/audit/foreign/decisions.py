"""Lets an object's `predict` overrule its likeliest class, as it does under a threshold of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unhorse.audit.foreign.model import ForeignModel
from unhorse.audit.scorer import Floats, Scorer
from unhorse.audit.searches.victim import VictimError
from unhorse.data.class_names import class_name, class_numbers
from unhorse.stats.predictions.answers import read_labels
from unhorse.stats.predictions.arrays import Column, joined

_WEIGHT = 0.501  # With over half of the weight, the decided class is always the likeliest.
_NO_AND_YES = ["0", "1"]


@dataclass(frozen=True)
class Deciding:
    """A scorer whose likeliest class is always the one that `predict` gives."""

    scorer: Scorer
    predict: ForeignModel
    numbers: dict[str, int]
    """The class of each name that `predict` may give."""
    passed: int | None = None
    """The class that False or 0 stands for, if `predict` only says whether it flags a text."""

    @property
    def classes(self) -> list[str]:
        return self.scorer.classes

    def probabilities(self, texts: Sequence[str]) -> Floats:
        return self.overruled(self.scorer.probabilities(texts), self.predictions(texts))

    def predictions(self, texts: Sequence[str]) -> Column:
        return joined("its predictions", self.predict.answers(texts))

    def overruled(self, scores: Floats, predictions: Column) -> Floats:
        decided = np.eye(scores.shape[1])[self._decisions(scores, predictions)]
        return _WEIGHT * decided + (1 - _WEIGHT) * scores

    def _decisions(self, scores: Floats, predictions: Column) -> NDArray[np.int64]:
        names = list(self.numbers) if self.passed is None else _NO_AND_YES
        if predictions.has_lists or len(names) in (chosen := read_labels(predictions, names)):
            raise VictimError("ValueError: its predict does not give one of its classes for each text")
        if self.passed is None:
            return np.array(list(self.numbers.values()))[chosen]
        rivals = np.where(np.arange(scores.shape[1]) == self.passed, -1, scores)
        return np.where(chosen == 1, rivals.argmax(1), self.passed)


def passed_class(scores: Floats, predictions: Column, classes: list[str], target: int | None) -> int | None:
    """Return the class that False or 0 stands for, or None if the predictions name or number the classes."""
    names, is_boolean = predictions.distinct()[0], predictions.values.dtype == bool
    if predictions.has_lists or not set(map(class_name, names)) <= set(_NO_AND_YES):
        return None
    if len(classes) == 2 and None not in class_numbers(names, classes):
        return None
    if len(classes) > 2 and not is_boolean:
        return None
    if len(names) == 1:
        return target if is_boolean and target is not None else 0
    # Whatever the threshold, the texts that pass have the higher scores for their class.
    is_flagged = read_labels(predictions, _NO_AND_YES) == 1
    return int((scores[~is_flagged].mean(0) - scores[is_flagged].mean(0)).argmax())


def has_threshold(model: Any) -> bool:
    """Say whether the model is, or holds, one of scikit-learn's classifiers with a threshold."""
    parts = model.get_params(deep=True).values() if hasattr(model, "get_params") else ()
    return any(hasattr(part, "response_method") for part in (model, *parts))
