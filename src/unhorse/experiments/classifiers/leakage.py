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
from unhorse.notes import Note

_WHEN_SHORT = {
    "training": "the model has little to learn from",
    "dev": "the choice of an epoch is rough",
    "test": "its score says little",
}


def split_rows(
    rows: dict[str, Examples],
    seed: int,
    notes: list[Note],
    folds: int | None = None,
    *,
    one_dev: bool = False,
) -> tuple[list[Splits], str]:
    """Split `rows["data"]` once or into folds, and add to `notes`. Also return a hash of the groups."""
    data, dev, test = rows["data"], rows.get("dev"), rows.get("test")
    exact = groups = joined(numbered(data.keys), data.groups)
    # Given files must have no say in the split, so they are grouped in a second pass, which reuses the words.
    hashing = cache(hashed_words) if (dev is None) != (test is None) else hashed_words
    if dev is None or test is None:
        near = groups_of(data.texts, data.labels, data.groups, hashing)
        if scarce_classes(data, near, needed=3 if dev is None and test is None else 2):
            notes.append(
                Note(
                    "near_duplicates_split",
                    "A class has so few different texts that its near-duplicates had to be split up.",
                )
            )
        else:
            groups = near
    if copies := exact.max() - groups.max():
        notes.append(
            Note(
                "near_duplicates",
                f"Near-duplicates, each kept in one split with the text that it copies: {copies:,}. "
                f"The largest group has {np.bincount(groups).max():,} rows.",
            )
        )
    if data.groups is not None:
        notes.append(_named_groups(data.groups))
    if folds:
        splits = _in_folds(data, dev, folds, seed, groups, one_dev=one_dev)
    else:
        splits = [split(data, dev, test, seed, groups)]
        notes += _short_splits(splits[0], ungrouped_sizes(data, dev, test))
    if groups is exact or dev is not None or test is not None:
        notes += _leaks(splits[0], hashing)
    return splits, hashlib.sha256(groups.astype("<i8").tobytes()).hexdigest()[:16]


def _in_folds(
    data: Examples, dev: Examples | None, count: int, seed: int, groups: Numbers, *, one_dev: bool
) -> list[Splits]:
    """With `one_dev` no fold tests a dev row, so that those can tune the settings of all."""
    classes = split(data, dev, None, seed, groups).classes  # This also checks the labels.
    if one_dev and dev is None:
        by_number = replace(data, groups=list(map(str, groups)))
        dev_groups = split(by_number, None, data.take([]), seed, groups).dev.groups
        held = np.isin(groups, list(map(int, dev_groups or ())))
        dev = data.take(np.flatnonzero(held).tolist())
        data = data.take(np.flatnonzero(~held).tolist())
        groups = groups[~held]
    return folds_of(data, dev, count, seed, groups, classes)


def _named_groups(names: list[str]) -> Note:
    sizes = Counter(filter(None, names))
    if not sizes:
        return Note("no_groups", "The group column is empty, so it keeps no rows together.")
    name, size = sizes.most_common(1)[0]
    note = f"Groups in the group column: {len(sizes):,}. The largest, {name[:40]!r}, has {size:,} rows."
    if size <= TEST_SHARE * len(names):
        return Note("groups", note)
    cure = "That is too many to hold out, so it is never tested. If it is no real group, empty its cells."
    return Note("untested_group", f"{note} {cure}")


def _short_splits(splits: Splits, usual: Sequence[int]) -> list[Note]:
    """Name the splits that have under half of their `usual` rows."""
    return [
        Note(
            "short_split",
            f"Keeping groups and copies whole leaves the {name} split {len(part):,} rows in place of "
            f"{size:,}, so {effect}. More or smaller groups would help, or files as --dev and --test.",
        )
        for (name, effect), part, size in zip(_WHEN_SHORT.items(), splits.parts, usual, strict=True)
        if 2 * len(part) < size
    ]


def _leaks(splits: Splits, hashing: Callable[[str], tuple[bytes, bytes]]) -> list[Note]:
    """Count the held-out rows that share a group with an earlier split, but repeat no text exactly."""
    parts = splits.parts
    notes: list[Note] = []
    named = [name for part in parts for name in part.groups or [""] * len(part)]
    texts = [text for part in parts for text in part.texts]
    groups = groups_of(texts, [label for part in parts for label in part.labels], named, hashing)
    kin = "are near-duplicates of, or share a group with," if any(named) else "are near-duplicates of"
    for at, (name, earlier) in enumerate([("Dev", "a training"), ("Test", "a training or dev")], 1):
        start, part = sum(map(len, parts[:at])), parts[at]
        shared = np.isin(groups[start : start + len(part)], groups[:start]).sum()
        if further := shared - overlap(part, *parts[:at]):
            notes.append(
                Note(
                    f"{name.lower()}_near_duplicates",
                    f"{name} rows that {kin} {earlier} text: {further:,} of {len(part):,}. "
                    f"They flatter the {name.lower()} accuracy.",
                )
            )
    return notes
