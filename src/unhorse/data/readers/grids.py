"""From the rows of a delimited file or a sheet to a table. Every guess at a header is here.

Throughout, `names` are the column names that mark a header, as `plain_name` spells them.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import chain, dropwhile, islice

from unhorse.data.readers.layout import ROLES, Layout, count_names, is_numbered
from unhorse.data.readers.tables import Table, located
from unhorse.errors import UnhorseError

TOP_ROWS = 20
"""A title takes no more rows than these."""

Row = tuple[str, list[str]]
"""The place where a row starts, such as "line 7", and its cells."""
Grid = Callable[[], Iterator[Row]]
"""Yields the rows, from the start at each call."""


def is_filled(row: Row) -> bool:
    return any(map(str.strip, row[1]))


def first_filled(grid: Grid) -> Row:
    return next(filter(is_filled, grid()), ("", []))


def table_start(rows: list[Row], names: Collection[str]) -> int:
    """Return the index of the header, or of the first row that is no title if there is none."""
    top = dict(islice(((at, row[1]) for at, row in enumerate(rows) if is_filled(row)), TOP_ROWS))
    if not top:
        return 0
    first, *others = top
    known = {at: count_names(cells, names) for at, cells in top.items()}
    filled = {at: sum(map(bool, cells)) for at, cells in top.items()}
    if known[first] and filled[first] > 1:
        return first
    # A text may be one known name, so below the first row it takes two to make a header, or a sure one.
    if headers := [at for at in others if known[at] > 1]:
        return headers[0]
    if others and not known[first] and count_names(top[others[0]], ROLES):
        return others[0]
    # Titles have one cell, but so has prose. They must be set apart, and a table of several columns follow.
    start = next((at for at in top if filled[at] > 1 or known[at]), first)
    if known[start] and start in others[:2] and start - 1 not in top:  # It may head a single column.
        return start
    is_set_apart = len(top[first]) > 1 or any(at not in top for at in range(first, start))
    widths = [len(top[at]) for at in top if at >= start][:3]
    return start if (known[start] or is_set_apart) and len(widths) > 1 and min(widths) > 1 else first


def to_table(name: str, above: list[Row], grid: Grid, layout: Layout, delimiter: str = "") -> Table:
    """Name the columns from the grid's first row if that is a header. `above` stood above the grid."""
    table = Table(name, [], iter([]), delimiter=delimiter)
    header = first_filled(grid)
    strays = _data_among(above, grid)
    if any(is_filled(row) and row not in strays for row in above):
        what = "the title" if strays else "what stands"
        table.note("title_skipped", f"the header is on {header[0]}; {what} above it was not read.")
    recurring = _recurring_cells(grid, layout.names)
    is_data = bool(recurring) and not count_names(set(header[1]) - recurring, ROLES)
    sunken = _sunken_header(grid, layout.names) if is_data else None
    if sunken:
        header, is_data, recurring = sunken, False, set()
    if sunken or strays:
        grid = _header_first(header, strays, grid)
        table.note(
            "header_among_rows",
            f"the header is on {header[0]}, among the rows. Those above it were read too.",
        )

    columns = [cell.strip() for cell in header[1]]
    is_named = count_names(columns, layout.names) > 0
    chose_numbers = all(map(is_numbered, layout.chosen)) and not set(layout.chosen) <= set(columns)
    has_header = not is_data and (is_named or not chose_numbers)
    hint = ""
    if not has_header:
        columns = [str(number) for number in range(1, len(columns) + 1)]
        table.note("no_header", "it has no header, so its columns are numbered from 1.")
    elif recurring or not is_named:
        table.note(
            "header_guessed", f"{header[0]} was taken as the header. If it is a text, add a header above it."
        )
        hint = f"If {header[0]} is no header, give the columns by their numbers, from 1."
    rows = _fitted_rows(table, grid, layout, has_header=has_header)
    return replace(table, columns=columns, unread=rows, hint=hint)


