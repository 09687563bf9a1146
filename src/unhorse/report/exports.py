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
    taken = {name.casefold() for name in table.columns}
    while taken.intersection(map(str.casefold, added)):
        # A label's own column keeps its name unless that is taken too, since `verdict` knows it by that.
        added = [
            name if name[:2] == "p_" and name.casefold() not in taken else f"predicted_{name}"
            for name in added
        ]
    columns = [*table.columns, *added]
    rows = [[*row, *guess.cells().values()] for row, guess in zip(table.rows, predictions, strict=True)]
    if suffix != ".jsonl":
        # Whoever saves with semicolons has a spreadsheet that splits at them.
        delimiter = "\t" if suffix == ".tsv" else ";" if table.delimiter == ";" else ","
        text = delimited([columns, *rows] if header else rows, delimiter)
        mark = BYTE_ORDER_MARK if header and suffix == ".csv" else ""
        return mark + re.sub("[\ud800-\udfff]", "\ufffd", text)
    # An object cannot have one key twice.
    keys = [name if name not in columns[:at] else f"{name}_{at + 1}" for at, name in enumerate(columns)]
    return "".join(json.dumps(as_json(dict(zip(keys, row, strict=True))), default=str) + "\n" for row in rows)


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
