"""Readers of files with cells in rows: CSV, TSV, and Excel and OpenDocument workbooks."""

import csv
from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from unhorse.data.readers import guessing, limits
from unhorse.data.readers.guessing import GridRow, count_names, is_filled, to_table
from unhorse.data.readers.opening import lines_in, seekable, suffix_of
from unhorse.data.readers.tables import OpenTable
from unhorse.errors import UnhorseError


def read_delimited(path: Path, encoding: str, names: Collection[str], *, keep_blank: bool) -> OpenTable:
    csv.field_size_limit(max(csv.field_size_limit(), limits.BYTES - 1))
    lines = partial(lines_in, path, encoding, newline="")
    top = list(islice(lines(), guessing.LINES_ABOVE_HEADER))
    start, delimiter = guessing.find_csv_header(top, names, "," if suffix_of(path) == ".csv" else "\t")

    def quoted() -> Iterator[GridRow]:
        body, line = islice(lines(), start, None), start + 1
        reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                yield f"line {line}", cells
                line = start + reader.line_num + 1
        except csv.Error as error:
            raise UnhorseError(
                f"{path}, line {line} has a stray or unclosed quote ({error}). Inside a quoted text, "
                'write each quote twice: "a ""good"" film".'
            ) from error

    def literal() -> Iterator[GridRow]:
        for number, line in islice(enumerate(lines(), 1), start, None):
            yield f"line {number}", line.rstrip("\r\n").split("\t")

    rows = literal if delimiter == "\t" and guessing.quotes_are_text(quoted, literal) else quoted
    titled = any(line.strip() for line in top[:start])
    return to_table(str(path), rows, names, delimiter, titled=titled, keep_blank=keep_blank)


def read_workbook(path: Path, names: Collection[str], *, keep_blank: bool) -> OpenTable:
    sheets = {name: rows for name, rows in _sheets(path).items() if any(map(is_filled, rows))}
    headers = {name: guessing.find_sheet_header(rows, names) for name, rows in sheets.items()}
    chosen = [name for name, at in headers.items() if count_names(sheets[name][at][1], names)] or list(sheets)
    if len(chosen) > 1:
        raise UnhorseError(
            f"{path} has tables on the sheets {', '.join(map(repr, chosen))}. "
            "Save the one to read as a file of its own."
        )
    if not chosen:
        return OpenTable(str(path), [], iter([]))
    rows, start = sheets[chosen[0]], headers[chosen[0]]
    titled = any(map(is_filled, rows[:start]))
    table = to_table(str(path), lambda: iter(rows[start:]), names, "", titled=titled, keep_blank=keep_blank)
    if len(sheets) > 1:
        table.notes.append(f"{path}: of its {len(sheets)} sheets, only {chosen[0]!r} was read.")
    return table


def _sheets(path: Path) -> dict[str, list[GridRow]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(seekable(path)) as book:
            grids = {
                name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
                for name in book.sheet_names
            }
    except (CalamineError, OSError) as error:
        raise UnhorseError(
            f"{path} cannot be read as a workbook ({error}). Save it again, without a password, or as CSV."
        ) from error
    return {
        name: [(f"row {number}", [_shown(cell) for cell in cells]) for number, cells in enumerate(grid, 1)]
        for name, grid in grids.items()
    }


def _shown(cell: object) -> str:
    """Write a cell as a spreadsheet would in a CSV file. A workbook stores every number as a float."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:  # It may be an id.
        return str(int(cell))
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
