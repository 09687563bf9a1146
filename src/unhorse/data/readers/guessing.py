"""Every guess about the header, the delimiter and the spilt cells of a CSV file or a workbook.

No dialect sniffer is used: on free text, sniffers take apostrophes for quotes and fold a ragged file into
one column, both in silence. The header decides the delimiter, and a row that does not fit is an error.
Throughout, `names` are the column names that mark a header, as `plain_name` spells them.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from unhorse.data.readers.columns import SURE_NAMES, plain_name
from unhorse.data.readers.tables import Table
from unhorse.errors import UnhorseError

LINES_ABOVE_HEADER = 20
DELIMITERS = "\t,;|"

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
        for delimiter in DELIMITERS
        if delimiter in line and f"{delimiter} " not in line
    )


def find_csv_header(
    lines: list[str],
    names: Collection[str],
    delimiters: Sequence[str],
    split: Callable[[str, str], list[str]],
) -> tuple[int, str]:
    """Return the index of the table's first line, and its delimiter. The first of `delimiters` wins a tie."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    splits = [
        (index, delimiter, cells)
        for index in filled
        for delimiter in dict.fromkeys(delimiters)
        if len(cells := split(lines[index], delimiter)) > 1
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

    possible = (used for index, used, _ in splits if index == first)
    return first, max(possible, key=evidence, default=delimiters[0])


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


def judge_header(rows: GridReader, names: Collection[str]) -> tuple[bool, bool]:
    """Return whether the first row is no header, and whether there is doubt that it is one."""
    filled = (cells for _, cells in rows() if any(map(str.strip, cells)))
    first = next(filled, [])
    if count_names(first, names) >= min(2, len(first)):
        return False, not count_names(first, names)
    # A label recurs further down its column; a column's name does not.
    recurring = next(filter(None, (_shared(first, cells) for cells in filled)), set())
    headless = bool(recurring) and not count_names(list(set(first) - recurring), SURE_NAMES)
    return headless, bool(recurring) or not count_names(first, names)


def rows_above(above: list[GridRow], rows: GridReader) -> list[GridRow]:
    """Return what stands above the header and is no title: it fills the columns, and a label recurs."""
    filled = (cells for _, cells in filter(is_filled, rows()))
    header = next(filled, [])
    named = max(2, sum(map(bool, header)))
    fitting = [row for row in above if len(row[1]) == len(header) and 2 * sum(map(bool, row[1])) > named]
    seen = Counter(value for _, cells in fitting for value in enumerate(cells) if value[1].strip())
    recurs = seen and (max(seen.values()) > 1 or any(seen.keys() & enumerate(cells) for cells in filled))
    return above[above.index(fitting[0]) :] if recurs else []


def sunken_header(rows: GridReader, names: Collection[str]) -> GridRow | None:
    """Find the header that sorting has moved far down a file that seems to have none."""
    named = (row for row in rows() if count_names(row[1], names) > 1 or count_names(row[1], SURE_NAMES))
    header = next(named, None)
    return None if header is None or any(_shared(header[1], cells) for _, cells in rows()) else header


def has_row_numbers(rows: GridReader) -> bool:
    """Return whether the rows start with a number that has no name above it, as R writes them."""
    filled = (cells for _, cells in filter(is_filled, rows()))
    width = len(next(filled, []))
    numbered = (len(cells) == width + 1 and cells[0].isdigit() for cells in filled)
    return width > 1 and next(numbered, False) and all(numbered)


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
        fix = " If the text spills into them, put double quotes around it." if table.delimiter else ""
        notes.append(
            f"{table.name}: {table.locate(spilt)} with values in unnamed columns, which are not read.{fix}"
        )


def repeats(header: list[str], cells: list[str]) -> bool:
    """Return whether a row is the header again, as in joined files. A byte-order mark may hide its quote."""
    return cells[1:] == header[1:] and cells[0].lstrip("\ufeff").strip('"') == header[0]


def _shared(first: list[str], cells: list[str]) -> set[str]:
    same = {a for a, b in zip(first, cells, strict=False) if a.strip() and a == b}
    return set() if repeats(first, cells) else same


def holds_rows(cells: list[str], delimiter: str) -> bool:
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
