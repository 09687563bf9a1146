"""Rows as files for other programs."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence

from unhorse.data.readers.json_files import as_json
from unhorse.data.readers.tables import Table
from unhorse.results import Prediction

PREDICTION_SUFFIXES = (".csv", ".tsv", ".jsonl")
BYTE_ORDER_MARK = "\ufeff"  # Without it, Excel does not read UTF-8.


def delimited(rows: Iterable[Iterable[object]], delimiter: str = ",") -> str:
    """Write rows so that they are safe to open in a spreadsheet."""
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([_inert(_as_text(cell)) for cell in row] for row in rows)
    return file.getvalue()


def predicted_rows(suffix: str, table: Table, predictions: Sequence[Prediction], *, header: bool) -> str:
    """Write the user's own columns, and then those of each prediction."""
    added = list(predictions[0].cells() if predictions else Prediction.model_fields)
    columns = [*table.columns, *_renamed(added, taken={name.casefold() for name in table.columns})]
    rows = [[*row, *one.cells().values()] for row, one in zip(table.rows, predictions, strict=True)]
    if suffix == ".jsonl":
        # An object cannot have one key twice.
        keys = [f"{name}_{at + 1}" if name in columns[:at] else name for at, name in enumerate(columns)]
        objects = (as_json(dict(zip(keys, row, strict=True))) for row in rows)
        return "".join(json.dumps(one, default=str) + "\n" for one in objects)
    # Whoever saves with semicolons has a spreadsheet that splits at them.
    separator = ";" if table.delimiter == ";" else ","
    text = delimited([columns, *rows] if header else rows, "\t" if suffix == ".tsv" else separator)
    mark = BYTE_ORDER_MARK if header and suffix == ".csv" else ""
    return mark + re.sub("[\ud800-\udfff]", "\ufffd", text)


def _renamed(names: list[str], taken: set[str]) -> list[str]:
    """Prefix the names until none is taken. A label's own column keeps a free name, for `verdict`."""
    while taken.intersection(map(str.casefold, names)):
        kept = {name for name in names if name.startswith("p_") and name.casefold() not in taken}
        names = [name if name in kept else f"predicted_{name}" for name in names]
    return names


def _as_text(cell: object) -> str:
    if isinstance(cell, list | dict):
        return json.dumps(as_json(cell), ensure_ascii=False, default=str)
    return "" if cell is None else str(cell)


def _inert(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula. Plain numbers need none."""
    formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(
        r"[+-][0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?", cell
    )
    return "'" + cell if formula else cell
