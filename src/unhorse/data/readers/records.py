"""Readers of files without a header row: JSON Lines, JSON arrays, fastText, plain lines and Parquet."""

import glob
import json
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from unhorse.data.labels import ONE_LABEL
from unhorse.data.readers.opening import lines_in, read_text, seekable
from unhorse.data.readers.tables import OpenTable
from unhorse.errors import UnhorseError

FASTTEXT = "__label__"
_RECORD = '{"text": "...", "label": "..."}'
_ROWS_AT_ONCE = 2000


class Written(str):
    """A JSON number or boolean as the file spells it, so that the labels 1.10 and true stay as they are."""


def as_json(value: Any) -> Any:
    """Turn each `Written` within the value back into a number or a boolean."""
    if isinstance(value, Written):
        return json.loads(value)
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    return [as_json(item) for item in value] if isinstance(value, list) else value


def read_json(path: Path, encoding: str, first_line: str) -> OpenTable:
    """Read an array of records if the file's first line with text opens one, and JSON Lines otherwise."""
    if not first_line.startswith("["):
        return _of_records(path, lambda: _json_lines(path, encoding))
    try:
        records = json.loads(read_text(path, encoding), parse_float=Written)
    except json.JSONDecodeError as error:
        raise UnhorseError(
            f"{path}, line {error.lineno} is not JSON ({error.msg}). Write [{_RECORD}, ...]."
        ) from error
    return _of_records(path, lambda: ((f"item {number}", item) for number, item in enumerate(records, 1)))


def _json_lines(path: Path, encoding: str) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(lines_in(path, encoding), 1):
        try:
            if line.strip():
                yield f"line {number}", json.loads(line, parse_float=Written)
        except json.JSONDecodeError as error:
            raise UnhorseError(
                f"{path}, line {number} is not JSON ({error.msg}). Give one object like {_RECORD} on each "
                "line, or make the whole file one array of them."
            ) from error


def _of_records(path: Path, records: Callable[[], Iterator[tuple[str, Any]]]) -> OpenTable:
    def objects() -> Iterator[tuple[str, dict[str, Any]]]:
        for place, record in records():
            if not isinstance(record, dict | str):
                raise UnhorseError(f"{path}, {place} is not a JSON object like {_RECORD}.")
            yield place, record if isinstance(record, dict) else {"text": record}

    def cell(value: Any) -> Any:
        return Written(json.dumps(value)) if isinstance(value, bool) else value

    keys = list(dict.fromkeys(key for _, record in objects() for key in record))
    rows = ((place, [cell(record.get(key)) for key in keys]) for place, record in objects())
    return OpenTable(str(path), keys, rows)


def read_fasttext(path: Path, encoding: str) -> OpenTable:
    def rows() -> Iterator[tuple[str, list[object]]]:
        for number, line in enumerate(lines_in(path, encoding), 1):
            labels = [word for word in line.split() if word.startswith(FASTTEXT)]
            if len(set(labels)) > 1:
                raise UnhorseError(f"{path}, line {number} has {len(labels)} labels. {ONE_LABEL}")
            if line.strip():
                label = labels[0] if labels else ""
                # fastText's own scripts leave a comma between the label and the text.
                text = line.replace(label, "").strip().removeprefix(", ")
                yield f"line {number}", [text, label.removeprefix(FASTTEXT)]

    return OpenTable(str(path), ["text", "label"], rows())


def read_lines(path: Path, encoding: str) -> OpenTable:
    """Read one text from each line. Empty lines keep their places, except at the end of the file."""

    def rows() -> Iterator[tuple[str, list[str]]]:
        last = 0
        for number, line in enumerate(map(str.strip, lines_in(path, encoding)), 1):
            if line:
                yield from ((f"line {empty}", [""]) for empty in range(last + 1, number))
                yield f"line {number}", [line]
                last = number

    top = [line for _, (line,) in islice(rows(), 20) if line]
    tabular = len(top) > 1 and any(all(sign in line for line in top) for sign in "\t,;")
    note = f"{path} was read as one text a line. If it has columns, give it a header that names one `text`."
    return OpenTable(str(path), ["text"], rows(), [note] if tabular else [])


def read_parquet(path: Path) -> OpenTable:
    import duckdb

    def header_and_rows() -> Iterator[Any]:
        try:
            with duckdb.connect() as connection:
                query = "SELECT * FROM read_parquet(?, hive_partitioning = false)"
                result = connection.execute(query, [glob.escape(str(seekable(path).resolve()))])
                yield [column[0] for column in result.description]
                while batch := result.fetchmany(_ROWS_AT_ONCE):
                    yield from batch
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            raise UnhorseError(f"{path} cannot be read as Parquet ({cause}). Export it again.") from error

    rows = header_and_rows()
    return OpenTable.numbered(str(path), next(rows), rows)
