"""Reading texts and labels from any source. No row is dropped without a note."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from unhorse.data import columns
from unhorse.data.examples import Examples
from unhorse.data.labels import check_classes, check_names, labels_and_task
from unhorse.data.readers.folders import read_mails, read_texts
from unhorse.data.readers.layout import JOIN, Layout, delimiter_and_quote, plain_name
from unhorse.data.readers.opening import check_unpacked, exists, is_folder, suffix_of
from unhorse.data.readers.records import read_lines
from unhorse.data.readers.sources import holds_mail, is_plain_text, open_table
from unhorse.data.readers.tables import Source, Table, as_path, located
from unhorse.data.relabelling import relabelled
from unhorse.data.summaries import without_summaries
from unhorse.errors import UnhorseError, option
from unhorse.notes import Note
from unhorse.registry import CLASSIFICATION, REGRESSION
from unhorse.text.texts import Columns, Text, is_empty

_ROWS_AT_ONCE = 5000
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
    notes: list[Note]
    class_names: Sequence[str] = ()
    """The names of a dataset's `ClassLabel`, in the order of their numbers, if the labels come from one."""
    task: str = CLASSIFICATION

    @property
    def label_column(self) -> str:
        return ", ".join(self.label_columns)

    @property
    def columns(self) -> dict[str, Any]:
        """Return the columns that were read, under the keys that results use."""
        first = self.text_columns[0]
        second = self.text_columns[1] if len(self.text_columns) == 2 else None
        return {"text_column": first, "second_text_column": second, "label_column": self.label_column}

    def matched_to(self, classes: Collection[str]) -> Self:
        """Give a `ClassLabel`'s numbers in place of its names, unless `classes` go by the names.

        `classes` are those of a model or of other data. Where they are unknown, the numbers keep the order.
        """
        names = [unicodedata.normalize("NFC", name.strip()) for name in self.class_names]
        numbers = {name: str(number) for number, name in enumerate(names)}
        known = set(map(str.casefold, classes))
        by_name = len(known.intersection(map(str.casefold, names)))
        by_number = len(known.intersection(numbers.values()))
        if not names or by_name >= max(1, by_number):
            return self
        examples = replace(
            self.examples, labels=[numbers.get(label, label) for label in self.examples.labels]
        )
        some = ", ".join(f"{numbers[name]} for {name!r}" for name in names[:3])
        note = Note("numbered_classes", f"the classes go by their numbers, such as {some}.").about(self.name)
        return replace(self, examples=examples, notes=[*self.notes, note], class_names=())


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
    skip_label: Names = None
    label_threshold: float | None = None
    role: str | None = None
    """The option that named the data, such as test, unless it is the command's main one."""

    def __post_init__(self) -> None:
        texts = _as_list(self.text_column)
        if len(texts) > 2 or len(set(texts)) < len(texts):
            raise UnhorseError(
                "Give one column as `--text-column`, or two different ones for sentence pairs."
            )
        if len(set(labels := _as_list(self.label_column))) < len(labels):
            raise UnhorseError("`--label-column` names one column twice. Give it once.")
        if self.label_threshold is not None and self.task == REGRESSION:
            raise UnhorseError("`--label-threshold` makes classes, and a regression has none. Leave it out.")
        delimiter_and_quote(self.delimiter, self.quote)

    def for_each(self, sources: Mapping[str, Source]) -> dict[str, Self]:
        """Return a reader for each of a command's sources, by their roles. The main one comes first.

        A sheet or a list that is written as `test=NAME` is for that source alone.
        """
        sheets = _parts_by_role("sheet", self.sheet, sources)
        lists = _parts_by_role("records", self.records, sources)
        main = next(iter(sources))
        return {
            role: replace(self, sheet=sheets[role], records=lists[role], role=None if role == main else role)
            for role in sources
        }

    def layout(self, known: Sequence[str] = ()) -> Layout:
        texts = _as_list(self.text_column)
        chosen = [*texts, *_as_list(self.label_column), *_as_list(self.group_column)]
        delimiter, quote = delimiter_and_quote(self.delimiter, self.quote)
        sheet, records = _one_part("sheet", self.sheet), _one_part("records", self.records)
        return Layout(self.encoding, delimiter, quote, sheet, records, chosen, texts or known, self.role)

    def labelled(self, source: Source, like: Reading | None = None, known: Sequence[str] = ()) -> Reading:
        """Read texts and labels, from the columns of `like` if the table has them, so that splits agree.

        Of a source that has splits of its own, the training split is read.
        """
        table = self._whole_table(source, known)
        wanted = self._text_names(table, known), _as_list(self.label_column)
        if like is not None and table.has([*like.text_columns, *like.label_columns]):
            wanted = like.text_columns, list(like.label_columns)
        task, skipped = self.task if like is None else like.task, _as_list(self.skip_label)
        text_columns, label_columns = columns.labelled_columns(
            table, *wanted, task, skipped=skipped, are_scores=self.label_threshold is not None
        )
        total = len(table.rows)
        if self.label_threshold is not None:  # A sum of scores would pass for one.
            table = without_summaries(table, text_columns)
        table, numbers = relabelled(table, label_columns, skipped, self.label_threshold)
        texts = columns.texts_in(table, text_columns, label_columns)
        labels, task = labels_and_task(table, label_columns, task)
        groups = self._groups(table, label_columns, required=like is None)

        kept: Sequence[int] = range(len(texts))
        kept = _skip_empty(table, kept, [not is_empty(text) for text in texts], "text", text_columns)
        kept = _skip_empty(table, kept, list(map(bool, labels)), "label", label_columns)
        examples = Examples(texts, [label or "" for label in labels], groups).take(kept)
        label_names = [table.columns[column] for column in label_columns]
        check_names(table.name, examples.class_counts())
        if task == CLASSIFICATION:
            check_classes(table, set(examples.labels))
        return Reading(
            table.name,
            examples,
            [table.columns[column] for column in text_columns],
            label_names,
            skipped=total - len(kept),
            rows=[numbers[row] + 1 for row in kept],
            notes=list(table.notes),
            class_names=table.class_names.get(label_names[0], ()) if task == CLASSIFICATION else (),
            task=task,
        )

    def parts(
        self, source: Source, notes: list[Note], known: Sequence[str] = ()
    ) -> Iterator[tuple[Table, list[str]]]:
        """Yield some rows at a time with their texts, empty ones included, and add to `notes`."""
        loose = self._loose_texts(source, known, lines=not self.text_column and len(known) < 2)
        table = loose or open_table(source, replace(self.layout(known), keep_blank=True))
        table = _with_rows(table.read(_ROWS_AT_ONCE))
        text_columns = columns.text_columns(table, self._text_names(table, known))
        empty = []
        while table.rows:
            texts = columns.texts_in(table, text_columns)
            empty += [place for place, text in zip(table.places, texts, strict=True) if is_empty(text)]
            yield table, texts
            table = table.read(_ROWS_AT_ONCE)
        if empty:
            table.note("empty_texts", f"{located(empty)} with an empty text got only a guess.")
        notes += table.notes

    def unlabelled(self, source: Source, known: Sequence[str] = ()) -> tuple[list[str], list[Note]]:
        """Return the texts that are not empty, and notes. Here `known` outranks the chosen columns."""
        loose = self._loose_texts(source, known, lines=True)
        table = self._whole_table(source, known) if loose is None else loose.read()
        if not table.rows:
            raise UnhorseError(f"{table.name} is empty. Give it a text on each line.")
        if len(known) > 1 and not table.has(known):
            raise UnhorseError(f"`--unlabelled` must hold sentence pairs too, in columns {known}.")
        wanted = [name for name in known if name in table.columns] if known else _as_list(self.text_column)
        texts = columns.texts_in(table, columns.text_columns(table, wanted))
        if empty := {row for row, text in enumerate(texts) if is_empty(text)}:
            table.note("empty_texts", f"skipped {table.locate_rows(empty)} with an empty text.")
        return [text for row, text in enumerate(texts) if row not in empty], list(table.notes)

    def _text_names(self, table: Table, known: Sequence[str]) -> list[str]:
        return _as_list(self.text_column) or (list(known) if table.has(known) else [])

    def _groups(self, table: Table, labels: list[int], *, required: bool) -> list[str] | None:
        if self.group_column is None:
            return None
        name = str(self.group_column)
        if not required and plain_name(name) not in map(plain_name, table.columns):
            table.note(
                "ungrouped",
                f"it has no column {name!r}, so its rows are taken as ungrouped. "
                "If they share groups with the training rows, that flatters their score.",
            )
            return None
        if (column := columns.column_named(table, "group", name)) in labels:
            raise UnhorseError(f"{name!r} holds the labels. Give another column as `--group-column`.")
        return columns.names_in_column(table, column)

    def _loose_texts(self, source: Source, known: Sequence[str], *, lines: bool) -> Table | None:
        """Open mail, a folder as one text a file or, with `lines`, a file or a pipe as one text a line."""
        if (path := as_path(source)) is None:
            return None
        layout = self.layout(known)
        table = None
        if is_folder(path):
            table = read_mails(path) or read_texts(path, self.encoding)
        elif holds_mail(path):
            table = read_mails(path)
        elif lines and suffix_of(path) in ("", ".txt", ".text") and is_plain_text(path, layout):
            table = read_lines(path, self.encoding)
        if table is not None:
            table.notes.extend(layout.idle_notes(path))
        return table

    def _whole_table(self, source: Source, known: Sequence[str]) -> Table:
        if (path := as_path(source)) and exists(path) and not path.is_dir():
            check_unpacked(path, by_line=True)
        return _with_rows(open_table(source, self.layout(known)).read())


