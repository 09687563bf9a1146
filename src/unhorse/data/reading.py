"""Reading texts and labels from any source. No row is dropped without a note."""

import math
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from unhorse.data.examples import Examples
from unhorse.data.label_forms import holds_several, label_sets, quantities, rarely_several
from unhorse.data.labels import ONE_LABEL, check_labels, check_names
from unhorse.data.readers import columns, limits, tables
from unhorse.data.readers.folders import read_texts
from unhorse.data.readers.guessing import join_spilt
from unhorse.data.readers.layout import Layout, signs_of
from unhorse.data.readers.opening import check_unpacked, exists, suffix_of
from unhorse.data.readers.records import read_lines
from unhorse.data.readers.sources import is_plain_text, open_table
from unhorse.data.readers.tables import OpenTable, Source, Table, located
from unhorse.errors import UnhorseError, option
from unhorse.registry import CLASSIFICATION, MULTI_LABEL, REGRESSION
from unhorse.text.texts import Columns, Pair, Text, is_empty, well_formed

_ROWS_AT_ONCE = 5000
_BY_ROWS = 'give each row an object of its own, as pandas does with orient="records".'
_PARTS = ("sheet", "records")  # The options that name a part of a file.
_FOR_ONE_ROLE = re.compile("(dev|test|unlabelled)=(.*)", re.DOTALL)

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Reading:
    name: str
    examples: Examples
    text_columns: Columns
    label_columns: Sequence[str]
    """There are several where each class has a column of 0 and 1."""
    skipped: int
    rows: list[int]
    """These are the examples' row numbers in the table, from 1."""
    notes: list[str]
    class_names: Sequence[str] = ()
    """The names of a dataset's `ClassLabel`, in the order of their numbers, if the labels come from one."""
    task: str = CLASSIFICATION

    @property
    def label_column(self) -> str:
        return ", ".join(self.label_columns)

    @property
    def columns(self) -> dict[str, Any]:
        """Return the columns that were read, under the keys that results use."""
        first, second, *_ = *self.text_columns, None
        return {"text_column": first, "second_text_column": second, "label_column": self.label_column}

    def spelt_as(self, classes: Collection[str]) -> Self:
        """Give a `ClassLabel`'s numbers in place of its names, unless `classes` go by the names.

        `classes` are those of a model or of other data. Where they are unknown, the numbers keep the order.
        """
        numbers = {label: str(number) for number, label in enumerate(_tidied(list(self.class_names)))}
        known = {label.casefold() for label in classes}
        by_name, by_number = (len(known & set(map(str.casefold, way))) for way in (numbers, numbers.values()))
        if not numbers or by_name >= max(1, by_number):
            return self
        labels = [numbers.get(label, label) for label in self.examples.labels]
        some = ", ".join(f"{number} for {label!r}" for label, number in list(numbers.items())[:3])
        note = f"{self.name}: the classes go by their numbers, such as {some}."
        return replace(
            self, examples=replace(self.examples, labels=labels), notes=[*self.notes, note], class_names=()
        )


