"""Every guess about the header, the delimiter and the spilt cells of a CSV file or a workbook.

No dialect sniffer is used: on free text, sniffers take apostrophes for quotes and fold a ragged file into
one column, both in silence. The header decides the delimiter, and a row that does not fit is an error.
Throughout, `names` are the column names that mark a header, as `plain_name` spells them.
"""

import csv
from collections.abc import Callable, Collection, Iterator
from itertools import dropwhile, islice

from unhorse.data.readers.columns import SURE_NAMES, plain_name
from unhorse.data.readers.tables import OpenTable, Table, located
from unhorse.errors import UnhorseError

LINES_ABOVE_HEADER = 20
_DELIMITERS = "\t,;|"

GridRow = tuple[str, list[str]]
"""A row is the place where it starts, such as "line 7", and its cells."""
GridReader = Callable[[], Iterator[GridRow]]


def count_names(cells: list[str], names: Collection[str]) -> int:
    return len({plain_name(cell) for cell in cells}.intersection(names))


def is_filled(row: GridRow) -> bool:
    return any(cell.strip() for cell in row[1])


def is_header(line: str, names: Collection[str]) -> bool:
    """Return whether the first line of a file that might be prose is a header."""
    return plain_name(line) == "text" or any(
        count_names([cell.strip('"') for cell in line.split(delimiter)], names)
        for delimiter in _DELIMITERS
        if delimiter in line and f"{delimiter} " not in line
    )


def find_csv_header(lines: list[str], names: Collection[str], usual: str) -> tuple[int, str]:
    """Return the index of the table's first line, and its delimiter. The `usual` one is tried first."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    splits = [
        (index, delimiter, cells)
        for index in filled
        for delimiter in usual + _DELIMITERS
        if len(cells := next(csv.reader([lines[index]], delimiter=delimiter, skipinitialspace=True))) > 1
    ]
    for index, delimiter, cells in splits:
        # A text may hold one known name, so below the first line it takes two to make a header.
        if count_names(cells, names) >= (1 if index == filled[0] else 2):
            return index, delimiter
    # Failing that, a header has titles above it and rows of several cells below.
    for index, delimiter, cells in splits:
        wide = {at: fields for at, used, fields in splits if used == delimiter}
        above = [wide.get(at, [lines[at].strip()]) for at in filled if at < index]
        below = [at in wide for at in filled if at > index][:2]
        titled = all(not any(title[1:]) and not count_names(title, names) for title in above)
        set_apart = index > len(above) > 0 or any(len(title) > 1 for title in above)
        named = (titled and count_names(cells, names)) or (len(above) == 1 and count_names(cells, SURE_NAMES))
        if (named or (titled and set_apart and sum(map(bool, cells)) > 1)) and below and all(below):
            return index, delimiter
    first = filled[0] if filled else 0

    def evidence(delimiter: str) -> tuple[int, bool]:
        """Count the lines that split as the first does. A space after the delimiter suggests prose."""
        widths = {index: len(cells) for index, used, cells in splits if used == delimiter}
        return list(widths.values()).count(widths[first]), f"{delimiter} " not in lines[first]

    return first, max((used for index, used, _ in splits if index == first), key=evidence, default=usual)


def find_sheet_header(rows: list[GridRow], names: Collection[str]) -> int:
    """Return the index of the first row with two known names, or else the first that is more than a title."""
    top = [at for at, row in enumerate(rows) if is_filled(row)][:LINES_ABOVE_HEADER]
    for at in top:
        if count_names(rows[at][1], names) > 1:
            return at
    if len(top) > 1 and not count_names(rows[top[0]][1], names) and count_names(rows[top[1]][1], SURE_NAMES):
        return top[1]
    wide = (at for at in top if sum(map(bool, rows[at][1])) > 1 or count_names(rows[at][1], names))
    return next(wide, top[0])


def quotes_are_text(quoted: GridReader, literal: GridReader) -> bool:
    """Return whether a TSV file's quotes are plain characters. Most are, but pandas and Excel do quote."""
    if len({len(cells) for _, cells in literal() if any(cells)}) != 1:
        return False
    try:
        # Lines that are whole rows by themselves were merged by quotes that only happened to pair up.
        return sum(1 for _ in quoted()) < sum(1 for _ in literal())
    except UnhorseError:  # The whole file was decoded above, so the fault is a stray quote.
        return True


