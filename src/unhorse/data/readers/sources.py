"""Which reader a source needs."""

from collections.abc import Collection
from pathlib import Path

from unhorse.data.readers import tables
from unhorse.data.readers.delimited import is_header, read_delimited
from unhorse.data.readers.folders import read_folders
from unhorse.data.readers.opening import exists, lines_in, suffix_of
from unhorse.data.readers.records import FASTTEXT, read_fasttext, read_json, read_parquet
from unhorse.data.readers.tables import OpenTable, Source
from unhorse.data.readers.workbooks import WORKBOOKS, read_workbook
from unhorse.errors import UnhorseError

_NOT_READ = (".zip", ".bz2", ".xz", ".tar", ".tgz", ".pkl", ".pdf", ".docx", ".numbers")
_PARQUET, _JSON, _DELIMITED = (".parquet", ".pq"), (".jsonl", ".ndjson", ".json"), (".csv", ".tsv")


def open_table(source: Source, encoding: str, names: Collection[str], *, keep_blank: bool) -> OpenTable:
    """`names` are the plain column names that mark a header."""
    path = tables.as_path(source)
    if path is None:
        return tables.from_memory(source)
    if not exists(path):
        raise UnhorseError(f"There is no file or folder {path}. Check the path.")
    if path.is_dir():
        return read_folders(path, encoding)
    suffix = suffix_of(path)
    if suffix in _NOT_READ or (suffix in (*_PARQUET, *WORKBOOKS) and suffix != path.suffix.lower()):
        raise UnhorseError(f"{path} is not read. Unpack it, or save it as CSV, JSON, Parquet or a workbook.")
    if suffix in _PARQUET:
        return read_parquet(path)
    if suffix in WORKBOOKS:
        return read_workbook(path, names, keep_blank=keep_blank)
    opening = _opening(path, encoding)
    if suffix in _JSON or (suffix not in _DELIMITED and _is_json(opening)):
        return read_json(path, encoding, opening)
    if _is_fasttext(opening):
        return read_fasttext(path, encoding)
    return read_delimited(path, encoding, names, keep_blank=keep_blank)


def is_plain_text(path: Path, encoding: str, names: Collection[str]) -> bool:
    """Whether it is a file of lines, with no header or labels."""
    if (
        not exists(path)
        or path.is_dir()
        or suffix_of(path) in (*_NOT_READ, *_PARQUET, *_JSON, *_DELIMITED, *WORKBOOKS)
    ):
        return False
    opening = _opening(path, encoding)
    return not (_is_fasttext(opening) or _is_json(opening) or is_header(opening, names))


def _opening(path: Path, encoding: str) -> str:
    return next(filter(None, map(str.strip, lines_in(path, encoding))), "")


def _is_json(opening: str) -> bool:
    return opening == "[" or opening.replace(" ", "").startswith(('{"', "[{"))


def _is_fasttext(opening: str) -> bool:
    """With a delimiter after it, the label is a cell of a table."""
    return any(word.startswith(FASTTEXT) and {",", ";"}.isdisjoint(word) for word in opening.split())
