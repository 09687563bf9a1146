"""Right-padded batches of texts of about one length, so that little work is spent on padding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

PAD = 0
_LENGTH_JITTER = 0.1

Sequences = list[NDArray[np.int32]]
Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Encoded:
    sequences: Sequences
    labels: NDArray[Any]
    """Each row's class by number, a 0 or 1 for each label, or a number."""

    def __len__(self) -> int:
        return len(self.sequences)

    def take(self, rows: Rows) -> "Encoded":
        return Encoded([self.sequences[row] for row in rows], self.labels[rows])


def pad(sequences: Sequences, rows: Rows) -> NDArray[np.int64]:
    texts = [sequences[row] for row in rows]
    ids = np.full((len(texts), max(map(len, texts))), PAD, dtype=np.int64)
    for place, text in enumerate(texts):
        ids[place, : len(text)] = text
    return ids


def training_batches(sequences: Sequences, size: int, random: np.random.Generator) -> list[Rows]:
    """Return one epoch's batches in random order. Lengths are jittered, so each epoch groups rows anew."""
    lengths = np.array([len(ids) for ids in sequences])
    order = np.argsort(lengths * random.uniform(1 - _LENGTH_JITTER, 1 + _LENGTH_JITTER, len(lengths)))
    batches = np.array_split(order, math.ceil(len(order) / size))
    return [batches[index] for index in random.permutation(len(batches))]


def scoring_batches(sequences: Sequences, tokens: int, padding: float = np.inf) -> Iterator[Rows]:
    """Yield batches of about that many `tokens`, of which at most `padding` are padding."""
    lengths = np.array([len(ids) for ids in sequences])
    order = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(order):
        longest = lengths[order[start]]
        fitting = lengths[order[start : start + max(1, tokens // longest)]]
        size = int(((longest - fitting).cumsum() <= padding).sum())
        yield order[start : start + size]
        start += size


def harmless_rows(labels: NDArray[Any], target: int) -> NDArray[np.bool_]:
    """Mark the rows that have no label but the target. Among several labels it may be past the last."""
    if labels.ndim == 1:
        return np.asarray(labels == target)
    return np.asarray(~labels[:, np.arange(labels.shape[1]) != target].any(1))
