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


def read_delimited(path: Path, encoding: str, names: Collection[str], *, keep_blank: bool) -> Table:
    """`names` are the plain column names that mark a line as the header.

    With `keep_blank`, a blank row between two filled ones keeps its place.
    """
    text = read_text(path, encoding)
    if "\0" in text.partition("\n")[0]:
        raise UnhorseError(f"{path} is not plain {encoding} text. If it is UTF-16, add --encoding utf-16.")
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = list(io.StringIO(text, newline=""))
    start, delimiter = _find_header(lines, names, "," if path.suffix.lower() == ".csv" else "\t")
    rows = _parse(path, lines, start, delimiter)
    filled = [index for index, (_, cells) in enumerate(rows) if any(cell.strip() for cell in cells)]
    if not filled:
        return Table(str(path), [], [], [])
    rows = rows[filled[0] : filled[-1] + 1] if keep_blank else [rows[index] for index in filled]
    rows = [row for row in rows if row[1]]  # An empty line is no row.

    notes = []
    if any(line.strip() for line in lines[:start]):
        notes.append(f"{path}: the header is on line {start + 1}; what stands above it was not read.")
    columns = [cell.strip() for cell in rows[0][1]]
    known = _known(columns, names)
    if known < min(2, len(columns)) and _first_row_is_data(rows):
        columns = [str(number) for number in range(1, len(columns) + 1)]
        notes.append(f"{path} has no header, so its columns are numbered from 1.")
    else:
        line, _ = rows.pop(0)
        if not known:
            notes.append(
                f"{path}: line {line} was taken as the header. If it is a text, add a header above it."
            )
    for line, cells in rows:
        if any(cell.strip() for cell in cells[len(columns) :]):
            raise UnhorseError(
                f"{path}, line {line} has {len(cells)} fields, but the first row has {len(columns)}. "
                f'Put "double quotes" around texts that hold {delimiter!r}.'
            )
    fitted = [(cells + [""] * len(columns))[: len(columns)] for _, cells in rows]
    return Table(str(path), columns, fitted, [f"line {line}" for line, _ in rows], notes)


def _known(cells: list[str], names: Collection[str]) -> int:
    return len({plain_name(cell) for cell in cells}.intersection(names))


def _find_header(lines: list[str], names: Collection[str], usual: str) -> tuple[int, str]:
    """The index of the table's first line, and its delimiter."""
    filled = [index for index, line in enumerate(lines[:_LINES_ABOVE_HEADER]) if line.strip()]
    splits = [
        (index, delimiter, cells)
        for index in filled
        for delimiter in usual + _DELIMITERS
        if len(cells := next(csv.reader([lines[index]], delimiter=delimiter, skipinitialspace=True))) > 1
    ]
    for index, delimiter, cells in splits:
        # A text may hold one known word. Below the first line it takes two to make a header,
        if _known(cells, names) >= (1 if index == filled[0] else 2):
            return index, delimiter
    # or one, with titles of one cell above it and rows of several below.
    for index, delimiter, cells in splits:
        wide = {at: found for at, used, found in splits if used == delimiter}
        above = [wide.get(at, [lines[at].strip()]) for at in filled if at < index]
        below = [at in wide for at in filled if at > index][:2]
        titled = all(sum(map(bool, title)) < 2 and not _known(title, names) for title in above)
        if _known(cells, names) and titled and below and all(below):
            return index, delimiter
    first = filled[0] if filled else 0
    return first, next((delimiter for index, delimiter, _ in splits if index == first), usual)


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
