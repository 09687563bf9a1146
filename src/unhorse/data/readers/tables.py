"""The table of cells that every source becomes, and the reader of data in memory."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from unhorse.data.readers.limits import check_size
from unhorse.errors import UnhorseError
from unhorse.files import user_path

# A source is a path, a data frame, a dict of columns, a pair of lists, or a list of texts, pairs or dicts.
Source = str | os.PathLike[str] | Any

IN_MEMORY = "The data"
# These are the names of the narrow floats in NumPy, pandas, polars, torch, Arrow and datasets.
_NARROW_FLOATS = {r"\bfloat16|halffloat": np.float16, r"float32|\bfloat\b": np.float32}


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    rows: Sequence[Sequence[object]]
    places: list[str]
    """Each row's place, such as "line 7", is kept for messages."""
    notes: list[str] = field(default_factory=list)
    delimiter: str = ""
    hint: str = ""
    """A message about the columns ends with this: how else the file could be read."""
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each column that holds the names of a dataset's `ClassLabel`, all of them in order."""

    def has(self, columns: Iterable[str]) -> bool:
        return set(columns) <= set(self.columns)

    def locate(self, rows: set[int]) -> str:
        return located([self.places[row] for row in sorted(rows)])


@dataclass(frozen=True)
class OpenTable:
    """A table whose rows are still to be read, each with its place."""

    name: str
    columns: list[str]
    rows: Iterator[tuple[str, Sequence[object]]]
    notes: list[str] = field(default_factory=list)
    delimiter: str = ""
    hint: str = ""
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def numbered(cls, name: str, columns: list[str], rows: Iterable[Sequence[object]]) -> Self:
        return cls(name, columns, ((f"row {number}", row) for number, row in enumerate(rows, 1)))

    def decoded(self, encoding: str) -> Self:
        """Turn cells of bytes into text. Those that hold something else, such as an image, stay."""

        def text(cell: object) -> object:
            if isinstance(cell, list) and len(cell) == 1 and isinstance(cell[0], bytes):
                return [text(cell[0])]
            try:
                return cell.decode(encoding) if isinstance(cell, bytes) else cell
            except (UnicodeError, LookupError):
                return cell

        return replace(self, rows=((place, list(map(text, row))) for place, row in self.rows))

    def read(self, most: int | None = None) -> Table:
        """Read the next `most` rows, or all that remain."""
        rows, places, size = [], [], 0
        for place, row in islice(self.rows, most):
            size += sum(len(cell) for cell in row if isinstance(cell, str))
            check_size(self.name, size)
            rows.append(row)
            places.append(place)
        return Table(
            self.name, self.columns, rows, places, self.notes, self.delimiter, self.hint, self.class_names
        )


def located(places: list[str]) -> str:
    some = ", ".join(places[:3]) + (", ..." if len(places) > 3 else "")
    return f"{len(places):,} row{'s' if len(places) > 1 else ''} ({some})"


def as_path(source: Source) -> Path | None:
    return user_path(source) if isinstance(source, str | os.PathLike) else None


def is_table(data: object) -> bool:
    """Return whether this is a data frame or a Hugging Face dataset. One column of a dataset is neither."""
    return hasattr(data, "columns") or hasattr(data, "column_names")


def from_memory(data: Any, *, class_names: bool) -> OpenTable:
    """With `class_names`, a dataset's `ClassLabel` gives its names, and otherwise its numbers."""
    if hasattr(data, "to_pydict"):  # An Arrow table's `columns` are its values, and not their names.
        data = {name: _widened(data[name].to_pylist(), data[name].type) for name in data.column_names}
    elif hasattr(data, "columns"):
        data = {column: data[column] for column in data.columns}
    elif isinstance(data, tuple) and len(data) == 2 and all(map(_is_column, data)):
        data = {"text": data[0], "label": data[1]}
    if isinstance(data, Mapping):
        if any(isinstance(v, str) or not isinstance(v, Iterable) for v in data.values()):
            raise UnhorseError("A dict of data must map each column's name to a list of its values.")
        columns = {str(key): _listed(values) for key, values in data.items()}
        if len({len(values) for values in columns.values()}) > 1:
            lengths = ", ".join(f"{key} has {len(values)}" for key, values in columns.items())
            raise UnhorseError(f"The columns must be equally long, but {lengths}.")
        return OpenTable.numbered(IN_MEMORY, list(columns), zip(*columns.values(), strict=True))
    if isinstance(data, Iterable):
        items = _listed(data)
        if hasattr(data, "with_format") and items and is_table(items[0]):  # It yields a frame for each row.
            items = list(data.with_format(None))
        if all(isinstance(item, Mapping) for item in items):
            keys = list(dict.fromkeys(key for item in items for key in item))
            names = _class_names(data) if class_names else {}
            cells = ([_named(item.get(key), names.get(key)) for item in items] for key in keys)
            rows = zip(*map(_widened, cells, map(_features(data).get, keys)), strict=True)
            return replace(OpenTable.numbered(IN_MEMORY, [str(key) for key in keys], rows), class_names=names)
        if all(isinstance(item, tuple | list) and len(item) == 2 for item in items):
            return OpenTable.numbered(IN_MEMORY, ["text", "label"], items)
        if not any(isinstance(item, tuple | list | Mapping) for item in items):
            return OpenTable.numbered(IN_MEMORY, ["text"], ([item] for item in items))
    raise UnhorseError(
        "Data must be a path, a data frame, a tuple (texts, labels), or a list of pairs or of dicts."
    )


def _features(data: Any) -> Mapping[str, Any]:
    features = getattr(data, "features", None)
    return features if isinstance(features, Mapping) else {}


def _class_names(data: Any) -> dict[str, Sequence[str]]:
    """Return the names in each of a dataset's columns that holds a `ClassLabel`, or a list of them."""
    kinds: dict[str, Any] = {
        column: getattr(feature, "feature", feature) for column, feature in _features(data).items()
    }
    return {column: kind.names for column, kind in kinds.items() if getattr(kind, "names", None)}


def _named(value: Any, names: Sequence[str] | None) -> object:
    """Put a class's name in place of its number. A dataset gives -1 to a row without a label."""
    if not names:
        return value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        return [_named(item, names) for item in value]
    return (names[value] if value >= 0 else None) if isinstance(value, int) and value < len(names) else value


def _listed(values: Any) -> list[Any]:
    """Return plain Python values from a list, a series, an array or a tensor."""
    kind = getattr(values, "dtype", None)
    if hasattr(values, "notna"):  # pandas has several markers for a missing value.
        values = values.astype(object).where(values.notna(), None)
    return _widened(list(values.tolist() if hasattr(values, "tolist") else values), kind)


def _widened(values: list[Any], kind: object) -> list[Any]:
    """Read the floats of a narrow type by their shortest spelling, so that a float32 of 0.1 stays 0.1."""
    for names, narrow in _NARROW_FLOATS.items():
        if re.search(names, repr(kind), re.IGNORECASE):
            return [float(str(narrow(value))) if isinstance(value, float) else value for value in values]
    return values


def _is_column(part: object) -> bool:
    """Return whether this is a column of values. A tuple of two is taken for a (text, label) pair."""
    is_pair = isinstance(part, tuple) and len(part) == 2
    return isinstance(part, Iterable) and not isinstance(part, str | Mapping) and not is_pair
