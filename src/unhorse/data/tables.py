"""Files and in-memory data as one plain table."""

import glob
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unhorse.errors import UnhorseError
from unhorse.files import user_path

# A path, a data frame, a dict of columns, a pair of lists, or a list of texts, pairs or dicts.
Source = str | os.PathLike[str] | Any


IN_MEMORY = "The data"


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    rows: Sequence[Sequence[object]]
    places: list[str]
    """Where each row came from, for messages: "line 7"."""
    notes: list[str] = field(default_factory=list)


def as_path(source: Source) -> Path | None:
    return user_path(source) if isinstance(source, str | os.PathLike) else None


def read_text(path: Path, encoding: str) -> str:
    with decoding(path, encoding):
        return path.read_bytes().decode(encoding).removeprefix("\ufeff")


@contextmanager
def decoding(path: Path, encoding: str) -> Iterator[None]:
    """Turns what goes wrong in reading a text file into a message."""
    try:
        yield
    except UnicodeError as error:
        raise UnhorseError(
            f"{path} is not {encoding} text ({error}). Name its encoding, as in --encoding cp1252 for "
            "files from Excel on Windows, or --encoding utf-16."
        ) from error
    except LookupError as error:
        raise UnhorseError(f"--encoding {encoding} is unknown. Try utf-8, cp1252 or utf-16.") from error
    except OSError as error:
        raise UnhorseError(f"Cannot read {path}: {error.strerror}.") from error


def read_json_lines(path: Path, encoding: str) -> Table:
    records, places = [], []
    # Not splitlines, which also breaks at characters that JSON allows inside a string.
    for number, line in enumerate(io.StringIO(read_text(path, encoding), newline=None), 1):
        if not line.strip():
            continue
        fix = 'Each line must be one object, like {"text": "...", "label": "..."}.'
        try:
            record = json.loads(line, parse_float=str)
        except json.JSONDecodeError as error:
            raise UnhorseError(f"{path}, line {number} is not JSON ({error.msg}). {fix}") from error
        if not isinstance(record, dict):
            raise UnhorseError(f"{path}, line {number} is not a JSON object. {fix}")
        # Labels stay as written: 1.10 is not 1.1, and true is not True.
        records.append({k: json.dumps(v) if isinstance(v, bool) else v for k, v in record.items()})
        places.append(f"line {number}")
    columns, rows = _unpack(records)
    return Table(str(path), columns, rows, places)


def read_parquet(path: Path) -> Table:
    import duckdb

    try:
        with duckdb.connect() as connection:
            relation = connection.read_parquet(glob.escape(str(path.resolve())), hive_partitioning=False)
            return _numbered(str(path), relation.columns, relation.fetchall())
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        raise UnhorseError(f"{path} cannot be read as Parquet ({cause}). Export it again.") from error


def from_memory(data: Any) -> Table:
    name = IN_MEMORY
    if hasattr(data, "columns"):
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
        return _numbered(name, list(columns), zip(*columns.values(), strict=True))
    if isinstance(data, Iterable):
        items = _listed(data)
        if all(isinstance(item, Mapping) for item in items):
            return _numbered(name, *_unpack(items))
        if all(isinstance(item, tuple | list) and len(item) == 2 for item in items):
            return _numbered(name, ["text", "label"], items)
        if not any(isinstance(item, tuple | list | Mapping) for item in items):
            return _numbered(name, ["text"], ([item] for item in items))
    raise UnhorseError(
        "Data must be a path, a data frame, a tuple (texts, labels), or a list of pairs or of dicts."
    )


def _listed(values: Any) -> list[Any]:
    """Plain Python values from a list, a series, an array or a tensor."""
    if hasattr(values, "notna"):  # pandas has several markers for a missing value.
        values = values.astype(object).where(values.notna(), None)
    return list(values.tolist() if hasattr(values, "tolist") else values)


def _is_column(part: object) -> bool:
    """A tuple of two is taken for a (text, label) pair."""
    is_pair = isinstance(part, tuple) and len(part) == 2
    return isinstance(part, Iterable) and not isinstance(part, str | Mapping) and not is_pair


def _unpack(records: list[Any]) -> tuple[list[str], list[list[object]]]:
    keys = list(dict.fromkeys(key for record in records for key in record))
    return [str(key) for key in keys], [[record.get(key) for key in keys] for record in records]


def _numbered(name: str, columns: list[str], rows: Iterable[Iterable[object]]) -> Table:
    listed = [list(row) for row in rows]
    return Table(name, columns, listed, [f"row {number}" for number in range(1, len(listed) + 1)])
