"""The one reader: any source in, texts and labels out. No row is dropped without a note."""

import math
import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from unhorse.data import columns, tables
from unhorse.data.delimited import read_delimited
from unhorse.data.examples import Examples, bare
from unhorse.data.folders import read_folders
from unhorse.data.tables import Source, Table
from unhorse.errors import UnhorseError

_NOT_READ = frozenset({".xlsx", ".xls", ".ods", ".gz", ".zip", ".bz2", ".xz", ".tar", ".pkl", ".pdf"})


@dataclass(frozen=True)
class Reading:
    name: str
    examples: Examples
    text_column: str
    label_column: str
    skipped: int
    notes: list[str]


@dataclass(frozen=True)
class Reader:
    text_column: str | None = None
    label_column: str | None = None
    encoding: str = "utf-8"

    def labelled(self, source: Source, like: Reading | None = None) -> Reading:
        """A table that has both columns of `like` is read by those, so that all splits agree."""
        table = self._table(source, keep_blank=False)
        text_name, label_name = _name(self.text_column), _name(self.label_column)
        if like is not None and {like.text_column, like.label_column} <= set(table.columns):
            text_name, label_name = like.text_column, like.label_column
        text = columns.text_column(table, text_name, label_name)
        label = columns.label_column(table, label_name, text)
        texts = _cells(table, text)
        labels = [unicodedata.normalize("NFC", cell.strip()) for cell in _cells(table, label)]
        notes = list(table.notes)
        empty = {row for row, cell in enumerate(texts) if not bare(cell)}
        unlabelled = {row for row, cell in enumerate(labels) if not cell} - empty
        for rows, role, column in ((empty, "text", text), (unlabelled, "label", label)):
            if rows and len(rows) == len(table.rows) - (len(empty) if role == "label" else 0):
                raise UnhorseError(
                    f"{table.name}: every {role} in column {table.columns[column]!r} is empty. "
                    f"Fill it, or name another with --{role}-column."
                )
            if rows:
                notes.append(
                    f"{table.name}: skipped {_rows_at(table, rows)} with an empty {role}. "
                    f"Fill in column {table.columns[column]!r} to use them."
                )
        unnamed = [i for i, name in enumerate(table.columns) if not name and i > text and i != label]
        if spilt := {row for row, cells in enumerate(table.rows) if any(cells[i] for i in unnamed)}:
            notes.append(
                f"{table.name}: {_rows_at(table, spilt)} with values in unnamed columns, which are not "
                "read. If the text spills into them, put double quotes around it."
            )
        skipped = empty | unlabelled
        examples = Examples(texts, labels).take(row for row in range(len(texts)) if row not in skipped)
        _refuse_lookalikes(table.name, set(examples.labels))
        return Reading(table.name, examples, table.columns[text], table.columns[label], len(skipped), notes)

    def texts(self, source: Source) -> tuple[list[str], list[str]]:
        """Every row's text, empty ones included so that rows keep their places; and notes."""
        table = self._table(source, keep_blank=True)
        texts = _cells(table, columns.text_column(table, _name(self.text_column)))
        notes = list(table.notes)
        if empty := {row for row, text in enumerate(texts) if not bare(text)}:
            notes.append(f"{table.name}: {_rows_at(table, empty)} with an empty text got only a guess.")
        return texts, notes

    def _table(self, source: Source, *, keep_blank: bool) -> Table:
        path = tables.as_path(source)
        table = tables.from_memory(source) if path is None else self._file(path, keep_blank=keep_blank)
        if not table.rows:
            raise UnhorseError(f"{table.name} has no rows. Give it a header and one row for each text.")
        return table

    def _file(self, path: Path, *, keep_blank: bool) -> Table:
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long.)
            raise UnhorseError(f"There is no file or folder {path}. Check the path.")
        if path.is_dir():
            return read_folders(path, self.encoding)
        suffix = path.suffix.lower()
        if suffix in _NOT_READ:
            raise UnhorseError(f"{path}: {suffix} is not read. Save it as CSV, TSV, JSON Lines or Parquet.")
        if suffix in (".parquet", ".pq"):
            return tables.read_parquet(path)
        if suffix in (".jsonl", ".ndjson", ".json"):
            return tables.read_json_lines(path, self.encoding)
        wanted = {columns.plain_name(str(name)) for name in (self.text_column, self.label_column) if name}
        # A number names a column of a file without a header, where it may well be a label too.
        names = columns.KNOWN_NAMES | {name for name in wanted if not name.isdigit()}
        return read_delimited(path, self.encoding, names, keep_blank=keep_blank)


def _name(column: object) -> str | None:
    """A data frame's columns may be numbers."""
    return None if column is None else str(column)


def _cells(table: Table, column: int) -> list[str]:
    cells = []
    for row, place in zip(table.rows, table.places, strict=True):
        value = row[column]
        if isinstance(value, Iterable) and not isinstance(value, str):
            raise UnhorseError(
                f"{table.name}, {place}: column {table.columns[column]!r} holds a {type(value).__name__}. "
                "Each row needs one text and one label, as strings or numbers (so no multi-label data)."
            )
        if isinstance(value, float):
            # A data frame turns whole-number labels into floats as soon as one is missing.
            value = None if math.isnan(value) else int(value) if value.is_integer() else value
        # JSON can hold half of an emoji, which no encoder accepts.
        cells.append("" if value is None else re.sub("[\ud800-\udfff]", "\ufffd", str(value)))
    return cells


def _rows_at(table: Table, rows: set[int]) -> str:
    places = ", ".join(table.places[row] for row in sorted(rows)[:3]) + (", ..." if len(rows) > 3 else "")
    return f"{len(rows):,} row{'s' if len(rows) > 1 else ''} ({places})"


def _refuse_lookalikes(name: str, labels: set[str]) -> None:
    seen: dict[str, str] = {}
    for label in sorted(labels):
        twin = seen.setdefault(re.sub(r"^(-?\d+)\.0+$", r"\1", bare(label) or label), label)
        if twin != label:
            raise UnhorseError(
                f"{name} has the labels {twin!r} and {label!r}. If they are one class, spell them alike; "
                "if they are two, rename one."
            )
