"""Which rows a model has met: the `splits.json` in its folder, and the note for a test on those rows."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from unhorse.data.examples import Examples
from unhorse.data.splits import Splits
from unhorse.files import read_versioned, user_path, write_atomically
from unhorse.migrations import was_trained_on
from unhorse.notes import Note
from unhorse.text.texts import key_of

PARTS = ("train", "dev", "test")
_FILE, _FORMAT = "splits.json", 1
_KEY_BYTES = 6


def short_keys(texts: Iterable[str]) -> list[str]:
    return [key_of(text)[:_KEY_BYTES].hex() for text in texts]


def write_splits(folder: Path, splits: Splits, earlier: dict[str, str]) -> None:
    """Record a short hash of each split's texts, and of all that the model's start had trained on."""
    keys = {name: set(short_keys(part.texts)) for name, part in zip(PARTS, splits.parts, strict=True)}
    keys["train"] |= {key for key, name in earlier.items() if name == "train"}
    stored = {name: " ".join(sorted(own)) for name, own in keys.items()}
    write_atomically(folder / _FILE, json.dumps({"format": _FORMAT, **stored}))


def read_splits(folder: str | os.PathLike[str] | None) -> dict[str, str]:
    """Return the split of each hash that `write_splits` left in a model's folder, if it left any."""
    if folder is None or not os.path.isfile(path := user_path(folder) / _FILE):  # noqa: PTH113
        return {}
    stored = read_versioned(path, _FORMAT)
    return {key: name for name in reversed(PARTS) for key in str(stored.get(name, "")).split()}


def copy_splits(source: Path | None, folder: Path) -> None:
    if source is not None and os.path.isfile(source / _FILE):  # noqa: PTH113
        write_atomically(folder / _FILE, (source / _FILE).read_bytes())


def start_row_notes(start: str | None, test_texts: Iterable[str]) -> list[Note]:
    """Return a note if the model in the folder `start`, which a run goes on from, trained on test rows."""
    learnt, total = _count_learnt(read_splits(start), test_texts)
    sentence = (
        f"The model that training starts from has trained on {learnt:,} of the {total:,} test texts. "
        "That flatters these figures. Give rows that it never met as --test."
    )
    return [Note("start_trained_on_test", sentence)] if learnt else []


def training_row_notes(model: object, data: Examples, scored: Iterable[str]) -> list[Note]:
    """Return a note if the model trained on any of the `scored` texts, which were drawn from `data`.

    `model` is a folder or what `load` returned. Nothing is known of any other.
    """
    folder = getattr(model, "folder", model)
    if not isinstance(folder, str | os.PathLike):
        return []
    splits = read_splits(folder)
    learnt, total = _count_learnt(splits, scored)
    if learnt:
        rows = f"{learnt:,} of these {total:,} texts"
    elif not splits and was_trained_on(user_path(folder), data.digest()):
        rows = "this data"
    else:
        return []
    sentence = f"The model trained on {rows}. That flatters these figures. Give rows that it never met."
    return [Note("trained_on_data", sentence)]


def _count_learnt(splits: dict[str, str], texts: Iterable[str]) -> tuple[int, int]:
    """Count those of the texts that are training rows, and all of them."""
    parts = [splits.get(key) for key in short_keys(texts)] if splits else []
    return parts.count("train"), len(parts)
