"""A table's text and label columns, guessed when obvious and asked for otherwise, and their cells."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

from unhorse.data import limits
from unhorse.data.class_names import class_name
from unhorse.data.readers.fields import CHAT_ROLES, hint_for
from unhorse.data.readers.layout import JOIN, named_for, plain_name
from unhorse.data.readers.memory import as_python
from unhorse.data.readers.tables import IN_MEMORY, Table, quoted
from unhorse.errors import UnhorseError, option
from unhorse.registry import MULTI_LABEL, REGRESSION
from unhorse.text.texts import Pair, well_formed

ONE_LABEL = "For several labels a text, give `--task multi-label`."
TWO_CLASSES = "To cut scores into two classes, give `--label-threshold 0.5` or another value."
_UNLABELLED = "-1"
_HEADINGS = ("subject", "title", "headline")
_SAMPLE = 200
_MARKS = {"true": "1", "false": "0", "": "0", "nan": "0"}
_SCORE_NAMES = ("score", "rating", "value", "y")
_IDENTIFIER = re.compile(r"(.*[ _])?(id|idx|index)|unnamed: \d+|")
_NUMERIC = re.compile(r"[-+−]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?")
_WORD = re.compile(r"(?<!\S)[^\W\d_]+(?!\S)")
_BY_ROWS = 'give each row an object of its own, as pandas does with orient="records".'


def text_columns(table: Table, wanted: Sequence[str]) -> list[int]:
    if wanted:
        return [column_named(table, "text", name) for name in wanted]
    if len(found := _candidates(table, "text", [])) != 1:
        raise _cannot_tell(table, {"text": found})
    _note_text_left_out(table, found[0], [])
    return found


def labelled_columns(
    table: Table,
    wanted_texts: Sequence[str],
    wanted_labels: Sequence[str],
    task: str | None,
    *,
    skipped: Collection[str] = (),
    are_scores: bool = False,
) -> tuple[list[int], list[int]]:
    """Return the text columns, and the label column or else a column of 0 and 1 for each class.

    Labels may also be one of `skipped`. If they `are_scores`, a column of numbers is looked for.
    """
    texts = [column_named(table, "text", name) for name in wanted_texts]
    labels = [column_named(table, "label", name) for name in wanted_labels]
    unknown = {}
    if not texts and len(texts := _candidates(table, "text", labels)) != 1:
        unknown["text"] = texts
    if not labels and not (labels := _guess_labels(table, texts, task, skipped, are_scores)):
        unknown["label"] = labels
    if unknown:
        raise _cannot_tell(table, unknown)
    if both := set(texts) & set(labels):
        raise UnhorseError(
            f"{table.columns[min(both)]!r} cannot be both the text and the label. "
            "Give different columns as `--text-column` and `--label-column`."
        )
    if not wanted_texts:
        _note_text_left_out(table, texts[0], labels)
    return texts, labels


def _note_text_left_out(table: Table, text: int, labels: list[int]) -> None:
    """Note another column of prose beside the one that was guessed, such as a subject beside a body."""
    for column, name in _names_besides(table, [text, *labels]).items():
        cells = [row[column] for row in table.rows[:_SAMPLE] if not _is_blank(row[column])]
        wordy = {cell for cell in cells if isinstance(cell, str) and len(_WORD.findall(cell[:200])) > 2}
        if cells and name and name != "mail" and (name in _HEADINGS or len(wordy) > max(1, len(cells) / 2)):
            both = JOIN.join(table.columns[at] for at in sorted([column, text]))
            sentence = f"column {table.columns[column]!r} is not read. To join it, give --text-column {both}."
            table.note("text_left_out", sentence)
            return


def column_named(table: Table, role: str, wanted: str) -> int:
    alike = [column for column, name in enumerate(table.columns) if plain_name(name) == plain_name(wanted)]
    matches = [column for column in alike if table.columns[column] == wanted] or alike
    if len(matches) != 1:
        fault = "several columns named" if matches else "no column"
        raise UnhorseError(
            f"{table.name} has {fault} {wanted!r}. Its columns are {quoted(table.columns)}; "
            f"as `--{role}-column`, give a name that stands there once. {hint_for(table)}".strip()
        )
    return matches[0]


def _guess_labels(
    table: Table, texts: list[int], task: str | None, skipped: Collection[str], are_scores: bool
) -> list[int]:
    """Return the one column that may hold the labels, or the columns of 0 and 1, or else none."""
    several = task == MULTI_LABEL
    if task == REGRESSION or are_scores:
        found = _numeric_columns(table, texts)
        return found if len(found) == 1 or several else []
    if len(found := _candidates(table, "label", texts)) == 1:
        return found
    # Columns that also hold -1 are taken in the end, so that the refusal of that value says how to skip it.
    for others in (skipped, [*skipped, _UNLABELLED]):
        marks = _mark_columns(table, texts, others, several=several)
        if len(marks) > 1 and set(marks) >= set(found):
            return marks
    return []


def _names_besides(table: Table, taken: Collection[int]) -> dict[int, str]:
    return {column: plain_name(name) for column, name in enumerate(table.columns) if column not in taken}


def _candidates(table: Table, role: str, taken: list[int]) -> list[int]:
    """Return the columns that fit the role by their names or, failing that, by their content."""
    free = _names_besides(table, taken)
    if (named := named_for(role, free)) or len(table.columns) == 1:
        return named
    fits = _look_like_texts if role == "text" else _look_like_labels
    filled = {column: [cell for cell in table.cells(column) if not _is_blank(cell)] for column in free}
    # A nearly empty column holds remarks, or the ends of texts that ran on.
    return [column for column, cells in filled.items() if len(cells) > len(table.rows) / 10 and fits(cells)]


def _look_like_texts(cells: list[object]) -> bool:
    """Return whether most cells are distinct, and have several words or may be in an unspaced script."""
    texts = [cell.strip() for cell in cells if isinstance(cell, str)]
    wordy = sum((" " in text or not text.isascii()) and any(map(str.isalpha, text)) for text in texts)
    return min(wordy, len(set(texts))) > len(cells) / 2


def _look_like_labels(cells: list[object]) -> bool:
    different = set(map(str, cells))
    return 2 <= len(different) <= len(cells) / 2 and not different <= CHAT_ROLES


def _numeric_columns(table: Table, taken: list[int]) -> list[int]:
    """Return the columns that may hold a regression's labels. Of several, those with a fitting name."""
    free = _names_besides(table, taken)
    numeric = {}
    for column, name in free.items():
        numbers = [cell for cell in table.cells(column) if _NUMERIC.fullmatch(str(cell).strip())]
        if len(numbers) > len(table.rows) / 2 and not _IDENTIFIER.fullmatch(name):
            numeric[column] = name
    scores = [column for column, name in numeric.items() if name in _SCORE_NAMES]
    return named_for("label", numeric) or scores or list(numeric) or named_for("label", free)


