"""Turns lists, arrays, tensors and data frames into columns with one entry a row. None may be missing."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from unhorse.errors import UnhorseError

Array = NDArray[Any]


@dataclass(frozen=True)
class Column:
    """Labels, or a model's answers. Rows of unequal lengths are lists in an array of objects."""

    name: str
    """How a message names it, in mid-sentence."""
    values: Array
    places: Sequence[str] = ()
    """Each row's place in its file."""
    index: Any = None
    """A pandas index, which is only checked."""
    header: Sequence[Any] | None = None
    """The names of a matrix's columns."""
    probabilities: "Column | None" = None
    """The scores behind predicted classes, for the metrics that need them."""
    confidences: Array | None = None
    """The probability that came with each predicted class."""
    hint: str = ""
    """A refusal ends with this."""

    def __len__(self) -> int:
        return len(self.values)

    def refusal(self, row: int, fault: str) -> UnhorseError:
        place = self.places[row] if self.places else f"index {row}"
        return UnhorseError(f"In {self.name}, {place} {fault} {self.hint}".strip())

    def take(self, rows: Sequence[int]) -> Self:
        return replace(
            self,
            values=self.values[list(rows)],
            places=self.places and [self.places[row] for row in rows],
            probabilities=self.probabilities and self.probabilities.take(rows),
            confidences=None if self.confidences is None else self.confidences[list(rows)],
        )

    @property
    def has_lists(self) -> bool:
        """Whether each row holds several values."""
        return self.values.ndim > 1 or any(isinstance(row, list) for row in self.values[:1])

    def distinct(self) -> tuple[list[str], NDArray[np.int64]]:
        """Return the different values as text, and each row's place among them."""
        values = self.values.astype(str) if self.values.dtype == object else self.values
        different, places = np.unique(values, return_inverse=True)
        return list(map(str, different.tolist())), places


def is_sequence(value: object) -> bool:
    return (
        isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0
    )


def column_of(name: str, given: Any, places: Sequence[str] = ()) -> Column:
    if isinstance(given, Column):
        return given
    if not is_sequence(given) or isinstance(given, Mapping | set):
        raise UnhorseError(
            f"Give {name} as a list or an array with an entry for each row, not {given!r:.60}."
        )
    values, index = _as_array(given), getattr(given, "index", None)
    if values.shape[1:] == (1,):  # A model with one output gives this.
        values = values[:, 0]
    header = list(getattr(given, "columns", ()))
    is_named = header != list(range(len(header)))
    column = Column(
        name, values, places, index if hasattr(index, "equals") else None, header if is_named else None
    )
    if missing := _missing_rows(column.values):
        more = f", as are {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise column.refusal(missing[0], f"is missing, NaN or infinite{more}. Every row needs a value.")
    return column


def joined(name: str, parts: Sequence[Column]) -> Column:
    """Put the parts of one column, such as a run's folds, end to end."""
    if len(parts) == 1:
        return parts[0]
    places = [place for part in parts for place in part.places]
    column = column_of(name, [row for part in parts for row in part.values.tolist()], places)
    behind = [part.probabilities for part in parts if part.probabilities]
    probabilities = joined(name, behind) if len(behind) == len(parts) else None
    scored = [part.confidences for part in parts if part.confidences is not None]
    confidences = np.concatenate(scored) if len(scored) == len(parts) else None
    return replace(column, header=parts[0].header, probabilities=probabilities, confidences=confidences)


def _as_array(given: Any) -> Array:
    if hasattr(given, "detach"):  # NumPy has no bfloat16.
        given = given.detach().cpu()
        given = (given.double() if given.is_floating_point() else given).numpy()
    elif hasattr(given, "toarray"):
        given = given.toarray()
    elif hasattr(given, "to_numpy"):
        given = given.to_numpy()
    if isinstance(given, np.ma.MaskedArray):
        given = np.where(np.ma.getmaskarray(given), np.array(None), given.data)
    if isinstance(given, np.ndarray) and given.dtype.kind in "biufU":
        return np.asarray(given)
    rows = list(map(_plain, given))
    cells = [cell for row in rows for cell in (row if isinstance(row, list) else [row])]
    kinds = set(map(type, cells))
    is_even = len({len(row) if isinstance(row, list) else -1 for row in rows}) <= 1
    if is_even and (kinds <= {bool, int, float} or kinds == {str}):
        return np.array(rows)
    return np.fromiter(rows, object, len(rows))


def _plain(value: Any) -> Any:
    if type(value) in (float, int, str, bool):
        return value
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, str):
        return str(value)
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def _missing_rows(values: Array) -> list[int]:
    if values.dtype == object:
        return [row for row, value in enumerate(values) if _is_missing(value)]
    absent = values == "" if values.dtype.kind == "U" else ~np.isfinite(values)
    return np.flatnonzero(absent.any(tuple(range(1, values.ndim)))).tolist()


def _is_missing(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_missing, value))
    if isinstance(value, float):
        return not math.isfinite(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType") or value == ""
