"""The choice of a reader for each source of data, and the splits that a source brings along."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from unhorse.data.readers import folders, guessing, tables
from unhorse.data.readers.delimited import read_delimited
from unhorse.data.readers.json_files import read_json
from unhorse.data.readers.layout import Layout
from unhorse.data.readers.opening import exists, first_line_in, lines_in, suffix_of
from unhorse.data.readers.records import FASTTEXT, PARQUET, is_parquet, read_fasttext, read_parquet
from unhorse.data.readers.tables import OpenTable, Source
from unhorse.data.readers.workbooks import read_workbook
from unhorse.errors import UnhorseError

_NOT_READ = (".zip", ".bz2", ".xz", ".tar", ".tgz", ".pkl", ".pdf", ".docx", ".numbers")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_JSON, _DELIMITED = (".jsonl", ".ndjson", ".json"), (".csv", ".tsv")


@dataclass(frozen=True)
class _Parts:
    """Some of the Parquet files in a folder, as a source."""

    folder: Path
    split: str
    files: list[Path]


def named_splits(source: Source) -> dict[str, Source]:
    """Return the splits that a folder or a DatasetDict has, as sources, by the keys train, dev and test.

    The result is empty unless there is a training split.
    """
    path = tables.as_path(source)
    if path is not None and folders.has_splits(path):
        return {"train": path / "train", "test": path / "test"}
    parts = _parts_of(source)
    splits = {folders.SPLITS[name]: part for name, part in reversed(parts.items()) if name in folders.SPLITS}
    return splits if "train" in splits else {}


def _parts_of(source: Source) -> dict[str, Source]:
    """Return the tables in a DatasetDict or in a folder of Parquet files, by their own names."""
    path = tables.as_path(source)
    if path is not None and os.path.isdir(path):  # noqa: PTH112
        return {
            split: files[0]
            if split and [file.parent for file in files] == [path]
            else _Parts(path, split, files)
            for split, files in folders.parquet_parts(path).items()
        }
    if isinstance(source, Mapping) and all(map(tables.is_table, source.values())):
        return {str(name): part for name, part in source.items()}
    return {}


def open_table(source: Source, layout: Layout, *, keep_blank: bool) -> OpenTable:
    """Open a source with the reader for its format. Of a source with splits, open the training split."""
    path = tables.as_path(source)
    if path is not None and not exists(path):
        raise UnhorseError(f"There is no file or folder {path}. Check the path.")
    if parts := _parts_of(source):
        return _open_part(str(path or tables.IN_MEMORY), parts, layout)
    if isinstance(source, _Parts):
        name = f"{source.folder} ({source.split})" if source.split else str(source.folder)
        table = read_parquet(name, source.files, source.folder).decoded(layout.encoding)
    elif path is None:
        table = tables.from_memory(source, class_names=layout.class_names).decoded(layout.encoding)
    elif path.is_dir():
        table = folders.read_folders(path, layout.encoding)
    else:
        return _open_file(path, layout, keep_blank=keep_blank)
    table.notes.extend(layout.idle_notes(table.name))
    return table


def _open_part(name: str, parts: dict[str, Source], layout: Layout) -> OpenTable:
    listing = ", ".join(repr(part or "other files") for part in parts)
    chosen = next((part for part in parts if len(parts) == 1 or folders.SPLITS.get(part) == "train"), None)
    if chosen is None:
        raise UnhorseError(f"{name} has the splits {listing}, and none named train. Give one of them.")
    table = open_table(parts[chosen], layout, keep_blank=False)
    note = (
        f"{name} has the splits {listing}, and these rows are from {chosen!r}. "
        "Only a classifier's training uses a validation or test split too, as --dev and --test."
    )
    return replace(table, notes=[note, *table.notes]) if len(parts) > 1 else table


def _open_file(path: Path, layout: Layout, *, keep_blank: bool) -> OpenTable:
    suffix = suffix_of(path)
    if suffix in _NOT_READ or (suffix in (*PARQUET, *_WORKBOOKS) and suffix != path.suffix.lower()):
        raise UnhorseError(f"{path} is not read. Unpack it, or save it as CSV, JSON, Parquet or a workbook.")
    if suffix in _WORKBOOKS:
        return read_workbook(path, layout, keep_blank=keep_blank)
    if is_parquet(path):
        table = read_parquet(str(path), [path], path.parent).decoded(layout.encoding)
    else:
        first_line = first_line_in(path, layout.encoding)
        told = layout.delimiter is not None and layout.delimiter in first_line
        if suffix in _JSON or (suffix not in _DELIMITED and _is_json(first_line) and not told):
            return read_json(path, layout, first_line)
        if told or not _is_fasttext(first_line):
            return read_delimited(path, layout, keep_blank=keep_blank)
        table = read_fasttext(path, layout.encoding)
    table.notes.extend(layout.idle_notes(path))
    return table


def is_plain_text(path: Path, layout: Layout) -> bool:
    """Return whether the path is a file of lines, with no header or labels."""
    other_formats = (*_NOT_READ, *PARQUET, *_JSON, *_DELIMITED, *_WORKBOOKS)
    if not exists(path) or path.is_dir() or suffix_of(path) in other_formats or is_parquet(path):
        return False
    first_line = first_line_in(path, layout.encoding)
    if _is_fasttext(first_line) or _is_json(first_line) or guessing.is_header(first_line, layout.names):
        return False
    if (delimiter := layout.delimiter) is None:
        return True
    # The flag may be meant for another file, and prose may hold its character here and there.
    top = islice(filter(str.strip, lines_in(path, layout.encoding)), guessing.LINES_ABOVE_HEADER)
    header = [cell.strip(layout.quote or '"') for cell in first_line.split(delimiter)]
    return not (guessing.count_names(header, layout.names) or all(delimiter in line for line in top))


def _is_json(first_line: str) -> bool:
    return first_line in ("[", "{") or first_line.replace(" ", "").startswith(('{"', "[{"))


def _is_fasttext(first_line: str) -> bool:
    """Return whether the line has a fastText label. One that touches a delimiter is a table's cell."""
    words = first_line.split() if FASTTEXT in first_line else []
    return any(word.startswith(FASTTEXT) and {",", ";"}.isdisjoint(word) for word in words)