def _mark_columns(table: Table, taken: list[int], skipped: Collection[str], *, several: bool) -> list[int]:
    """Return the named columns of only 0 and 1, if each filled row has one 1 or may have `several`."""
    named = [column for column, name in _names_besides(table, taken).items() if name]
    keys = set(map(label_key, skipped))
    marks = [
        column
        for column in named
        if all(mark_in(cell) is not None or label_key(cell) in keys for cell in table.cells(column))
    ]
    if several:  # An empty column is no label.
        return [column for column in marks if any(map(mark_in, table.cells(column)))]
    rows = ([row[column] for column in marks] for row in table.rows)
    ones = {
        list(map(mark_in, cells)).count(True)
        for cells in rows
        if not all(map(_is_blank, cells)) and None not in map(mark_in, cells)
    }
    return marks if ones == {1} else []


def mark_in(cell: object) -> bool | None:
    """Return whether the cell holds 1 and not 0, or None if it holds neither."""
    written = "" if cell is None else plain_name(str(cell))
    try:
        return {1.0: True, 0.0: False}.get(float(_MARKS.get(written, written)))
    except ValueError:
        return None


def label_key(cell: object) -> str:
    """Spell a label so that -1, -1.0, -1e0 and a spreadsheet's minus agree."""
    name = "" if cell is None else class_name(unicodedata.normalize("NFC", str(cell)).replace("−", "-"))
    with suppress(ValueError):
        return class_name(float(name.replace(",", "."))) if _NUMERIC.fullmatch(name) else name
    return name


def how_to_skip(cell: object) -> str:
    return f"To skip the rows that hold it, give {option('skip_label', label_key(cell)[:40])}."


def _is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell)


