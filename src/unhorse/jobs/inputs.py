"""From the user's arguments to checked and split data, and the record that repeats a run."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unhorse.adversary.objectives import Objective
from unhorse.data.examples import Examples, key_of
from unhorse.data.readers.folders import has_splits
from unhorse.data.readers.tables import Source, as_path
from unhorse.data.reading import Reader, Reading
from unhorse.data.splits import Splits, overlap, split
from unhorse.data.tokenizer import Tokenizer
from unhorse.errors import UnhorseError
from unhorse.files import RunFolder, user_path
from unhorse.jobs.recipes import idle_notes, objective_for, recipe_for, start_digests
from unhorse.jobs.repeating import command_for, reader_arguments, versions
from unhorse.jobs.tally import groups_of
from unhorse.results import DataSummary, Epoch
from unhorse.settings import DEFENCE_SETTINGS, Recipe, Settings, flag
from unhorse.stats.metrics import is_imbalanced
from unhorse.training.stopping import cut_short


@dataclass(frozen=True)
class Inputs:
    """A run's data, read and split, and the arguments that repeat it."""

    command: str
    asked: Settings
    settings: Recipe
    splits: Splits
    unlabelled: list[str]
    main: Reading
    skipped: int
    notes: list[str]
    digests: dict[str, str | None]
    arguments: dict[str, object]

    @property
    def objective(self) -> Objective | None:
        return objective_for(self.settings)

    @property
    def sources(self) -> dict[str, object]:
        """The arguments that name and read the data."""
        return {name: value for name, value in self.arguments.items() if name not in Settings.model_fields}

    @property
    def majority(self) -> float:
        """The dev accuracy of always naming the commonest class."""
        return max(self.splits.dev.class_counts().values()) / len(self.splits.dev)

    def undefended(self) -> "Inputs":
        """With the defaults that a run without a defence would have."""
        asked = self.asked.model_copy(update=dict.fromkeys(DEFENCE_SETTINGS))
        return replace(
            self, asked=asked, settings=recipe_for(asked, self.splits.train.texts, self.unlabelled)
        )

    def check_test(self) -> None:
        if self.test_groups.max() < 1:
            raise UnhorseError(
                "--test holds only one text, and an interval needs more. Add rows, or leave it out."
            )

    @cached_property
    def test_groups(self) -> NDArray[np.int64]:
        """For each test row, a number that it shares with its duplicates."""
        return groups_of(self.splits.test.texts)

    def folder(self, out: str | os.PathLike[str], **extra: object) -> RunFolder:
        flags = {flag(name): value for name, value in (self.settings.model_dump() | extra).items()}
        return RunFolder(user_path(out), {"command": self.command, **self.digests, **flags})

    def overview(self) -> list[str]:
        """What the user should see before the wait begins."""
        splits, main = self.splits, self.main
        columns = " and ".join(map(repr, main.text_columns))
        return [
            f"{main.name}: texts from {columns}, {len(splits.classes)} classes from "
            f"{main.label_column!r}; {len(splits.train):,} training, {len(splits.dev):,} dev and "
            f"{len(splits.test):,} test rows.",
            *(f"Note: {note}" for note in self.notes),
        ]

    def cautions(self, curves: Mapping[str, list[tuple[list[Epoch], int]]]) -> list[str]:
        """Notes on fits that learnt nothing or were cut short. Each comes with the epoch that was kept."""
        majority, notes = self.majority, []
        for subject, fits in curves.items():
            if any(epochs[kept - 1].dev_accuracy <= majority for epochs, kept in fits):
                notes.append(
                    f"{subject} had a fit that did no better on dev than naming the commonest class. "
                    "More rows, more --epochs or a smaller perturbation may help."
                )
            elif 2 * sum(cut_short(epochs, self.settings.epochs) for epochs, _ in fits) > len(fits):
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
            **self.main.columns,
            classes=splits.classes,
            imbalanced=_imbalanced(splits),
            train_rows=len(splits.train),
            dev_rows=len(splits.dev),
            test_rows=len(splits.test),
            unlabelled_rows=len(self.unlabelled),
            skipped=self.skipped,
            truncated=truncated,
            test_overlap=overlap(splits.test, splits.train, splits.dev),
        )
        options = self.arguments | extra | {"out": str(out)}
        return {
            "data": data,
            "settings": self.settings,
            "command": command_for(self.command, {"data": options.pop("data")}, options),
            "versions": versions(pretrained=self.settings.pretrained),
            "notes": notes,
        }


