"""Readers of folders: a file for each text or for each class, or the Parquet parts of a table."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from unhorse.data.readers.mailboxes import MAIL, class_of, is_mail, is_mbox, mails_in, names_class
from unhorse.data.readers.opening import is_folder, lines_in, read_text, suffix_of
from unhorse.data.readers.records import is_parquet
from unhorse.data.readers.tables import Table
from unhorse.errors import UnhorseError

SPLITS = {"train": "train", "test": "test"} | dict.fromkeys(("dev", "val", "valid", "validation"), "dev")
"""The usual names of splits, each with unhorse's name for it."""
_UNLABELLED = "unsup"  # IMDB keeps its unlabelled reviews beside its classes, under this name.
_NOT_CLASSES = (_UNLABELLED, "readme", "license", "licence")
_MBOX_ENDINGS = (".mbox", ".mbx", ".txt", "")
_MAILDIR = ("cur", "new")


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
    if any(text_files(one) or _named_mail(one) for one in [*_subfolders(folder), *classes]):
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
        entries = _entries(folder)
        mails = {entry for entry in entries if _is_mail_in_folder(entry)}
        files = [entry for entry in entries if entry in mails or _is_text(entry)]
        if not files:
            table.note("folder_skipped", f"{folder.name} holds no .txt file and no mail, so it is no class.")
        elif others := len(entries) - len(files):
            sentence = f"only .txt files and mails are read; others in {folder.name}: {others:,}."
            table.note("files_skipped", sentence)
        if files and files[0] not in mails and is_mail(files[0], headers=3):
            sentence = (
                f"the .txt files in {folder.name} look like mails. To decode them, end their names in .eml."
            )
            table.note("mail_as_text", sentence)
        label = (
            class_of(folder) if suffix_of(folder) in MAIL else folder.name
        )  # Apple Mail exports CLASS.mbox/.
        for file in files:
            name = file.relative_to(path).as_posix()
            texts = mails_in(file, name) if file in mails else [(name, read_text(file, encoding))]
            rows += [(place, [text, label]) for place, text in texts]
    return replace(table, unread=iter(rows) if rows else _rows_of_class_files(table, path, encoding))


def _rows_of_class_files(table: Table, path: Path, encoding: str) -> Iterator[tuple[str, list[str]]]:
    """Read each mbox as a class or else each .txt file, with a text on each line."""
    files = _class_files(path)
    if splits := [file.name for file in files if _split_in(file.stem)]:
        raise UnhorseError(
            f"{path} holds {', '.join(splits[:3])}, named as splits and not as classes. Name one file; "
            "training takes the others as `--dev` and `--test`. If they are classes, rename them CLASS.txt."
        )
    boxes = list(filter(is_mbox, files))

    def texts_in(file: Path) -> Iterator[tuple[str, str]]:
        if file in boxes:
            return mails_in(file, file.name)
        lines = enumerate(map(str.strip, lines_in(file, encoding)), 1)
        return ((f"{file.name}, line {number}", line) for number, line in lines if line)

    # A folder of unlabelled texts looks alike, but for having one text in each file.
    counts = {file.name: sum(1 for _ in texts_in(file)) for file in files if file not in boxes}
    if not boxes and not any(count > 1 for count in counts.values()):
        raise UnhorseError(
            f"{path} holds no class folders with .txt files or mails. Lay it out as CLASS/NAME.txt, "
            "CLASS/NAME.eml, CLASS.mbox, CLASS.txt with a text on each line, or Parquet parts; "
            "or name a file."
        )
    kind, row = ("files", "a row for each mail") if boxes else (".txt files", "a text on each line")
    table.note("class_files", f"each of its {len(files):,} {kind} was read as a class, with {row}.")
    if empty := [name for name, count in counts.items() if not count]:
        table.note("empty_files", f"empty files, which make no class: {len(empty):,}, such as {empty[0]}.")
    if others := [entry.name for entry in _visible(path) if entry.is_file() and entry not in files]:
        table.note("files_skipped", f"files left out: {len(others):,}, such as {others[0]}.")
    return ((place, [text, class_of(file)]) for file in files for place, text in texts_in(file))


def _class_files(folder: Path) -> list[Path]:
    """Return the mboxes, or else the .txt files if there are several."""
    files = [file for file in _visible(folder) if file.stem.lower() not in _NOT_CLASSES]
    boxes = [file for file in files if suffix_of(file) in _MBOX_ENDINGS and is_mbox(file)]
    boxes = boxes if any(map(names_class, boxes)) else []
    files = boxes or list(filter(_is_text, files))
    return files if len(files) > 1 or boxes else []


def _split_in(name: str) -> str:
    return next((word for word in re.findall("[a-z]+", name.lower()) if word in SPLITS), "")


def read_texts(folder: Path, encoding: str) -> Table | None:
    """Read an unlabelled text from each .txt file directly in the folder. Return None if it has none."""
    files = loose_texts(folder)
    rows = ((file.name, [read_text(file, encoding)]) for file in files)
    return Table(str(folder), ["text"], rows) if files else None


def read_mails(path: Path) -> Table | None:
    """Read the unlabelled mails in a file, or directly in a folder. Return None if a folder has none."""
    if not is_folder(path):
        files = [path]
    else:
        entries = [entry for entry in _entries(path) if entry.stem.lower() not in _NOT_CLASSES]
        files = list(filter(_is_mail_in_folder, entries))
        if not files or any(map(_is_text, set(entries).difference(files))):
            return None
    rows = ((place, [place, text]) for file in files for place, text in mails_in(file, file.name))
    table = Table(str(path), ["mail", "text"], rows)
    if is_folder(path) and (others := len(entries) - len(files)):
        table.note("files_skipped", f"files and folders left out, as they are no mails: {others:,}.")
    return table


def is_mail_file(path: Path, *, headers: int = 2) -> bool:
    """Say whether a file is read as mail. A .txt file is a text, unless it is an mbox."""
    return is_mbox(path) if suffix_of(path) in (".txt", ".text") else is_mail(path, headers=headers)


def _is_mail_in_folder(path: Path) -> bool:
    return os.path.isfile(path) and is_mail_file(path, headers=1)  # noqa: PTH113


def _named_mail(folder: Path) -> bool:
    return any(suffix_of(entry) in MAIL for entry in _visible(folder))


def _entries(folder: Path) -> list[Path]:
    """Return what a folder holds or, if it is a Maildir, its mails."""
    inner = [folder / name for name in _MAILDIR]
    return (
        [entry for one in inner for entry in _visible(one)]
        if all(map(is_folder, inner))
        else _visible(folder)
    )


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
