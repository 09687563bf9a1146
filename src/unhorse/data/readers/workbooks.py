"""The reader of Excel and OpenDocument workbooks."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import IO, Any

from unhorse.data.readers import guessing, limits
from unhorse.data.readers.grids import to_table
from unhorse.data.readers.guessing import GridRow, count_names, is_filled
from unhorse.data.readers.layout import Layout
from unhorse.data.readers.opening import seekable
from unhorse.data.readers.tables import OpenTable
from unhorse.errors import UnhorseError

# Longer runs of empty rows or columns lie between the table and a stray cell, and are left out.
_EMPTY_ROWS, _EMPTY_COLUMNS = 1000, 50
_ADDRESS = re.compile(rb"""(<(?:\w+:)?(?:c|row)\s(?:[^<>]*?\s)?r=["'])([A-Z]{0,3})(\d{1,9})\b""")


def read_workbook(path: Path, layout: Layout, *, keep_blank: bool) -> OpenTable:
    sheets, hidden = _sheets(path, layout)
    headers = {name: guessing.find_sheet_header(rows, layout.names) for name, rows in sheets.items()}
    chosen = [name for name, at in headers.items() if count_names(sheets[name][at][1], layout.names)]
    chosen = chosen or list(sheets)
    if len(chosen) > 1:
        raise UnhorseError(f"{path} has tables on the sheets {_listed(chosen)}. {layout.asking_for('sheet')}")
    if hidden and not chosen:
        raise UnhorseError(
            f"{path} is empty but for the hidden {_listed(hidden)}. {layout.asking_for('sheet')}"
        )
    if not chosen:
        return OpenTable(str(path), [], iter([]))
    rows, start = sheets[chosen[0]], headers[chosen[0]]
    table = to_table(str(path), rows[:start], lambda: iter(rows[start:]), layout, "", keep_blank=keep_blank)
    table.notes.extend(layout.idle_notes(path, "sheet"))
    if len(sheets) + len(hidden) == 1:
        return table
    read = f"of its {len(sheets) + len(hidden)} sheets, only {chosen[0]!r} was read."
    table.notes.append(f"{path}: {read} --sheet names another, even a hidden one.")
    return replace(table, hint=f"{table.hint} {read.replace('of', 'Of', 1)} `--sheet` names another.".strip())


def _sheets(path: Path, layout: Layout) -> tuple[dict[str, list[GridRow]], list[str]]:
    """Read the wanted sheet, or the visible ones that are not empty. Name those passed over as hidden."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        file, numbers = _without_gaps(path)
        with CalamineWorkbook.from_object(file) as book:
            if layout.sheet is None:
                names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
                hidden = [name for name in book.sheet_names if name not in names]
            else:
                names, hidden = [_sheet_named(path, layout.sheet, book.sheet_names, layout)], []
            grids = {name: _rows(book.get_sheet_by_name(name), numbers) for name in names}
    except (CalamineError, OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UnhorseError(
            f"{path} cannot be read as a workbook ({error}). Save it again, without a password, or as CSV."
        ) from error
    return {name: rows for name, rows in grids.items() if any(map(is_filled, rows))}, hidden


def _sheet_named(path: Path, wanted: str, names: list[str], layout: Layout) -> str:
    alike = (name for name in names if name.strip().casefold() == wanted.strip().casefold())
    if (name := wanted if wanted in names else next(alike, None)) is None:
        raise UnhorseError(
            f"{path} has no sheet {wanted!r}. Its sheets are {_listed(names)}. {layout.asking_for('sheet')}"
        )
    return name


def _rows(sheet: Any, numbers: dict[int, int]) -> list[GridRow]:
    """Return the sheet's rows. `numbers` has the true number of each row that was moved up."""
    if sheet.start is None:
        return []
    margin = [""] * sheet.start[1]
    rows: list[GridRow] = []
    last = 0
    for at, cells in enumerate(sheet.iter_rows(), 1):
        if cells.count("") < len(cells):
            number, shown = numbers.get(at, at), [*margin, *map(_shown, cells)]
            if number - last <= _EMPTY_ROWS + 1:
                rows += [(f"row {empty}", [""] * len(shown)) for empty in range(last + 1, number)]
            rows.append((f"row {number}", shown))
            last = number
    return rows


def _without_gaps(path: Path) -> tuple[Path | IO[bytes], dict[int, int]]:
    """Move an .xlsx file's far-off cells closer, and return it with the true numbers of its rows.

    calamine takes memory for every cell up to the last one, which for a stray cell can be terabytes.
    """
    file = seekable(path)
    if not zipfile.is_zipfile(file):
        return file, {}
    with zipfile.ZipFile(file) as book:
        limits.check_size(str(path), sum(part.file_size for part in book.infolist()))
        sheets = [name for name in book.namelist() if re.search(r"worksheets/[^/]+\.xml$", name, re.I)]
        used_letters, used_rows = set(), set()
        for name in sheets:
            for found in _ADDRESS.finditer(book.read(name)):
                used_letters.add(found[2])
                used_rows.add(int(found[3]))
        rows = _closed_up(used_rows, _EMPTY_ROWS)
        columns = _closed_up(map(_column_number, used_letters), _EMPTY_COLUMNS)
        if all(old == new for moves in (rows, columns) for old, new in moves.items()):
            return file, {}
        letters = {old: _column_letters(columns[_column_number(old)]) for old in used_letters}

        def moved(found: re.Match[bytes]) -> bytes:
            return b"%b%b%d" % (found[1], letters[found[2]], rows[int(found[3])])

        with zipfile.ZipFile(copy := io.BytesIO(), "w") as closed:
            for name in book.namelist():
                closed.writestr(
                    name, _ADDRESS.sub(moved, book.read(name)) if name in sheets else book.read(name)
                )
    copy.seek(0)
    return copy, {new: old for old, new in rows.items()}


def _closed_up(used: Iterable[int], longest_gap: int) -> dict[int, int]:
    """Return each number's new value once the longer gaps between the numbers are closed."""
    moves, last = {0: 0}, 0
    for number in sorted(used):
        moves[number] = moves[last] + (number - last if number - last <= longest_gap + 1 else 1)
        last = number
    return moves


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _column_letters(number: int) -> bytes:
    return _column_letters((number - 1) // 26) + bytes([ord("A") + (number - 1) % 26]) if number else b""


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))


def _shown(cell: object) -> str:
    """Write a cell as a spreadsheet would in a CSV file. A workbook stores every number as a float."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:  # It may be an id.
        return str(int(cell))
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
