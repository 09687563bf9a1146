"""What `export` returns."""

from pathlib import Path

from unhorse.report.blocks import Blocks, Headline, Text, notes
from unhorse.report.result import Result
from unhorse.results import Noted


class Export(Result, Noted):
    classes: list[str]
    """The names of the columns of `probabilities`."""
    threshold: float | None
    """A text is flagged when the probability that it is not `target` reaches this. A model may have none."""
    target: str | None
    inputs: list[str]
    """The names of the graph's inputs."""
    pairs: bool
    """Whether it reads sentence pairs."""
    size: int
    """The bytes of the graph and the tokenizer together."""
    checked_texts: int
    largest_difference: float
    """The most by which a probability differed from the original's on those texts."""
    task: str = "classification"
    output: str = "probabilities"
    """The name of the graph's output."""
    thresholds: list[float] | None = None
    """A multi-label model gives a text each label whose probability reaches its threshold."""

    def blocks(self, out: Path | None) -> Blocks:
        yield Headline([f"Exported{f' to {out}' if out else ''} ({self.size / 1e6:,.1f} MB)."])
        yield Text(
            f"On {self.checked_texts} texts, among them empty, long and odd ones, its {self.output} differ "
            f"from the original's by at most {self.largest_difference:.1g}."
        )
        yield from notes(self.notes)
        yield Text(f"Serve it with onnxruntime and tokenizers. It takes {' and '.join(self.inputs)}.")
        if self.thresholds is not None:
            yield Text("A text has each label whose probability reaches its threshold in config.json.")
        if self.threshold is not None:
            yield Text(f"Its threshold, {self.threshold:.4g}, is in config.json.")
