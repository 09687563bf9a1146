"""From the user's model to a victim, and from the data's labels to its classes."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from unhorse.audit.foreign.classes import Classes, Labels, matched, named_classes
from unhorse.audit.foreign.function import import_function, source_file
from unhorse.audit.foreign.meter import Meter, OutOfBudget
from unhorse.audit.foreign.model import ForeignModel
from unhorse.audit.foreign.probe import Probe, spread, texts_of
from unhorse.audit.foreign.scores import sigmoids
from unhorse.audit.foreign.victim import TARGET_TEXTS, ForeignVictim, form_of
from unhorse.audit.searches.queries import Floats
from unhorse.audit.searches.runner import MUST_HOLD, RECHECKS
from unhorse.audit.searches.victim import Victim, VictimError, victim_for
from unhorse.audit.sigmoids import FLAGGED, Detector, Sigmoids
from unhorse.data.class_names import class_number
from unhorse.data.examples import NO_LABEL, Examples, LabelSet, names_in
from unhorse.data.reading import Reading
from unhorse.errors import UnhorseError, option
from unhorse.files import digest_of, user_path
from unhorse.models.linear.model import Linear
from unhorse.models.loading import load_sigmoids, opened_model
from unhorse.models.neural import NeuralClassifier
from unhorse.settings.audit import AuditSettings
from unhorse.stats.tasks.multi_label import MultiLabel
from unhorse.stats.tasks.regression import Regression, tolerance_note
from unhorse.stats.tasks.task import problem_of
from unhorse.text.texts import apply_edits, as_texts

_SAMPLE, _FURTHER_TEXTS, _DECISIONS_CHECKED = 5, 50, 500
_LEET = {"e": "3", "i": "1", "o": "0"}
_FOLLOWS_PREDICT = (
    "The model's predict does not always give the likeliest class, so the audit goes by predict. Each "
    "probability that it shows is the mean of the model's score and its decision, as 0 or 1."
)
_NOISY = (
    "The model gives the same text different probabilities from call to call. Its prediction is the mean of "
    f"{RECHECKS} answers, and an example counts only if at least {MUST_HOLD} of {RECHECKS} further answers "
    "are fooled. Noise hinders the search without making a model safe: turn it off for a stronger audit."
)


@dataclass(frozen=True)
class Target:
    victim: Victim
    classes: list[str]
    numbers: dict[str, int]
    """The class of each of the data's labels, and of a target that has no row and is no class's name."""
    digest: str
    notes_on_classes: list[str]
    has_scores: bool = True
    """Whether its probabilities are graded. Bare labels and booleans give only 0 and 1."""
    later_notes: Callable[[], list[str]] = list
    further_digest: str | None = None
    """A hash of more answers, where those behind the `digest` are all 0 or 1 and so fit many models."""

    @property
    def notes(self) -> list[str]:
        """What the user should know of the model. Rare noise or labels may show only during the audit."""
        return [*self.notes_on_classes, *self.later_notes(), *([_NOISY] if self.victim.is_noisy else [])]

    def class_named(self, name: str | None) -> int | None:
        """Return the class that a label of the data, or else one of the model's own names, stands for."""
        number = None if name is None else self.numbers.get(name, class_number(name, self.classes))
        if name is not None and number is None:
            raise UnhorseError(f"The model has no class {name!r}. Give `--target` one of {self.classes}.")
        return number


def _names_function(model: Any) -> bool:
    return isinstance(model, str) and bool(re.fullmatch(r".{2,}:[\w.]+", model)) and not os.path.exists(model)  # noqa: PTH110


def open_model(model: Any, device: str) -> Any:
    if _names_function(model):
        return import_function(model)
    if isinstance(model, str | os.PathLike) and str(model).endswith(".py"):
        raise UnhorseError(f"Name the function too, as in {model}:predict.")
    if isinstance(model, str | os.PathLike) and (with_sigmoids := load_sigmoids(model, device)):
        return with_sigmoids
    return opened_model(model, device)


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Turn dropout off for a while, if the model is a module, holds one or is a method of one."""
    holders = (model, getattr(model, "network", None), getattr(model, "__self__", None))
    training = [
        part
        for holder in holders
        if isinstance(holder, torch.nn.Module)
        for part in holder.modules()
        if part.training
    ]
    try:
        for part in training:
            part.training = False
        yield
    finally:
        for part in training:
            part.training = True


def classes_of(given: Any, model: Any, examples: Examples, meter: Meter) -> list[str]:
    """Return the model's own names for its classes, as far as one answer shows them."""
    if isinstance(model, NeuralClassifier | Linear):
        return model.classes
    foreign = ForeignModel(model, given if _names_function(given) else None, meter)
    with suppress(VictimError, OutOfBudget):  # The probe will meet the same, and say so.
        (answers,) = foreign.answers(spread(examples.texts, 1))
        return foreign.classes or answers.columns or answers.labels or []
    return []


