"""What `inspect` and `predict` return."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import ConfigDict, SerializeAsAny

from unhorse.report.blocks import Blocks, Headline, Listing, Text, notes
from unhorse.report.plain import visible
from unhorse.report.result import Result
from unhorse.report.tables import Table
from unhorse.results import Noted, Prediction, Record
from unhorse.shields.draft import Change

if TYPE_CHECKING:
    from unhorse.shields.reasons import Reasons

_CLASSES_SHOWN, _CHANGES_SHOWN, _CAUGHT_SHOWN = 30, 5, 20
_LONGEST_EXAMPLE = 150


class SampleRow(Record):
    text: str
    """The row's text."""
    label: str
    """The row's label."""


class Spread(Record):
    least: float
    """The smallest label."""
    median: float
    """The labels' median."""
    most: float
    """The largest label."""
    mean: float
    """The labels' mean."""
    deviation: float
    """The labels' standard deviation."""


class Inspection(Noted, Result):
    main_table: ClassVar = "classes"

    rows: int
    """The number of rows that were read."""
    text_column: str
    """The column that the texts came from."""
    second_text_column: str | None
    """The second column of sentence pairs."""
    label_column: str
    """The column that the labels came from."""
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
    """The texts' median length in words."""
    most_words: int
    """The longest text's length in words."""
    examples: list[SampleRow]
    """A few of the rows."""
    task: str = "classification"
    """`classification`, `multi-label` or `regression`."""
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


class ExplainedPrediction(Prediction):
    """A shield's prediction, with the fields of its `Reasons` and any of a multi-label prediction."""

    model_config = ConfigDict(extra="allow")

    understood: str
    """The text as the shield read it."""
    changes: list[Change]
    """Each disguise, with its span and kind."""
    score: float
    """The probability that the text is not of the target class, or with no target the highest of any."""
    window: str | None
    """The part of the text that gave the score, if that was not the whole."""
    words: list[str]
    """The words of that reading that the model leans on, the weightiest first."""
    only_shield: bool
    """Whether the model alone would have let it through or, with no target, given another label."""

    @classmethod
    def of(cls, prediction: Prediction, reasons: "Reasons", *, only_shield: bool) -> "ExplainedPrediction":
        why = {name: value for name, value in reasons if not name.endswith("probabilities")}
        return cls(**dict(prediction), **why, only_shield=only_shield)

    def cells(self) -> dict[str, Any]:
        changes = [{"span": list(one.span), "kind": one.kind} for one in self.changes]
        return dict(self) | {"changes": changes, "words": " ".join(self.words)}

    def lines(self) -> list[str]:
        lines = [
            f"{self.line}  score {self.score:.3f}{', only through the shield' if self.only_shield else ''}"
        ]
        if self.changes:
            lines.append(f"  read as: {_shortened(self.understood)}")
            lines += [
                f"  {one.kind} at {one.start}-{one.end}: {_shortened(one.written)}"
                for one in self.changes[:_CHANGES_SHOWN]
            ]
        if self.window:
            lines.append(f"  window: {_shortened(self.window)}")
        return lines + ([f"  words: {', '.join(self.words)}"] if self.words else [])


class Traffic(Record):
    """What a shield found in a batch of texts."""

    disguises: dict[str, int]
    """The number of texts with each kind of disguise, the commonest first."""
    only_shield: list[int]
    """The places, from 0, of the texts that only the shield caught, the highest score first."""


def traffic_in(predictions: Sequence[Any]) -> Traffic:
    kinds = Counter(kind for one in predictions for kind in sorted({change.kind for change in one.changes}))
    caught = [place for place, one in enumerate(predictions) if one.only_shield]
    return Traffic(
        disguises=dict(kinds.most_common()), only_shield=sorted(caught, key=lambda at: -predictions[at].score)
    )


def _shortened(text: str) -> str:
    shown = visible(" ".join(text[: 2 * _LONGEST_EXAMPLE].split()))
    return shown if len(shown) <= _LONGEST_EXAMPLE else f"{shown[:_LONGEST_EXAMPLE]}…"


class Predictions(Noted, Result):
    main_table: ClassVar = "predictions"

    predictions: list[SerializeAsAny[Prediction]]
    """One for each text, in their order."""
    traffic: Traffic | None = None
    """It is given with `explain`."""

    def blocks(self, out: Path | None) -> Blocks:
        explained = [one for one in self.predictions if isinstance(one, ExplainedPrediction)]
        if out is not None:
            yield Text(f"Wrote {len(self.predictions):,} predictions to {out}")
        elif explained:
            yield Listing([line for one in explained for line in one.lines()])
        else:
            yield Listing([prediction.line for prediction in self.predictions])
        if self.traffic and (out is not None or len(explained) > 1):
            yield from _traffic_blocks(self.traffic, explained)
        yield from (Text(note, "aside") for note in self.notes)

    def tables(self) -> dict[str, Any]:
        return super().tables() | {"predictions": [prediction.cells() for prediction in self.predictions]}


def _traffic_blocks(traffic: Traffic, predictions: list[ExplainedPrediction]) -> Blocks:
    if traffic.disguises:
        rows = [[kind, f"{count:,}"] for kind, count in traffic.disguises.items()]
        yield Table(["disguise", "texts"], rows)
    yield Text(f"Only the shield caught {len(traffic.only_shield):,} of {len(predictions):,} texts.")
    if shown := [(at, predictions[at]) for at in traffic.only_shield[:_CAUGHT_SHOWN]]:
        rows = [
            [str(at + 1), f"{one.score:.3f}", _shortened(one.window or one.understood)] for at, one in shown
        ]
        yield Table(["text", "score", "read as"], rows)
