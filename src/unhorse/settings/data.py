"""The options that name data and say how to read it. `Reader` has a field for each of the latter."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from unhorse.registry import TASKS
from unhorse.settings.types import Flag, Options, PathName, Unchecked, one_of

Source = PathName | Any
"""A path, - for standard input, a data frame, a dict of columns, a pair of lists, or a list of rows."""
Input = Annotated[Unchecked[Source], Flag(Path, hyphen=True)]
PartNames = Annotated[Unchecked[str | Sequence[str] | None], Flag(repeats=True)]
"""The names of one or several parts of a file, such as columns or sheets."""
TaskName = Annotated[Annotated[str, one_of(TASKS)] | None, Flag(choices=TASKS)]


class TextOptions(Options):
    text_column: PartNames = None
    """The column of texts, or a join or a nested field: subject+body, messages.0.content. Two make pairs."""
    encoding: str = "utf-8"
    """The encoding of text files, such as cp1252 or utf-16."""
    delimiter: Annotated[str | None, Flag(hyphen=True)] = None
    r"""What separates the fields, such as @, tab or \x01. By default, a comma, tab, semicolon or bar."""
    quote: str | None = None
    """How a table quotes its texts: double, single, backslash, single-backslash, none, or a character."""
    sheet: PartNames = None
    """The workbook's sheet to read, where several hold a table. test=NAME is for --test alone."""
    records: PartNames = None
    """The key of a JSON file's list of rows, such as rows or data.train. test=KEY is for --test alone."""


class RelabellingOptions(Options):
    skip_label: Annotated[
        Unchecked[str | int | Sequence[str | int] | None], Flag(hyphen=True, repeats=True)
    ] = None
    """Skip the rows that have this label, such as -1 for those that nobody labelled."""
    label_threshold: float | None = None
    """Cut labels that are scores into two classes: 1 from this value up, such as 0.5, and 0 below it."""


class LabelOptions(RelabellingOptions, TextOptions):
    label_column: PartNames = None
    """The column of labels, where that is not obvious, or a column of 0 and 1 for each class."""
    task: TaskName = None
    """What a label is. By default a class, unless some row has a list of several."""
    group_column: Unchecked[str | None] = None
    """A column such as an author or a thread. Rows that share it stay in one split, and count as one draw."""


class CorpusOptions(TextOptions):
    text_column: Unchecked[str | None] = None
    """The column of texts in a table, where that is not obvious."""


class SplitOptions(Options):
    dev: Input = None
    """The data that picks the epoch. By default, a tenth is held out of the training data."""
    test: Input = None
    """The data for the final score. By default, a fifth of labelled rows or a tenth of a corpus."""


class ClassifierData(SplitOptions, LabelOptions):
    unlabelled: Input = None
    """More texts, without labels, to pretrain on. vat and smart also train on them."""


class CorpusData(SplitOptions, CorpusOptions):
    pass


def reading_options(options: TextOptions) -> dict[str, Any]:
    """Return the options for a `Reader` that differ from their defaults."""
    given = options.given(LabelOptions).items()
    return {name: value for name, value in given if value != LabelOptions.model_fields[name].default}
