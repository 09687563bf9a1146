"""Reads and checks labels: classes, several labels a row, or numbers. A row without any gives None."""

import ast
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

from unhorse.data.columns import ONE_LABEL, TWO_CLASSES, how_to_skip, mark_in, names_in_column
from unhorse.data.examples import LabelSet, Quantity
from unhorse.data.limits import CLASSES
from unhorse.data.readers.memory import as_python
from unhorse.data.readers.tables import Table
from unhorse.errors import UnhorseError
from unhorse.registry import CLASSIFICATION, MULTI_LABEL, REGRESSION
from unhorse.text.texts import folded, well_formed

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
_SEPARATOR = re.compile(r"\s*[,;|]\s*")
_FEW_CLASSES = 10
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)? ?%?")
_RARE = 0.02
_LARGEST = 1e30
_WRITTEN_LIST = re.compile(r"\[.*\]|\{.*\}|\(.*\)", re.DOTALL)
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_WITH_POINT = re.compile(r"[-+]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"(?<=\d)['’ ](?=\d{3}(?!\d))")


def labels_and_task(table: Table, columns: list[int], task: str | None) -> tuple[Sequence[str | None], str]:
    """Return each row's label and the task. Without a `task`, a row with several makes it multi-label."""
    if task == REGRESSION:
        if len(columns) > 1:
            raise UnhorseError(
                "`--task regression` predicts one number. Give one column as `--label-column`."
            )
        return quantities(table, columns[0], "`--task regression`"), REGRESSION
    if task == MULTI_LABEL:
        return label_sets(table, columns), MULTI_LABEL
    if task == CLASSIFICATION or not _holds_several(table, columns):
        return _classes(table, columns), CLASSIFICATION
    labels = label_sets(table, columns)
    several = [row for row, label in enumerate(labels) if label and len(label.names) > 1]
    if 0 < len(several) <= _RARE * len(labels):  # So few may be mistakes.
        table.note(
            "few_multi_label",
            f"it is read as multi-label. Only {len(several):,} of {len(labels):,} rows "
            f"{'has' if len(several) == 1 else 'have'} several labels, first in {table.places[several[0]]}. "
            "If each text has one class, mend that.",
        )
    return labels, MULTI_LABEL


def _holds_several(table: Table, columns: list[int]) -> bool:
    """Say whether some row plainly has more than one label, so that it cannot be meant as one class."""
    if len(columns) > 1:
        return any([mark_in(row[column]) for column in columns].count(True) > 1 for row in table.rows)
    cells = [cell if isinstance(cell, str) else as_python(cell) for cell in table.cells(columns[0])]
    if any(isinstance(cell, list) and len(cell) > 1 for cell in cells):
        return True
    written = {cell.strip() for cell in cells if isinstance(cell, str)} - {""}
    are_lists = all(cell[0] + cell[-1] == "[]" for cell in written)
    return are_lists and any(len(_split_labels(cell)) > 1 for cell in written)


def _classes(table: Table, columns: list[int]) -> list[str | None]:
    if len(columns) == 1:
        return [name or None for name in names_in_column(table, columns[0])]
    table.note("label_columns", "each row's label is the name of the column that holds its 1.")
    names = [unicodedata.normalize("NFC", table.columns[column].strip()) for column in columns]
    classes = []
    for row, place in zip(table.rows, table.places, strict=True):
        marks = [mark_in(row[column]) for column in columns]
        if None in marks or marks.count(True) > 1:
            odd = row[columns[marks.index(None)]] if None in marks else None
            fix = ONE_LABEL if odd is None else f"It holds {str(odd)[:40]!r}. {_other_mark(odd)}"
            raise UnhorseError(
                f"`--label-column` names more than one column, so each row needs one 1 among them and "
                f"otherwise 0. {table.name}, {place} has not. {fix}"
            )
        classes.append(names[marks.index(True)] if True in marks else None)
    return classes


def label_sets(table: Table, columns: Sequence[int]) -> list[LabelSet | None]:
    """Read one column that lists each row's labels, or a column of 0 and 1 for each label."""
    if len(columns) == 1:
        return _listed_labels(table, columns[0])
    table.note("label_columns", "each row's labels are the names of the columns in which it has a 1.")
    # Where rows say 0, one that says nothing at all was never labelled.
    has_zeros = any(
        mark_in(row[at]) is False and not _is_missing(row[at]) for row in table.rows for at in columns
    )
    labels: list[LabelSet | None] = []
    for number, row in enumerate(table.rows):
        is_unlabelled = has_zeros and all(_is_missing(row[column]) for column in columns)
        labels.append(None if is_unlabelled else _marked_labels(table, number, columns))
    return labels


def _marked_labels(table: Table, row: int, columns: Sequence[int]) -> LabelSet:
    marks = {column: mark_in(table.rows[row][column]) for column in columns}
    for column, mark in marks.items():
        if mark is None:
            fix = _other_mark(table.rows[row][column])
            raise _refusal(
                table, row, column, f"With a column for each label, every cell must be 0 or 1. {fix}"
            )
    return LabelSet(_label_name(table.columns[column]) for column, mark in marks.items() if mark)


def _other_mark(cell: object) -> str:
    """Say what to do about a cell that should be 0 or 1."""
    return TWO_CLASSES if re.fullmatch(r"0?[.,]\d+", str(cell).strip()) else how_to_skip(cell)


def _listed_labels(table: Table, column: int) -> list[LabelSet | None]:
    name, cells = table.columns[column], list(map(as_python, table.cells(column)))
    rows = [
        _labels_in(cell, f"{table.name}, {place}") for cell, place in zip(cells, table.places, strict=True)
    ]
    if _are_indicators([row for row in rows if row]):
        table.note(
            "label_vectors",
            f"column {name!r} has a 0 or 1 for each label, so the labels go by their places, from 0.",
        )
        rows = [[str(at) for at, mark in enumerate(row) if mark == "1"] if row else None for row in rows]
    elif blank := sum(isinstance(cell, str) and not cell.strip() for cell in cells):
        table.note(
            "blank_labels",
            f"rows with an empty cell in {name!r}, which count as having no label: "
            f"{blank:,}. Remove any that were never labelled.",
        )
    if not any(rows):
        raise UnhorseError(f"{table.name}: no row has a label in {name!r}. Check `--label-column`.")
    return [None if row is None else LabelSet(row) for row in rows]


def _are_indicators(rows: list[list[str]]) -> bool:
    """Return whether the lists are vectors of 0 and 1. A list of labels would repeat none."""
    has_repeats = any(len(set(row)) < len(row) for row in rows)
    return has_repeats and len(set(map(len, rows))) == 1 and all(set(row) <= {"0", "1"} for row in rows)


def _labels_in(cell: Any, where: str) -> list[str] | None:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return None
    if isinstance(cell, str):
        cell = _split_labels(cell)
    items = list(map(as_python, cell)) if isinstance(cell, list) else [cell]
    if any(isinstance(item, Iterable) and not isinstance(item, str) for item in items):
        raise UnhorseError(f"{where}: the labels must be a list of names or numbers, such as [a, b].")
    return list(filter(None, (_label_name(item) for item in items if item is not None)))


def _split_labels(cell: str) -> list[Any]:
    """Split `a, b`, `a;b` or `a|b`, or a list as Python, JSON, NumPy or a database writes it."""
    inner = cell.strip()
    if inner == LabelSet(()):
        return []
    if not _WRITTEN_LIST.fullmatch(inner):
        return _SEPARATOR.split(inner)
    inner = inner[1:-1]
    if (quoted := _QUOTED.findall(inner)) and not _QUOTED.sub("", inner).strip(", \t\r\n"):
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(item) for item in quoted]
    if re.fullmatch(r"[\d.\s]+", inner):
        return inner.split()
    return [item.strip().strip("'\"") for item in _SEPARATOR.split(inner)]


def _label_name(item: object) -> str:
    """Write one of several labels in one way, so that true, 1 and 1.0 agree."""
    name = {"true": "1", "false": "0"}.get(str(item).lower(), str(item)).strip()
    return unicodedata.normalize("NFC", re.sub(r"^(-?\d+)\.0*$", r"\1", well_formed(name)))


def quantities(table: Table, column: int, flag: str) -> list[Quantity | None]:
    """Read a column of numbers, for `flag`. The whole column decides whether a comma marks decimals."""
    written = {
        row: _THOUSANDS.sub("", unicodedata.normalize("NFKC", cell).replace("−", "-"))
        for row, cell in enumerate(names_in_column(table, column))
        if not _is_missing(cell)
    }
    against_point = [row for row, cell in written.items() if not _WITH_POINT.fullmatch(cell)]
    against_comma = [row for row, cell in written.items() if not _WITH_COMMA.fullmatch(cell)]
    if against_point and against_comma:
        fix = (
            f"{flag} needs a plain number in every row, all written alike. Mend it, or name "
            "another `--label-column`."
        )
        raise _refusal(table, max(against_point[0], against_comma[0]), column, fix)
    commas = [row for row, cell in written.items() if "," in cell]
    if commas and not against_point and not against_comma:
        fix = "Its comma may mark decimals or thousands. Write the numbers without commas."
        raise _refusal(table, commas[0], column, fix)
    signs = str.maketrans({".": None, ",": "."} if against_point else {",": None})
    values = {row: float(cell.translate(signs)) for row, cell in written.items()}
    if huge := [row for row, value in values.items() if abs(value) > _LARGEST]:
        raise _refusal(table, huge[0], column, "That is too large to train on. Rescale the column.")
    return [Quantity(values[row]) if row in values else None for row in range(len(table.rows))]


def _is_missing(cell: object) -> bool:
    return cell is None or str(cell).strip().casefold() in MISSING


def _refusal(table: Table, row: int, column: int, fix: str) -> UnhorseError:
    return UnhorseError(
        f"{table.locate_cell(row, column)} holds {str(table.rows[row][column])[:40]!r}. {fix}"
    )


def check_names(name: str, labels: Collection[str]) -> None:
    """Refuse too many labels, and two that differ only in their spelling."""
    if len(labels) > CLASSES:
        raise UnhorseError(
            f"{name} has {len(labels):,} different labels, past the limit of {CLASSES:,}. "
            f"Check `--label-column`. {TWO_CLASSES if _are_quantities(set(labels)) else ''}".strip()
        )
    seen: dict[str, str] = {}
    for label in sorted(labels):
        visible = "".join(sign for sign in folded(label) if unicodedata.category(sign) != "Cf")
        twin = seen.setdefault(re.sub(r"^(-?\d+)\.0+$", r"\1", visible.rstrip(".") or label), label)
        if twin != label:
            raise UnhorseError(
                f"{name} has the labels {twin!r} and {label!r}. If they are one class, spell them alike; "
                "if they are two, rename one."
            )


def reads_as_several(label: str, classes: Collection[str]) -> bool:
    """Say whether a label lists other classes, as `a, b` does."""
    parts = _SEPARATOR.split(label)
    return len(parts) > 1 and all(part in classes for part in parts)


def check_classes(table: Table, classes: set[str]) -> None:
    """Refuse classes that are surely several labels, and note those that may be no classes."""
    parts = {label: _SEPARATOR.split(label) for label in sorted(classes)}
    are_lists = all(label.startswith("[") for label in classes)
    for label in parts:
        if reads_as_several(label, classes) or (are_lists and re.fullmatch(r"\[.*[, ].*\]", label)):
            raise UnhorseError(
                f"{table.name} has the label {label[:80]!r}, which reads as several. {ONE_LABEL} If the "
                "combination is a class of its own, give it a name."
            )
    uses = Counter(part for own in parts.values() for part in set(own))
    sharing = [label for label, own in parts.items() if len(own) > 1 and any(uses[part] > 1 for part in own)]
    if sharing:
        fix = ONE_LABEL.replace("`", "")
        table.note("combined_labels", f"a label such as {sharing[0][:80]!r} is taken as one class. {fix}")
    if _are_quantities(classes):
        table.note(
            "numbers_as_classes",
            f"the labels look like numbers, such as scores, but are taken as {len(classes):,} classes "
            "with no order, so a near miss counts as wrong. --task regression predicts the number, and "
            "--label-threshold 0.5 cuts it into two classes at that value.",
        )


def _are_quantities(labels: set[str]) -> bool:
    """Return whether the labels are numbers, and unlike class ids: some have fractions, or many have gaps."""
    if len(labels) < 3 or not all(map(_NUMBER.fullmatch, labels)):
        return False
    values = [float(label.rstrip("% ").replace(",", ".")) for label in labels]
    gaps = max(values) - min(values) >= len(values)
    return not all(map(float.is_integer, values)) or (gaps and len(values) > _FEW_CLASSES)
