"""The text and label columns, which are guessed when they are obvious and asked for otherwise."""

import re
from collections.abc import Sequence

from unhorse.data.labels import ONE_LABEL
from unhorse.data.readers.tables import IN_MEMORY, Table
from unhorse.errors import UnhorseError
from unhorse.registry import MULTI_LABEL, REGRESSION

# In each pair, the first name outranks the others.
_NAMES = {
    "text": ("text", "review sentence content message body comment tweet document question sms texts"),
    "label": ("label", "class category sentiment target polarity intent topic labels"),
}
_MARKS = {"true": "1", "false": "0", "": "0", "nan": "0"}
_SCORE_NAMES = ("score", "rating", "value", "y")
_IDENTIFIER = re.compile(r"(.*[ _])?(id|idx|index)|unnamed: \d+|")
_NUMERIC = re.compile(r"[-+−]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?")
SURE_NAMES = frozenset(best for best, _ in _NAMES.values())
KNOWN_NAMES = frozenset(name for best, others in _NAMES.values() for name in (best, *others.split()))


def plain_name(name: str) -> str:
    return name.strip().casefold()


def text_columns(table: Table, wanted: Sequence[str]) -> list[int]:
    if wanted:
        return [_named(table, "text", name) for name in wanted]
    if len(found := _candidates(table, "text", [])) != 1:
        raise _cannot_tell(table, text=found)
    return found


def labelled_columns(
    table: Table, wanted_texts: Sequence[str], wanted_labels: Sequence[str], task: str | None = None
) -> tuple[list[int], list[int]]:
    """Return the text columns, and the label column or else a column of 0 and 1 for each class."""
    texts = [_named(table, "text", name) for name in wanted_texts]
    labels = [_named(table, "label", name) for name in wanted_labels]
    unknown = {}
    if not texts and len(texts := _candidates(table, "text", labels)) != 1:
        unknown["text"] = texts
    if not labels and task == REGRESSION:
        if len(labels := _numeric(table, texts)) != 1:
            unknown["label"] = labels
    elif not labels and len(labels := _candidates(table, "label", texts)) != 1:
        marks = _one_hot(table, texts, several=task == MULTI_LABEL)
        if marks and set(marks) >= set(labels):
            labels = marks
        else:
            unknown["label"] = labels
    if unknown:
        raise _cannot_tell(table, **unknown)
    if both := set(texts) & set(labels):
        raise UnhorseError(
            f"{table.columns[min(both)]!r} cannot be both the text and the label. "
            "Give different columns as `--text-column` and `--label-column`."
        )
    return texts, labels


def group_column(table: Table, wanted: str, labels: list[int]) -> int:
    if (index := _named(table, "group", wanted)) in labels:
        raise UnhorseError(f"{wanted!r} holds the labels. Give another column as `--group-column`.")
    return index


def named_text(header: list[str], wanted: Sequence[str]) -> int | None:
    """Return the one column of a header that is named as the text, if there is one."""
    names = dict(enumerate(map(plain_name, header)))
    found = [i for i in names if names[i] in map(plain_name, wanted)] or _by_name(names, "text")
    return found[0] if len(found) == 1 else None


def marked_classes(table: Table, marks: list[int]) -> list[str]:
    """Return the name of the column that has each row's 1, or an empty string where none has."""
    classes = []
    for row, place in zip(table.rows, table.places, strict=True):
        cells = [mark_in(row[i]) for i in marks]
        if None in cells or cells.count(True) > 1:
            raise UnhorseError(
                f"`--label-column` names more than one column, so each row needs one 1 among them and "
                f"otherwise 0. {table.name}, {place} has not. {ONE_LABEL}"
            )
        classes.append(table.columns[marks[cells.index(True)]] if True in cells else "")
    return classes


def mark_in(cell: object) -> bool | None:
    """Return whether the cell holds 1 and not 0, or None if it holds neither."""
    spelt = "" if cell is None else plain_name(str(cell))
    try:
        return {1.0: True, 0.0: False}.get(float(_MARKS.get(spelt, spelt)))
    except ValueError:
        return None


