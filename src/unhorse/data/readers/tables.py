"""The table of cells that every source becomes."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

from unhorse.data.limits import check_size
from unhorse.files import user_path
from unhorse.notes import Note

Source = str | os.PathLike[str] | Any
"""A path, a data frame, a dict of columns, a pair of lists, or a list of texts, pairs or dicts."""

IN_MEMORY = "The data"
_MOST_NAMES = 20


@dataclass(frozen=True)
class Table:
    """A reader returns a table whose rows are all `unread`, and `read` then fetches them."""

    name: str
    columns: list[str]
    unread: Iterator[tuple[str, Sequence[object]]]
    """Yields each further row after its place, such as "line 7", which is kept for messages."""
    notes: list[Note] = field(default_factory=list)
    """What the user should know of how it was read. Reading the last row may add to these."""
    hint: str = ""
    """A message about the columns ends with this: how else the file could be read."""
    delimiter: str = ""
    flags_used: Collection[str] = ()
    """Which of `delimiter`, `quote`, `sheet` and `records` its reader had a use for."""
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each column that holds the names of a dataset's `ClassLabel`, all of them in order."""
    rows: Sequence[Sequence[object]] = ()
    places: Sequence[str] = ()

    def read(self, most: int | None = None) -> Self:
        """Return the table with its next `most` rows, or with all that remain."""
        rows, places = [], []
        size = 0
        for place, row in islice(self.unread, most):
            size += sum(len(cell) for cell in row if isinstance(cell, str))
            check_size(self.name, size)
            rows.append(row)
            places.append(place)
        return replace(self, rows=rows, places=places)

    def note(self, code: str, sentence: str) -> None:
        self.notes.append(Note(code, sentence).about(self.name))

    def has(self, columns: Iterable[str]) -> bool:
        return set(columns) <= set(self.columns)

    def cells(self, column: int) -> list[Any]:
        return [row[column] for row in self.rows]

    def locate_rows(self, rows: Iterable[int]) -> str:
        return located([self.places[row] for row in sorted(rows)])

    def locate_cell(self, row: int, column: int) -> str:
        return f"{self.name}, {self.places[row]}: column {self.columns[column]!r}"


def with_places(items: Iterable[Any], unit: str = "row", first: int = 1) -> Iterator[tuple[str, Any]]:
    """Put each item after its place, such as "row 1"."""
    return ((f"{unit} {number}", item) for number, item in enumerate(items, first))


def located(places: list[str]) -> str:
    """Count some rows, and name the first few."""
    some = ", ".join(places[:3]) + (", ..." if len(places) > 3 else "")
    return f"{len(places):,} row{'s' if len(places) > 1 else ''} ({some})"


def quoted(names: Collection[str]) -> str:
    """List the first of some classes, columns, sheets or keys for a message."""
    shown = ", ".join(repr(name[:60]) for name in islice(names, _MOST_NAMES))
    return shown if len(names) <= _MOST_NAMES else f"{shown} and {len(names) - _MOST_NAMES:,} more"


def as_path(source: Source) -> Path | None:
    return user_path(source) if isinstance(source, str | os.PathLike) else None


def is_table(data: object) -> bool:
    """Return whether this is a data frame or a Hugging Face dataset. One column of a dataset is neither."""
    return hasattr(data, "columns") or hasattr(data, "column_names")
