"""CSV and TSV files.

No dialect sniffer is used: on free text, sniffers take apostrophes for quotes and fold a ragged file into
one column, both in silence. The header decides the delimiter, and a row that does not fit is an error.
"""

import csv
import io
from collections.abc import Collection
from pathlib import Path

from unhorse.data.columns import plain_name
from unhorse.data.tables import Table, read_text
from unhorse.errors import UnhorseError

_DELIMITERS = "\t,;|"
_LINES_ABOVE_HEADER = 20

Row = tuple[int, list[str]]  # The line that a row starts on, and its cells.


def read_delimited(path: Path, encoding: str, names: Collection[str]) -> Table:
    """`names` are the plain column names that mark a line as the header."""
    text = read_text(path, encoding)
    if "\0" in text.partition("\n")[0]:
        raise UnhorseError(f"{path} is not plain {encoding} text. If it is UTF-16, add --encoding utf-16.")
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = list(io.StringIO(text, newline=""))
    start, delimiter, named = _find_header(lines, names, "," if path.suffix.lower() == ".csv" else "\t")
    rows = [row for row in _parse(path, lines, start, delimiter) if any(cell.strip() for cell in row[1])]
    if not rows:
        return Table(str(path), [], [], [])

    notes = []
    if any(line.strip() for line in lines[:start]):
        notes.append(f"{path}: the header is on line {start + 1}; what stands above it was not read.")
    columns = [cell.strip() for cell in rows[0][1]]
    if named or not _first_row_is_data(rows):
        del rows[0]
    else:
        columns = [str(number) for number in range(1, len(columns) + 1)]
        notes.append(f"{path} has no header, so its columns are numbered from 1.")
    for line, cells in rows:
        if any(cell.strip() for cell in cells[len(columns) :]):
            raise UnhorseError(
                f"{path}, line {line} has {len(cells)} fields, but the first row has {len(columns)}. "
                f'Put "double quotes" around texts that hold {delimiter!r}.'
            )
    fitted = [(cells + [""] * len(columns))[: len(columns)] for _, cells in rows]
    return Table(str(path), columns, fitted, [f"line {line}" for line, _ in rows], notes)


def _find_header(lines: list[str], names: Collection[str], usual: str) -> tuple[int, str, bool]:
    """The first row's index, its delimiter, and whether its names show it to be a header."""
    filled = [index for index, line in enumerate(lines[:_LINES_ABOVE_HEADER]) if line.strip()]
    splits = [
        (index, delimiter, next(csv.reader([lines[index]], delimiter=delimiter, skipinitialspace=True)))
        for index in filled
        for delimiter in usual + _DELIMITERS
    ]
    for index, delimiter, cells in splits:
        # A title may be one known word, and so may a text. Two of them make a header.
        if len({plain_name(cell) for cell in cells} & set(names)) >= 2:
            return index, delimiter, True
    first = [split for split in splits if split[0] == filled[0]] or [(0, usual, [])]
    index, delimiter, cells = next((split for split in first if len(split[2]) > 1), first[0])
    return index, delimiter, any(plain_name(cell) in names for cell in cells)


def _parse(path: Path, lines: list[str], start: int, delimiter: str) -> list[Row]:
    # In most tab-separated files a quote is just a character, but pandas and Excel quote as in CSV.
    literal: list[Row] = []
    if delimiter == "\t":
        numbered = enumerate(lines[start:], start + 1)
        literal = [(number, line.rstrip("\r\n").split("\t")) for number, line in numbered]
    regular = len({len(cells) for _, cells in literal if any(cells)}) == 1
    rows: list[Row] = []
    line = start + 1
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            rows.append((line, cells))
            line = start + reader.line_num + 1
    except csv.Error as error:
        if regular:
            return literal
        raise UnhorseError(
            f"{path}, line {line} has a stray or unclosed quote ({error}). Inside a quoted text, "
            'write each quote twice: "a ""good"" film".'
        ) from error
    # Lines that are whole rows by themselves were merged by quotes that only happened to pair up.
    return literal if regular and len(rows) < len(literal) else rows


def _first_row_is_data(rows: list[Row]) -> bool:
    """A label recurs further down its column; a column's name does not."""
    first = rows[0][1]
    return any(a.strip() and a == b for _, cells in rows[1:] for a, b in zip(first, cells, strict=False))