def read_inputs(
    command: str,
    data: Source,
    dev: Source | None,
    test: Source | None,
    unlabelled: Source | None,
    reader: Reader,
    settings: Settings,
    objectives: Sequence[str] = (),
) -> Inputs:
    """A study has `objectives` in place of the one in `settings`."""
    idle = unlabelled is not None and not {"vat", "smart"} & {*(objectives or [settings.objective])}
    if idle and settings.pretrained:
        raise UnhorseError(
            "A model that is pretrained already learns from --unlabelled texts only with vat or smart. "
            "Give one as --objective."
        )
    if (path := as_path(data if test is None else test)) and has_splits(path):
        test = path / "test"
    given = {name: source for name, source in (("dev", dev), ("test", test)) if source is not None}
    main = reader.labelled(data)
    readings = {"data": main} | {name: reader.labelled(source, like=main) for name, source in given.items()}
    examples = {name: reading.examples for name, reading in readings.items()}
    splits = split(examples["data"], examples.get("dev"), examples.get("test"), settings.seed)
    notes = [note for reading in readings.values() for note in reading.notes]
    if settings.shorter_than is not None:
        splits = _shorter(splits, settings.shorter_than, notes, dev_too=dev is None)
    if shared := overlap(splits.test, splits.train, splits.dev):
        notes.append(
            f"Test rows that repeat a training or dev text: {shared:,} of {len(splits.test):,}. "
            "They flatter the test accuracy; remove them from one file for a clean figure."
        )
    if shared := overlap(splits.dev, splits.train):
        notes.append(f"Dev rows that repeat a training text: {shared:,} of {len(splits.dev):,}.")
    if _imbalanced(splits) and settings.metric == "accuracy":
        notes.append(
            "The classes are imbalanced, and accuracy hides rare ones. --metric macro-f1 weighs all alike."
        )
    if settings.preset is None and not objectives:
        notes += idle_notes(settings)
    spare: list[str] = []
    if unlabelled is not None:
        spare, spare_notes = _read_unlabelled(unlabelled, reader, main, splits)
        notes += spare_notes
        if idle and (settings.init or settings.embeddings):
            notes.append(
                "From a pretrained start, --unlabelled only adds to the vocabulary. Try vat or smart."
            )
        given["unlabelled"], examples["unlabelled"] = unlabelled, Examples(spare, [""] * len(spare))
    digests = {
        f"the hash of {'the data' if name == 'data' else flag(name)}": (
            examples[name].digest()[:16] if name in examples else None
        )
        for name in ("data", "dev", "test", "unlabelled")
    } | start_digests(settings)
    arguments: dict[str, object] = {
        name: ... if (file := as_path(source)) is None else str(file)
        for name, source in ({"data": data} | given).items()
    }
    skipped = sum(reading.skipped for reading in readings.values())
    arguments |= reader_arguments(reader) | settings.model_dump(exclude_defaults=True)
    recipe = recipe_for(settings, splits.train.texts, spare)
    return Inputs(command, settings, recipe, splits, spare, main, skipped, notes, digests, arguments)


def _imbalanced(splits: Splits) -> bool:
    return is_imbalanced(list(splits.train.class_counts().values()))


def _shorter(splits: Splits, tokens: int, notes: list[str], *, dev_too: bool) -> Splits:
    def short(rows: Examples) -> Examples:
        read = Tokenizer.of([]).encode(rows.texts, tokens)
        return rows.take(row for row, ids in enumerate(read) if len(ids) < tokens)

    kept = replace(splits, train=short(splits.train), dev=short(splits.dev) if dev_too else splits.dev)
    if not len(kept.dev) or len(kept.train.class_counts()) < len(splits.classes):
        raise UnhorseError(f"--shorter-than {tokens} leaves a class or the dev rows empty. Raise it.")
    left_out = len(splits.train) - len(kept.train)
    notes.append(f"Training rows left out for having {tokens:,} tokens or more: {left_out:,}.")
    return kept


def _read_unlabelled(
    source: Source, reader: Reader, main: Reading, splits: Splits
) -> tuple[list[str], list[str]]:
    texts, notes = reader.unlabelled(source, main.text_columns)
    held_out = {*splits.dev.keys, *splits.test.keys}
    kept = [text for text in texts if key_of(text) not in held_out]
    if not kept:
        raise UnhorseError(
            "--unlabelled has no text beyond the dev and test rows. Add some, or leave it out."
        )
    if len(kept) < len(texts):
        notes.append(
            f"Unlabelled texts left out since they repeat a dev or test text: {len(texts) - len(kept):,}."
        )
    return kept, notes
