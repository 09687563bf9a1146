"""Splitting a run's rows so that none is tested on a copy of itself, and saying where one is."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from unhorse.data.duplicates import Numbers, groups_of, hashed_words, joined, numbered
from unhorse.data.examples import Examples
from unhorse.data.splits import TEST_SHARE, Splits, folds_of, overlap, scarce_classes, split, ungrouped_sizes

_WHEN_SHORT = {
    "training": "the model has little to learn from",
    "dev": "the choice of an epoch is rough",
    "test": "its score says little",
}
Divider = Callable[[Examples, Examples | None, Examples | None, int, Numbers], Splits]


def in_folds(count: int, *, one_dev: bool) -> Divider:
    """Cross-validate. With `one_dev` no fold tests a dev row, so that those can tune the settings of all."""

    def divide(data: Examples, dev: Examples | None, test: object, seed: int, groups: Numbers) -> Splits:
        classes = split(data, dev, None, seed, groups).classes  # This also checks the labels.
        if one_dev and dev is None:
            numbered_rows = replace(data, groups=list(map(str, groups)))
            dev_groups = split(numbered_rows, None, data.take([]), seed, groups).dev.groups
            held = np.isin(groups, list(map(int, dev_groups or ())))
            data, dev, groups = (
                *(data.take(np.flatnonzero(rows).tolist()) for rows in (~held, held)),
                groups[~held],
            )
        first, *others = folds_of(data, dev, count, seed, groups, classes)
        return replace(first, other_folds=others)

    return divide


def split_rows(
    rows: dict[str, Examples], seed: int, notes: list[str], *, only_duplicates: bool, split: Divider = split
) -> tuple[Splits, str | None, list[str]]:
    """Split `rows["data"]`, and add to `notes`. Also return a hash of the groups, and the notes on leaks."""
    data, dev, test = rows["data"], rows.get("dev"), rows.get("test")
    exact = groups = joined(numbered(data.keys), data.groups)
    grouping, apart = data.groups is not None or not only_duplicates, False
    # Given files must have no say in the split, so they are grouped in a second pass, which reuses the words.
    hashing = cache(hashed_words) if (dev is None) != (test is None) else hashed_words
    if grouping and (dev is None or test is None):
        near = groups_of(data.texts, data.labels, data.groups, hashing)
        if apart := not scarce_classes(data, near, 1 + (dev is None) + (test is None)):
            groups = near
        else:
            notes.append("A class has so few different texts that its near-duplicates had to be split up.")
    splits = split(data, dev, test, seed, groups)
    if copies := exact.max() - groups.max():
        notes.append(
            f"Near-duplicates, each kept in one split with the text that it copies: {copies:,}. "
            f"The largest group has {np.bincount(groups).max():,} rows."
        )
    if data.groups is not None:
        notes.append(_named_groups(data.groups))
    if not splits.other_folds:
        notes += _short_splits(splits, ungrouped_sizes(data, dev, test))
    leaks = _leaks(splits, hashing) if not apart or dev is not None or test is not None else []
    notes += leaks
    return (
        splits,
        hashlib.sha256(groups.astype("<i8").tobytes()).hexdigest()[:16] if grouping else None,
        leaks,
    )


def _named_groups(names: list[str]) -> str:
    sizes = Counter(filter(None, names))
    if not sizes:
        return "The group column is empty, so it keeps no rows together."
    name, size = sizes.most_common(1)[0]
    note = f"Groups in the group column: {len(sizes):,}. The largest, {name[:40]!r}, has {size:,} rows."
    if size > TEST_SHARE * len(names):
        note += (
            " That is too many to hold out, so it is never tested. If it is no real group, empty its cells."
        )
    return note


def _short_splits(splits: Splits, usual: Sequence[int]) -> list[str]:
    """Name the splits that have under half of their `usual` rows."""
    return [
        f"Keeping groups and copies whole leaves the {name} split {len(part):,} rows in place of {size:,}, "
        f"so {effect}. More or smaller groups would help, or files as --dev and --test."
        for (name, effect), part, size in zip(_WHEN_SHORT.items(), splits.parts, usual, strict=True)
        if 2 * len(part) < size
    ]


def _leaks(splits: Splits, hashing: Callable[[str], tuple[bytes, bytes]]) -> list[str]:
    """Count the held-out rows that share a group with an earlier split, but repeat no text exactly."""
    parts, notes = splits.parts, []
    named = [name for part in parts for name in part.groups or [""] * len(part)]
    texts = [text for part in parts for text in part.texts]
    groups = groups_of(texts, [label for part in parts for label in part.labels], named, hashing)
    kin = "are near-duplicates of, or share a group with," if any(named) else "are near-duplicates of"
    for at, (name, earlier) in enumerate([("Dev", "a training"), ("Test", "a training or dev")], 1):
        start, part = sum(map(len, parts[:at])), parts[at]
        shared = np.isin(groups[start : start + len(part)], groups[:start]).sum()
        if further := shared - overlap(part, *parts[:at]):
            notes.append(
                f"{name} rows that {kin} {earlier} text: {further:,} of {len(part):,}. "
                f"They flatter the {name.lower()} accuracy."
            )
    return notes
