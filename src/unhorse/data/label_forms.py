"""Reads label columns as several labels a row, or as numbers. A row without any answer gives None."""

import ast
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from unhorse.data.examples import LabelSet, Quantity, names_in
from unhorse.data.readers import columns
from unhorse.data.readers.tables import Table
from unhorse.errors import UnhorseError
from unhorse.text.texts import well_formed

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_RARE = 0.02
_WRITTEN_LIST = re.compile(r"\[.*\]|\{.*\}|\(.*\)", re.DOTALL)
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_WITH_POINT = re.compile(r"[-+]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"(?<=\d)['’ ](?=\d{3}(?!\d))")


def holds_several(table: Table, indices: Sequence[int]) -> bool:
    """Say whether some row plainly has more than one label, so that it cannot be meant as one class."""
    if len(indices) > 1:
        return any(sum(bool(columns.mark_in(row[at])) for at in indices) > 1 for row in table.rows)
    cells = [_plain(row[indices[0]]) for row in table.rows]
    if any(isinstance(cell, list) and len(cell) > 1 for cell in cells):
        return True
    written = {cell.strip() for cell in cells if isinstance(cell, str)} - {""}
    return all(cell[0] + cell[-1] == "[]" for cell in written) and any(
        len(_written_items(cell)) > 1 for cell in written
    )


def rarely_several(table: Table, labels: Sequence[str]) -> list[str]:
    """Return a note if so few rows made the data multi-label that they may be mistakes."""
    places = [place for place, label in zip(table.places, labels, strict=True) if len(names_in(label)) > 1]
    if not places or len(places) > _RARE * len(labels):
        return []
    return [
        f"{table.name} is read as multi-label. Only {len(places):,} of {len(labels):,} rows "
        f"{'has' if len(places) == 1 else 'have'} several labels, first in {places[0]}. If each text has one "
        "class, mend that."
    ]


def label_sets(table: Table, indices: Sequence[int], notes: list[str]) -> list[LabelSet | None]:
    if len(indices) > 1:
        notes.append(f"{table.name}: each row's labels are the names of the columns in which it has a 1.")
        # Where rows say 0, one that says nothing at all was never labelled.
        cells = (row[at] for row in table.rows for at in indices)
        has_zeros = any(columns.mark_in(cell) is False and not _is_missing(cell) for cell in cells)
        return [
            None
            if has_zeros and all(_is_missing(row[at]) for at in indices)
            else _marked(table, number, indices)
            for number, row in enumerate(table.rows)
        ]
    return _listed(table, indices[0], notes)


def _listed(table: Table, index: int, notes: list[str]) -> list[LabelSet | None]:
    column, cells = table.columns[index], [_plain(row[index]) for row in table.rows]
    rows = [_items(cell, f"{table.name}, {place}") for cell, place in zip(cells, table.places, strict=True)]
    filled = [row for row in rows if row]
    if filled and len({len(row) for row in filled}) == 1 and any(len(set(row)) < len(row) for row in filled):
        if {name for row in filled for name in row} <= {"0", "1"}:
            notes.append(
                f"{table.name}: column {column!r} has a 0 or 1 for each label, so the labels go by their "
                "places, from 0."
            )
            rows = [[str(at) for at, mark in enumerate(row) if mark == "1"] if row else None for row in rows]
    elif blank := sum(isinstance(cell, str) and not cell.strip() for cell in cells):
        notes.append(
            f"{table.name}: rows with an empty cell in {column!r}, which count as having no label: "
            f"{blank:,}. Remove any that were never labelled."
        )
    if not any(rows):
        raise UnhorseError(f"{table.name}: no row has a label in {column!r}. Check `--label-column`.")
    return [None if row is None else LabelSet(row) for row in rows]


def _marked(table: Table, row: int, indices: Sequence[int]) -> LabelSet:
    cells = {table.columns[at]: table.rows[row][at] for at in indices}
    for name, cell in cells.items():
        if columns.mark_in(cell) is None:
            raise UnhorseError(
                f"{table.name}, {table.places[row]}: column {name!r} holds {str(cell)[:40]!r}. With a column "
                "for each label, every cell must be 0 or 1."
            )
    return LabelSet(_tidied(name) for name, cell in cells.items() if columns.mark_in(cell))


def _plain(cell: Any) -> Any:
    """Return an array, a tensor or any other collection of labels as a list."""
    value = cell.tolist() if hasattr(cell, "tolist") else cell
    return list(value) if isinstance(value, tuple | set | frozenset) else value


def _is_missing(cell: object) -> bool:
    return cell is None or str(cell).strip().casefold() in _MISSING


def _items(cell: Any, where: str) -> list[str] | None:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return None
    items = cell if isinstance(cell, list) else _written_items(cell) if isinstance(cell, str) else [cell]
    if any(isinstance(item, Iterable) and not isinstance(item, str) for item in map(_plain, items)):
        raise UnhorseError(f"{where}: the labels must be a list of names or numbers, such as [a, b].")
    return list(filter(None, (_tidied(_plain(item)) for item in items if item is not None)))


def _written_items(cell: str) -> list[Any]:
    """Split `a, b`, `a;b` or `a|b`, or a list as Python, JSON, NumPy or a database writes it."""
    inner = cell.strip()
    if inner == LabelSet(()):
        return []
    if not _WRITTEN_LIST.fullmatch(inner):
        return re.split("[,;|]", inner)
    inner = inner[1:-1]
    if (quoted := _QUOTED.findall(inner)) and not _QUOTED.sub("", inner).strip(", \t\r\n"):
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(item) for item in quoted]
    if re.fullmatch(r"[\d.\s]+", inner):
        return inner.split()
    return [item.strip().strip("'\"") for item in re.split("[,;|]", inner)]


def _tidied(item: object) -> str:
    spelt = {"true": "1", "false": "0"}.get(str(item).lower(), str(item)).strip()
    return unicodedata.normalize("NFC", re.sub(r"^(-?\d+)\.0*$", r"\1", well_formed(spelt)))


def quantities(table: Table, indices: Sequence[int], cells: Sequence[str]) -> list[Quantity | None]:
    """Read the `cells` as numbers. The whole column decides whether a comma marks decimals."""
    if len(indices) > 1:
        raise UnhorseError("`--task regression` predicts one number. Give one column as `--label-column`.")
    spelt = {
        row: _THOUSANDS.sub("", unicodedata.normalize("NFKC", cell).replace("−", "-"))
        for row, cell in enumerate(cells)
        if not _is_missing(cell)
    }
    unfit = [
        next((row for row, cell in spelt.items() if not form.fullmatch(cell)), None)
        for form in (_WITH_POINT, _WITH_COMMA)
    ]

    def refusal(row: int, advice: str) -> UnhorseError:
        where = f"{table.name}, {table.places[row]}: column {table.columns[indices[0]]!r}"
        return UnhorseError(f"{where} holds {cells[row][:40]!r}. {advice}")

    if None not in unfit:
        raise refusal(
            max(row or 0 for row in unfit),
            "`--task regression` needs a plain number in every row, all written alike. Mend it, or name "
            "another `--label-column`.",
        )
    if not any(row is not None for row in unfit) and (commas := [row for row in spelt if "," in spelt[row]]):
        raise refusal(
            commas[0], "Its comma may mark decimals or thousands. Write the numbers without commas."
        )
    signs = str.maketrans({",": None} if unfit[0] is None else {".": None, ",": "."})
    values = {row: float(cell.translate(signs)) for row, cell in spelt.items()}
    if endless := [row for row, value in values.items() if abs(value) > 1e30]:
        raise refusal(endless[0], "That is too large to train on. Rescale the column.")
    return [Quantity(values[row]) if row in values else None for row in range(len(cells))]