def _numeric(table: Table, taken: list[int]) -> list[int]:
    """Return the columns that may hold a regression's labels. Of several, those with a fitting name."""
    free = {i: plain_name(name) for i, name in enumerate(table.columns) if i not in taken}
    numeric = {
        i: name
        for i, name in free.items()
        if not _IDENTIFIER.fullmatch(name)
        and 2 * sum(bool(_NUMERIC.fullmatch(str(row[i]).strip())) for row in table.rows) > len(table.rows)
    }
    named = _by_name(numeric, "label") or [i for i in numeric if numeric[i] in _SCORE_NAMES]
    return named or list(numeric) or _by_name(free, "label")


def _one_hot(table: Table, taken: list[int], *, several: bool) -> list[int]:
    """Return the named columns of only 0 and 1, if each filled row has one 1 or may have `several`."""
    marks = [
        i
        for i, name in enumerate(table.columns)
        if name and i not in taken and all(mark_in(row[i]) is not None for row in table.rows)
    ]
    filled = [row for row in table.rows if not all(_is_blank(row[i]) for i in marks)]
    one_each = filled and all(sum(bool(mark_in(row[i])) for i in marks) == 1 for row in filled)
    if several:  # An empty column is no label.
        marks = [i for i in marks if any(mark_in(row[i]) for row in table.rows)]
    return marks if len(marks) > 1 and (one_each or several) else []


def _named(table: Table, role: str, wanted: str) -> int:
    matches = [i for i, name in enumerate(table.columns) if name == wanted] or [
        i for i, name in enumerate(table.columns) if plain_name(name) == plain_name(wanted)
    ]
    if len(matches) != 1:
        problem = "several columns named" if matches else "no column"
        raise UnhorseError(
            f"{table.name} has {problem} {wanted!r}. Its columns are {_listing(table)}; "
            f"as `--{role}-column`, give a name that stands there once. {table.hint}".strip()
        )
    return matches[0]


def _candidates(table: Table, role: str, taken: list[int]) -> list[int]:
    free = {i: plain_name(name) for i, name in enumerate(table.columns) if i not in taken}
    if (matches := _by_name(free, role)) or len(table.columns) == 1:
        return matches
    fits = _reads_as_text if role == "text" else _reads_as_labels
    values = {i: [row[i] for row in table.rows if not _is_blank(row[i])] for i in free}
    # A nearly empty column holds remarks, or the ends of texts that ran on.
    return [i for i in free if 10 * len(values[i]) > len(table.rows) and fits(values[i])]


def _is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell)


def _by_name(names: dict[int, str], role: str) -> list[int]:
    best, others = _NAMES[role]
    return [i for i in names if names[i] == best] or [i for i in names if names[i] in others.split()]


def _cannot_tell(table: Table, **candidates: list[int]) -> UnhorseError:
    """Ask at once for every role whose column is unknown."""
    roles = " and which ".join(f"the {role}s" for role in candidates)
    flags = " and ".join(f"`--{role}-column`" for role in candidates)
    fix = f"Name {'them' if len(candidates) > 1 else 'it'} with {flags}."
    if len(candidates.get("text", ())) > 1:
        fix += " For sentence pairs, name two columns."
    if "label" in candidates and len(table.columns) > 2:
        fix += f" Where each class has a column of 0 and 1, name them all. {ONE_LABEL}"
    if len(table.columns) == 1 and table.name == IN_MEMORY:
        fix = "Pass texts and labels together, as in (texts, labels)."
    problem = f"{table.name}: cannot tell which column holds {roles}, of {_listing(table)}."
    return UnhorseError(f"{problem} {fix} {table.hint}".strip())


def _listing(table: Table) -> str:
    return ", ".join(repr(name[:40]) for name in table.columns[:20])


def _reads_as_text(values: list[object]) -> bool:
    """Return whether most values are distinct, and have several words or may be in an unspaced script."""
    texts = [value.strip() for value in values if isinstance(value, str)]
    wordy = sum((" " in text or not text.isascii()) and any(map(str.isalpha, text)) for text in texts)
    return 2 * wordy > len(values) and 2 * len(set(texts)) > len(values)


def _reads_as_labels(values: list[object]) -> bool:
    return 2 <= len({str(value) for value in values}) <= len(values) / 2
