"""The reader of CSV, TSV and other files with a delimiter between the fields of each line.

No dialect sniffer is used: on free text, sniffers take apostrophes for quotes and fold a ragged file into
one column, both in silence. The header decides the delimiter, and a row that does not fit is an error.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from unhorse.data import limits
from unhorse.data.readers.grids import TOP_ROWS, Grid, Row, first_filled, is_filled, table_start, to_table
from unhorse.data.readers.layout import Layout, count_names, named_for, plain_name
from unhorse.data.readers.opening import lines_in, suffix_of
from unhorse.data.readers.tables import Table, located, with_places
from unhorse.errors import UnhorseError
from unhorse.runtime.host import process_wide

DELIMITERS = "\t,;|"
_USUAL = {".csv": ",", ".tsv": "\t"}
_STAND_IN = "\ud800"  # csv splits at one character. No decoded text holds this one.


def read_delimited(path: Path, layout: Layout) -> Table:
    lines = partial(lines_in, path, layout.encoding, newline="")
    top_lines = list(islice(lines(), TOP_ROWS))
    quote = '"' if layout.quote is None else layout.quote
    usual = _USUAL.get(suffix_of(path))

    def top_rows(delimiter: str) -> list[Row]:
        """Split each line by itself, since a title may open a quote that nothing closes."""
        split = partial(_rows, path, delimiter=delimiter, quote=quote, strict=False)
        return [row for number, line in enumerate(top_lines, 1) for row in split([line], number)]

    def evidence(delimiter: str) -> tuple[bool, int, bool]:
        """Rank by a header, then by the lines that split alike. A space after a delimiter suggests prose."""
        rows = top_rows(delimiter)
        start = table_start(rows, layout.names)
        if not rows or len(header := rows[start][1]) < 2:
            return False, 0, False
        alike = sum(len(cells) == len(header) for _, cells in rows)
        return count_names(header, layout.names) > 0, alike, f"{delimiter} " not in top_lines[start]

    delimiter = layout.delimiter or max(dict.fromkeys([usual or "\t", *DELIMITERS]), key=evidence)
    start = table_start(top_rows(delimiter), layout.names)

    def grid_with(quote: str) -> Grid:
        return lambda: _rows(path, islice(lines(), start, None), start + 1, delimiter, quote, strict=True)

    if layout.quote is None and delimiter == "\t" and _quotes_are_text(grid_with(quote), grid_with("")):
        quote = ""
    grid = grid_with(quote)
    above = list(_rows(path, top_lines[:start], 1, delimiter, quote, strict=False))
    overfull = []
    if layout.quote == "" and (found := _text_column_and_width(grid, layout)):
        text_column, width = found
        overfull = [place for place, cells in grid() if any(cells[width:])]
        rejoin = partial(_rejoined, delimiter, text_column, width)
        above, grid = list(map(rejoin, above)), lambda: map(rejoin, grid_with(quote)())
    table = to_table(str(path), above, grid, layout, delimiter)
    if overfull:
        table.note(
            "spare_fields", f"in {located(overfull)} each spare {delimiter!r} was read as part of the text."
        )
    is_sure = layout.delimiter or (delimiter == usual and count_names(table.columns, layout.names))
    if len(table.columns) > 1 and not is_sure:
        table.note(
            "delimiter_guessed", f"its lines were split at {delimiter!r}. If that is wrong, give --delimiter."
        )
    if layout.quote is None and _are_in_single_quotes(first_filled(grid)[1]):
        table.note(
            "single_quotes", "its single quotes were read as text. If they are quotes, give --quote single."
        )
    hint = f"{table.hint} Its lines were split at {delimiter!r}; `--delimiter` names another separator."
    return replace(table, hint=hint.strip(), flags_used=("delimiter", "quote"))


@process_wide
def _allowing_long_fields() -> Iterator[None]:
    """Raise csv's limit on a field for a while. The whole program shares it."""
    before = csv.field_size_limit(max(limits.LINE, csv.field_size_limit()))
    yield
    csv.field_size_limit(before)