def given_texts(texts: Sequence[Text], notes: list[Note]) -> Iterator[tuple[Table, list[str]]]:
    """Do what `Reader.parts` does for texts, or tuples of two, that were given directly."""
    if not any(isinstance(text, tuple | list) for text in texts):
        return Reader().parts(list(texts), notes)
    if not all(isinstance(text, tuple | list) and len(text) == 2 for text in texts):
        raise UnhorseError("A sentence pair needs two texts. Give exactly two as `--text` for each pair.")
    pairs = [{"text": text[0], "second_text": text[1]} for text in texts]
    return Reader(["text", "second_text"]).parts(pairs, notes)


def _with_rows(table: Table) -> Table:
    if not table.rows:
        raise UnhorseError(f"{table.name} has no rows. Give it a header and one row for each text.")
    return table


def _skip_empty(
    table: Table, rows: Sequence[int], is_filled: list[bool], role: str, source: list[int]
) -> list[int]:
    """Return those of the rows that have a text, or a label, in the `source` columns, and note the others."""
    column = " or ".join(repr(table.columns[at]) for at in source)
    if not (kept := [row for row in rows if is_filled[row]]):
        raise UnhorseError(
            f"{table.name}: every {role} in column {column} is empty. "
            f"Fill it, or name another with `--{role}-column`."
        )
    if len(kept) < len(rows):
        skipped = table.locate_rows(row for row in rows if not is_filled[row])
        fix = f"Fill in column {column} to use them."
        if role == "text" and len(source) == 2:
            both = JOIN.join(table.columns[at] for at in source)
            fix += f" To read the two as one text, give --text-column {both}."
        table.note(f"empty_{role}s", f"skipped {skipped} with an empty {role}. {fix}")
    return kept


