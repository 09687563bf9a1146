"""The rows that an audit or a proof is about."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from unhorse.data.duplicates import groups_of
from unhorse.data.reading import Reading
from unhorse.stats.intervals import Groups


@dataclass(frozen=True)
class LabelledText:
    number: int
    text: str
    label_name: str
    """The label as the data spells it."""
    label: int
    """The number of its class. Several labels or a number have none, and `label_name` says all."""
    group: str = ""
    """Its cell in the group column."""

    @property
    def digest(self) -> str:
        """A hash of its text and label, by which a later audit finds it again."""
        return hashlib.sha256(json.dumps([self.text, self.label_name]).encode()).hexdigest()[:16]


def groups_among(rows: Sequence[LabelledText]) -> Groups:
    return groups_of(
        [row.text for row in rows], [row.label_name for row in rows], [row.group for row in rows]
    )


def all_rows(reading: Reading, numbers: Mapping[str, int]) -> list[LabelledText]:
    """Return the data's rows. `numbers` has each label's class."""
    examples = reading.examples
    cells = zip(reading.rows, examples.texts, examples.labels, examples.groups or repeat(""), strict=False)
    return [LabelledText(row, text, label, numbers.get(label, 0), group) for row, text, label, group in cells]


def sampled(rows: Sequence[LabelledText], limit: int | None, seed: int) -> list[LabelledText]:
    return [rows[index] for index in np.sort(np.random.default_rng(seed).permutation(len(rows))[:limit])]
