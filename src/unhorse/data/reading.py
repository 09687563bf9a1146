"""The one reader: any source in, texts and labels out. No row is dropped without a note."""

import math
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unhorse.data.examples import Columns, Examples, Pair, Text, is_empty
from unhorse.data.labels import ONE_LABEL, check_labels
from unhorse.data.readers import columns, limits, tables
from unhorse.data.readers.folders import read_texts
from unhorse.data.readers.opening import suffix_of
from unhorse.data.readers.records import read_lines
from unhorse.data.readers.sources import is_plain_text, open_table
from unhorse.data.readers.tables import OpenTable, Source, Table, located
from unhorse.errors import UnhorseError

_ROWS_AT_ONCE = 5000
_BY_ROWS = 'give each row an object of its own, as pandas does with orient="records".'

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

        `usual` is as for `parts`.
        """
        table = self._table(source, usual)
        text_names, label_name = _names(self.text_column), next(iter(_names(self.label_column)), None)
        text_names = text_names or (list(usual) if set(usual) <= set(table.columns) else [])
        if like is not None and {*like.text_columns, like.label_column} <= set(table.columns):
            text_names, label_name = like.text_columns, like.label_column
        found = columns.text_columns(table, text_names, label_name)
        label = columns.label_column(table, label_name, found)
        notes = list(table.notes)
        texts = _with_spill(table, found, label, notes)
        labels = [unicodedata.normalize("NFC", cell.strip()) for cell in _cells(table, label)]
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
        skipped = empty | unlabelled
        kept = [row for row in range(len(texts)) if row not in skipped]
        examples = Examples(texts, labels).take(kept)
        notes += check_labels(table.name, set(examples.labels))
        names = [table.columns[index] for index in found]
        return Reading(
            table.name, examples, names, table.columns[label], len(skipped), [row + 1 for row in kept], notes
        )

    def parts(
        self, source: Source, notes: list[str], usual: Sequence[str] = ()
    ) -> Iterator[tuple[Table, list[str]]]:
        """Some rows at a time with their texts, empty ones included. `notes` are added to.

        The `usual` columns are read if the table has them and no others were named.
        """
        loose = self._loose_texts(source, usual, lines=not self.text_column and len(usual) < 2)
        opened = loose or self._open(source, usual, keep_blank=True)
        table, empty = _filled(opened.read(_ROWS_AT_ONCE)), []
        names = _names(self.text_column) or (usual if set(usual) <= set(table.columns) else ())
        found = columns.text_columns(table, names)
        while table.rows:
            texts = _with_spill(table, found, None, notes)
            empty += [place for place, text in zip(table.places, texts, strict=True) if is_empty(text)]
            yield table, texts
            table = opened.read(_ROWS_AT_ONCE)
        notes += table.notes
        if empty:
            notes.append(f"{table.name}: {located(empty)} with an empty text got only a guess.")

    def unlabelled(self, source: Source, usual: Sequence[str] = ()) -> tuple[list[str], list[str]]:
        """The texts that are not empty, and notes. A .txt file has one a line, and a folder one a file."""
        loose = self._loose_texts(source, usual, lines=True)
        table = self._table(source, usual) if loose is None else loose.read()
        if not table.rows:
            raise UnhorseError(f"{table.name} is empty. Give it a text on each line.")
        names = (usual if set(usual) <= set(table.columns) else []) if usual else _names(self.text_column)
        if len(usual) > 1 and not names:
            raise UnhorseError(f"--unlabelled must hold sentence pairs too, in columns {usual}.")
        texts = _texts(table, columns.text_columns(table, names))
        empty = {row for row, text in enumerate(texts) if is_empty(text)}
        notes = [f"{table.name}: skipped {_rows_at(table, empty)} with an empty text."] if empty else []
        return [text for row, text in enumerate(texts) if row not in empty], table.notes + notes

    def is_plain(self, path: Path, usual: Sequence[str] = ()) -> bool:
        """Whether it has a text on each line, and no columns."""
        return is_plain_text(path, self.encoding, self._header_names(usual))

    def _loose_texts(self, source: Source, usual: Sequence[str], *, lines: bool) -> OpenTable | None:
        """A folder's files and, with `lines`, the lines of a text file or a pipe."""
        path = tables.as_path(source)
        if path is not None and os.path.isdir(path):  # noqa: PTH112
            return read_texts(path, self.encoding)
        if path and lines and suffix_of(path) in ("", ".txt", ".text") and self.is_plain(path, usual):
            return read_lines(path, self.encoding)
        return None

    def _table(self, source: Source, usual: Sequence[str]) -> Table:
        limits.check_file(tables.as_path(source))
        return _filled(self._open(source, usual, keep_blank=False).read())

    def _open(self, source: Source, usual: Sequence[str], *, keep_blank: bool) -> OpenTable:
        return open_table(source, self.encoding, self._header_names(usual), keep_blank=keep_blank)

    def _header_names(self, usual: Sequence[str]) -> frozenset[str]:
        wanted = map(columns.plain_name, [*_names(self.text_column), *_names(self.label_column), *usual])
        # A number names a column of a file without a header, where it may well be a label too.
        return columns.KNOWN_NAMES | {name for name in wanted if name and not name.isdigit()}


