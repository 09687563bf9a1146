"""Opens any model that a command takes, with its labelled rows. Only a model that needs torch loads it."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from unhorse.audit.classes import Labels, Matched, matched_sigmoids, named_classes, numbers_of, spread
from unhorse.audit.foreign.function import import_function
from unhorse.audit.foreign.meter import Meter, OutOfBudget
from unhorse.audit.foreign.model import ForeignModel, Probe
from unhorse.audit.foreign.scorer import digest_of_answers, matched_function
from unhorse.audit.scorer import Classifier
from unhorse.audit.searches.runner import MUST_HOLD, RECHECKS
from unhorse.audit.searches.victim import Victim, victim_for
from unhorse.audit.sigmoids import FLAGGED, Detector
from unhorse.data.class_names import class_number
from unhorse.data.examples import NO_LABEL, LabelSet, names_in
from unhorse.data.readers.tables import as_path
from unhorse.data.reading import Reader, Reading
from unhorse.errors import UnhorseError, option
from unhorse.files import digest_of, user_path
from unhorse.migrations import false_alarms_asked_of
from unhorse.models.export.layout import is_export
from unhorse.notes import Note
from unhorse.registry import CLASSIFICATION, MULTI_LABEL, REGRESSION
from unhorse.settings.urls import is_url
from unhorse.shields import is_shield
from unhorse.stats.tasks.regression import tolerance_note
from unhorse.stats.tasks.task import task_of
from unhorse.text.texts import as_texts

_SAMPLE = 5
_NOISY = Note(
    "noisy_model",
    "The model gives the same text different probabilities from call to call. Its prediction is the mean of "
    f"{RECHECKS} answers, and an example counts only if at least {MUST_HOLD} of {RECHECKS} further answers "
    "are fooled. Noise hinders the search without making a model safe: turn it off for a stronger audit.",
)
WITHOUT_SHIELD = Note(
    "without_shield",
    "This is about the model alone. Its shield may decide otherwise, as unhorse predict --explain shows.",
)


@dataclass(frozen=True)
class Judging:
    """The flags that say how a model's answers are judged against the labels."""

    label_map: Mapping[str, str] = field(default_factory=dict)
    target: str | None = None
    threshold: float | None = None
    false_alarms: float | None = None
    tolerance: float | None = None

    @property
    def sets_threshold(self) -> bool:
        return self.threshold is not None or self.false_alarms is not None


@dataclass(frozen=True)
class OpenScorer:
    model: Any
    """What was loaded or imported."""
    matched: Matched
    reading: Reading
    """The rows, with their labels spelt as `matched` numbers them."""
    judging: Judging
    """What was asked for, with the model's own target and threshold where none was given."""
    target: int | None
    own_false_alarms: float | None
    """The rate that `harden` set the model's own thresholds for, if those are in use."""

    @cached_property
    def victim(self) -> Victim:
        scorer = self.matched.scorer
        victim = victim_for(scorer) if hasattr(self.model, "victim") else Victim(scorer.probabilities)
        victim.is_noisy = self.matched.is_noisy
        return victim

    @property
    def notes(self) -> list[Note]:
        """What the user should know of the model. Rare noise or labels may show only during an audit."""
        return [*self.matched.notes, *self.matched.later_notes(), *([_NOISY] if self.victim.is_noisy else [])]


@contextmanager
def open_scorer(
    given: Any,
    data: Any,
    reader: Reader,
    judging: Judging,
    meter: Meter | None = None,
    device: str = "auto",
    behind: Any = None,
) -> Iterator[OpenScorer]:
    """Open the model, read the data as it needs it, and match the labels with its classes.

    Every text that is sent to the user's own code goes through the `meter`. Dropout is off until the end.
    """
    model = open_model(given, device, behind)
    meter = meter or Meter()
    is_foreign = not hasattr(model, "victim")
    if not is_foreign and (meter.total or meter.per_second):
        flag = option("total_queries" if meter.total else "queries_per_second")
        raise UnhorseError(
            f"{flag} is for a function or an endpoint. To shorten this audit, give `--max-queries`."
        )
    reading = _read(model, data, reader, judging)
    own_rate = _own_false_alarms(given, model) if not is_foreign and judging.threshold is None else None
    with _evaluating(model):
        if is_foreign:
            foreign = ForeignModel(model, given if _names_function(given) else None, meter)
            matched, reading, judging = _open_function(foreign, reading, judging)
        else:
            matched, reading, judging = _open_own(model, reading, _with_stored_threshold(model, judging))
            folder = digest_of(user_path(given)) if as_path(given) else None
            sample = as_texts(spread(reading.examples.texts, _SAMPLE), model.text_columns)
            digest = folder or digest_of_answers(matched.scorer.probabilities(sample))
            matched = replace(matched, digest=digest + matched.digest)
        matched, target = _with_target(matched, reading, judging)
        yield OpenScorer(model, matched, reading, judging, target, own_rate)


