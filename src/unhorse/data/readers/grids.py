"""What CSV files and workbooks share: cells in rows, under a header or none."""

from collections.abc import Callable, Collection, Iterator
from itertools import dropwhile, islice

from unhorse.data.readers.columns import SURE_NAMES, plain_name
from unhorse.data.readers.tables import OpenTable, located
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

    def from_top() -> Iterator[Row]:
        return dropwhile(lambda row: not is_filled(row), rows())

    def below() -> Iterator[list[str]]:
        return (cells for _, cells in islice(filter(is_filled, rows()), 1, None))

    place, first = next(from_top(), ("", []))
    columns = [cell.strip() for cell in first]
    notes = [f"{name}: the header is on {place}; what stands above it was not read."] if titled else []
    sure = known(columns, names) >= min(2, len(columns))
    # A label recurs further down its column; a column's name does not.
    recurring = set() if sure else next(filter(None, (_shared(first, cells) for cells in below())), set())
    bare = bool(recurring) and not known(list(set(first) - recurring), SURE_NAMES)
    if bare:
        columns = [str(number) for number in range(1, len(columns) + 1)]
        notes.append(f"{name} has no header, so its columns are numbered from 1.")
    elif recurring or not known(columns, names):
        notes.append(f"{name}: {place} was taken as the header. If it is a text, add a header above it.")
    # R writes the rows' numbers with no name above them.
    if len(first) > 1 and any(below()) and all(len(c) == len(first) + 1 and c[0].isdigit() for c in below()):
        columns.insert(0, "")
    # An empty line is a row only in a single column, and not if one follows every line.
    lines_count = len(columns) == 1 and all(cells for _, cells in islice(from_top(), 2))

    def fitted() -> Iterator[Row]:
        waiting: list[Row] = []
        headers, merged = [], []
        for at, cells in islice(from_top(), not bare, None):
            if any(cell.strip() for cell in cells[len(columns) :]):
                raise UnhorseError(
                    f"{name}, {at} has {len(cells)} fields, but the first row has {len(columns)}. "
                    f'Put "double quotes" around texts that hold {delimiter!r}.'
                )
            row = at, (cells + [""] * len(columns))[: len(columns)]
            if not bare and len(first) > 1 and _repeats(first, cells):
                headers.append(at)
            elif is_filled(row):
                merged += [at] * bool(delimiter and _holds_rows(cells, delimiter))
                yield from (*waiting, row)
                waiting = []
            elif keep_blank and (cells or lines_count):
                waiting.append(row)
        if headers:
            notes.append(f"{name}: passed over {located(headers)} with the header again.")
        if merged:
            notes.append(
                f"{name}: in {located(merged)} a quoted text holds lines that look like rows of their own. "
                'If stray quotes merged them, quote those texts and write each quote twice: "a 12"" disc".'
            )

    return OpenTable(name, columns, fitted(), notes, delimiter)


def _repeats(header: list[str], cells: list[str]) -> bool:
    """As where files were joined. Each may have brought its byte-order mark, which hides an opening quote."""
    return cells[1:] == header[1:] and cells[0].lstrip("\ufeff").strip('"') == header[0]


def _shared(first: list[str], cells: list[str]) -> set[str]:
    same = {a for a, b in zip(first, cells, strict=False) if a.strip() and a == b}
    return set() if _repeats(first, cells) else same


def _holds_rows(cells: list[str], delimiter: str) -> bool:
    """Whether each line of a cell has the row's other fields around it, no wordier than the row's own."""
    at = next((at for at, cell in enumerate(cells) if "\n" in cell), None)
    if at is None or len(cells) < 2:
        return False
    others = ["x"] * len(cells)
    lines = delimiter.join([*others[:at], cells[at], *others[at + 1 :]]).splitlines()
    return all(
        len(fields) == len(cells)
        and all(
            fields[i].count(" ") <= cell.count(" ") and fields[i] for i, cell in enumerate(cells) if i != at
        )
        for fields in (line.split(delimiter) for line in lines if line)
    )
