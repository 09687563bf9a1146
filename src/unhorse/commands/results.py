"""What `inspect` and `predict` return."""

from pydantic import SerializeAsAny

from unhorse.results import Prediction, Record


class Example(Record):
    text: str
    label: str


class Spread(Record):
    least: float
    median: float
    most: float
    mean: float
    deviation: float


class Inspection(Record):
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
    examples: list[Example]
    notes: list[str]
    task: str = "classification"
    labels_a_row: dict[int, int] | None = None
    """In multi-label data, how many rows have each number of labels."""
    values: Spread | None = None
    """The labels of a regression, which has no classes."""


class Predictions(Record):
    predictions: list[SerializeAsAny[Prediction]]
    notes: list[str]