def load(folder: str | os.PathLike[str], *, device: str = "auto", model: Any = None) -> Classifier:
    """Load what `train`, `harden`, `shield` or `export` wrote, an arm of `compare`, or a Hugging Face model.

    An export needs no torch, and runs on the CPU. A shield around your own function or endpoint takes that
    again, as `model`.
    """
    if is_shield(user_path(folder)):
        from unhorse.models.shielding import load_shield  # It opens its model through this module.

        return load_shield(user_path(folder), model, device)
    if model is not None:
        raise UnhorseError(f"{folder} holds no shield, so no other model can stand behind it.")
    if is_export(user_path(folder)):
        if not find_spec("onnxruntime"):
            raise UnhorseError(f"{folder} holds an export. To open it: pip install onnxruntime")
        from unhorse.models.export.scorer import Exported

        return Exported.read(user_path(folder))
    from unhorse.models import loading  # It imports torch.
    from unhorse.models.hybrid.migration import with_any_shield

    return with_any_shield(loading.load(folder, device=device))


def open_model(given: Any, device: str, behind: Any = None) -> Any:
    """Return the model that a folder, a hub name, a URL or `module:function` names, or an estimator's."""
    is_named = isinstance(given, str | os.PathLike)
    if behind is not None or (is_named and (is_shield(user_path(given)) or is_export(user_path(given)))):
        return load(given, device=device, model=behind)
    if is_url(given):
        from unhorse.audit.foreign.endpoint import Endpoint  # httpx is slow to import.

        return Endpoint(given)
    if _names_function(given):
        given = import_function(given)
    elif is_named:
        if str(given).endswith(".py"):
            raise UnhorseError(f"Name the function too, as in {given}:predict.")
        from unhorse.models.loading import load_sigmoids  # It imports torch.

        return load_sigmoids(given, device) or load(given, device=device)
    return given.model_ if hasattr(getattr(given, "model_", None), "victim") else given


def without_shield(model: Any) -> tuple[Any, list[Note]]:
    """Return the model itself, and a note if that leaves out a shield."""
    from unhorse.models.shielding import Shield  # It opens its model through this module.

    return (model.bare, [WITHOUT_SHIELD]) if isinstance(model, Shield) else (model, [])


def _names_function(given: Any) -> bool:
    if not isinstance(given, str) or is_url(given):
        return False
    return bool(re.fullmatch(r".{2,}:[\w.]+", given)) and not os.path.exists(given)  # noqa: PTH110


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Turn dropout off for a while, if the model is a torch module, holds one or is a method of one."""
    holders: list[Any] = [model, getattr(model, "network", None), getattr(model, "__self__", None)]
    modules = [part for holder in holders if hasattr(holder, "named_modules") for part in holder.modules()]
    training = [part for part in modules if part.training]
    try:
        for part in training:
            part.training = False
        yield
    finally:
        for part in training:
            part.training = True


def _read(model: Any, data: Any, reader: Reader, judging: Judging) -> Reading:
    """Read the data for the model's task. Sigmoids from elsewhere may also be audited on classes."""
    task = task_of(model).name
    columns = getattr(model, "text_columns", ())
    takes_classes = task == CLASSIFICATION or (task == MULTI_LABEL and not columns)
    if not reader.task and not takes_classes:
        reader = replace(reader, task=task)
    reading = reader.labelled(data, known=columns)
    if reading.task != task and not (reading.task == CLASSIFICATION and takes_classes):
        kind = f"a {task} model" if hasattr(model, "victim") else "your own function"
        raise UnhorseError(
            f"{reading.name} was read as {reading.task} data, which needs a built-in or Hugging Face "
            f"{reading.task} model, and this is {kind}. Check the model and `--task`."
        )
    if judging.tolerance is not None and reading.task != REGRESSION:
        raise UnhorseError("`--tolerance` is for a regression. Leave it out.")
    labels = list(reading.examples.class_counts())
    needs_target = judging.false_alarms is not None or (judging.threshold is not None and len(labels) > 1)
    stores_target = hasattr(model, "victim") and getattr(model, "threshold", None) is not None
    if needs_target and judging.target is None and not stores_target:
        flag = option("threshold" if judging.false_alarms is None else "false_alarms")
        raise UnhorseError(
            f"{flag} needs `--target`, the harmless class. The data's labels are {labels[:20]}."
        )
    return reading


def _own_false_alarms(given: Any, model: Any) -> float | None:
    if not hasattr(model, "false_alarms"):
        return None
    folder = as_path(given)
    return model.false_alarms or (false_alarms_asked_of(folder) if folder else None)


def _with_stored_threshold(model: Any, judging: Judging) -> Judging:
    """Fill in the threshold and the target that a model was stored with, unless others are asked for."""
    if getattr(model, "threshold", None) is None:
        return judging
    target = model.target if judging.target is None else judging.target
    if judging.sets_threshold:
        return replace(judging, target=target)
    named = judging.label_map.get(target, target)
    number = class_number(named, model.classes, by_number=target in judging.label_map)
    if number is None or model.classes[number] == model.target:
        return replace(judging, target=target, threshold=model.threshold)
    if len(model.classes) == 2:  # This is the same decision, seen from the other class.
        return replace(judging, threshold=math.nextafter(1 - model.threshold, 1))
    raise UnhorseError(
        f"The model's threshold is for {option('target', model.target)}. For another target, give "
        "`--threshold` or `--false-alarms` too."
    )


