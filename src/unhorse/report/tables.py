"""The table block."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Cell(NamedTuple):
    """A table's text, with what the page adds: a note below it, a bar for a share, or an arm's colour."""

    text: str
    note: str = ""
    share: float | None = None
    colour: str = ""
    strong: bool = False


Row = list[Cell | str]
Columns = Mapping[str, Mapping[str, Cell | str]]
"""Each column by its title, as its cells by the keys of their rows."""


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    text_columns: int = 1
    """The number of columns that are aligned left. The rest hold figures."""
    detail: bool = False

    def cells(self) -> Iterator[list[Cell]]:
        """Yield each row with a cell for every header."""
        for row in self.rows:
            given = [Cell(cell) if isinstance(cell, str) else cell for cell in row]
            yield given + [Cell("")] * (len(self.headers) - len(row))


def table_of_columns(
    corner: str, names: Mapping[str, Cell | str], columns: Columns, *, detail: bool = False
) -> Table:
    """Make a table whose rows begin with their `names`. Empty columns and empty rows are left out."""
    filled = {title: column for title, column in columns.items() if column}
    rows = [
        [name, *(column.get(key, "") for column in filled.values())]
        for key, name in names.items()
        if any(key in column for column in filled.values())
    ]
    return Table([corner, *filled], rows, detail=detail)
