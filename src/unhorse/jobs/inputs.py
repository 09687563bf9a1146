"""From the user's arguments to checked and split data, and the record that repeats a run."""

import os
import platform
import shlex
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unhorse.adversary.objectives import OBJECTIVES, Objective
from unhorse.data.folders import has_splits
from unhorse.data.reading import Reader, Reading
from unhorse.data.splits import Splits, overlap, split
from unhorse.data.tables import Source, as_path
from unhorse.files import RunFolder, user_path
from unhorse.results import DataSummary, Epoch
from unhorse.settings import Recipe, Settings, flag
from unhorse.training.stopping import cut_short

_LIBRARIES = ("unhorse", "torch", "numpy", "scipy", "scikit-learn", "tokenizers")


@dataclass(frozen=True)
class Inputs:
    """A run's data, read and split, and the arguments that repeat it."""

    command: str
    settings: Recipe
    splits: Splits
    main: Reading
    skipped: int
    notes: list[str]
    digests: dict[str, str | None]
    arguments: dict[str, object]

    @cached_property
    def test_groups(self) -> NDArray[np.int64]:
        """For each test row, a number that it shares with its duplicates."""
        numbers: dict[bytes, int] = {}
        return np.array([numbers.setdefault(key, len(numbers)) for key in self.splits.test.keys])

    def folder(self, out: str | os.PathLike[str], **extra: object) -> RunFolder:
        flags = {flag(name): value for name, value in (self.settings.model_dump() | extra).items()}
        return RunFolder(user_path(out), {"command": self.command, **self.digests, **flags})

    def overview(self) -> list[str]:
        """What the user should see before the wait begins."""
        splits, main = self.splits, self.main
        return [
            f"{main.name}: texts from {main.text_column!r}, {len(splits.classes)} classes from "
            f"{main.label_column!r}; {len(splits.train):,} training, {len(splits.dev):,} dev and "
            f"{len(splits.test):,} test rows.",
            *(f"Note: {note}" for note in self.notes),
        ]

    def cautions(self, curves: Mapping[str, list[list[Epoch]]]) -> list[str]:
        """Notes on fits that learnt nothing or were cut short. `curves` has each subject's fits."""
        majority = max(self.splits.dev.class_counts().values()) / len(self.splits.dev)
        notes = []
        for subject, fits in curves.items():
            if any(max(epoch.dev_accuracy for epoch in epochs) <= majority for epochs in fits):
                notes.append(
                    f"{subject} had a fit that did no better on dev than naming the commonest class. "
                    "More rows, more --epochs or a smaller perturbation may help."
                )
            elif 2 * sum(cut_short(epochs, self.settings.epochs) for epochs in fits) > len(fits):
                notes.append(f"{subject} was still improving in the last epoch. More --epochs may help it.")
        return notes

    def record(self, out: Path, truncated: int, cautions: list[str], **extra: object) -> dict[str, Any]:
        """The fields that every run's result has."""
        splits, notes = self.splits, self.notes + cautions
        if truncated:
            notes.append(
                f"Texts cut after {self.settings.max_length:,} tokens: {truncated:,}. "
                "A larger --max-length reads more of them."
            )
        data = DataSummary(
            name=self.main.name,
            text_column=self.main.text_column,
            label_column=self.main.label_column,
            classes=splits.classes,
            train_rows=len(splits.train),
            dev_rows=len(splits.dev),
            test_rows=len(splits.test),
            skipped=self.skipped,
            truncated=truncated,
            test_overlap=overlap(splits.test, splits.train, splits.dev),
        )
        versions = {name: version(name) for name in _LIBRARIES} | {"python": platform.python_version()}
        arguments = self.arguments | extra | {"out": str(out)}
        return {
            "data": data,
            "settings": self.settings,
            "command": _command(self.command, arguments),
            "versions": versions,
            "notes": notes,
        }


def read_inputs(
    command: str, data: Source, dev: Source | None, test: Source | None, reader: Reader, settings: Settings
) -> Inputs:
    if (path := as_path(data if test is None else test)) and has_splits(path):
        test = path / "test"
    given = {name: source for name, source in (("dev", dev), ("test", test)) if source is not None}
    main = reader.labelled(data)
    readings = {"data": main} | {name: reader.labelled(source, like=main) for name, source in given.items()}
    examples = {name: reading.examples for name, reading in readings.items()}
    splits = split(examples["data"], examples.get("dev"), examples.get("test"), settings.seed)
    notes = [note for reading in readings.values() for note in reading.notes]
    if shared := overlap(splits.test, splits.train, splits.dev):
        notes.append(
            f"Test rows that repeat a training or dev text: {shared:,} of {len(splits.test):,}. "
            "They flatter the test accuracy; remove them from one file for a clean figure."
        )
    if shared := overlap(splits.dev, splits.train):
        notes.append(f"Dev rows that repeat a training text: {shared:,} of {len(splits.dev):,}.")
    digests = {
        f"the hash of {'the data' if name == 'data' else flag(name)}": (
            examples[name].digest()[:16] if name in examples else None
        )
        for name in ("data", "dev", "test")
    }
    arguments: dict[str, object] = {
        name: ... if (file := as_path(source)) is None else str(file)
        for name, source in ({"data": data} | given).items()
    }
    options = {name: value for name, value in asdict(reader).items() if value != getattr(Reader, name)}
    skipped = sum(reading.skipped for reading in readings.values())
    arguments |= options | settings.model_dump(exclude_defaults=True)
    recipe = settings.recipe(splits.train.texts)
    if objective := objective_for(recipe):
        recipe = recipe.model_copy(update={objective.radius_name: objective.radius})
    return Inputs(command, recipe, splits, main, skipped, notes, digests, arguments)


def objective_for(settings: Settings) -> Objective | None:
    if settings.objective == "none":
        return None
    kind = OBJECTIVES[settings.objective]
    return kind(strength=settings.strength, epsilon=settings.epsilon, alpha=settings.alpha)


def _command(name: str, arguments: Mapping[str, object]) -> str:
    """A shell command or, when some data came from memory and stands as `...`, a Python call."""
    if ... in arguments.values():
        keywords = ", ".join(
            f"{key}={key if value is ... else repr(value)}" for key, value in arguments.items()
        )
        return f"unhorse.{name}({keywords})"
    flags = [word for key, value in arguments.items() if key != "data" for word in (flag(key), str(value))]
    return shlex.join(["unhorse", name, str(arguments["data"]), *flags])
