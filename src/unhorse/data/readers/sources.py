"""The choice of a reader for each source of data."""

from collections.abc import Collection
from pathlib import Path

from unhorse.data.readers import tables
from unhorse.data.readers.folders import read_folders
from unhorse.data.readers.grids import read_delimited, read_workbook
from unhorse.data.readers.guessing import is_header
from unhorse.data.readers.opening import exists, lines_in, suffix_of
from unhorse.data.readers.records import FASTTEXT, read_fasttext, read_json, read_parquet
from unhorse.data.readers.tables import OpenTable, Source
from unhorse.errors import UnhorseError

_NOT_READ = (".zip", ".bz2", ".xz", ".tar", ".tgz", ".pkl", ".pdf", ".docx", ".numbers")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET, _JSON, _DELIMITED = (".parquet", ".pq"), (".jsonl", ".ndjson", ".json"), (".csv", ".tsv")


def open_table(source: Source, encoding: str, names: Collection[str], *, keep_blank: bool) -> OpenTable:
    """Open a source with the reader for its format. `names` are the column names that mark a header."""
    path = tables.as_path(source)
    if path is None:
        return tables.from_memory(source)
    if not exists(path):
        raise UnhorseError(f"There is no file or folder {path}. Check the path.")
    if path.is_dir():
        return read_folders(path, encoding)
    suffix = suffix_of(path)
    if suffix in _NOT_READ or (suffix in (*_PARQUET, *_WORKBOOKS) and suffix != path.suffix.lower()):
        raise UnhorseError(f"{path} is not read. Unpack it, or save it as CSV, JSON, Parquet or a workbook.")
    if suffix in _PARQUET:
        return read_parquet(path)
    if suffix in _WORKBOOKS:
        return read_workbook(path, names, keep_blank=keep_blank)
    first_line = _first_line(path, encoding)
    if suffix in _JSON or (suffix not in _DELIMITED and _is_json(first_line)):
        return read_json(path, encoding, first_line)
    if _is_fasttext(first_line):
        return read_fasttext(path, encoding)
    return read_delimited(path, encoding, names, keep_blank=keep_blank)


def is_plain_text(path: Path, encoding: str, names: Collection[str]) -> bool:
    """Return whether the path is a file of lines, with no header or labels."""
    other_formats = (*_NOT_READ, *_PARQUET, *_JSON, *_DELIMITED, *_WORKBOOKS)
    if not exists(path) or path.is_dir() or suffix_of(path) in other_formats:
        return False
    first_line = _first_line(path, encoding)
    return not (_is_fasttext(first_line) or _is_json(first_line) or is_header(first_line, names))


def _first_line(path: Path, encoding: str) -> str:
    return next(filter(None, map(str.strip, lines_in(path, encoding))), "")


def _is_json(first_line: str) -> bool:
    return first_line == "[" or first_line.replace(" ", "").startswith(('{"', "[{"))


def _is_fasttext(first_line: str) -> bool:
    """Return whether the line has a fastText label. One that touches a delimiter is a table's cell."""
    return any(word.startswith(FASTTEXT) and {",", ";"}.isdisjoint(word) for word in first_line.split())