@dataclass(frozen=True)
class Reader:
    """Reads data with the user's choice of columns and layout. Two text columns make sentence pairs.

    Where a method takes `known`, those text columns are read if the table has them and none were chosen.
    """

    text_column: Names = None
    label_column: Names = None
    encoding: str = "utf-8"
    group_column: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    sheet: Names = None
    records: Names = None
    task: str | None = None
    """Without one, a row with several labels makes the data multi-label, and any other label is a class."""
    role: str | None = None
    """The option that named the data, such as test, unless it is the command's main one."""
    class_names: bool = True
    """Whether a dataset's `ClassLabel` gives its names, and not its numbers."""

    def __post_init__(self) -> None:
        texts = _names(self.text_column)
        if len(texts) > 2 or len(set(texts)) < len(texts):
            raise UnhorseError(
                "Give one column as `--text-column`, or two different ones for sentence pairs."
            )
        if len(set(labels := _names(self.label_column))) < len(labels):
            raise UnhorseError("`--label-column` names one column twice. Give it once.")
        signs_of(self.delimiter, self.quote)

    def for_each(self, sources: Mapping[str, Source]) -> dict[str, Self]:
        """Return a reader for each of a command's sources, by their roles. The main one comes first.

        A sheet or a list that is written as `test=NAME` is for that source alone.
        """
        main, *others = sources
        readers = {main: self} | {role: replace(self, role=role) for role in others}
        for key in _PARTS:
            shared, own = [], dict[str, list[str]]()
            for name in _names(getattr(self, key)):
                if not (found := _FOR_ONE_ROLE.fullmatch(name)):
                    shared.append(name)
                elif found[1] in others:
                    own.setdefault(found[1], []).append(found[2])
                else:
                    raise UnhorseError(
                        f"{option(key, name)} needs a file as {option(found[1])}, even if it is the same one."
                    )
            for role in ("dev", "test"):
                if shared and role not in own and _is_one_file(sources[main], sources.get(role)):
                    raise UnhorseError(
                        f"{option(role)} names the training file, and {option(key, shared[0])} would read "
                        f"the same rows again. Add {option(key, f'{role}=NAME')} for its own rows."
                    )
            for role, reader in readers.items():
                chosen: dict[str, Any] = {key: own.get(role, shared)}
                readers[role] = replace(reader, **chosen)
        return readers

    def labelled(self, source: Source, like: Reading | None = None, known: Sequence[str] = ()) -> Reading:
        """Read texts and labels, from the columns of `like` if the table has them, so that splits agree.

        Of a source that has splits of its own, the training split is read.
        """
        table = self._table(source, known)
        text_names, label_names = _names(self.text_column), _names(self.label_column)
        text_names = text_names or (list(known) if table.has(known) else [])
        if like is not None and table.has([*like.text_columns, *like.label_columns]):
            text_names, label_names = list(like.text_columns), list(like.label_columns)
        task = self.task if like is None else like.task
        text_indices, label_indices = columns.labelled_columns(table, text_names, label_names, task)
        notes = list(table.notes)
        texts = _texts(table, text_indices)
        join_spilt(table, texts, text_indices, label_indices[0], notes)
        is_implied = task is None and holds_several(table, label_indices)
        task = task or (MULTI_LABEL if is_implied else CLASSIFICATION)
        labels = [label or "" for label in _LABEL_READERS[task](table, label_indices, notes)]
        notes += rarely_several(table, labels) if is_implied else []
        groups = None
        if (group := self.group_column) is not None:
            if like is None or columns.plain_name(str(group)) in map(columns.plain_name, table.columns):
                groups = _tidied(_cells(table, columns.group_column(table, str(group), label_indices)))
            else:
                notes.append(
                    f"{table.name} has no column {group!r}, so its rows are taken as ungrouped. "
                    "If they share groups with the training rows, that flatters their score."
                )
        empty = {row for row, cell in enumerate(texts) if is_empty(cell)}
        unlabelled = {row for row, cell in enumerate(labels) if not cell} - empty
        for rows, role, indices in ((empty, "text", text_indices), (unlabelled, "label", label_indices)):
            column = " or ".join(repr(table.columns[index]) for index in indices)
            if rows and len(rows) == len(table.rows) - (len(empty) if role == "label" else 0):
                raise UnhorseError(
                    f"{table.name}: every {role} in column {column} is empty. "
                    f"Fill it, or name another with `--{role}-column`."
                )
            if rows:
                notes.append(
                    f"{table.name}: skipped {table.locate(rows)} with an empty {role}. "
                    f"Fill in column {column} to use them."
                )
        skipped = empty | unlabelled
        kept = [row for row in range(len(texts)) if row not in skipped]
        examples = Examples(texts, labels, groups).take(kept)
        if task == CLASSIFICATION:
            notes += check_labels(table.name, set(examples.labels))
        else:
            check_names(table.name, examples.class_counts())
        text_names = [table.columns[index] for index in text_indices]
        label_names = [table.columns[index] for index in label_indices]
        numbers = [row + 1 for row in kept]
        class_names = table.class_names.get(label_names[0], ()) if task == CLASSIFICATION else ()
        return Reading(
            table.name, examples, text_names, label_names, len(skipped), numbers, notes, class_names, task
        )

    def parts(
        self, source: Source, notes: list[str], known: Sequence[str] = ()
    ) -> Iterator[tuple[Table, list[str]]]:
        """Yield some rows at a time with their texts, empty ones included, and add to `notes`."""
        loose = self._loose_texts(source, known, lines=not self.text_column and len(known) < 2)
        opened = loose or self._open(source, known, keep_blank=True)
        table, empty = _filled(opened.read(_ROWS_AT_ONCE)), []
        names = _names(self.text_column) or (known if table.has(known) else ())
        text_indices = columns.text_columns(table, names)
        while table.rows:
            texts = _texts(table, text_indices)
            join_spilt(table, texts, text_indices, None, notes)
            empty += [place for place, text in zip(table.places, texts, strict=True) if is_empty(text)]
            yield table, texts
            table = opened.read(_ROWS_AT_ONCE)
        notes += table.notes
        if empty:
            notes.append(f"{table.name}: {located(empty)} with an empty text got only a guess.")

    def unlabelled(self, source: Source, known: Sequence[str] = ()) -> tuple[list[str], list[str]]:
        """Return the texts that are not empty, and notes. Here `known` outranks the chosen columns."""
        loose = self._loose_texts(source, known, lines=True)
        table = self._table(source, known) if loose is None else loose.read()
        if not table.rows:
            raise UnhorseError(f"{table.name} is empty. Give it a text on each line.")
        names = (known if table.has(known) else []) if known else _names(self.text_column)
        if len(known) > 1 and not names:
            raise UnhorseError(f"`--unlabelled` must hold sentence pairs too, in columns {known}.")
        texts = _texts(table, columns.text_columns(table, names))
        empty = {row for row, text in enumerate(texts) if is_empty(text)}
        notes = [f"{table.name}: skipped {table.locate(empty)} with an empty text."] if empty else []
        return [text for row, text in enumerate(texts) if row not in empty], table.notes + notes

    def is_plain(self, path: Path, known: Sequence[str] = ()) -> bool:
        """Return whether the file has a text on each line, and no columns."""
        return is_plain_text(path, self.layout(known))

    def layout(self, known: Sequence[str] = ()) -> Layout:
        texts = _names(self.text_column)
        sheet, records = (_one_name(key, _names(getattr(self, key))) for key in _PARTS)
        chosen = [*texts, *_names(self.label_column), *_names(self.group_column)]
        signs = signs_of(self.delimiter, self.quote)
        return Layout(
            self.encoding, *signs, sheet, records, chosen, texts or known, self.role, self.class_names
        )

    def _loose_texts(self, source: Source, known: Sequence[str], *, lines: bool) -> OpenTable | None:
        """Open a folder as one text a file or, with `lines`, a text file or a pipe as one text a line."""
        path, table = tables.as_path(source), None
        if path is not None and os.path.isdir(path):  # noqa: PTH112
            table = read_texts(path, self.encoding)
        elif path and lines and suffix_of(path) in ("", ".txt", ".text") and self.is_plain(path, known):
            table = read_lines(path, self.encoding)
        if table is not None:
            table.notes.extend(self.layout().idle_notes(path))
        return table

    def _table(self, source: Source, known: Sequence[str]) -> Table:
        if (path := tables.as_path(source)) and exists(path) and not path.is_dir():
            check_unpacked(path, by_line=True)
        return _filled(self._open(source, known, keep_blank=False).read())

    def _open(self, source: Source, known: Sequence[str], *, keep_blank: bool) -> OpenTable:
        return open_table(source, self.layout(known), keep_blank=keep_blank)


