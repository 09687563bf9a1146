"""The user's own model as a victim, with its answers read in the form that a probe finds."""

from dataclasses import replace

import numpy as np

from unhorse.audit.foreign.answers import Answers
from unhorse.audit.foreign.classes import Labels, named_classes, unnamed_classes
from unhorse.audit.foreign.form import Form
from unhorse.audit.foreign.labels import draw_out_names, known_labels, open_labels, spelt_as_answers
from unhorse.audit.foreign.model import ForeignModel
from unhorse.audit.foreign.probe import Probe, texts_of
from unhorse.audit.foreign.scores import Distribution, Sigmoids, in_range, sigmoids, sum_to_one
from unhorse.audit.searches.queries import Floats
from unhorse.audit.searches.victim import Victim, VictimError
from unhorse.data.class_names import class_number
from unhorse.errors import UnhorseError

TARGET_TEXTS = 3
_DECISION_WEIGHT = 0.501  # With over half of the weight, the decided class is always the likeliest.


class ForeignVictim(Victim):
    """Only the user's code and its answers raise VictimError here. A failure to record spending does not."""

    def __init__(self, model: ForeignModel, form: Form) -> None:
        super().__init__(self._probabilities)
        self._model, self._form = model, form
        self.follows_predict = False
        """Whether the model's `predict` overrules its likeliest class, as under a threshold of its own."""

    def _probabilities(self, texts: list[str]) -> Floats:
        scores = self.read(self._model.answers(texts))
        if not self.follows_predict:
            return scores
        decided = np.eye(scores.shape[1])[self.decisions(texts)]
        return _DECISION_WEIGHT * decided + (1 - _DECISION_WEIGHT) * scores

    def decisions(self, texts: list[str]) -> list[int]:
        """Return the class that the model's `predict` gives each text."""
        assert self._model.decider is not None
        names = [name for part in self._model.decider.answers(texts) for name in part.labels or ()]
        numbers = [self._class_of(name) for name in names]
        if len(numbers) != len(texts) or None in numbers:
            raise VictimError("ValueError: its predict does not give one of its classes for each text")
        return [number for number in numbers if number is not None]

    def _class_of(self, name: str) -> int | None:
        classes = self._form.classes
        number = class_number(name, spelt_as_answers(classes.names), by_number=True)
        return classes.numbers.get(name) if number is None else number

    def read(self, parts: list[Answers]) -> Floats:
        try:
            return np.concatenate([self._form.probabilities(part) for part in parts])
        except ValueError as error:
            raise VictimError(f"ValueError: {error}") from error


def form_of(probe: Probe, labels: Labels) -> Form:
    """Decide how to read the model's answers."""
    first, names = probe.seen[0], probe.model.classes
    has_scores = first.confidences is not None
    if has_scores:
        _refuse_out_of_range(
            np.concatenate([one.confidences for one in probe.seen if one.confidences is not None])
        )
    if names and len(names) > 1 and _are_among(probe, names):
        return known_labels(labels, names, has_scores=has_scores)
    if _are_labels(probe):
        unnamed = draw_out_names(probe, labels)
        if _are_labels(probe):  # Those further answers may have held the first fraction.
            return open_labels(probe, labels, unnamed, has_scores=has_scores)
    return _form_of_numbers(probe, labels)


def _are_among(probe: Probe, classes: list[str]) -> bool:
    """Return whether every answer names one of the classes. But 0.0 and 1.0 may be scores."""
    spellings = set(spelt_as_answers(classes))
    if probe.seen[0].kind is float and spellings == {"0", "1"}:
        return False
    return all(one.labels is not None and spellings.issuperset(one.labels) for one in probe.seen)


def _are_labels(probe: Probe) -> bool:
    """Return whether the answers are labels. Integers are, unless other texts get fractions."""
    return probe.seen[0].scores is None or all(one.kind is str for one in probe.seen)


def _form_of_numbers(probe: Probe, labels: Labels) -> Form:
    if labels.target is not None:  # Sigmoids may sum to 1 by chance where one is high, but not where none is.
        probe.answer(texts_of(probe.examples, labels.target, 1)[0])
    names, seen = probe.model.classes, [one.scores for one in probe.seen if one.scores is not None]
    width = seen[0].shape[1]
    scores = np.concatenate([part for part in seen if part.shape[1] == width])
    if width > 1 and not probe.model.gives_sigmoids and _is_distribution(scores):
        return Distribution(named_classes(labels, names) if names else unnamed_classes(labels, width), width)
    _refuse_out_of_range(scores)
    has_scores = not all(one.kind is bool for one in probe.seen)
    if names and (width, len(names)) == (1, 2):  # As in scikit-learn, the score is that of the second class.
        return Sigmoids(named_classes(labels, names), 1, [0], has_scores)
    if names and len(names) != width:
        raise UnhorseError(f"The model has {len(names)} classes, but gives each text {width} scores.")

    def of_target(target: str) -> Floats:
        answers = map(probe.answer, texts_of(probe.examples, target, TARGET_TEXTS))
        rows = [one.scores for one in answers if one and one.scores is not None and one.scores.size == width]
        return np.array(rows).reshape(-1, width)

    return replace(sigmoids(labels, width, names, of_target), has_scores=has_scores)


def _is_distribution(scores: Floats) -> bool:
    """Return whether the rows are meant to sum to 1. Zeros or NaN may be how the model fails on a text."""
    summing = sum_to_one(scores)
    return bool(summing.any() and not (~summing & in_range(scores).all(1) & scores.any(1)).any())


def _refuse_out_of_range(scores: Floats) -> None:
    if len(outside := scores[np.isfinite(scores) & ~in_range(scores)]):
        raise UnhorseError(
            f"The model's numbers are not probabilities: it gave {outside[0]:.6g}. Return scores between 0 "
            "and 1: put logits through a sigmoid or a softmax, and divide points or percentages by their "
            "maximum."
        )
