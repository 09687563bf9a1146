"""The reader of data in memory: frames, datasets, dicts of columns and lists of rows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unhorse.data.readers.tables import IN_MEMORY, Table, is_table, with_places
from unhorse.errors import UnhorseError

# These are the names of the narrow floats in NumPy, pandas, polars, torch, Arrow and datasets.
_NARROW_FLOATS = {r"\bfloat16|halffloat": np.float16, r"float32|\bfloat\b": np.float32}


def read_memory(data: Any) -> Table:
    if hasattr(data, "to_pydict"):  # An Arrow table's `columns` are its values, and not their names.
        return _of_columns(
            {name: _widened(data[name].to_pylist(), data[name].type) for name in data.column_names}
        )
    if hasattr(data, "columns"):
        return _of_columns({name: data[name] for name in data.columns})
    if isinstance(data, tuple) and len(data) == 2 and all(map(_is_column, data)):
        return _of_columns({"text": data[0], "label": data[1]})
    if isinstance(data, Mapping):
        return _of_columns(data)
    if isinstance(data, Iterable):
        items = _as_list(data)
        if hasattr(data, "with_format") and items and is_table(items[0]):  # It yields a frame for each row.
            items = list(data.with_format(None))
        if all(isinstance(item, Mapping) for item in items):
            return _of_dicts(items, getattr(data, "features", None) or {})
        if all(isinstance(item, tuple | list) and len(item) == 2 for item in items):
            return Table(IN_MEMORY, ["text", "label"], with_places(items))
        if not any(isinstance(item, tuple | list | Mapping) for item in items):
            return _of_columns({"text": items})
    raise UnhorseError(
        "Data must be a path, a data frame, a tuple (texts, labels), or a list of pairs or of dicts."
    )


def _of_columns(data: Mapping[Any, Any]) -> Table:
    if any(isinstance(values, str) or not isinstance(values, Iterable) for values in data.values()):
        raise UnhorseError("A dict of data must map each column's name to a list of its values.")
    columns = {str(name): _as_list(values) for name, values in data.items()}
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{name} has {len(values)}" for name, values in columns.items())
        raise UnhorseError(f"The columns must be equally long, but {lengths}.")
    return Table(IN_MEMORY, list(columns), with_places(zip(*columns.values(), strict=True)))


def _of_dicts(rows: list[Mapping[Any, Any]], features: Mapping[str, Any]) -> Table:
    """`features` are the types of a dataset's columns. A `ClassLabel`, or a list of them, gives names."""
    columns, class_names = {}, {}
    for key in dict.fromkeys(key for row in rows for key in row):
        feature = features.get(key)
        columns[key] = _widened([row.get(key) for row in rows], feature)
        if names := getattr(getattr(feature, "feature", feature), "names", None):
            class_names[key] = names
            columns[key] = [_class_name(cell, names) for cell in columns[key]]
    return replace(_of_columns(columns), class_names=class_names)


def _class_name(cell: Any, names: Sequence[str]) -> object:
    """Put a class's name in place of its number. A dataset gives -1 to a row without a label."""
    value = as_python(cell)
    if isinstance(value, list):
        return [_class_name(item, names) for item in value]
    if not isinstance(value, int) or value >= len(names):
        return value
    return names[value] if value >= 0 else None


def as_python(value: Any) -> Any:
    """Return an array, a tensor or any other collection as a list, and a library's number as Python's."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, tuple | set | frozenset) else value


def _as_list(values: Any) -> list[Any]:
    """Return plain Python values from a list, a series, an array or a tensor."""
    dtype = getattr(values, "dtype", None)
    if hasattr(values, "notna"):  # pandas has several markers for a missing value.
        values = values.astype(object).where(values.notna(), None)
    return _widened(list(as_python(values)), dtype)


def _widened(values: list[Any], dtype: object) -> list[Any]:
    """Read the floats of a narrow type by their shortest spelling, so that a float32 of 0.1 stays 0.1."""
    for names, narrow in _NARROW_FLOATS.items():
        if re.search(names, repr(dtype), re.IGNORECASE):
            return [float(str(narrow(value))) if isinstance(value, float) else value for value in values]
    return values


def _is_column(part: object) -> bool:
    """Return whether this is a column of values. A tuple of two is taken for a (text, label) pair."""
    is_pair = isinstance(part, tuple) and len(part) == 2
    return isinstance(part, Iterable) and not isinstance(part, str | Mapping) and not is_pair