def _fitted_rows(table: Table, grid: Grid, layout: Layout, *, has_header: bool) -> Iterator[Row]:
    """Yield the rows below any header, each as wide as the first, and then add to the table's notes."""

    def from_top() -> Iterator[Row]:
        return dropwhile(lambda row: not is_filled(row), grid())

    _, first = first_filled(grid)
    width, delimiter = len(first), table.delimiter
    # An empty line is a row only in a single column, and not if one follows every line.
    empty_lines_are_rows = width == 1 and all(cells for _, cells in islice(from_top(), 2))
    blanks: list[Row] = []
    repeats, merged = [], []
    for place, cells in islice(from_top(), 1 if has_header else 0, None):
        if any(map(str.strip, cells[width:])):
            raise _too_many_fields(f"{table.name}, {place}", len(cells), width, delimiter, layout)
        row = place, (cells + [""] * width)[:width]
        if has_header and width > 1 and _repeats(first, cells):
            repeats.append(place)
        elif is_filled(row):
            if delimiter and _holds_rows(cells, delimiter):
                merged.append(place)
            yield from (*blanks, row)
            blanks = []
        elif layout.keep_blank and (cells or empty_lines_are_rows):
            blanks.append(row)
    if repeats:
        table.note("header_repeated", f"passed over {located(repeats)} with the header again.")
    if merged:
        table.note(
            "rows_merged",
            f"in {located(merged)} a quoted text holds lines that look like rows of their own. "
            "If stray quotes merged them, give --quote none.",
        )


def _too_many_fields(where: str, fields: int, width: int, delimiter: str, layout: Layout) -> UnhorseError:
    fix = "say how they are quoted: `--quote single`, `--quote backslash`, or `--quote none` if they are not"
    if layout.quote == "":
        fix = "name their one column with `--text-column`"
    return UnhorseError(
        f"{where} has {fields} fields, but the first row has {width}. "
        f"If {delimiter!r} is not the separator, give `--delimiter`. If the texts hold it, {fix}."
    )


def _recurring_cells(grid: Grid, names: Collection[str]) -> set[str]:
    """Return cells of the first row that recur in their column, as a label does and a name does not."""
    rows = (cells for _, cells in filter(is_filled, grid()))
    first = next(rows, [])
    if count_names(first, names) >= min(2, len(first)):
        return set()
    return next(filter(None, (_shared_cells(first, cells) for cells in rows)), set())


def _data_among(above: list[Row], grid: Grid) -> list[Row]:
    """Return what stands above the header and is no title: it fills the columns, and a label recurs."""
    rows = (cells for _, cells in filter(is_filled, grid()))
    header = next(rows, [])
    half_full = max(2, sum(map(bool, header))) / 2
    fitting = [row for row in above if len(row[1]) == len(header) and sum(map(bool, row[1])) > half_full]
    seen = Counter(
        (column, cell) for _, cells in fitting for column, cell in enumerate(cells) if cell.strip()
    )
    if seen and (max(seen.values()) > 1 or any(seen.keys() & enumerate(cells) for cells in rows)):
        return above[above.index(fitting[0]) :]
    return []


def _sunken_header(grid: Grid, names: Collection[str]) -> Row | None:
    """Find the header that sorting has moved far down a file that seems to have none."""
    header = next(
        (row for row in grid() if count_names(row[1], names) > 1 or count_names(row[1], ROLES)), None
    )
    return None if header is None or any(_shared_cells(header[1], cells) for _, cells in grid()) else header


def _header_first(header: Row, strays: list[Row], grid: Grid) -> Grid:
    return lambda: chain([header], strays, (row for row in grid() if row != header))


def _repeats(header: list[str], cells: list[str]) -> bool:
    """Return whether a row is the header again, as in joined files. A byte-order mark may hide its quote."""
    return cells[1:] == header[1:] and cells[0].lstrip("\ufeff").strip('"') == header[0]


def _shared_cells(first: list[str], cells: list[str]) -> set[str]:
    shared = {above for above, below in zip(first, cells, strict=False) if above == below and above.strip()}
    return set() if shared and _repeats(first, cells) else shared


def _holds_rows(cells: list[str], delimiter: str) -> bool:
    """Return whether each line of a cell looks like a row, with other fields no wordier than this row's."""
    long = next((column for column, cell in enumerate(cells) if "\n" in cell), None)
    if long is None or len(cells) < 2:
        return False
    others = [column for column in range(len(cells)) if column != long]

    def is_row(fields: list[str]) -> bool:
        if len(fields) != len(cells):
            return False
        return all(fields[at] and fields[at].count(" ") <= cells[at].count(" ") for at in others)

    lines = delimiter.join(cell if column == long else "x" for column, cell in enumerate(cells)).splitlines()
    return all(is_row(line.split(delimiter)) for line in lines if line)