def given_texts(texts: Sequence[Text], notes: list[str]) -> Iterator[tuple[Table, list[str]]]:
    """Do what `Reader.parts` does for texts, or tuples of two, that were given directly."""
    if not any(isinstance(text, tuple | list) for text in texts):
        return Reader().parts(list(texts), notes)
    if not all(isinstance(text, tuple | list) and len(text) == 2 for text in texts):
        raise UnhorseError("A sentence pair needs two texts. Give exactly two as `--text` for each pair.")
    pairs = [{"text": text[0], "second_text": text[1]} for text in texts]
    return Reader(["text", "second_text"]).parts(pairs, notes)


def _filled(table: Table) -> Table:
    if not table.rows:
        raise UnhorseError(f"{table.name} has no rows. Give it a header and one row for each text.")
    return table


def _names(given: object) -> list[str]:
    """Return the column names as a list of strings, since a data frame's may be numbers."""
    return [str(name) for name in (given if isinstance(given, list | tuple) else [given]) if name is not None]


def _one_name(key: str, names: list[str]) -> str | None:
    if len(names) > 1:
        raise UnhorseError(
            f"{option(key)} names both {names[0]!r} and {names[1]!r} for one file. Give one; where a command "
            f"takes `--test`, write that file's own as {option(key, 'test=NAME')}."
        )
    return names[0] if names else None


