"""Unpacks what the user's function returns: lists, arrays, tensors, frames, dicts or a pipeline's output."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np

from unhorse.audit.searches.queries import Floats
from unhorse.errors import UnhorseError


class PartialScoresError(UnhorseError):
    """The model scores different classes for different texts."""


@dataclass(frozen=True)
class Answers:
    """The answers about a batch of texts. A whole number may be a score or a label, so it is kept as both."""

    scores: Floats | None = None
    """A row for each text."""
    columns: list[str] | None = None
    labels: list[str] | None = None
    confidences: Floats | None = None
    """The score that came with each label."""
    kind: type = float
    """The type of a single answer: `float`, `bool`, or `str` for any label, integers included."""


def unpacked(returned: Any, count: int, columns: list[str] | None) -> Answers:
    """Unpack the answers about `count` texts. Named scores are put in the order of `columns`, if given."""
    rows = _rows(returned)
    if len(rows) != count:
        raise ValueError(f"it gave {len(rows)} answers for {count} texts")
    if isinstance(rows[0], list) and rows[0] and isinstance(rows[0][0], Mapping):
        if all(len(row) == 1 for row in rows):
            return _from_dicts([row[0] for row in rows], columns)
        rows = [{entry["label"]: entry["score"] for entry in row} for row in rows]
    if isinstance(rows[0], Mapping):
        return _from_dicts(rows, columns)
    values = np.asarray(rows, dtype=object if isinstance(rows[0], Enum) else None)
    if values.ndim == 2 and values.shape[1] > 1:
        return Answers(values.astype(np.float64))
    if values.shape not in ((count,), (count, 1)):
        raise ValueError(f"it gave shape {values.shape} for {count} texts")
    return _from_single(values.reshape(count))


def _rows(returned: Any) -> Any:
    """Return the answers as a list or an array with one entry for each text."""
    if hasattr(returned, "detach"):
        tensor = returned.detach().cpu()
        returned = (tensor.double() if tensor.is_floating_point() else tensor).numpy()
    if any(isinstance(name, str) for name in getattr(returned, "columns", ())):
        return [dict(zip(returned.columns, row, strict=True)) for row in returned.to_numpy()]
    if isinstance(returned, list | tuple | Iterator):
        return [row.tolist() if hasattr(row, "detach") else row for row in returned]
    # A function of one text may give a single answer for a whole list, which must not pass for a score.
    if np.isscalar(returned) or isinstance(returned, Mapping | None):
        raise ValueError(f"it gave one {type(returned).__name__} in place of a list")
    values = np.atleast_1d(np.asarray(returned))
    return values.tolist() if values.dtype == object else values


def _from_dicts(rows: Sequence[Mapping[Any, Any]], columns: list[str] | None) -> Answers:
    if "label" in rows[0] and "score" in rows[0]:
        confidences = np.array([float(row["score"]) for row in rows])
        return Answers(labels=[name_of(row["label"]) for row in rows], confidences=confidences, kind=str)
    if "label" in rows[0] and (len(rows[0]) == 1 or isinstance(rows[0]["label"], str)):
        return Answers(labels=[name_of(row["label"]) for row in rows], kind=str)
    named = [{str(key): value for key, value in row.items()} for row in rows]
    columns = columns or list(named[0])
    if other := next((row for row in named if len(row) == len(columns) and row.keys() != set(columns)), None):
        raise PartialScoresError(
            f"The model scores the classes {columns[:10]} for one text, and {list(other)[:10]} for another. "
            "Return every class's score, as top_k=None does in a pipeline."
        )
    scores = np.array([[row[name] for name in columns] for row in named], dtype=np.float64)
    if scores.ndim != 2 or not columns:
        raise ValueError(f"it gave shape {scores.shape} for {len(rows)} texts")
    return Answers(scores, columns)


def _from_single(values: Any) -> Answers:
    """Unpack an array with one score, label or boolean for each text."""
    if values.dtype.kind not in "biuf":
        return Answers(labels=[name_of(value) for value in values], kind=str)
    scores = values.astype(np.float64)[:, None]
    labels = None if (scores % 1 if np.isfinite(scores).all() else scores).any() else values.tolist()
    kind = {"b": bool, "f": float}.get(values.dtype.kind, str)
    return Answers(scores, labels=labels and [name_of(label) for label in labels], kind=kind)


def name_of(label: Any) -> str:
    """Spell a label as a data file would."""
    if isinstance(label, Enum):
        label = label.value
    if isinstance(label, str | bool | np.bool_):
        return str(label)
    if isinstance(label, Real) and label % 1 == 0:
        return str(round(label))
    raise ValueError(f"it gave {label!r:.40} in place of a label")