def target_of(
    given: Any,
    model: Any,
    examples: Examples,
    mapping: Mapping[str, str],
    harmless: str | None = None,
    meter: Meter | None = None,
    *,
    decides: bool = True,
) -> Target:
    """Make the victim from what `open_model` made of `given`.

    `mapping` takes labels to its classes, and `harmless` is the target. Every text that is sent to the
    user's own model goes through the `meter`. The model `decides` unless the audit has a threshold.
    """
    labels = Labels.of(list(examples.class_counts()), mapping, harmless)
    if isinstance(model, NeuralClassifier | Linear):
        target = _opened_target(given, model, examples, labels)
    else:
        try:
            target = _foreign_target(given, model, examples, labels, meter or Meter(), decides=decides)
        except OutOfBudget:
            raise UnhorseError(
                "`--total-queries` ran out on the first texts, which show how the model answers. Allow more."
            ) from None
    if (
        harmless is None
        or labels.target not in target.numbers
        or class_number(harmless, target.classes) is not None
    ):
        return target
    return replace(target, numbers=target.numbers | {harmless: target.numbers[str(labels.target)]})


def _opened_target(
    given: Any, model: NeuralClassifier | Linear, examples: Examples, labels: Labels
) -> Target:
    sample, key = spread(examples.texts, _SAMPLE), ""
    as_texts(sample, model.text_columns)
    if model.problem.exclusive:
        return _own_target(given, model, sample, named_classes(labels, model.classes), key)

    def of_target(target: str) -> Floats:
        return model.probabilities(texts_of(examples, target, TARGET_TEXTS))

    form = sigmoids(labels, len(model.classes), model.classes, of_target)
    return _own_target(
        given, Sigmoids(model, form.classes.names, form.columns), sample, form.classes, form.key
    )


def _own_target(given: Any, model: Any, sample: list[str], classes: Classes, key: str) -> Target:
    victim = victim_for(model)
    digest = digest_of(user_path(given)) if isinstance(given, str | os.PathLike) else None
    digest = digest or _fingerprint(victim, model, [victim.probabilities(sample)])
    return Target(victim, classes.names, classes.numbers, digest + key, classes.notes)


def task_read_by(model: Any) -> str | None:
    """Name the task that the data must have. Sigmoids from elsewhere may also be read as classes."""
    problem = problem_of(model)
    is_open = problem.exclusive or (isinstance(problem, MultiLabel) and not model.text_columns)
    return None if is_open else problem.name


def target_without_classes(
    given: Any, model: Any, reading: Reading, mapping: Mapping[str, str], settings: AuditSettings
) -> tuple[Target, Reading]:
    """Do what `target_of` does, for several labels or a number. Also return the rows, labelled its way."""
    problem, examples = problem_of(model), reading.examples
    if problem.name != reading.task:
        kind = (
            f"a {problem.name} model" if isinstance(model, NeuralClassifier | Linear) else "your own function"
        )
        raise UnhorseError(
            f"{reading.name} was read as {reading.task} data, which needs a built-in or Hugging Face "
            f"{reading.task} model, and this is {kind}. Check the model and `--task`."
        )
    sample = as_texts(spread(examples.texts, _SAMPLE), model.text_columns)
    if isinstance(problem, Regression):
        if unused := [name for name, one in (("target", settings.target), ("label_map", mapping)) if one]:
            raise UnhorseError(f"{option(unused[0])} names a class, and a regression has none. Leave it out.")
        usual = problem.tolerance or problem.fitted(problem.encode(examples.labels, model.classes)).tolerance
        model = replace(model, problem=replace(problem, tolerance=settings.tolerance or usual))
        classes = Classes(model.classes, {}, [tolerance_note(model.problem.tolerance)])
        return _own_target(given, model, sample, classes, ""), reading
    labels = Labels.of(list(examples.class_counts()), mapping, None)
    names = {
        label: model.classes[at] for label, at in matched(labels.in_data, model.classes, mapping).items()
    }
    examples = replace(
        examples, labels=[LabelSet(map(names.__getitem__, names_in(one))) for one in examples.labels]
    )
    key = str(sorted(mapping.items())) if mapping else ""
    if settings.target is None:
        note = (
            "A text is right while all its labels are, and fools the model once one is gained or lost. "
            f"--target {NO_LABEL} counts only the texts that shed every label."
        )
        target = _own_target(given, model, sample, Classes(model.classes, {}, [note]), key)
        return target, replace(reading, examples=examples)
    detector = Detector(names.get(settings.target, settings.target), model.classes)
    others = "" if detector.target not in model.classes else f" but {detector.target!r}"
    note = f"A text is {FLAGGED} while it has any label{others}, whether or not that is its own."
    numbers = {label: detector.number_of(label) for label in examples.labels} | {settings.target: 0}
    target = _own_target(given, detector.of(model), sample, Classes(detector.classes, numbers, [note]), key)
    return target, replace(reading, examples=examples)


