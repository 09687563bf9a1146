"""What `export` returns."""

from pathlib import Path

from unhorse.report.blocks import Blocks, Headline, Text, notes
from unhorse.report.result import Result
from unhorse.results import Noted, Record
from unhorse.runtime.provenance import shell_line


class Quantisation(Record):
    """How the export in 8 bits differs from the whole one, on the user's texts."""

    texts: int
    """The number of texts that were compared."""
    changed: int
    """The number of texts that it decides otherwise."""
    largest_difference: float
    """The most by which a probability differs."""
    threshold_before: float | None
    """The threshold before it was set again for the smaller model."""


class Export(Result, Noted):
    classes: list[str]
    """The names of the columns of `probabilities`."""
    threshold: float | None
    """A text is flagged when the probability that it is not `target` reaches this. A model may have none."""
    target: str | None
    """The harmless class, if the model has a threshold."""
    inputs: list[str]
    """The names of the graph's inputs."""
    pairs: bool
    """Whether it reads sentence pairs."""
    size: int
    """The bytes of the graph, the tokenizer and any shield together."""
    checked_texts: int
    """The number of texts on which the export was compared with the original."""
    largest_difference: float
    """The most by which a probability differed from the original's on those texts."""
    task: str = "classification"
    """`classification`, `multi-label` or `regression`."""
    output: str = "probabilities"
    """The name of the graph's output."""
    thresholds: list[float] | None = None
    """A multi-label model gives a text each label whose probability reaches its threshold."""
    shielded: bool = False
    """Whether a shield stands in front of the graph. Only `unhorse.load` then opens the export."""
    int8: Quantisation | None = None
    """What storing it in 8 bits changed, if that was asked for."""

    def blocks(self, out: Path | None) -> Blocks:
        yield Headline([f"Exported{f' to {out}' if out else ''} ({self.size / 1e6:,.1f} MB)."])
        if self.checked_texts:
            yield Text(
                f"On {self.checked_texts} texts, among them empty, long and odd ones, its {self.output} "
                f"differ from the original's by at most {self.largest_difference:.1g}"
                f"{', before rounding to 8 bits' if self.int8 else ''}."
            )
        if int8 := self.int8:
            yield Text(
                f"In 8 bits it decides {int8.changed:,} of your {int8.texts:,} texts otherwise, and its "
                f"{self.output} move by at most {int8.largest_difference:.1g}."
            )
            if int8.threshold_before != self.threshold:
                yield Text(f"Its threshold moved from {int8.threshold_before:.4g}, to flag as many of them.")
        yield from notes(self.notes)
        yield from self._shielded(str(out or "FOLDER")) if self.shielded else self._bare()

    def _bare(self) -> Blocks:
        yield Text(f"Serve it with onnxruntime and tokenizers. It takes {' and '.join(self.inputs)}.")
        if self.thresholds is not None:
            yield Text("A text has each label whose probability reaches its threshold in config.json.")
        if self.threshold is not None:
            yield Text(f"Its threshold, {self.threshold:.4g}, is in config.json.")

    def _shielded(self, folder: str) -> Blocks:
        if self.threshold is not None:
            yield Text(f"Its threshold is {self.threshold:.4g}.")
        yield Text("The shield is part of it, so serve it with unhorse, which needs no torch for that:")
        yield Text(f"unhorse.load({folder!r}).predict(texts)", "code")
        yield Text(shell_line(["unhorse", "serve", folder]), "code")
