"""The one reader: any source in, texts and labels out. No row is dropped without a note."""

import math
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unhorse.data import columns, tables
from unhorse.data.delimited import read_delimited
from unhorse.data.examples import Columns, Examples, Pair, Text, is_empty
from unhorse.data.folders import read_folders, read_texts
from unhorse.data.labels import ONE_LABEL, check_labels
from unhorse.data.tables import Source, Table
from unhorse.errors import UnhorseError

_NOT_READ = frozenset({".xlsx", ".xls", ".ods", ".gz", ".zip", ".bz2", ".xz", ".tar", ".pkl", ".pdf"})
_PARQUET, _JSON = (".parquet", ".pq"), (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = frozenset({".csv", ".tsv", *_PARQUET, *_JSON, *_NOT_READ})
"""Of the files that are no plain text."""

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Reading:
    name: str
    examples: Examples
    text_columns: Columns
    label_column: str
    skipped: int
    rows: list[int]
    """Each example's place among the table's rows, from 1."""
    notes: list[str]

    @property
    def columns(self) -> dict[str, Any]:
        """As results name them."""
        first, second, *_ = *self.text_columns, None
        return {"text_column": first, "second_text_column": second, "label_column": self.label_column}


@dataclass(frozen=True)
class Reader:
    text_column: Names = None
    """Two names make sentence pairs."""
    label_column: Names = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        texts = _names(self.text_column)
        if len(texts) > 2 or len(set(texts)) < len(texts):
            raise UnhorseError(
                "Give --text-column once or, for sentence pairs, twice with different columns."
            )
        if len(_names(self.label_column)) > 1:
            raise UnhorseError(f"--label-column is given more than once. {ONE_LABEL}")

    def labelled(self, source: Source, like: Reading | None = None, usual: Sequence[str] = ()) -> Reading:
        """A table that has both columns of `like` is read by those, so that all splits agree.

        `usual` is as for `texts`.
        """
        table = self._table(source, keep_blank=False, usual=usual)
        text_names, label_name = _names(self.text_column), next(iter(_names(self.label_column)), None)
        text_names = text_names or (list(usual) if set(usual) <= set(table.columns) else [])
        if like is not None and {*like.text_columns, like.label_column} <= set(table.columns):
            text_names, label_name = like.text_columns, like.label_column
        found = columns.text_columns(table, text_names, label_name)
        label = columns.label_column(table, label_name, found)
        texts = _texts(table, found)
        labels = [unicodedata.normalize("NFC", cell.strip()) for cell in _cells(table, label)]
        notes = list(table.notes)
        empty = {row for row, cell in enumerate(texts) if is_empty(cell)}
        unlabelled = {row for row, cell in enumerate(labels) if not cell} - empty
        for rows, role, indices in ((empty, "text", found), (unlabelled, "label", [label])):
            column = " or ".join(repr(table.columns[index]) for index in indices)
            if rows and len(rows) == len(table.rows) - (len(empty) if role == "label" else 0):
                raise UnhorseError(
                    f"{table.name}: every {role} in column {column} is empty. "
                    f"Fill it, or name another with --{role}-column."
                )
            if rows:
                notes.append(
                    f"{table.name}: skipped {_rows_at(table, rows)} with an empty {role}. "
                    f"Fill in column {column} to use them."
                )
        unnamed = [i for i, name in enumerate(table.columns) if not name and i > max(found) and i != label]
        if spilt := {row for row, cells in enumerate(table.rows) if any(cells[i] for i in unnamed)}:
            notes.append(
                f"{table.name}: {_rows_at(table, spilt)} with values in unnamed columns, which are not "
                "read. If the text spills into them, put double quotes around it."
            )
        skipped = empty | unlabelled
        kept = [row for row in range(len(texts)) if row not in skipped]
        examples = Examples(texts, labels).take(kept)
        notes += check_labels(table.name, set(examples.labels))
        names = [table.columns[index] for index in found]
        return Reading(
            table.name, examples, names, table.columns[label], len(skipped), [row + 1 for row in kept], notes
        )

    def texts(self, source: Source, usual: Sequence[str] = ()) -> tuple[list[str], list[str]]:
        """Every row's text, empty ones included so that rows keep their places; and notes.

        The `usual` columns are read if the table has them and no others were named.
        """
        table = self._table(source, keep_blank=True, usual=usual)
        names = _names(self.text_column) or (usual if set(usual) <= set(table.columns) else ())
        texts = _texts(table, columns.text_columns(table, names))
        notes = list(table.notes)
        if empty := {row for row, text in enumerate(texts) if is_empty(text)}:
            notes.append(f"{table.name}: {_rows_at(table, empty)} with an empty text got only a guess.")
        return texts, notes

    def unlabelled(self, source: Source, usual: Sequence[str] = ()) -> tuple[list[str], list[str]]:
        """The texts that are not empty, and notes. A .txt file has one a line, and a folder one a file."""
        path = tables.as_path(source)
        table = None if path is None else read_texts(path, self.encoding)
        table = table or self._table(source, keep_blank=False, usual=usual)
        names = (usual if set(usual) <= set(table.columns) else []) if usual else _names(self.text_column)
        if len(usual) > 1 and not names:
            raise UnhorseError(f"--unlabelled must hold sentence pairs too, in columns {usual}.")
        texts = _texts(table, columns.text_columns(table, names))
        empty = {row for row, text in enumerate(texts) if is_empty(text)}
        notes = [f"{table.name}: skipped {_rows_at(table, empty)} with an empty text."] if empty else []
        return [text for row, text in enumerate(texts) if row not in empty], table.notes + notes

    def _table(self, source: Source, *, keep_blank: bool, usual: Sequence[str] = ()) -> Table:
        path = tables.as_path(source)
        table = tables.from_memory(source) if path is None else self._file(path, usual, keep_blank=keep_blank)
        if not table.rows:
            raise UnhorseError(f"{table.name} has no rows. Give it a header and one row for each text.")
        return table

    def _file(self, path: Path, usual: Sequence[str], *, keep_blank: bool) -> Table:
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long.)
            raise UnhorseError(f"There is no file or folder {path}. Check the path.")
        if path.is_dir():
            return read_folders(path, self.encoding)
        suffix = path.suffix.lower()
        if suffix in _NOT_READ:
            raise UnhorseError(f"{path}: {suffix} is not read. Save it as CSV, TSV, JSON Lines or Parquet.")
        if suffix in _PARQUET:
            return tables.read_parquet(path)
        if suffix in _JSON:
            return tables.read_json_lines(path, self.encoding)
        wanted = map(columns.plain_name, [*_names(self.text_column), *_names(self.label_column), *usual])
        # A number names a column of a file without a header, where it may well be a label too.
        names = columns.KNOWN_NAMES | {name for name in wanted if name and not name.isdigit()}
        return read_delimited(path, self.encoding, names, keep_blank=keep_blank)