def typed(texts: Sequence[Text], notes: list[str]) -> Iterator[tuple[Table, list[str]]]:
    """As `Reader.parts`, for texts or tuples of two given by hand."""
    if not any(isinstance(text, tuple | list) for text in texts):
        return Reader().parts(list(texts), notes)
    if not all(isinstance(text, tuple | list) and len(text) == 2 for text in texts):
        raise UnhorseError("A sentence pair needs two texts. Give --text twice for each pair.")
    pairs = [{"text": text[0], "second_text": text[1]} for text in texts]
    return Reader(["text", "second_text"]).parts(pairs, notes)


def _filled(table: Table) -> Table:
    if not table.rows:
        raise UnhorseError(f"{table.name} has no rows. Give it a header and one row for each text.")
    return table


def _with_spill(table: Table, found: list[int], label: int | None, notes: list[str]) -> list[str]:
    """The texts. In a few rows, delimiters may have cut a last column's text into unnamed ones."""
    texts = _texts(table, found)
    unnamed = [i for i, name in enumerate(table.columns) if not name and i > max(found) and i != label]
    spilt = {row for row, cells in enumerate(table.rows) if any(cells[i] for i in unnamed)}
    last = unnamed == list(range(found[0] + 1, len(table.columns)))
    if spilt and table.delimiter and last and 10 * len(spilt) <= len(texts):
        for row in spilt:
            texts[row] = table.delimiter.join(map(str, table.rows[row][found[0] :])).rstrip(table.delimiter)
        notes.append(
            f"{table.name}: in {_rows_at(table, spilt)} the text runs on into unnamed columns, "
            "and was joined."
        )
    elif spilt:
        notes.append(
            f"{table.name}: {_rows_at(table, spilt)} with values in unnamed columns, which are not "
            "read. If the text spills into them, put double quotes around it."
        )
    return texts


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
                f"A cell must be one string or number: {_BY_ROWS if isinstance(value, dict) else ONE_LABEL}"
            )
        if isinstance(value, str):
            limits.check_text(table.name, place, value)
        if isinstance(value, float):
            # A data frame turns whole-number labels into floats as soon as one is missing.
            value = None if math.isnan(value) else int(value) if value.is_integer() else value
        # JSON can hold half of an emoji, which no encoder accepts.
        cells.append("" if value is None else re.sub("[\ud800-\udfff]", "\ufffd", str(value)))
    return cells


def _rows_at(table: Table, rows: set[int]) -> str:
    return located([table.places[row] for row in sorted(rows)])
