"""Readers of folders: a .txt file for each text or for each class, or the Parquet parts of a table."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from unhorse.data.readers.opening import is_folder, lines_in, read_text
from unhorse.data.readers.records import is_parquet
from unhorse.data.readers.tables import Table
from unhorse.errors import UnhorseError

SPLITS = {"train": "train", "test": "test"} | dict.fromkeys(("dev", "val", "valid", "validation"), "dev")
"""The usual names of splits, each with unhorse's name for it."""
_UNLABELLED = "unsup"  # IMDB keeps its unlabelled reviews beside its classes, under this name.
_NOT_CLASSES = (_UNLABELLED, "readme", "license", "licence")


def has_splits(path: Path) -> bool:
    """Return whether classes lie in `train/` and `test/`, as in IMDB's own download."""
    parts = [path / "train", path / "test"]
    filled = all(is_folder(part) and (_subfolders(part) or _class_files(part)) for part in parts)
    return filled and not parquet_parts(path)


def parquet_parts(folder: Path) -> dict[str, list[Path]]:
    """Return the Parquet files in and below a folder, by the split that their path names, if any.

    There are none in a folder that has texts in class folders, where they are likely a copy.
    """
    classes = _subfolders(folder / "train") if is_folder(folder / "train") else []
    if any(map(text_files, [*_subfolders(folder), *classes])):
        return {}
    parts: dict[str, list[Path]] = {}
    for file in sorted(file for file in folder.rglob("*") if file.is_file() and is_parquet(file)):
        inner = file.relative_to(folder)
        if not any(name.startswith((".", "_")) and "=" not in name for name in inner.parts):
            parts.setdefault(_split_in(str(inner)), []).append(file)
    return parts


def read_classes(path: Path, encoding: str) -> Table:
    """Read each subfolder as a class, with a text in each file. Failing that, read each file as a class."""
    rows: list[tuple[str, list[str]]] = []
    table = Table(str(path), ["text", "label"], iter([]))
    if has_splits(path):
        table.note("training_split", "these rows are from train/. Only test/ is used too, as --test.")
        path /= "train"
        table = replace(table, name=str(path))
    for folder in _subfolders(path):
        if folder.name == _UNLABELLED:
            table.note("folder_skipped", f"{folder.name} holds unlabelled texts and was not read.")
            continue
        entries = _visible(folder)
        files = [entry for entry in entries if _is_text(entry)]
        if not files:
            table.note("folder_skipped", f"{folder.name} holds no .txt file, so it is no class.")
        elif others := len(entries) - len(files):
            table.note("files_skipped", f"only .txt files are read; others in {folder.name}: {others:,}.")
        rows += [(f"{folder.name}/{file.name}", [read_text(file, encoding), folder.name]) for file in files]
    return replace(table, unread=iter(rows) if rows else _rows_of_class_files(table, path, encoding))


def _rows_of_class_files(table: Table, path: Path, encoding: str) -> Iterator[tuple[str, list[str]]]:
    """Read each .txt file as a class, with a text on each line."""
    files = _class_files(path)
    if splits := [file.name for file in files if _split_in(file.stem)]:
        raise UnhorseError(
            f"{path} holds {', '.join(splits[:3])}, named as splits and not as classes. Name one file; "
            "training takes the others as `--dev` and `--test`. If they are classes, rename them CLASS.txt."
        )
    # A folder of unlabelled texts looks alike, but for having one text in each file.
    counts = {file.name: sum(1 for line in lines_in(file, encoding) if line.strip()) for file in files}
    if not any(count > 1 for count in counts.values()):
        raise UnhorseError(
            f"{path} holds no class folders with .txt files. Lay it out as CLASS/NAME.txt, as CLASS.txt "
            "with a text on each line, or as Parquet parts; or name a file."
        )
    table.note(
        "class_files", f"each of its {len(files):,} .txt files was read as a class, with a text on each line."
    )
    if empty := [name for name, count in counts.items() if not count]:
        table.note("empty_files", f"empty files, which make no class: {len(empty):,}, such as {empty[0]}.")
    if others := [entry.name for entry in _visible(path) if entry.is_file() and entry not in files]:
        table.note("files_skipped", f"files left out: {len(others):,}, such as {others[0]}.")
    return (
        (f"{file.name}, line {number}", [line.strip(), file.stem])
        for file in files
        for number, line in enumerate(lines_in(file, encoding), 1)
        if line.strip()
    )


def _class_files(folder: Path) -> list[Path]:
    files = [file for file in text_files(folder) if file.stem.lower() not in _NOT_CLASSES]
    return files if len(files) > 1 else []


def _split_in(name: str) -> str:
    return next((word for word in re.findall("[a-z]+", name.lower()) if word in SPLITS), "")


def read_texts(folder: Path, encoding: str) -> Table | None:
    """Read an unlabelled text from each .txt file directly in the folder. Return None if it has none."""
    files = loose_texts(folder)
    rows = ((file.name, [read_text(file, encoding)]) for file in files)
    return Table(str(folder), ["text"], rows) if files else None


def loose_texts(folder: Path) -> list[Path]:
    """Return the folder's .txt files, unless they are only the README and licence of Parquet parts."""
    files = text_files(folder)
    return [] if all(file.stem.lower() in _NOT_CLASSES for file in files) and parquet_parts(folder) else files


def text_files(folder: Path) -> list[Path]:
    return [entry for entry in _visible(folder) if _is_text(entry)]


def _is_text(path: Path) -> bool:
    return os.path.isfile(path) and path.suffix.lower() in (".txt", ".text")  # noqa: PTH113


def _visible(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))


def _subfolders(folder: Path) -> list[Path]:
    return [entry for entry in _visible(folder) if entry.is_dir()]
