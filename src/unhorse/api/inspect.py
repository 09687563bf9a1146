"""`unhorse inspect`."""

from statistics import median_low

from unhorse.api.command import command
from unhorse.data.duplicates import groups_of, joined
from unhorse.data.reading import Reader
from unhorse.results import Example, Inspection
from unhorse.settings.commands import InspectOptions
from unhorse.settings.data import reading_options

_EXAMPLES = 5


@command(InspectOptions)
def inspect(options: InspectOptions) -> Inspection:
    """Read `data` as training would, and say what was found."""
    reading = Reader(**reading_options(options)).labelled(options.data)
    examples = reading.examples
    classes = examples.class_counts()
    words = [len(text.split()) for text in examples.texts]
    copies = groups_of(examples.texts, examples.labels)
    shown = list(classes)[:_EXAMPLES]
    return Inspection(
        rows=len(examples),
        **reading.columns,
        classes=classes,
        skipped=reading.skipped,
        duplicates=len(examples) - len(set(examples.keys)),
        near_duplicates=len(set(examples.keys)) - 1 - copies.max(),
        groups=None if examples.groups is None else joined(copies, examples.groups).max() + 1,
        median_words=median_low(words),
        most_words=max(words),
        examples=[Example(text=examples.texts[examples.labels.index(label)], label=label) for label in shown],
        notes=reading.notes,
    )