def to_table(
    name: str, rows: GridReader, names: Collection[str], delimiter: str, *, titled: bool, keep_blank: bool
) -> OpenTable:
    """Name the columns from the first of `rows` if it is a header, and fit the other rows to them.

    `titled` says that text stood above `rows`. With `keep_blank`, a blank row between filled ones is kept.
    """

    def from_top() -> Iterator[GridRow]:
        return dropwhile(lambda row: not is_filled(row), rows())

    def below() -> Iterator[list[str]]:
        return (cells for _, cells in islice(filter(is_filled, rows()), 1, None))

    place, first = next(from_top(), ("", []))
    columns = [cell.strip() for cell in first]
    notes = [f"{name}: the header is on {place}; what stands above it was not read."] if titled else []
    sure = count_names(columns, names) >= min(2, len(columns))
    # A label recurs further down its column; a column's name does not.
    recurring = set() if sure else next(filter(None, (_shared(first, cells) for cells in below())), set())
    headless = bool(recurring) and not count_names(list(set(first) - recurring), SURE_NAMES)
    if headless:
        columns = [str(number) for number in range(1, len(columns) + 1)]
        notes.append(f"{name} has no header, so its columns are numbered from 1.")
    elif recurring or not count_names(columns, names):
        notes.append(f"{name}: {place} was taken as the header. If it is a text, add a header above it.")
    # R writes the rows' numbers with no name above them.
    if len(first) > 1 and any(below()) and all(len(c) == len(first) + 1 and c[0].isdigit() for c in below()):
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
                    f'Put "double quotes" around texts that hold {delimiter!r}.'
                )
            row = at, (cells + [""] * len(columns))[: len(columns)]
            if not headless and len(first) > 1 and _repeats(first, cells):
                headers.append(at)
            elif is_filled(row):
                if delimiter and _holds_rows(cells, delimiter):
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
                'If stray quotes merged them, quote those texts and write each quote twice: "a 12"" disc".'
            )

    return OpenTable(name, columns, fitted(), notes, delimiter)


def join_spilt(table: Table, texts: list[str], used: list[int], label: int | None, notes: list[str]) -> None:
    """Mend the `texts` of the `used` columns where, in a few rows, delimiters cut them into unnamed ones."""
    unnamed = [i for i, name in enumerate(table.columns) if not name and i > max(used) and i != label]
    spilt = {row for row, cells in enumerate(table.rows) if any(cells[i] for i in unnamed)}
    text_is_last = unnamed == list(range(used[0] + 1, len(table.columns)))
    if spilt and table.delimiter and text_is_last and 10 * len(spilt) <= len(texts):
        for row in spilt:
            texts[row] = table.delimiter.join(map(str, table.rows[row][used[0] :])).rstrip(table.delimiter)
        notes.append(
            f"{table.name}: in {table.locate(spilt)} the text runs on into unnamed columns, and was joined."
        )
    elif spilt:
        notes.append(
            f"{table.name}: {table.locate(spilt)} with values in unnamed columns, which are not "
            "read. If the text spills into them, put double quotes around it."
        )


def _repeats(header: list[str], cells: list[str]) -> bool:
    """Return whether a row is the header again, as in joined files. A byte-order mark may hide its quote."""
    return cells[1:] == header[1:] and cells[0].lstrip("\ufeff").strip('"') == header[0]


def _shared(first: list[str], cells: list[str]) -> set[str]:
    same = {a for a, b in zip(first, cells, strict=False) if a.strip() and a == b}
    return set() if _repeats(first, cells) else same


def _holds_rows(cells: list[str], delimiter: str) -> bool:
    """Return whether each line of a cell looks like a row, with other fields no wordier than this row's."""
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
