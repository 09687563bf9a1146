"""Readers of folders that hold a .txt file for each text, in a subfolder for each class if labelled."""

import os
from pathlib import Path

from unhorse.data.readers.opening import read_text
from unhorse.data.readers.tables import OpenTable
from unhorse.errors import UnhorseError

_UNLABELLED = "unsup"  # IMDB keeps its unlabelled reviews beside its classes, under this name.


def has_splits(path: Path) -> bool:
    """Return whether class folders lie in `train/` and `test/`, as in IMDB's own download."""
    return all(os.path.isdir(path / part) and _subfolders(path / part) for part in ("train", "test"))  # noqa: PTH112


def read_folders(path: Path, encoding: str) -> OpenTable:
    rows: list[list[object]] = []
    places, notes = [], []
    if has_splits(path):
        notes.append(f"{path}: these rows are from train/. Only test/ is used too, as --test.")
        path /= "train"
    for folder in _subfolders(path):
        if folder.name == _UNLABELLED:
            notes.append(f"{folder} holds unlabelled texts and was not read.")
            continue
        entries = _visible(folder)
        files = [entry for entry in entries if _is_text(entry)]
        if not files:
            notes.append(f"{folder} holds no .txt file, so it is no class.")
        elif others := len(entries) - len(files):
            notes.append(f"{folder}: only .txt files are read; others left out: {others:,}.")
        rows += [[read_text(file, encoding), folder.name] for file in files]
        places += [f"{folder.name}/{file.name}" for file in files]
    if not rows:
        raise UnhorseError(
            f"{path} holds no class folders with .txt files. Lay it out as CLASS/NAME.txt, or name a file."
        )
    return OpenTable(str(path), ["text", "label"], zip(places, rows, strict=True), notes)


def read_texts(folder: Path, encoding: str) -> OpenTable | None:
    """Read an unlabelled text from each .txt file directly in the folder. Return None if it has none."""
    files = text_files(folder)
    rows = ((file.name, [read_text(file, encoding)]) for file in files)
    return OpenTable(str(folder), ["text"], rows) if files else None


def text_files(folder: Path) -> list[Path]:
    return [entry for entry in _visible(folder) if _is_text(entry)]


def _is_text(path: Path) -> bool:
    return os.path.isfile(path) and path.suffix.lower() in (".txt", ".text")  # noqa: PTH113


def _visible(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))


def _subfolders(folder: Path) -> list[Path]:
    return [entry for entry in _visible(folder) if entry.is_dir()]