def _is_one_file(*sources: Source) -> bool:
    first, second = map(tables.as_path, sources)
    with suppress(OSError):
        return first is not None and second is not None and (first == second or first.samefile(second))
    return False


def _tidied(cells: list[str]) -> list[str]:
    return [unicodedata.normalize("NFC", cell.strip()) for cell in cells]


def _classes(table: Table, indices: list[int], notes: list[str]) -> list[str]:
    if len(indices) == 1:
        return _tidied(_cells(table, indices[0]))
    notes.append(f"{table.name}: each row's label is the name of the column that holds its 1.")
    return _tidied(columns.marked_classes(table, indices))


_LABEL_READERS: dict[str, Callable[[Table, list[int], list[str]], Sequence[str | None]]] = {
    CLASSIFICATION: _classes,
    MULTI_LABEL: label_sets,
    REGRESSION: lambda table, indices, notes: quantities(table, indices, _tidied(_cells(table, indices[0]))),
}


def _texts(table: Table, text_indices: list[int]) -> list[str]:
    first, *second = (_cells(table, column) for column in text_indices)
    return [Pair(*pair) for pair in zip(first, second[0], strict=True)] if second else first


def _only_value(held: Any, where: str, hint: str) -> object:
    """Return the value in a list or a tensor of one, and None for an empty list."""
    value: Any = held.tolist() if hasattr(held, "tolist") else held
    if isinstance(value, list | tuple | set) and len(value) < 2:
        (item,) = value or [None]
        value = getattr(item, "tolist", lambda: item)()
    if isinstance(value, bytes):
        raise UnhorseError(f"{where} holds bytes that are no text. If they are, name their `--encoding`.")
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise UnhorseError(
            f"{where} holds a {type(value).__name__}. A cell must be one string or number: "
            f"{_BY_ROWS if isinstance(value, dict) else ONE_LABEL} {hint}".strip()
        )
    return value


def _cells(table: Table, column: int) -> list[str]:
    cells = []
    for row, place in zip(table.rows, table.places, strict=True):
        value: Any = row[column]
        if isinstance(value, Iterable) and not isinstance(value, str):
            value = _only_value(value, f"{table.name}, {place}: column {table.columns[column]!r}", table.hint)
        if isinstance(value, str):
            limits.check_text(table.name, place, value)
        if isinstance(value, float):
            # A data frame turns whole-number labels into floats as soon as one is missing.
            value = None if math.isnan(value) else int(value) if value.is_integer() else value
        cells.append("" if value is None else well_formed(str(value)))
    return cells
