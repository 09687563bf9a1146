"""CSV and TSV files.

No dialect sniffer is used: on free text, sniffers take apostrophes for quotes and fold a ragged file into
one column, both in silence. The header decides the delimiter, and a row that does not fit is an error.
"""

import csv
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from unhorse.data.readers.columns import SURE_NAMES, plain_name
from unhorse.data.readers.grids import LINES_ABOVE_HEADER, Row, framed, known
from unhorse.data.readers.limits import BYTES
from unhorse.data.readers.opening import lines_in, suffix_of
from unhorse.data.readers.tables import OpenTable
from unhorse.errors import UnhorseError

_DELIMITERS = "\t,;|"

Lines = Callable[[], Iterator[str]]


def read_delimited(path: Path, encoding: str, names: Collection[str], *, keep_blank: bool) -> OpenTable:
    csv.field_size_limit(max(csv.field_size_limit(), BYTES - 1))
    lines = partial(lines_in, path, encoding, newline="")
    top = list(islice(lines(), LINES_ABOVE_HEADER))
    start, delimiter = _find_header(top, names, "," if suffix_of(path) == ".csv" else "\t")
    quoted, literal = partial(_quoted, path, lines, start, delimiter), partial(_literal, lines, start)
    rows = literal if delimiter == "\t" and _quotes_are_text(quoted, literal) else quoted
    titled = any(line.strip() for line in top[:start])
    return framed(str(path), rows, names, titled=titled, keep_blank=keep_blank, delimiter=delimiter)


def _find_header(lines: list[str], names: Collection[str], usual: str) -> tuple[int, str]:
    """The index of the table's first line, and its delimiter."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    splits = [
        (index, delimiter, cells)
        for index in filled
        for delimiter in usual + _DELIMITERS
        if len(cells := next(csv.reader([lines[index]], delimiter=delimiter, skipinitialspace=True))) > 1
    ]
    for index, delimiter, cells in splits:
        # A text may hold one known word. Below the first line it takes two to make a header,
        if known(cells, names) >= (1 if index == filled[0] else 2):
            return index, delimiter
    # or titles above it and rows of several cells below.
    for index, delimiter, cells in splits:
        wide = {at: found for at, used, found in splits if used == delimiter}
        above = [wide.get(at, [lines[at].strip()]) for at in filled if at < index]
        below = [at in wide for at in filled if at > index][:2]
        titled = all(not any(title[1:]) and not known(title, names) for title in above)
        set_apart = index > len(above) > 0 or any(len(title) > 1 for title in above)
        marked = (titled and known(cells, names)) or (len(above) == 1 and known(cells, SURE_NAMES))
        if (marked or (titled and set_apart and sum(map(bool, cells)) > 1)) and below and all(below):
            return index, delimiter
    first = filled[0] if filled else 0

    def evidence(delimiter: str) -> tuple[int, bool]:
        """The lines that it cuts as it does the first, and that no space follows it, as one does in prose."""
        widths = {index: len(cells) for index, used, cells in splits if used == delimiter}
        return list(widths.values()).count(widths[first]), f"{delimiter} " not in lines[first]

    return first, max((used for index, used, _ in splits if index == first), key=evidence, default=usual)


def is_header(line: str, names: Collection[str]) -> bool:
    """In a file that may as well be prose."""
    return plain_name(line) == "text" or any(
        known([cell.strip('"') for cell in line.split(delimiter)], names)
        for delimiter in _DELIMITERS
        if delimiter in line and f"{delimiter} " not in line
    )


class _StrayQuoteError(UnhorseError):
    pass


def _quoted(path: Path, lines: Lines, start: int, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(islice(lines(), start, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield f"line {line}", cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise _StrayQuoteError(
            f"{path}, line {line} has a stray or unclosed quote ({error}). Inside a quoted text, "
            'write each quote twice: "a ""good"" film".'
        ) from error


def _literal(lines: Lines, start: int) -> Iterator[Row]:
    for number, line in islice(enumerate(lines(), 1), start, None):
        yield f"line {number}", line.rstrip("\r\n").split("\t")


def _quotes_are_text(quoted: Callable[[], Iterator[Row]], literal: Callable[[], Iterator[Row]]) -> bool:
    """In most tab-separated files a quote is just a character, but pandas and Excel quote as in CSV."""
    if len({len(cells) for _, cells in literal() if any(cells)}) != 1:
        return False
    try:
        # Lines that are whole rows by themselves were merged by quotes that only happened to pair up.
        return sum(1 for _ in quoted()) < sum(1 for _ in literal())
    except _StrayQuoteError:
        return True
