"""`unhorse inspect`."""

from statistics import median_low

from unhorse.data.readers.tables import Source
from unhorse.data.reading import Names, Reader
from unhorse.results import Example, Inspection

_EXAMPLES = 5


def inspect(
    data: Source, *, text_column: Names = None, label_column: Names = None, encoding: str = "utf-8"
) -> Inspection:
    """Read `data` as training would, and say what was found."""
    reading = Reader(text_column, label_column, encoding).labelled(data)
    examples = reading.examples
    classes = examples.class_counts()
    words = [len(text.split()) for text in examples.texts]
    shown = list(classes)[:_EXAMPLES]
    return Inspection(
        rows=len(examples),
        **reading.columns,
        classes=classes,
        skipped=reading.skipped,
        duplicates=len(examples) - len(set(examples.keys)),
        median_words=median_low(words),
        most_words=max(words),
        examples=[Example(text=examples.texts[examples.labels.index(label)], label=label) for label in shown],
        notes=reading.notes,
    )
