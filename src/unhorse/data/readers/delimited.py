"""The reader of CSV, TSV and other files with a delimiter between the fields of each line."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec, module_from_spec
from itertools import islice
from pathlib import Path
from typing import Any

from unhorse.data.readers import guessing, limits
from unhorse.data.readers.columns import named_text
from unhorse.data.readers.grids import to_table
from unhorse.data.readers.guessing import GridReader, GridRow, count_names, is_filled
from unhorse.data.readers.layout import Layout
from unhorse.data.readers.opening import lines_in, suffix_of
from unhorse.data.readers.tables import OpenTable, located
from unhorse.errors import UnhorseError

_PROMISED = {".csv": ",", ".tsv": "\t"}
_STAND_IN = "\ud800"  # csv splits at one character. No decoded text holds this one.


def _private_csv() -> Any:
    """Load a second instance of csv's parser, since its limit on a field is shared by all who import it."""
    spec = find_spec("_csv")
    assert spec is not None and spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(limits.LINE)
    return module


_csv = _private_csv()


def read_delimited(path: Path, layout: Layout, *, keep_blank: bool) -> OpenTable:
    lines = partial(lines_in, path, layout.encoding, newline="")
    top = list(islice(lines(), guessing.LINES_ABOVE_HEADER))
    quote = '"' if layout.quote is None else layout.quote
    promised = _PROMISED.get(suffix_of(path))
    start, delimiter = guessing.find_csv_header(
        top,
        layout.names,
        [layout.delimiter] if layout.delimiter else [promised or "\t", *guessing.DELIMITERS],
        lambda line, delimiter: next(_rows(path, [line], 1, delimiter, quote, strict=False))[1],
    )

    def body(quote: str) -> Iterator[GridRow]:
        return _rows(path, islice(lines(), start, None), start + 1, delimiter, quote, strict=True)

    maybe_literal = layout.quote is None and delimiter == "\t"
    if maybe_literal and guessing.quotes_are_text(partial(body, quote), partial(body, "")):
        quote = ""
    rows: GridReader = partial(body, quote)
    above = list(_rows(path, top[:start], 1, delimiter, quote, strict=False))
    notes = layout.idle_notes(path, "delimiter", "quote")
    if layout.quote == "":
        above, rows = _rejoined(path, above, rows, delimiter, layout, notes)
    table = to_table(str(path), above, rows, layout, delimiter, keep_blank=keep_blank)
    confirmed = delimiter == promised and count_names(table.columns, layout.names)
    if layout.delimiter is None and len(table.columns) > 1 and not confirmed:
        notes.append(f"{path}: its lines were split at {delimiter!r}. If that is wrong, give --delimiter.")
    first = next(filter(is_filled, rows()), ("", []))[1]
    if layout.quote is None and len(first) > 1 and _are_in_single_quotes(first):
        notes.append(f"{path}: its single quotes were read as text. If they are quotes, give --quote single.")
    table.notes.extend(notes)
    hint = f"Its lines were split at {delimiter!r}; `--delimiter` names another separator."
    return replace(table, hint=f"{table.hint} {hint}".strip())


def _are_in_single_quotes(cells: list[str]) -> bool:
    """Return whether some cells have single quotes around them, and all the others are numbers."""
    words = [cell for cell in cells if any(map(str.isalpha, cell))]
    return bool(words) and all(cell[0] == cell[-1] == "'" for cell in words)


def _rows(
    path: Path, lines: Iterable[str], first: int, delimiter: str, quote: str, *, strict: bool
) -> Iterator[GridRow]:
    """Split the lines, of which the first has the number `first`, into rows."""
    if not quote:
        for number, line in enumerate(lines, first):
            yield f"line {number}", line.rstrip("\r\n").split(delimiter)
        return
    escape = quote[:-1] or None
    if escape:  # csv would drop a backslash that escapes nothing, as in a path.
        lone = re.compile(rf"(\\[{re.escape(quote + delimiter)}\r\n])|\\")
        lines = (lone.sub(lambda found: found[1] or "\\\\", line) for line in lines)
    if long := len(delimiter) > 1:
        lines = (line.replace(delimiter, _STAND_IN) for line in lines)
    signs = {"delimiter": _STAND_IN if long else delimiter, "quotechar": quote[-1], "escapechar": escape}
    reader, number = _csv.reader(lines, skipinitialspace=True, strict=strict, **signs), first
    try:
        for cells in reader:
            yield f"line {number}", [cell.replace(_STAND_IN, delimiter) for cell in cells] if long else cells
            number = first + reader.line_num
    except _csv.Error as error:
        raise UnhorseError(
            f"{path}, line {number} has a stray or unclosed quote ({error}). If its texts are not quoted, "
            'give `--quote none`. For \\" inside a quoted text give `--quote backslash`. For texts in '
            "single quotes give `--quote single`, or `--quote single-backslash` if they hold \\'. "
            f"If {delimiter!r} is not the separator, give `--delimiter`."
        ) from error


def _rejoined(
    path: Path, above: list[GridRow], rows: GridReader, delimiter: str, layout: Layout, notes: list[str]
) -> tuple[list[GridRow], GridReader]:
    """Give a row's spare fields back to its text. Where nothing is quoted, a text may hold the delimiter."""
    _, header = next(filter(is_filled, rows()), ("", []))
    if (text := named_text(header, layout.texts)) is None:
        widths = {len(row[1]) for row in rows() if is_filled(row)}
        width, last = min(widths, default=0), max(map(int, filter(str.isdecimal, layout.chosen)), default=0)
        # Even the shortest text may hold the delimiter, so one that follows the label gets the whole rest.
        if len(widths) > 1 and str(last) in layout.texts and len(layout.chosen) > len(layout.texts):
            width = min(width, last)
        header = [str(number + 1) for number in range(width)]
        text = named_text(header, layout.texts)
    if text is None:
        return above, rows

    def spare(cells: list[str]) -> int:
        return len(cells) - len(header) if any(cells[len(header) :]) else 0

    def joined(row: GridRow) -> GridRow:
        place, cells = row
        end = text + 1 + spare(cells)
        return (
            (place, [*cells[:text], delimiter.join(cells[text:end]), *cells[end:]]) if spare(cells) else row
        )

    if places := [place for place, cells in rows() if spare(cells)]:
        notes.append(f"{path}: in {located(places)} each spare {delimiter!r} was read as part of the text.")
    return list(map(joined, above)), lambda: map(joined, rows())