def _cannot_tell(table: Table, candidates: dict[str, list[int]]) -> UnhorseError:
    """Ask at once for every role whose column is unknown."""
    roles = " and which ".join(f"the {role}s" for role in candidates)
    flags = " and ".join(f"`--{role}-column`" for role in candidates)
    fix = f"Name {'them' if len(candidates) > 1 else 'it'} with {flags}."
    if len(candidates.get("text", ())) > 1:
        fix += " For sentence pairs, name two columns."
    if "label" in candidates and len(table.columns) > 2:
        fix += f" Where each class has a column of 0 and 1, name them all. {ONE_LABEL}"
    if "label" in candidates and _has_fractions(table):
        fix += f" {TWO_CLASSES} To predict them, give `--task regression`."
    hint = hint_for(table)
    if len(table.columns) == 1 and table.name == IN_MEMORY and not hint:
        fix = "Pass texts and labels together, as in (texts, labels)."
    fault = f"{table.name}: cannot tell which column holds {roles}, of {quoted(table.columns)}."
    return UnhorseError(f"{fault} {fix} {hint}".strip())


def _has_fractions(table: Table) -> bool:
    cells = (str(row[column]) for column in _numeric_columns(table, []) for row in table.rows[:_SAMPLE])
    return any(re.fullmatch(r"[-+]?\d*[.,]0*[1-9]\d*", cell.strip()) for cell in cells)


def texts_in(table: Table, columns: list[int], labels: Collection[int] = ()) -> list[str]:
    """Return the texts of one column, or the pairs of two. Join any that ran on into unnamed columns."""
    texts = strings_in(table, columns[0])
    if len(columns) == 2:
        texts = list(map(Pair, texts, strings_in(table, columns[1])))
    is_joined = JOIN in table.columns[max(columns)]  # It was added after all of the file's own columns.
    later = range(1 if is_joined else max(columns) + 1, len(table.columns))
    unnamed = [column for column in later if not table.columns[column] and column not in labels]
    if not (spilling := [at for at, row in enumerate(table.rows) if any(row[column] for column in unnamed)]):
        return texts
    where, delimiter = table.locate_rows(spilling), table.delimiter
    is_last = len(columns) == 1 and len(unnamed) == len(later)
    if delimiter and is_last and len(spilling) <= len(texts) / 10:
        for row in spilling:
            texts[row] = delimiter.join(map(str, table.rows[row][columns[0] :])).rstrip(delimiter)
        table.note("text_joined", f"in {where} the text runs on into unnamed columns, and was joined.")
    else:
        fix = " If the text spills into them, put double quotes around it." if delimiter else ""
        table.note("unnamed_columns", f"{where} with values in unnamed columns, which are not read.{fix}")
    return texts


def names_in_column(table: Table, column: int) -> list[str]:
    """Return the cells as names of classes or groups, without outer spaces and with accents typed one way."""
    return [unicodedata.normalize("NFC", cell.strip()) for cell in strings_in(table, column)]


def strings_in(table: Table, column: int) -> list[str]:
    """Return each cell as a string, which is empty for a missing value."""
    strings = []
    for row, cell in enumerate(table.cells(column)):
        if isinstance(cell, Iterable) and not isinstance(cell, str):
            cell = _only_value(cell, table, row, column)
        if isinstance(cell, str):
            limits.check_text(table.name, table.places[row], cell)
        elif cell is None or (isinstance(cell, float) and math.isnan(cell)):
            cell = ""
        elif isinstance(cell, float) and cell.is_integer():
            cell = int(cell)  # A data frame turns whole numbers into floats as soon as one is missing.
        strings.append(well_formed(str(cell)))
    return strings


def _only_value(cell: Any, table: Table, row: int, column: int) -> object:
    """Return the value in a list or a tensor of one, and None for an empty list."""
    value, where = as_python(cell), table.locate_cell(row, column)
    if isinstance(value, list) and len(value) < 2:
        value = as_python(value[0]) if value else None
    if isinstance(value, bytes):
        raise UnhorseError(f"{where} holds bytes that are no text. If they are, name their `--encoding`.")
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise UnhorseError(
            f"{where} holds a {type(value).__name__}. A cell must be one string or number: "
            f"{_BY_ROWS if isinstance(value, dict) else ONE_LABEL} {hint_for(table)}".strip()
        )
    return value
