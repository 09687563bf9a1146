"""Readers of files without a header row: fastText, plain lines and Parquet."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from unhorse.data.readers.layout import Layout
from unhorse.data.readers.opening import lines_in, seekable
from unhorse.data.readers.tables import Table, with_places
from unhorse.errors import UnhorseError

FASTTEXT = "__label__"
PARQUET = (".parquet", ".pq", ".parq")
_PARQUET_MARK = b"PAR1"
_ROWS_AT_ONCE = 2000
_ZONED = "TIMESTAMP WITH TIME ZONE"
_FLOAT32 = re.compile(r"\bFLOAT(?=[,)\[]|$)")  # This is the type, and not a field of that name.


def read_fasttext(path: Path, layout: Layout) -> Table:
    def rows() -> Iterator[tuple[str, list[object]]]:
        for number, line in enumerate(lines_in(path, layout.encoding), 1):
            labels = list(dict.fromkeys(word for word in line.split() if word.startswith(FASTTEXT)))
            if text := line.strip():
                for label in sorted(labels, key=len, reverse=True):
                    text = text.replace(label, "")
                names = [label.removeprefix(FASTTEXT) for label in labels]
                # fastText's own scripts leave a comma between the label and the text.
                text = text.strip().removeprefix(", ")
                yield f"line {number}", [text, names if len(names) > 1 else "".join(names)]

    return Table(str(path), ["text", "label"], rows())


def read_lines(path: Path, encoding: str) -> Table:
    """Read one text from each line. Empty lines keep their places, except at the end of the file."""

    def rows() -> Iterator[tuple[str, list[str]]]:
        last = 0
        for number, line in enumerate(map(str.strip, lines_in(path, encoding)), 1):
            if line:
                yield from ((f"line {empty}", [""]) for empty in range(last + 1, number))
                yield f"line {number}", [line]
                last = number

    top = [line for _, (line,) in islice(rows(), 20) if line]
    table = Table(str(path), ["text"], rows())
    if len(top) > 1 and any(all(sign in line for line in top) for sign in "\t,;"):
        fix = "If it has columns, give it a header that names one `text`."
        table.note("read_as_lines", f"it was read as one text a line. {fix}")
    return table


def is_parquet(path: Path) -> bool:
    """Tell by the name's ending or, as Hive and Athena write none, by the mark at both ends of the file."""
    if path.suffix:
        return path.suffix.lower() in PARQUET
    with suppress(OSError), seekable(path).open("rb") as file:
        start = file.read(len(_PARQUET_MARK))
        file.seek(-len(_PARQUET_MARK), os.SEEK_END)
        return start == file.read() == _PARQUET_MARK
    return False


def read_parquet(name: str, files: list[Path], folder: Path) -> Table:
    """Read Parquet files as one table. Below `folder`, a subfolder such as `label=pos` adds a column."""
    import duckdb

    partitioned = any("=" in str(file.parent.relative_to(folder)) for file in files)
    hive = "true, hive_types_autocast = false" if partitioned else "false"

    def header_and_rows() -> Iterator[Any]:
        try:
            with duckdb.connect() as connection:
                source = f"FROM read_parquet(?, union_by_name = true, hive_partitioning = {hive})"
                paths = [glob.escape(str(seekable(file).absolute())) for file in files]
                columns = connection.execute(f"DESCRIBE {source}", [paths]).fetchall()
                yield [column for column, *_ in columns]
                selected = ", ".join(_select(column, kind) for column, kind, *_ in columns)
                result = connection.execute(f"SELECT {selected} {source}", [paths])
                while batch := result.fetchmany(_ROWS_AT_ONCE):
                    yield from batch
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            raise UnhorseError(f"{name} cannot be read as Parquet ({cause}). Export it again.") from error

    rows = header_and_rows()
    return Table(name, next(rows), with_places(rows))


def _select(column: str, kind: str) -> str:
    """Return the SQL that fetches a column, given its DuckDB type.

    DuckDB 1 needs pytz for a time with a zone, so that comes as text. A float32 goes through its shortest
    spelling, or 0.1 would become 0.10000000149011612.
    """
    quoted = '"' + column.replace('"', '""') + '"'
    if _ZONED not in kind and not _FLOAT32.search(kind):
        return quoted
    unzoned = kind.replace(_ZONED, "VARCHAR")
    return f"{quoted}::{_FLOAT32.sub('VARCHAR', unzoned)}::{_FLOAT32.sub('DOUBLE', unzoned)}"
