"""From the user's model to a victim, and from the data's labels to its classes."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from unhorse.attacks.built_in import victim_for
from unhorse.attacks.function import FunctionModel, import_function, source_file
from unhorse.attacks.runner import MUST_HOLD, RECHECKS
from unhorse.attacks.victims import Victim, VictimError
from unhorse.data.examples import Examples, as_texts, is_empty
from unhorse.errors import UnhorseError, option
from unhorse.files import digest_of, user_path
from unhorse.models.loading import opened_model
from unhorse.models.nbsvm import NBSVM
from unhorse.models.neural import NeuralClassifier

_SAMPLE = 5
_ASKINGS = 5  # The sample is put to the user's own model this often, to see whether its answers vary.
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
    """The class of each of the data's labels."""
    digest: str
    notes_on_classes: list[str]

    @property
    def notes(self) -> list[str]:
        """What the user should know of the model. Rare noise may show only during the audit."""
        return [*self.notes_on_classes, _NOISY] if self.victim.is_noisy else self.notes_on_classes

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


def target_of(given: Any, model: Any, examples: Examples, mapping: Mapping[str, str]) -> Target:
    """Make the victim from what `open_model` made of `given`. `mapping` takes labels to its classes."""
    labels, texts = list(examples.class_counts()), examples.texts
    if unknown := mapping.keys() - set(labels):
        raise UnhorseError(f"`--label-map` names {min(unknown)!r}, but the data's labels are {labels}.")
    texts, notes = [text for text in texts if not is_empty(text)], []
    sample = texts[:: -(-len(texts) // _SAMPLE)]
    if isinstance(model, NeuralClassifier | NBSVM):
        as_texts(sample, model.text_columns)
        victim, classes = victim_for(model), model.classes
    else:
        function = FunctionModel(model, sample, given if _names_function(given) else None)
        victim, classes = Victim(function.probabilities), function.classes or []
        if not classes and mapping:
            columns = matched(labels, [str(column) for column in range(function.width)], mapping, each=True)
            names = {column: label for label, column in reversed(columns.items())}
            classes = [names.get(column, f"column {column}") for column in range(function.width)]
            mapping = {label: names[column] for label, column in columns.items()}
        elif not classes:
            classes = _guessed(function.width, labels)
            notes.append(
                f"The function's columns were taken as {classes}. --label-map LABEL=COLUMN changes that."
            )
    digest = digest_of(user_path(given)) if isinstance(given, str | os.PathLike) else None
    if digest is None:
        source = digest_of(source_file(given)) if _names_function(given) else ""
        digest = f"{_fingerprint(victim, model, sample)}{source}"
    return Target(victim, classes, matched(labels, classes, mapping), digest, notes)


def matched(
    labels: Sequence[str], classes: list[str], given: Mapping[str, str], *, each: bool = False
) -> dict[str, int]:
    """Match each of the data's labels with a class. `given` may name the class, or number it from 0."""
    found = {
        label: class_number(given.get(label, label), classes, by_number=label in given) for label in labels
    }
    if missing := [
        label for label, number in found.items() if number is None or (each and label not in given)
    ]:
        raise UnhorseError(
            f"The model has no class for the labels {missing[:10]}. Its classes are {classes[:20]}. "
            f"Say which is which, as in {option('label_map', f'{missing[0]}={classes[0]}')}, for each label."
        )
    return {label: number for label, number in found.items() if number is not None}


def class_number(name: str, classes: list[str], *, by_number: bool = False) -> int | None:
    """Find a class by its name in any case, or as Hugging Face names a class that nobody has named."""
    for spelling in (str, str.casefold):
        spelt = [spelling(known) for known in classes]
        for wanted in (spelling(name), spelling(f"LABEL_{name}")):
            if spelt.count(wanted) == 1:
                return spelt.index(wanted)
    return int(name) if by_number and name.isdecimal() and int(name) < len(classes) else None


def _guessed(width: int, labels: list[str]) -> list[str]:
    """Name the columns by the sorted labels, as scikit-learn does, if the data has a label for each."""
    numeric = all(re.fullmatch(r"-?\d+", label) for label in labels)
    names = sorted(labels, key=int) if numeric else sorted(labels)
    return names if len(names) == width else [str(column) for column in range(width)]


def _fingerprint(victim: Victim, model: Any, sample: list[str]) -> str | None:
    """Identify a model by its usual answers or, with none, by its name. Mark it as noisy if they vary."""
    try:
        answers = np.array(
            [victim.probabilities(sample) for _ in range(_ASKINGS if victim.is_foreign else 1)]
        )
    except VictimError:  # The audit will skip that text, and say why.
        return None
    usual = np.median(answers, axis=0)
    agreeing = np.isclose(answers, usual, rtol=1e-4, atol=1e-9, equal_nan=True).all(2)
    victim.is_noisy = not agreeing.all()
    if agreeing.mean(0).min() < 0.5:
        return f"noisy {getattr(model, '__qualname__', type(model).__qualname__)} "
    return hashlib.sha256(usual.round(3).tobytes()).hexdigest()[:16]


def label_mapping(given: Mapping[Any, Any] | Sequence[str] | None) -> dict[str, str]:
    if isinstance(given, Mapping):
        return {str(label): str(name) for label, name in given.items()}
    pairs = [given] if isinstance(given, str) else given or []
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise UnhorseError(f"`--label-map` must be LABEL=CLASS, such as pos=POSITIVE, and not {wrong[0]!r}.")
    return {label.strip(): name.strip() for label, _, name in (pair.rpartition("=") for pair in pairs)}
