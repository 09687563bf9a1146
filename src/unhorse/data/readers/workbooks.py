"""Excel and OpenDocument workbooks."""

from collections.abc import Collection
from pathlib import Path

from unhorse.data.readers.columns import SURE_NAMES
from unhorse.data.readers.grids import LINES_ABOVE_HEADER, Row, framed, is_filled, known
from unhorse.data.readers.opening import seekable
from unhorse.data.readers.tables import OpenTable
from unhorse.errors import UnhorseError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_workbook(path: Path, names: Collection[str], *, keep_blank: bool) -> OpenTable:
    sheets = {name: rows for name, rows in _sheets(path).items() if any(map(is_filled, rows))}
    headers = {name: _header(rows, names) for name, rows in sheets.items()}
    tables = [name for name, rows in sheets.items() if known(rows[headers[name]][1], names)] or list(sheets)
    if len(tables) > 1:
        raise UnhorseError(
            f"{path} has tables on the sheets {', '.join(map(repr, tables))}. "
            "Save the one to read as a file of its own."
        )
    if not tables:
        return OpenTable(str(path), [], iter([]))
    rows, start = sheets[tables[0]], headers[tables[0]]
    table = framed(
        str(path),
        lambda: iter(rows[start:]),
        names,
        titled=any(map(is_filled, rows[:start])),
        keep_blank=keep_blank,
    )
    if len(sheets) > 1:
        table.notes.append(f"{path}: of its {len(sheets)} sheets, only {tables[0]!r} was read.")
    return table


def _sheets(path: Path) -> dict[str, list[Row]]:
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
    """As a spreadsheet would put it in a CSV file. It keeps every number as a float."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:  # It may be an id.
        return str(int(cell))
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def _header(rows: list[Row], names: Collection[str]) -> int:
    """The first row with two known names, or else the first that is more than a title."""
    top = [at for at, row in enumerate(rows) if is_filled(row)][:LINES_ABOVE_HEADER]
    for at in top:
        if known(rows[at][1], names) > 1:
            return at
    if len(top) > 1 and not known(rows[top[0]][1], names) and known(rows[top[1]][1], SURE_NAMES):
        return top[1]
    wide = (at for at in top if sum(map(bool, rows[at][1])) > 1 or known(rows[at][1], names))
    return next(wide, top[0])
