"""The reader of Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from unhorse.data import limits
from unhorse.data.readers.grids import Row, is_filled, table_start, to_table
from unhorse.data.readers.layout import Layout, count_names, plain_name
from unhorse.data.readers.opening import seekable
from unhorse.data.readers.tables import Table, quoted
from unhorse.errors import UnhorseError

_LONGEST_GAP = 1000  # More empty rows than these lie between the table and a stray cell, and are left out.
_NEAR_COLUMNS = 50  # An empty column beyond these is left out too.
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s(?:[^<>]*?\s)?r=["']([A-Z]{1,3})(\d{1,9})\b[^<>]*(?<!/)>""")


def read_workbook(path: Path, layout: Layout) -> Table:
    sheets, hidden = _sheets(path, layout)
    starts = {name: table_start(rows, layout.names) for name, rows in sheets.items()}
    with_header = [name for name, rows in sheets.items() if count_names(rows[starts[name]][1], layout.names)]
    tables = with_header or list(sheets)
    if len(tables) > 1:
        raise UnhorseError(f"{path} has tables on the sheets {quoted(tables)}. {layout.ask_for('sheet')}")
    if hidden and not tables:
        raise UnhorseError(f"{path} is empty but for the hidden {quoted(hidden)}. {layout.ask_for('sheet')}")
    if not tables:
        return Table(str(path), [], iter([]))
    (name,) = tables
    rows, start = sheets[name], starts[name]
    table = to_table(str(path), rows[:start], lambda: iter(rows[start:]), layout)
    if (count := len(sheets) + len(hidden)) > 1:
        choice = f"its {count} sheets, only {name!r} was read."
        table.note("one_sheet", f"of {choice} --sheet names another, even a hidden one.")
        table = replace(table, hint=f"{table.hint} Of {choice} `--sheet` names another.".strip())
    return replace(table, flags_used=["sheet"])


def _sheets(path: Path, layout: Layout) -> tuple[dict[str, list[Row]], list[str]]:
    """Read the wanted sheet, or the visible ones that are not empty. Name those passed over as hidden."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        _check_extent(path)
        with CalamineWorkbook.from_object(seekable(path)) as book:
            if layout.sheet is None:
                names = [one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
                hidden = [name for name in book.sheet_names if name not in names]
            else:
                names, hidden = [_sheet_named(path, layout.sheet, book.sheet_names, layout)], []
            sheets = {name: _rows(book.get_sheet_by_name(name)) for name in names}
    except (CalamineError, OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UnhorseError(
            f"{path} cannot be read as a workbook ({error}). Save it again, without a password, or as CSV."
        ) from error
    return {name: rows for name, rows in sheets.items() if any(map(is_filled, rows))}, hidden


def _check_extent(path: Path) -> None:
    """Refuse an .xlsx file that reaches too far. calamine takes memory for every cell up to the last."""
    if not zipfile.is_zipfile(seekable(path)):
        return
    with zipfile.ZipFile(seekable(path)) as book:
        limits.check_size(str(path), sum(part.file_size for part in book.infolist()))
        for part in book.namelist():
            if "worksheets/" in part.lower() and (cells := _FILLED_CELL.findall(book.read(part))):
                column = max({letters for letters, _ in cells}, key=_column_number)
                row = max(int(digits) for _, digits in cells)
                if row * _column_number(column) > limits.CELLS:
                    raise UnhorseError(
                        f"{path} has a sheet that reaches column {column.decode()} and row {row}, past the "
                        f"limit of {limits.CELLS:,} cells. Clear any stray cell there, or save it as CSV."
                    )


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _sheet_named(path: Path, wanted: str, names: list[str], layout: Layout) -> str:
    if not (alike := [name for name in names if plain_name(name) == plain_name(wanted)]):
        raise UnhorseError(
            f"{path} has no sheet {wanted!r}. Its sheets are {quoted(names)}. {layout.ask_for('sheet')}"
        )
    return wanted if wanted in alike else alike[0]


def _rows(sheet: Any) -> list[Row]:
    if sheet.start is None:
        return []
    margin = [""] * sheet.start[1]
    filled = {
        at: margin + cells for at, cells in enumerate(sheet.iter_rows(), 1) if cells.count("") < len(cells)
    }
    columns = enumerate(zip(*filled.values(), strict=True))
    kept = [at for at, cells in columns if at < _NEAR_COLUMNS or cells.count("") < len(cells)]
    rows: list[Row] = []
    last = 0
    for number, cells in filled.items():
        if len(gap := range(last + 1, number)) <= _LONGEST_GAP:
            rows += [(f"row {empty}", [""] * len(kept)) for empty in gap]
        rows.append((f"row {number}", [_as_shown(cells[column]) for column in kept]))
        last = number
    return rows


def _as_shown(cell: object) -> str:
    """Write a cell as a spreadsheet would in a CSV file. A workbook stores every number as a float."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:  # It may be an id.
        return str(int(cell))
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
