"""`unhorse inspect`."""

from collections import Counter
from collections.abc import Callable
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from unhorse.commands.command import command
from unhorse.commands.results import Inspection, SampleRow, Spread
from unhorse.data.duplicates import groups_of, joined
from unhorse.data.examples import names_in
from unhorse.data.reading import Reader
from unhorse.registry import MULTI_LABEL, REGRESSION
from unhorse.settings.commands import InspectOptions
from unhorse.settings.data import reading_options

_EXAMPLES = 5


@command(InspectOptions)
def inspect(options: InspectOptions) -> Inspection:
    """Read `data` as training would, and say what was found."""
    reading = Reader(**reading_options(options)).labelled(options.data)
    examples = reading.examples
    is_number = reading.task == REGRESSION
    is_several = reading.task == MULTI_LABEL
    classes = {} if is_number else examples.class_counts()
    words = [len(text.split()) for text in examples.texts]
    copies = groups_of(examples.texts, examples.labels)
    shown = list(classes)[:_EXAMPLES]
    if is_number or is_several:
        shown = _from_least_to_most(
            examples.labels, float if is_number else lambda label: len(names_in(label))
        )
    sizes = Counter(len(names_in(label)) for label in examples.labels)
    return Inspection(
        rows=len(examples),
        **reading.columns,
        classes=classes,
        skipped=reading.skipped,
        duplicates=len(examples) - len(set(examples.keys)),
        near_duplicates=len(set(examples.keys)) - len(set(copies)),
        groups=None if examples.groups is None else len(set(joined(copies, examples.groups))),
        median_words=median_low(words),
        most_words=max(words),
        examples=[
            SampleRow(text=examples.texts[examples.labels.index(label)], label=label) for label in shown
        ],
        notes=reading.notes,
        task=reading.task,
        labels_a_row=dict(sorted(sizes.items())) if is_several else None,
        values=_spread(np.array(list(map(float, examples.labels)))) if is_number else None,
    )


def _from_least_to_most(labels: list[str], size: Callable[[str], float]) -> list[str]:
    """Return a few labels that are spread over their range of sizes."""
    rising = sorted((label for label, _ in Counter(labels).most_common()), key=size)
    return list(dict.fromkeys(rising[round(at)] for at in np.linspace(0, len(rising) - 1, _EXAMPLES)))


def _spread(values: NDArray[np.float64]) -> Spread:
    return Spread(
        least=values.min(),
        median=float(np.median(values)),
        most=values.max(),
        mean=values.mean(),
        deviation=values.std(),
    )
