"""Labels and each arm's runs, checked to be about the same rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from unhorse.errors import UnhorseError, option
from unhorse.stats.intervals import Groups
from unhorse.stats.predictions.arrays import Column, column_of, is_sequence, joined
from unhorse.stats.verdict import SearchLuck

_MOST_FOLDS = 20  # More need `folds=True`, since they could be the rows of multi-label data.


@dataclass(frozen=True)
class Truth:
    labels: Column
    groups: Groups
    folds: Groups | None = None
    fold_sizes: list[int] | None = None
    """They are given where the labels came as one array a fold, as every run then must."""

    @classmethod
    def of(cls, labels: Any, groups: Any = None, folds: Any = None, name: str = "the labels") -> "Truth":
        sizes = None
        if folds is True:
            if not (is_sequence(labels) and all(map(is_sequence, labels))):
                raise UnhorseError("With `folds=True`, the labels and each arm need one array a fold.")
            parts = [column_of(f"fold {at} of {name}", part) for at, part in enumerate(labels)]
            labels, sizes = joined(name, parts), list(map(len, parts))
            folds = np.repeat(np.arange(len(sizes)), sizes)
            if is_sequence(groups) and all(map(is_sequence, groups)):
                groups = [group for part in groups for group in part]
        labels = column_of(name, labels)
        if len(labels) < 2:
            raise UnhorseError(f"An interval needs two rows or more, and {name} have {len(labels)}.")
        numbers = {}
        for key, given in (("groups", groups), ("folds", None if folds is False else folds)):
            if given is not None:
                column = aligned(column_of(f"the {key}", given), labels)
                if column.values.ndim > 1 or not (found := column.distinct()[1]).any():
                    raise UnhorseError(f"The {key} need one value a row, and two different ones or more.")
                numbers[key] = found
        return cls(labels, numbers.get("groups", np.arange(len(labels))), numbers.get("folds"), sizes)

    def run(self, name: str, given: Any) -> Column:
        """Check one run's predictions against the labels."""
        if self.fold_sizes is not None:
            if not is_sequence(given) or len(given := list(given)) != len(self.fold_sizes):
                raise UnhorseError(
                    f"The labels have {len(self.fold_sizes)} folds, so {name} needs as many arrays."
                )
            parts = [column_of(f"fold {at} of {name}", part) for at, part in enumerate(given)]
            for part, size in zip(parts, self.fold_sizes, strict=True):
                _check_length(part, size)
            given = joined(name, parts)
        return aligned(column_of(name, given), self.labels)


@dataclass(frozen=True)
class Evidence:
    truth: Truth
    arms: Mapping[str, list[Column]]
    notes: list[str] = field(default_factory=list)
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
    if folds is None and (folds := _are_folds(labels)) and _are_copies(labels):
        raise UnhorseError(
            "The labels are one array several times over. Give it once if the runs share their rows, or "
            "`folds=True` if these are folds."
        )
    truth = Truth.of(labels, groups, folds)
    runs = {str(arm): _runs_of(str(arm), given, truth) for arm, given in arms.items()}
    seeds = [
        list(map(str, given)) for given in arms.values() if isinstance(given, Mapping) and len(given) > 1
    ]
    if any(set(own) != set(seeds[0]) for own in seeds):
        raise UnhorseError(f"Runs are paired by seed, but the arms' seeds differ: {seeds}.")
    return Evidence(truth, runs)


def _are_folds(labels: Any) -> bool:
    """Say whether the labels are a few long arrays. A few long sequences of tags are rows."""
    if (
        not isinstance(labels, list | tuple | np.ndarray)
        or not is_sequence(labels)
        or not 1 < len(labels) <= _MOST_FOLDS
    ):
        return False
    if not all(is_sequence(part) and len(part) > len(labels) for part in labels):
        return False
    return not any(
        isinstance(cell, str) and (cell == "O" or cell[:2] == "B-") for part in labels for cell in part
    )


def _are_copies(parts: Any) -> bool:
    first, *others = (column_of("the labels", part).values for part in parts)
    return all(np.array_equal(first, other) for other in others)


def _runs_of(arm: str, given: Any, truth: Truth) -> list[Column]:
    """Tell an arm's runs from its only run, which needs no list around it."""
    if isinstance(given, Mapping):
        return [truth.run(f"run {seed} of the arm {arm!r}", given[seed]) for seed in sorted(given, key=str)]
    if not is_sequence(given):
        raise UnhorseError(f"Give the arm {arm!r} a list with one array of predictions a seed.")
    name, rows = f"the arm {arm!r}", len(truth.labels)
    if hasattr(given, "columns"):
        named = set(map(str, given.columns)) >= set(map(str, np.unique(truth.labels.values.astype(str))))
        is_matrix = truth.labels.values.ndim > 1 or (named and _sums_to_one(given))
        runs = [given] if is_matrix else [given[column] for column in given.columns]
    elif hasattr(given, "to_numpy") or hasattr(given, "toarray"):
        runs = [given]
    elif not len(runs := given if hasattr(given, "shape") else list(given)):
        raise UnhorseError(f"The arm {arm!r} has no predictions.")
    elif truth.fold_sizes is not None:
        first = runs[0]
        several = is_sequence(first) and [is_sequence(p) and len(p) for p in first] == truth.fold_sizes
        runs = runs if several else [runs]
    elif not any(map(is_sequence, runs)) or (
        len(runs) == rows and not all(is_sequence(run) and len(run) == rows for run in runs)
    ):
        runs = [given]
    if len(runs) == 1:
        return [truth.run(name, runs[0])]
    return [truth.run(f"run {at} of {name}", run) for at, run in enumerate(runs)]


def _sums_to_one(frame: Any) -> bool:
    values = frame.to_numpy()
    return bool(values.dtype.kind == "f" and np.allclose(values.sum(1), 1, atol=0.01))


def aligned(column: Column, labels: Column) -> Column:
    _check_length(column, len(labels))
    if column.index is not None and labels.index is not None and not column.index.equals(labels.index):
        raise UnhorseError(
            f"The pandas index of {column.name} is not that of {labels.name}, so the rows may be misaligned. "
            "Reindex it, or pass its .to_numpy() if the rows are in the same order."
        )
    return replace(column, index=labels.index)


def _check_length(column: Column, rows: int) -> None:
    if len(column) != rows:
        raise UnhorseError(
            f"There are {rows:,} labels, but {len(column):,} entries in {column.name}. "
            "Give one for each row, in the labels' order."
        )
