"""What `export` returns."""

from unhorse.results import Record


class Export(Record):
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
    notes: list[str]
    task: str = "classification"
    output: str = "probabilities"
    """The name of the graph's output."""
    thresholds: list[float] | None = None
    """A multi-label model gives a text each label whose probability reaches its threshold."""
