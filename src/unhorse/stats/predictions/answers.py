"""Reads a model's answers as classes or as scores, for an audit and for a verdict alike."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unhorse.data.class_names import class_numbers
from unhorse.data.readers.tables import quoted
from unhorse.errors import UnhorseError
from unhorse.stats.predictions.arrays import Array, Column, column_of

EVERY_SCORE = "Return every class's score, as top_k=None does in a pipeline."


def unpacked(column: Column) -> Column:
    """Unpack rows that name their scores: dicts, a pipeline's lists of them, or a label with a score."""
    if column.header and {"label", "score"} <= set(column.header):
        rows = [dict(zip(column.header, row, strict=True)) for row in column.values.tolist()]
    elif column.values.dtype == object:
        rows = list(map(_as_dict, column.values))
    else:
        return column
    if not all(isinstance(row, Mapping) for row in rows):
        return column
    keys = list(rows[0])
    if odd := [at for at, row in enumerate(rows) if row.keys() != rows[0].keys()]:
        raise column.refusal(odd[0], f"has the keys {list(rows[odd[0]])}, and not {keys}. {EVERY_SCORE}")

    def cells(wanted: list[Any]) -> Column:
        return column_of(column.name, [[row[key] for key in wanted] for row in rows], column.places)

    if "label" not in keys:
        return replace(cells(keys), header=keys)
    scores = read_numbers(cells(["score"]), "A score must be a number.") if "score" in keys else None
    return replace(cells(["label"]), confidences=scores)


def _as_dict(row: Any) -> Any:
    is_listed = isinstance(row, list) and all(isinstance(one, Mapping) for one in row)
    if not (is_listed and all({"label", "score"} <= one.keys() for one in row)):
        return row
    return row[0] if len(row) == 1 else {one["label"]: one["score"] for one in row}


def holds_labels(column: Column, classes: Sequence[str]) -> bool:
    """Say whether the answers are classes. Floats and booleans are scores, unless they spell classes."""
    values = column.values
    if column.has_lists or values.dtype.kind not in "bf":
        return not column.has_lists
    if not (values % 1).any() and not are_probabilities(values):
        return True
    return len(np.unique(values)) <= len(classes) and None not in class_numbers(column.distinct()[0], classes)


def read_labels(column: Column, classes: Sequence[str], *, by_number: bool = False) -> NDArray[np.int64]:
    """Return each row's class, or `len(classes)` for any other.

    With `by_number`, the answers are places among the classes, if more of them fit so than by name.
    """
    names, places = column.distinct()
    numbers = class_numbers(names, classes)
    if by_number and None in numbers:
        as_places = class_numbers(names, list(map(str, range(len(classes)))))
        numbers = min(numbers, as_places, key=lambda found: found.count(None))
    return np.array([len(classes) if number is None else number for number in numbers], np.int64)[places]


def read_scores(column: Column, classes: Sequence[str], *, logits: bool) -> Array:
    """Return a column of scores for each class. They must be probabilities, unless `logits` are allowed.

    Columns go by their names, if those name the classes, and any further ones come last. Otherwise they are
    taken in order. One score a row is that of the second of two classes.
    """
    scores = read_numbers(column, "Scores or probabilities are needed: one a row, or one for each class.")
    if not logits:
        check_probabilities(scores)
    if scores.ndim == 1 and len(classes) == 2:
        return np.stack([1 - scores if are_probabilities(scores) else np.zeros(len(scores)), scores], 1)
    scores = scores[:, None] if scores.ndim == 1 else scores
    if scores.ndim > 2:
        raise UnhorseError(f"The shape of {column.name} is {scores.shape}, and not (rows, classes).")
    if order := named_order(column, classes):
        return scores[:, order]
    if scores.shape[1] != len(classes):
        raise UnhorseError(
            f"There are {len(classes)} classes ({quoted(classes)}), but {scores.shape[1]} scores a row in "
            f"{column.name}. {column.hint}".strip()
        )
    return scores


def named_order(column: Column, classes: Sequence[str]) -> list[int] | None:
    """Return the places of the columns that are named after the classes, then the rest, if all are named."""
    header = list(map(str, column.header or ()))
    order = [place for place in class_numbers(classes, header) if place is not None]
    return [*order, *sorted(set(range(len(header))) - set(order))] if len(order) == len(classes) else None


def read_numbers(column: Column, advice: str) -> Array:
    """Return the values as floats, or refuse the first row that holds none, or another count of them."""
    if (numbers := _finite(column.values)) is not None:
        return numbers
    rows = column.values.tolist()
    shapes = [None if numbers is None else numbers.shape for numbers in map(_finite, rows)]
    row = next((at for at, shape in enumerate(shapes) if shape is None or shape != shapes[0]), 0)
    raise column.refusal(row, f"is {rows[row]!r:.60}. {advice}")


def _finite(values: Any) -> Array | None:
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        return None
    return numbers if np.isfinite(numbers).all() else None


def are_probabilities(scores: Array) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)


def check_probabilities(scores: Array) -> None:
    if not are_probabilities(scores):
        outside = scores[(scores < 0) | (scores > 1)][0]
        raise UnhorseError(
            f"The model's numbers are not probabilities: it gave {outside:.6g}. Return scores between 0 and "
            "1: put logits through a sigmoid or a softmax, and divide points or percentages by their maximum."
        )


def sum_to_one(scores: Array) -> NDArray[np.bool_]:
    """Return which rows sum to 1, as far as rounded probabilities do."""
    return np.asarray(np.abs(scores.sum(1) - 1) <= 0.02)
