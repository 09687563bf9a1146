"""Labels and each arm's runs, checked to be about the same rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from unhorse.data.class_names import are_numbers, class_numbers
from unhorse.errors import UnhorseError, option
from unhorse.notes import Note
from unhorse.stats.intervals import Groups
from unhorse.stats.predictions.answers import sum_to_one
from unhorse.stats.predictions.arrays import Column, column_of, is_sequence, joined
from unhorse.stats.verdict import SearchLuck


@dataclass(frozen=True)
class Truth:
    labels: Column
    groups: Groups
    folds: Groups | None = None
    fold_sizes: list[int] | None = None
    """They are given where the labels came as one array a fold, as every run then must."""

    @classmethod
    def of(cls, labels: Any, groups: Any = None, folds: Any = None, name: str = "the labels") -> Self:
        sizes = None
        if folds is True:
            labels, sizes = _joined_folds(name, labels)
            folds = np.repeat(np.arange(len(sizes)), sizes)
            if is_sequence(groups) and all(map(is_sequence, groups)):
                groups, _ = _joined_folds("the groups", groups)
        labels = column_of(name, labels)
        if len(labels) < 2:
            raise UnhorseError(f"An interval needs two rows or more, and {name} have {len(labels)}.")
        groups = np.arange(len(labels)) if groups is None else _numbered("the groups", groups, labels)
        folds = None if folds is None or folds is False else _numbered("the folds", folds, labels)
        return cls(labels, groups, folds, sizes)

    def run(self, name: str, given: Any) -> Column:
        """Check one run's predictions against the labels."""
        if self.fold_sizes is not None:
            given, sizes = _joined_folds(name, given)
            if sizes != self.fold_sizes:
                raise UnhorseError(
                    f"The labels' folds have {self.fold_sizes} rows, but those of {name} {sizes}."
                )
        return _aligned(column_of(name, given), self.labels)


def _joined_folds(name: str, given: Any) -> tuple[Column, list[int]]:
    """Return the folds' arrays end to end, and their lengths."""
    folds = list(given) if is_sequence(given) else [given]
    if not all(map(is_sequence, folds)):
        raise UnhorseError(f"With `folds=True`, give {name} as a list with one array a fold.")
    parts = [column_of(f"fold {at} of {name}", part) for at, part in enumerate(folds)]
    return joined(name, parts), list(map(len, parts))


def _numbered(name: str, given: Any, labels: Column) -> Groups:
    column = _aligned(column_of(name, given), labels)
    if column.has_lists or not (numbers := column.distinct()[1]).any():
        raise UnhorseError(f"Give {name} as one value a row, with two different ones or more.")
    return numbers


def _aligned(column: Column, labels: Column) -> Column:
    if len(column) != len(labels):
        raise UnhorseError(
            f"There are {len(labels):,} labels, but {len(column):,} entries in {column.name}. "
            "Give one for each row, in the labels' order."
        )
    if column.index is not None and labels.index is not None and not column.index.equals(labels.index):
        raise UnhorseError(
            f"The pandas index of {column.name} is not that of {labels.name}, so the rows may be misaligned. "
            "Reindex it, or pass its .to_numpy() if the rows are in the same order."
        )
    return replace(column, index=labels.index)


@dataclass(frozen=True)
class Evidence:
    truth: Truth
    arms: Mapping[str, list[Column]]
    notes: list[Note] = field(default_factory=list)
    search: Mapping[str, SearchLuck] = field(default_factory=dict)
    """The luck of a study's search, for each arm that it contrasted with vanilla."""
    candidate: str | None = None
    baseline: str | None = None
    """The two arms that the run was made to contrast, unless they are adversarial and vanilla."""

    def __post_init__(self) -> None:
        if len(self.arms) < 2:
            found = f"there is only {next(iter(self.arms))!r}" if self.arms else "there is none"
            raise UnhorseError(f"A verdict needs two arms or more, and {found}.")
        counts = {name: len(runs) for name, runs in self.arms.items()}
        if len(set(counts.values()) - {1}) > 1 or 0 in counts.values():
            listing = ", ".join(f"{name!r} has {count}" for name, count in counts.items())
            raise UnhorseError(
                f"Runs are paired by seed, so all arms need as many of them, or just one: {listing}."
            )


def from_arrays(labels: Any, arms: Any, groups: Any, folds: Any) -> Evidence:
    if not isinstance(arms, Mapping):
        raise UnhorseError(f"{option('arms')} must be a dict such as {{'old': runs, 'new': runs}}.")
    seeds = [sorted(map(str, runs)) for runs in arms.values() if isinstance(runs, Mapping) and len(runs) > 1]
    if any(own != seeds[0] for own in seeds):
        raise UnhorseError(f"Runs are paired by seed, but the arms' seeds differ: {seeds}.")
    truth = Truth.of(labels, groups, folds)
    return Evidence(
        truth, {str(arm): _runs(f"the arm {str(arm)!r}", runs, truth) for arm, runs in arms.items()}
    )


def _runs(arm: str, given: Any, truth: Truth) -> list[Column]:
    if isinstance(given, Mapping):
        return [truth.run(f"run {seed} of {arm}", given[seed]) for seed in sorted(given, key=str)]
    if is_sequence(given) and not hasattr(given, "shape"):
        given = list(given)
    if not is_sequence(given) or (isinstance(given, list) and not given):
        raise UnhorseError(
            f"There are no predictions in {arm}. Give it a list with one array of them a seed."
        )
    if _is_one_run(given, truth):
        return [truth.run(arm, given)]
    runs = [given[column] for column in given.columns] if hasattr(given, "columns") else given
    return [truth.run(f"run {at} of {arm}", run) for at, run in enumerate(runs)]


def _is_one_run(given: Any, truth: Truth) -> bool:
    """Tell an arm's only run, which needs no list around it, from a list or a data frame of runs."""
    if hasattr(given, "columns"):
        values, classes = given.to_numpy(), truth.labels.distinct()[0]
        if truth.labels.has_lists or (values.dtype.kind == "f" and sum_to_one(values).all()):
            return True
        return not are_numbers(classes) and None not in class_numbers(classes, list(map(str, given.columns)))
    if hasattr(given, "to_numpy") or hasattr(given, "toarray") or not any(map(is_sequence, given)):
        return True
    if truth.fold_sizes is not None:
        return [is_sequence(part) and len(part) for part in given[0]] != truth.fold_sizes
    rows = len(truth.labels)
    return len(given) == rows and not all(is_sequence(run) and len(run) == rows for run in given)
