"""From the rows of a delimited file or a sheet to a table with named columns."""

from collections.abc import Iterator
from itertools import chain, dropwhile, islice

from unhorse.data.readers import guessing
from unhorse.data.readers.guessing import GridReader, GridRow, count_names, is_filled
from unhorse.data.readers.layout import Layout
from unhorse.data.readers.tables import OpenTable, located
from unhorse.errors import UnhorseError


def to_table(
    name: str, above: list[GridRow], rows: GridReader, layout: Layout, delimiter: str, *, keep_blank: bool
) -> OpenTable:
    """Name the columns from the first of `rows` if it is a header, and fit the other rows to them.

    `above` is what stood above `rows`. With `keep_blank`, a blank row between filled ones is kept.
    """
    names, notes, hint = layout.names, [], ""
    header = next(filter(is_filled, rows()), ("", []))
    strays = guessing.rows_above(above, rows)
    if any(is_filled(row) and row not in strays for row in above):
        what = "the title" if strays else "what stands"
        notes.append(f"{name}: the header is on {header[0]}; {what} above it was not read.")
    headless, doubtful = guessing.judge_header(rows, names)
    sunken = guessing.sunken_header(rows, names) if headless else None
    if sunken:
        header, headless, doubtful = sunken, False, False
    if sunken or strays:
        notes.append(f"{name}: the header is on {header[0]}, among the rows. Those above it were read too.")
        rows = _header_first(header, strays, rows)

    def from_top() -> Iterator[GridRow]:
        return dropwhile(lambda row: not is_filled(row), rows())

    place, first = header
    columns = [cell.strip() for cell in first]
    if headless := headless or (not count_names(columns, names) and layout.numbers_columns(columns)):
        columns = [str(number) for number in range(1, len(columns) + 1)]
        notes.append(f"{name} has no header, so its columns are numbered from 1.")
    elif doubtful:
        notes.append(f"{name}: {place} was taken as the header. If it is a text, add a header above it.")
        hint = f"If {place} is no header, give the columns by their numbers, from 1."
    if guessing.has_row_numbers(rows):
        columns.insert(0, "")
    # An empty line is a row only in a single column, and not if one follows every line.
    empty_lines_are_rows = len(columns) == 1 and all(cells for _, cells in islice(from_top(), 2))

    def fitted() -> Iterator[GridRow]:
        blanks: list[GridRow] = []
        headers, merged = [], []
        for at, cells in islice(from_top(), 0 if headless else 1, None):
            if any(cell.strip() for cell in cells[len(columns) :]):
                raise UnhorseError(
                    f"{name}, {at} has {len(cells)} fields, but the first row has {len(columns)}. "
                    f"If {delimiter!r} is not the separator, give `--delimiter`. {_quoting_fix(layout)}"
                )
            row = at, (cells + [""] * len(columns))[: len(columns)]
            if not headless and len(first) > 1 and guessing.repeats(first, cells):
                headers.append(at)
            elif is_filled(row):
                if delimiter and guessing.holds_rows(cells, delimiter):
                    merged.append(at)
                yield from (*blanks, row)
                blanks = []
            elif keep_blank and (cells or empty_lines_are_rows):
                blanks.append(row)
        if headers:
            notes.append(f"{name}: passed over {located(headers)} with the header again.")
        if merged:
            notes.append(
                f"{name}: in {located(merged)} a quoted text holds lines that look like rows of their own. "
                "If stray quotes merged them, give --quote none."
            )

    return OpenTable(name, columns, fitted(), notes, delimiter, hint)


def _header_first(header: GridRow, strays: list[GridRow], rows: GridReader) -> GridReader:
    return lambda: chain([header], strays, (row for row in rows() if row != header))


def _quoting_fix(layout: Layout) -> str:
    if layout.quote == "":
        return "If the texts hold it, name their one column with `--text-column`."
    return (
        "If the texts hold it, say how they are quoted: `--quote single`, `--quote backslash`, "
        "or `--quote none` if they are not."
    )