def typed(texts: Sequence[Text]) -> tuple[list[str], list[str]]:
    """As `Reader.texts`, for texts or tuples of two given by hand."""
    if not any(isinstance(text, tuple | list) for text in texts):
        return Reader().texts(list(texts))
    if not all(isinstance(text, tuple | list) and len(text) == 2 for text in texts):
        raise UnhorseError("A sentence pair needs two texts. Give --text twice for each pair.")
    return Reader(["first", "second"]).texts([{"first": text[0], "second": text[1]} for text in texts])


def _names(given: object) -> list[str]:
    """A data frame's columns may be numbers."""
    return [str(name) for name in (given if isinstance(given, list | tuple) else [given]) if name is not None]


def _texts(table: Table, found: list[int]) -> list[str]:
    first, *second = (_cells(table, column) for column in found)
    return [Pair(*pair) for pair in zip(first, second[0], strict=True)] if second else first


def _cells(table: Table, column: int) -> list[str]:
    cells = []
    for row, place in zip(table.rows, table.places, strict=True):
        value = row[column]
        if isinstance(value, Iterable) and not isinstance(value, str):
            raise UnhorseError(
                f"{table.name}, {place}: column {table.columns[column]!r} holds a {type(value).__name__}. "
                f"A cell must be one string or number: {ONE_LABEL}"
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
