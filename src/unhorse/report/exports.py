"""Rows as files for other programs."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence

from unhorse.results import Audit

_COLUMNS = ("row", "label", "predicted", "probability", "original", "adversarial", "swaps", "queries")


def delimited(header: Sequence[str], rows: Iterable[Iterable[object]], delimiter: str = ",") -> str:
    """Safe to open in a spreadsheet."""
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows(
        [header, *([_inert(str(cell)) for cell in row] for row in rows)]
    )
    return file.getvalue()


def examples_csv(audit: Audit) -> str:
    rows = (
        (
            one.row,
            one.label,
            one.after.label,
            one.after.probability,
            one.original,
            one.adversarial,
            "; ".join(f"{one.original[edit.start : edit.end]} > {edit.word}" for edit in one.edits),
            one.queries,
        )
        for one in audit.examples
    )
    return "\ufeff" + delimited(_COLUMNS, rows)  # Without the mark, Excel does not read UTF-8.


def examples_json_lines(audit: Audit) -> str:
    return "".join(json.dumps(one.model_dump()) + "\n" for one in audit.examples)


def _inert(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula. Plain numbers need none."""
    formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-]\d+(\.\d+)?", cell)
    return "'" + cell if formula else cell
