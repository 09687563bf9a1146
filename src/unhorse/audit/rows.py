"""The rows that an audit or a proof is about."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from unhorse.audit.threshold import sample_size
from unhorse.data.duplicates import groups_of
from unhorse.data.reading import Reading
from unhorse.settings.audit import AuditSettings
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


@dataclass(frozen=True)
class Sample:
    attacked: list[LabelledText]
    harmless: list[LabelledText]
    """Rows of the target class, which show the false alarms."""
    spare: list[str]
    """The texts of other classes that are not attacked."""
    left_out: int
    """How many rows count as skipped for being harmless. Under a limit none do, since none were drawn."""


def sample_of(
    every: Sequence[LabelledText], pool: Sequence[LabelledText], target: int | None, settings: AuditSettings
) -> Sample:
    """Draw the rows to attack from `pool`, which is all or a part of `every` row."""
    attacked = sampled([row for row in pool if row.label != target], settings.limit, settings.seed)
    harmless = [row for row in every if row.label == target]
    scored = sampled(harmless, sample_size(settings.false_alarms, settings.total_queries), settings.seed)
    texts = {row.text for row in attacked}
    spare = [row.text for row in every if row.label != target and row.text not in texts]
    return Sample(attacked, scored, spare, left_out=0 if settings.limit else len(harmless))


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


def shuffled(rows: Sequence[LabelledText], seed: int) -> list[LabelledText]:
    """Return the rows in an order of which each start is the sample of that size."""
    return [rows[index] for index in np.random.default_rng(seed).permutation(len(rows))]
