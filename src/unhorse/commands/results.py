"""What `inspect` and `predict` return."""

from pathlib import Path
from typing import Any, ClassVar

from pydantic import SerializeAsAny

from unhorse.report.blocks import Blocks, Headline, Listing, Text, notes
from unhorse.report.result import Result
from unhorse.report.tables import Table
from unhorse.results import Noted, Prediction, Record

_CLASSES_SHOWN = 30
_LONGEST_EXAMPLE = 150


class SampleRow(Record):
    text: str
    label: str


class Spread(Record):
    least: float
    median: float
    most: float
    mean: float
    deviation: float


class Inspection(Noted, Result):
    main_table: ClassVar = "classes"

    rows: int
    text_column: str
    second_text_column: str | None
    """The second column of sentence pairs."""
    label_column: str
    classes: dict[str, int]
    """The number of rows of each class."""
    skipped: int
    """Rows whose text or label is empty."""
    duplicates: int
    """Rows whose text repeats an earlier row's."""
    near_duplicates: int = 0
    """Further rows whose text is a lightly edited copy of another's."""
    groups: int | None = None
    """The number of groups that a group column makes, together with duplicates."""
    median_words: int
    most_words: int
    examples: list[SampleRow]
    task: str = "classification"
    labels_a_row: dict[int, int] | None = None
    """In multi-label data, how many rows have each number of labels."""
    values: Spread | None = None
    """The labels of a regression, which has no classes."""

    def blocks(self, out: Path | None) -> Blocks:
        repeats = f"{self.duplicates:,} duplicates, {self.near_duplicates:,} near-duplicates"
        yield Headline([f"{self.rows:,} rows read, {self.skipped:,} skipped, {repeats}."])
        if self.groups is not None:
            yield Text(f"They fall into {self.groups:,} groups.")
        second = "" if self.second_text_column is None else f" and {self.second_text_column!r}"
        yield Text(f"Texts are in column {self.text_column!r}{second}, labels in {self.label_column!r}.")
        yield Text(f"Words in a text: {self.median_words:,} typically, {self.most_words:,} at most.")
        yield from self._labels()
        for example in self.examples:
            cut = "…" if len(example.text) > _LONGEST_EXAMPLE else ""
            yield Text(f"{example.label}: {example.text[:_LONGEST_EXAMPLE]}{cut}")
        yield from notes(self.notes)

    def _labels(self) -> Blocks:
        if values := self.values:
            yield Text(
                f"Regression: the labels run from {values.least:,.12g} to {values.most:,.12g}. Their median "
                f"is {values.median:,.12g}, their mean {values.mean:,.10g} and their standard deviation "
                f"{values.deviation:,.6g}."
            )
            return
        if self.labels_a_row:
            counts = (f"{rows:,} with {size}" for size, rows in self.labels_a_row.items())
            yield Text(f"Multi-label. Rows by their number of labels: {', '.join(counts)}.")
        rows = [[name, f"{count:,}", f"{count / self.rows:.1%}"] for name, count in self.classes.items()]
        yield Table(["label" if self.labels_a_row else "class", "rows", "share"], rows[:_CLASSES_SHOWN])
        if len(rows) > _CLASSES_SHOWN:
            yield Text(f"{len(rows):,} classes in all; --json lists them.")


class Predictions(Noted, Result):
    main_table: ClassVar = "predictions"

    predictions: list[SerializeAsAny[Prediction]]

    def blocks(self, out: Path | None) -> Blocks:
        if out is None:
            yield Listing([prediction.line for prediction in self.predictions])
        else:
            yield Text(f"Wrote {len(self.predictions):,} predictions to {out}")
        yield from (Text(note, "aside") for note in self.notes)

    def tables(self) -> dict[str, Any]:
        return super().tables() | {"predictions": [prediction.cells() for prediction in self.predictions]}
