"""Makes a scorer of the user's own model, with its answers read in the form that a probe finds."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from unhorse.audit.classes import Labels, Matched, matched_sigmoids, named_classes, spread, unnamed_classes
from unhorse.audit.foreign.decisions import Deciding, has_threshold, passed_class
from unhorse.audit.foreign.function import source_file
from unhorse.audit.foreign.labels import top_label
from unhorse.audit.foreign.model import ForeignModel, Probe
from unhorse.audit.scorer import Floats
from unhorse.audit.searches.victim import VictimError
from unhorse.data.class_names import class_name
from unhorse.errors import UnhorseError
from unhorse.files import digest_of
from unhorse.notes import Note
from unhorse.stats.predictions.answers import read_scores, sum_to_one
from unhorse.stats.predictions.arrays import Column
from unhorse.text.texts import apply_edits

_REPEATS = 5  # The sample is put to the model this often, to see whether its answers vary.
_FURTHER_TEXTS = 50
_DECISIONS_CHECKED = 500
_LEET = {"e": "3", "i": "1", "o": "0"}
_MARGINS = Note(
    "uncalibrated",
    "The model has no predict_proba, so its decision_function went through a sigmoid, or a softmax for more "
    "than two classes. Those scores rank texts as the model does, but are not calibrated probabilities.",
)
_FOLLOWS_PREDICT = Note(
    "follows_predict",
    "The model's predict does not always give the likeliest class, so the audit goes by predict. Each "
    "probability that it shows is the mean of the model's score and its decision, as 0 or 1.",
)
_IGNORES_PREDICT = Note(
    "ignores_predict",
    "The model's predict did not give one of its classes for each trial text, so the audit goes by the "
    "likeliest class. If the model has a threshold of its own, give that as --threshold.",
)


@dataclass(frozen=True)
class _Function:
    """Only the user's code and its answers raise VictimError here. A failure to record spending does not."""

    model: ForeignModel
    classes: list[str]
    read: Callable[[Column], Floats]

    def probabilities(self, texts: Sequence[str]) -> Floats:
        parts = self.model.answers(texts)
        try:
            return np.concatenate(list(map(self.read, parts)))
        except UnhorseError as error:
            raise VictimError(f"ValueError: {error}") from error


def matched_function(probe: Probe, labels: Labels, *, decides: bool) -> Matched:
    """Match the labels with the model's answers. If the model `decides`, its `predict` has the last word."""
    model = probe.model
    if form := top_label(probe, labels):
        scorer, key = _Function(model, form.classes.names, form), f" labels {form.spellings}"
        matched = Matched(scorer, form.classes.numbers, form.classes.notes, key)
        matched = replace(matched, has_scores=form.has_scores, later_notes=form.notes)
    else:
        matched = _matched_scores(probe, labels)
        matched = replace(matched, has_scores=any(answer.values.dtype != bool for answer in probe.seen))
    if model.gives_margins:
        matched = replace(matched, notes=[_MARGINS, *matched.notes])
    matched, is_sure = _identified(matched, probe)
    if decides and model.predict:
        matched = _following_predict(matched, model, model.predict, labels)
    if is_sure or (model.is_remote and not matched.is_noisy):
        return replace(matched, further_digest=_further_digest(matched, model, labels))
    return matched


def _matched_scores(probe: Probe, labels: Labels) -> Matched:
    if labels.target is not None:  # Sigmoids may sum to 1 by chance where one is high, but not where none is.
        probe.answer(labels.texts_of(labels.target, 1)[0])
    model, first = probe.model, probe.seen[0].values
    columns = model.classes or list(map(str, range(first.size)))
    read = partial(read_scores, classes=columns, logits=False)
    scores = np.concatenate([read(answer) for answer in probe.seen if answer.values.shape == first.shape])
    scores = scores[scores.any(1)]  # Zeros may be how the model fails on a text.
    if len(columns) == 1 or model.gives_sigmoids or not (len(scores) and sum_to_one(scores).all()):
        return matched_sigmoids(_Function(model, columns, read), labels)
    classes = named_classes(labels, columns) if model.classes else unnamed_classes(labels, len(columns))
    scorer = _Function(model, classes.names, partial(_summing_to_one, read))
    return Matched(scorer, classes.numbers, classes.notes, " sigmoids [0]" if first.ndim == 1 else "")


def _summing_to_one(read: Callable[[Any], Floats], answers: Any) -> Floats:
    if not sum_to_one(scores := read(answers)).all():
        raise UnhorseError("Its numbers are not probabilities that sum to 1.")
    return scores


def _identified(matched: Matched, probe: Probe) -> tuple[Matched, bool]:
    """Identify a model by its file and usual answers or, with none, its name. Say if those are all 0 or 1."""
    model, fingerprint, is_sure = probe.model, None, False
    with suppress(VictimError):  # The audit will skip that text, and say why.
        answers = np.array([matched.scorer.probabilities(probe.sample) for _ in range(_REPEATS)])
        usual = np.median(answers, axis=0)
        agreeing = np.isclose(answers, usual, rtol=1e-4, atol=1e-9).all(2)
        matched = replace(matched, is_noisy=not agreeing.all())
        name = getattr(model.source, "__qualname__", type(model.source).__qualname__)
        fingerprint = f"noisy {name} " if agreeing.mean(0).min() < 0.5 else digest_of_answers(usual)
        is_sure = not matched.is_noisy and bool(np.isin(usual.round(3), (0, 1)).all())
    file = digest_of(source_file(model.reference)) if model.reference else ""
    return replace(matched, digest=f"{fingerprint}{file}{matched.digest}"), is_sure


def digest_of_answers(probabilities: Floats) -> str:
    return hashlib.sha256(probabilities.round(3).tobytes()).hexdigest()[:16]


def _following_predict(
    matched: Matched, model: ForeignModel, predict: ForeignModel, labels: Labels
) -> Matched:
    classes = matched.scorer.classes
    # A prediction may be a class's number, a label of the data or, above all, a class's name.
    spellings = [*enumerate(range(len(classes))), *matched.numbers.items(), *zip(classes, count())]
    deciding = Deciding(matched.scorer, predict, {class_name(name): number for name, number in spellings})
    trials = spread(labels.examples.texts, _REPEATS if model.meter.total else _DECISIONS_CHECKED)
    try:
        scores, predictions = matched.scorer.probabilities(trials), deciding.predictions(trials)
        target = None if labels.target is None else deciding.numbers.get(class_name(labels.target))
        deciding = replace(deciding, passed=passed_class(scores, predictions, classes, target))
        overruled = deciding.overruled(scores, predictions)
    except VictimError:
        return replace(matched, notes=[*matched.notes, _IGNORES_PREDICT])
    if not has_threshold(model.source) and np.array_equal(overruled.argmax(1), scores.argmax(1)):
        return matched
    digest = f"{matched.digest} {digest_of_answers(overruled)}"
    return replace(matched, scorer=deciding, digest=digest, notes=[*matched.notes, _FOLLOWS_PREDICT])


def _further_digest(matched: Matched, model: ForeignModel, labels: Labels) -> str | None:
    """Hash the answers on more texts, each also disguised, since two filters differ most on those."""
    total = model.meter.total
    plain = spread(
        labels.examples.texts, _FURTHER_TEXTS if total is None else min(_FURTHER_TEXTS, total // 100)
    )
    disguised = [
        apply_edits(text, [(at, at + 1, _LEET[sign]) for at, sign in enumerate(text) if sign in _LEET])
        for text in plain
    ]
    with suppress(VictimError):
        return digest_of_answers(matched.scorer.probabilities(plain + disguised)) if plain else None
    return None