def _as_list(names: object) -> list[str]:
    """Return one name or several as a list of strings, since a data frame's may be numbers."""
    return [str(name) for name in (names if isinstance(names, list | tuple) else [names]) if name is not None]


def _parts_by_role(key: str, given: Names, sources: Mapping[str, Source]) -> dict[str, list[str]]:
    """Share out the values of `--sheet` or `--records`. Those without a role are for every other source."""
    main, *others = sources
    shared: list[str] = []
    own: dict[str, list[str]] = {}
    for name in _as_list(given):
        if not (found := _FOR_ONE_ROLE.fullmatch(name)):
            shared.append(name)
        elif found[1] in others:
            own.setdefault(found[1], []).append(found[2])
        else:
            raise UnhorseError(
                f"{option(key, name)} needs a file as {option(found[1])}, even if it is the same one."
            )
    for role in ("dev", "test"):
        if shared and role not in own and _is_same_file(as_path(sources[main]), as_path(sources.get(role))):
            raise UnhorseError(
                f"{option(role)} names the training file, and {option(key, shared[0])} would read "
                f"the same rows again. Add {option(key, f'{role}=NAME')} for its own rows."
            )
    return {role: own.get(role, shared) for role in sources}


def _one_part(key: str, given: Names) -> str | None:
    if len(names := _as_list(given)) > 1:
        raise UnhorseError(
            f"{option(key)} names both {names[0]!r} and {names[1]!r} for one file. Give one; where a command "
            f"takes `--test`, write that file's own as {option(key, 'test=NAME')}."
        )
    return names[0] if names else None


def _is_same_file(first: Path | None, second: Path | None) -> bool:
    with suppress(OSError):
        return first is not None and second is not None and (first == second or first.samefile(second))
    return False
