"""Rows such as Total, which a spreadsheet has under a column of numbers."""

import re
from collections.abc import Collection
from dataclasses import replace

from unhorse.data.readers.tables import Table

_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|sum|summe|gesamt|mean|average|avg|overall|accuracy|count)( \w+)?:?", re.IGNORECASE
)


def without_summaries(table: Table, texts: Collection[int]) -> Table:
    """Leave out the last rows while such a word heads them. `texts` are the columns that hold texts."""
    end = len(table.rows)
    while end > 1 and (word := _summary_word(table, end - 1, texts)):
        end -= 1
        table.note("summary_row", f"{table.places[end]} is a {word!r} row, and was not read as data.")
    return replace(table, rows=table.rows[:end], places=table.places[:end])


def _summary_word(table: Table, row: int, texts: Collection[int]) -> str | None:
    cells = ["" if cell is None else str(cell).strip() for cell in table.rows[row]]
    first = next((at for at, cell in enumerate(cells) if cell), 0)
    if not _SUMMARY.fullmatch(cells[first]):
        return None
    above = [{str(cell).strip() for cell in table.cells(at)[:row]} for at in range(len(cells))]
    if any(cells[first] in column for column in above):
        return None  # It is a class, as "average" may be.
    is_like_others = all(cells) and any(cell in column for cell, column in zip(cells, above, strict=True))
    return None if first in texts and is_like_others else cells[first]
