"""Rows as files for other programs."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence

from unhorse.audit.results import Audit
from unhorse.data.readers.json_files import as_json
from unhorse.data.readers.tables import Table
from unhorse.results import Prediction

PREDICTION_SUFFIXES = (".csv", ".tsv", ".jsonl")
_MARK = "\ufeff"  # Without it, Excel does not read UTF-8.
_COLUMNS = (
    "row",
    "label",
    "predicted",
    "probability",
    "original",
    "adversarial",
    "swaps",
    "queries",
    "threat",
)


def delimited(rows: Iterable[Iterable[object]], delimiter: str = ",") -> str:
    """Write rows so that they are safe to open in a spreadsheet."""
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([_inert(_spelt(cell)) for cell in row] for row in rows)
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
        mark = _MARK if header and suffix == ".csv" else ""
        return mark + re.sub("[\ud800-\udfff]", "\ufffd", text)
    # An object cannot have one key twice.
    keys = [name if name not in columns[:at] else f"{name}_{at + 1}" for at, name in enumerate(columns)]
    return "".join(json.dumps(as_json(dict(zip(keys, row, strict=True))), default=str) + "\n" for row in rows)


def examples_csv(audit: Audit) -> str:
    rows = (
        (
            example.row,
            example.label,
            example.after.label,
            example.after.probability,
            example.original,
            example.adversarial,
            "; ".join(f"{example.original[edit.start : edit.end]} > {edit.word}" for edit in example.edits),
            example.queries,
            example.threat,
        )
        for example in audit.examples
    )
    return _MARK + delimited([_COLUMNS, *rows])


def examples_json_lines(audit: Audit) -> str:
    return "".join(json.dumps(example.model_dump()) + "\n" for example in audit.examples)


def _spelt(cell: object) -> str:
    if isinstance(cell, list | dict):
        return json.dumps(as_json(cell), ensure_ascii=False, default=str)
    return "" if cell is None else str(cell)


def _inert(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula. Plain numbers need none."""
    formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(
        r"[+-][0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?", cell
    )
    return "'" + cell if formula else cell