def _match_spelling(classes: Sequence[str], reading: Reading, judging: Judging) -> tuple[Reading, Judging]:
    """Spell a dataset's labels and the target as the model does. A file of one class implies a target."""
    names = list(reading.class_names)
    reading = reading.matched_to([*classes, *judging.label_map])
    if not reading.class_names and judging.target in names:
        return reading, replace(judging, target=str(names.index(judging.target)))
    if judging.threshold is None or judging.target is not None:
        return reading, judging
    (label,) = reading.examples.class_counts()
    others = [name for name in classes if class_number(label, [name]) is None]
    is_one_of_two = len(classes) == 2 and len(others) == 1
    return reading, replace(judging, target=others[0] if is_one_of_two else f"not {label}")


def _open_function(
    model: ForeignModel, reading: Reading, judging: Judging
) -> tuple[Matched, Reading, Judging]:
    try:
        probe = Probe(model, spread(reading.examples.texts, _SAMPLE))
        gives_names = probe.seen[0].values.dtype.kind == "U"
        reading, judging = _match_spelling(probe.names if gives_names else model.classes, reading, judging)
        labels = Labels.of(reading.examples, judging.label_map, judging.target)
        matched = matched_function(probe, labels, decides=not judging.sets_threshold)
    except OutOfBudget:
        raise UnhorseError(
            "`--total-queries` ran out on the first texts, which show how the model answers. Allow more."
        ) from None
    if judging.false_alarms is not None and not matched.has_scores:
        raise UnhorseError(
            "`--false-alarms` sets a threshold on scores, and this model gives only labels. Leave it out: "
            "`--target` alone reports the recall and the false alarms of its own decisions."
        )
    return matched, reading, judging


def _open_own(model: Any, reading: Reading, judging: Judging) -> tuple[Matched, Reading, Judging]:
    reading, judging = _match_spelling(model.classes, reading, judging)
    if reading.task == REGRESSION:
        return _matched_regression(model, reading, judging), reading, judging
    labels = Labels.of(reading.examples, judging.label_map, judging.target)
    if reading.task == MULTI_LABEL:
        return *_matched_multi_label(model, reading, labels, judging.target), judging
    if not model.task.exclusive:
        return matched_sigmoids(model, labels), reading, judging
    classes = named_classes(labels, model.classes)
    return Matched(model, classes.numbers, classes.notes), reading, judging


def _matched_regression(model: Any, reading: Reading, judging: Judging) -> Matched:
    if judging.target is not None or judging.label_map:
        flag = option("label_map" if judging.target is None else "target")
        raise UnhorseError(f"{flag} names a class, and a regression has none. Leave it out.")
    task = model.task
    of_rows = task.fitted(task.encode(reading.examples.labels, model.classes)).tolerance
    task = replace(task, tolerance=judging.tolerance or task.tolerance or of_rows)
    return Matched(replace(model, task=task), {}, [tolerance_note(task.tolerance)])


def _matched_multi_label(
    model: Any, reading: Reading, labels: Labels, target: str | None
) -> tuple[Matched, Reading]:
    """Also return the rows, with their labels named as the model names them."""
    numbers = numbers_of(labels.in_data, model.classes, labels.mapping)
    names = {label: model.classes[number] for label, number in numbers.items()}
    renamed: list[str] = [LabelSet(names[one] for one in names_in(row)) for row in reading.examples.labels]
    reading = replace(reading, examples=replace(reading.examples, labels=renamed))
    key = str(sorted(labels.mapping.items())) if labels.mapping else ""
    if target is None:
        sentence = (
            "A text is right while all its labels are, and fools the model once one is gained or lost. "
            f"--target {NO_LABEL} counts only the texts that shed every label."
        )
        return Matched(model, {}, [Note("right_by_all_labels", sentence)], key), reading
    detector = Detector(names.get(target, target), model.classes)
    others = f" but {detector.target!r}" if detector.target in model.classes else ""
    sentence = f"A text is {FLAGGED} while it has any label{others}, whether or not that is its own."
    numbers = {label: detector.number_of(label) for label in renamed} | {target: 0}
    return Matched(detector.of(model), numbers, [Note("flagged_by_any_label", sentence)], key), reading


def _with_target(matched: Matched, reading: Reading, judging: Judging) -> tuple[Matched, int | None]:
    """Find the class that the target stands for, as a label of the data or else as a class's own name."""
    if (name := judging.target) is None:
        return matched, None
    classes = matched.scorer.classes
    if (number := matched.numbers.get(name, class_number(name, classes))) is not None:
        return matched, number
    label = Labels.of(reading.examples, judging.label_map, name).target
    if label not in matched.numbers:
        raise UnhorseError(f"The model has no class {name!r}. Give `--target` one of {classes}.")
    return replace(matched, numbers=matched.numbers | {name: matched.numbers[label]}), matched.numbers[label]