def _foreign_target(
    given: Any, model: Any, examples: Examples, labels: Labels, meter: Meter, *, decides: bool
) -> Target:
    reference = given if _names_function(given) else None
    foreign = ForeignModel(model, reference, meter)
    probe = Probe(foreign, examples, spread(examples.texts, _SAMPLE))
    form = form_of(probe, labels)
    victim, fingerprint = ForeignVictim(foreign, form), None
    with suppress(VictimError):  # The audit will skip that text, and say why.
        if probe.repeats:
            fingerprint = _fingerprint(victim, model, [victim.read(parts) for parts in probe.repeats])
    digest = f"{fingerprint}{digest_of(source_file(reference)) if reference else ''}{form.key}"
    classes, notes = form.classes, foreign.notes + form.classes.notes
    if decides and foreign.decider:
        trials = spread(examples.texts, _SAMPLE if meter.total else _DECISIONS_CHECKED)
        victim.follows_predict = _has_threshold(model) or _overrules_scores(victim, trials)
    if victim.follows_predict:
        digest, notes = f"{digest} {_digest(victim.probabilities(trials))}", [*notes, _FOLLOWS_PREDICT]
    further = None
    if probe.repeats and fingerprint and not victim.is_noisy and _are_sure(victim.read(probe.repeats[0])):
        further = _further_digest(victim, examples, meter)
    return Target(
        victim, classes.names, classes.numbers, digest, notes, form.has_scores, form.later_notes, further
    )


def _are_sure(probabilities: Floats) -> bool:
    return bool(np.isin(probabilities.round(3), (0, 1)).all())


def _further_digest(victim: Victim, examples: Examples, meter: Meter) -> str | None:
    """Hash the answers on more texts, each also disguised, since two filters differ most on those."""
    affordable = _FURTHER_TEXTS if meter.total is None else min(_FURTHER_TEXTS, meter.total // 100)
    plain = spread(examples.texts, affordable) if affordable else []
    disguised = [
        apply_edits(text, [(at, at + 1, _LEET[sign]) for at, sign in enumerate(text) if sign in _LEET])
        for text in plain
    ]
    with suppress(VictimError):
        return _digest(victim.probabilities(plain + disguised)) if plain else None
    return None


def _has_threshold(model: Any) -> bool:
    """Say whether the model is, or holds, one of scikit-learn's classifiers with a threshold."""
    parts = model.get_params(deep=True).values() if hasattr(model, "get_params") else ()
    return any(hasattr(part, "response_method") for part in (model, *parts))


def _overrules_scores(victim: ForeignVictim, texts: list[str]) -> bool:
    """Say whether the model's `predict` gives one of these texts another class than the likeliest."""
    try:
        return not np.array_equal(victim.decisions(texts), victim.probabilities(texts).argmax(1))
    except VictimError:
        return False


def _fingerprint(victim: Victim, model: Any, repeats: list[Floats]) -> str:
    """Identify a model by its usual answers or, with none, by its name. Mark it as noisy if they vary."""
    answers = np.array(repeats)
    usual = np.median(answers, axis=0)
    agreeing = np.isclose(answers, usual, rtol=1e-4, atol=1e-9, equal_nan=True).all(2)
    victim.is_noisy = not agreeing.all()
    if agreeing.mean(0).min() < 0.5:
        return f"noisy {getattr(model, '__qualname__', type(model).__qualname__)} "
    return _digest(usual)


def _digest(probabilities: Floats) -> str:
    return hashlib.sha256(probabilities.round(3).tobytes()).hexdigest()[:16]


def label_mapping(given: Mapping[Any, Any] | Sequence[str] | None) -> dict[str, str]:
    if isinstance(given, Mapping):
        return {str(label): str(name) for label, name in given.items()}
    pairs = [given] if isinstance(given, str) else given or []
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise UnhorseError(f"`--label-map` must be LABEL=CLASS, such as pos=POSITIVE, and not {wrong[0]!r}.")
    return {label.strip(): name.strip() for label, _, name in (pair.rpartition("=") for pair in pairs)}