def _rows(
    path: Path, lines: Iterable[str], first: int, delimiter: str, quote: str, *, strict: bool
) -> Iterator[Row]:
    """Split the lines, of which the first has the number `first`, into rows."""
    if not quote:
        yield from with_places((line.rstrip("\r\n").split(delimiter) for line in lines), "line", first)
        return
    escape = quote[:-1] or None
    if escape:  # csv would drop a backslash that escapes nothing, as in a path.
        lone = re.compile(rf"(\\[{re.escape(quote + delimiter)}\r\n])|\\")
        lines = (lone.sub(lambda found: found[1] or "\\\\", line) for line in lines)
    if is_long := len(delimiter) > 1:
        lines = (line.replace(delimiter, _STAND_IN) for line in lines)
    sign = _STAND_IN if is_long else delimiter
    number = first
    reader = csv.reader(
        lines, delimiter=sign, quotechar=quote[-1], escapechar=escape, skipinitialspace=True, strict=strict
    )
    try:
        with _allowing_long_fields():
            for cells in reader:
                if is_long:
                    cells = [cell.replace(sign, delimiter) for cell in cells]
                yield f"line {number}", cells
                number = first + reader.line_num
    except csv.Error as error:
        raise UnhorseError(
            f"{path}, line {number} has a stray or unclosed quote ({error}). If its texts are not quoted, "
            'give `--quote none`. For \\" inside a quoted text give `--quote backslash`. For texts in '
            "single quotes give `--quote single`, or `--quote single-backslash` if they hold \\'. "
            f"If {delimiter!r} is not the separator, give `--delimiter`."
        ) from error


def _quotes_are_text(with_quotes: Grid, without: Grid) -> bool:
    """Return whether a TSV file's quotes are plain characters. Most are, but pandas and Excel do quote."""
    if len({len(cells) for _, cells in without() if any(cells)}) != 1:
        return False
    try:
        # Lines that are whole rows by themselves were merged by quotes that only happened to pair up.
        return sum(1 for _ in with_quotes()) < sum(1 for _ in without())
    except UnhorseError:  # The whole file was decoded above, so the fault is a stray quote.
        return True


def _are_in_single_quotes(cells: list[str]) -> bool:
    """Return whether some of several cells have single quotes around them, and all the others are numbers."""
    words = [cell for cell in cells if any(map(str.isalpha, cell))]
    return len(cells) > 1 and bool(words) and all(cell[0] == cell[-1] == "'" for cell in words)


def _rejoined(delimiter: str, text_column: int, width: int, row: Row) -> Row:
    """Give a row's spare fields back to its text. Where nothing is quoted, a text may hold the delimiter."""
    place, cells = row
    if not any(cells[width:]):
        return row
    end = text_column + 1 + len(cells) - width
    return place, [*cells[:text_column], delimiter.join(cells[text_column:end]), *cells[end:]]


def _text_column_and_width(grid: Grid, layout: Layout) -> tuple[int, int] | None:
    """Find the one text column, by its name or its number, and count the fields that a row should have."""
    header = dict(enumerate(map(plain_name, first_filled(grid)[1])))
    chosen = [column for column, name in header.items() if name in map(plain_name, layout.texts)]
    if len(named := chosen or named_for("text", header)) == 1:
        return named[0], len(header)
    if len(layout.texts) != 1 or not layout.texts[0].isdecimal():
        return None
    number = int(layout.texts[0])
    widths = {len(cells) for _, cells in filter(is_filled, grid())}
    width = min(widths, default=0)
    # Even the shortest text may hold the delimiter, so one that follows the label gets the whole rest.
    numbers = [int(name) for name in layout.chosen if name.isdecimal()]
    if len(widths) > 1 and len(layout.chosen) > 1 and number == max(numbers, default=0):
        width = min(width, number)
    return (number - 1, width) if 0 < number <= width else None
