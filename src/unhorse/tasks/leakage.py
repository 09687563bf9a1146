"""Splitting a run's rows so that none is tested on a copy of itself, and saying where one is."""

import hashlib
import json
from collections import Counter
from contextlib import suppress

import numpy as np

from unhorse.data.duplicates import groups_of, joined, numbered
from unhorse.data.examples import Examples
from unhorse.data.splits import TEST_SHARE, Splits, overlap, scarce_classes, split
from unhorse.files import user_path
from unhorse.settings.types import PathName


def split_rows(
    rows: dict[str, Examples], seed: int, out: PathName | None, notes: list[str]
) -> tuple[Splits, str | None, list[str]]:
    """Split `rows["data"]`, and add to `notes`. Also return a hash of the groups, and the notes on leaks."""
    data, dev, test = rows["data"], rows.get("dev"), rows.get("test")
    exact = groups = joined(numbered(data.keys), data.groups)
    grouping, apart = data.groups is not None or not _began_without_groups(out), False
    if grouping and (dev is None or test is None):
        near = groups_of(data.texts, data.labels, data.groups)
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
    leaks = _leaks(splits) if not apart or dev is not None or test is not None else []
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


def _began_without_groups(out: PathName | None) -> bool:
    """Say whether the folder holds a run from a release that kept only exact duplicates together."""
    with suppress(
        OSError, ValueError, LookupError, TypeError, AttributeError
    ):  # The folder's check says why.
        record = json.loads((user_path(out) / "run.json").read_bytes()) if out else {}
        return record["identity"].get("hash.groups") is None
    return False


def _leaks(splits: Splits) -> list[str]:
    """Count the held-out rows that share a group with an earlier split, but repeat no text exactly."""
    parts, notes = splits.parts, []
    named = [name for part in parts for name in part.groups or [""] * len(part)]
    texts = [text for part in parts for text in part.texts]
    groups = groups_of(texts, [label for part in parts for label in part.labels], named)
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
