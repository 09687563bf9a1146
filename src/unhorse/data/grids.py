"""What CSV files and workbooks share: cells in rows, under a header or none."""

from collections.abc import Callable, Collection, Iterator
from itertools import dropwhile, islice

from unhorse.data.columns import plain_name
from unhorse.data.tables import OpenTable
from unhorse.errors import UnhorseError

LINES_ABOVE_HEADER = 20

Row = tuple[str, list[str]]
"""Where it starts, as in "line 7", and its cells."""


def known(cells: list[str], names: Collection[str]) -> int:
    return len({plain_name(cell) for cell in cells}.intersection(names))


def is_filled(row: Row) -> bool:
    return any(cell.strip() for cell in row[1])


def framed(
    name: str,
    rows: Callable[[], Iterator[Row]],
    names: Collection[str],
    *,
    titled: bool,
    keep_blank: bool,
    delimiter: str = "",
) -> OpenTable:
    """`rows` start at the header, if there is one. `names` are the plain column names that mark it.

    With `keep_blank`, a blank row between two filled ones keeps its place.
    """
    place, first = next(filter(is_filled, rows()), ("", []))
    columns = [cell.strip() for cell in first]
    notes = [f"{name}: the header is on {place}; what stands above it was not read."] if titled else []
    # A label recurs further down its column; a column's name does not.
    below = islice(filter(is_filled, rows()), 1, None)
    bare = known(columns, names) < min(2, len(columns)) and any(
        a.strip() and a == b for _, cells in below for a, b in zip(first, cells, strict=False)
    )
    if bare:
        columns = [str(number) for number in range(1, len(columns) + 1)]
        notes.append(f"{name} has no header, so its columns are numbered from 1.")
    elif not known(columns, names):
        notes.append(f"{name}: {place} was taken as the header. If it is a text, add a header above it.")

    def fitted() -> Iterator[Row]:
        waiting: list[Row] = []
        for at, cells in islice(dropwhile(lambda row: not is_filled(row), rows()), not bare, None):
            if any(cell.strip() for cell in cells[len(columns) :]):
                raise UnhorseError(
                    f"{name}, {at} has {len(cells)} fields, but the first row has {len(columns)}. "
                    f'Put "double quotes" around texts that hold {delimiter!r}.'
                )
            row = at, (cells + [""] * len(columns))[: len(columns)]
            if is_filled(row):
                yield from (*waiting, row)
                waiting = []
            elif keep_blank and cells:  # An empty line is no row.
                waiting.append(row)

    return OpenTable(name, columns, fitted(), notes, delimiter)
