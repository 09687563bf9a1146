"""A perturbation as a fluent sentence: words that lie where it points, and that a language model expects."""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from unhorse.data.examples import cased_like
from unhorse.errors import UnhorseError
from unhorse.explanations import neighbours
from unhorse.explanations.beam import KEEP, Slot, search
from unhorse.explanations.predictors import Predictor

DEFAULT_FLUENCY = 0.5
_FEWEST_CHANGED = 0.1
_OPEN_FOR_EACH_CHANGE = 2
_CANDIDATES = 300
_NATS = 10.0  # At equal weights, a typical change is worth this much log-probability.


class Decoder:
    """`table` has the classifier's vector for each of `words`. Words are matched by spelling."""

    def __init__(self, predictor: Predictor, words: list[str], table: Tensor) -> None:
        self._predictor = predictor
        spelt = predictor.pieces([" " + word for word in words])
        known = [row for row, ids in enumerate(spelt) if len(ids) == 1 and ids != [predictor.unknown]]
        if not known:
            raise UnhorseError(
                "The language model knows none of the classifier's words. Give --language-model one of the "
                "same language, or leave it out."
            )
        self._words, self._table = [words[row] for row in known], table[known]
        self._ids = torch.tensor([spelt[row][0] for row in known])
        self._rows_of = defaultdict(list)
        for row, word in enumerate(self._words):
            self._rows_of[word.casefold()].append(row)

    def decode(
        self, words: list[str], vectors: Tensor, steps: Tensor, changes: int, fluency: float
    ) -> list[str | None]:
        """For each of `words`, spaced as in the text, another or None.

        Steps too short to change `changes` words, and a tenth of all, are first lengthened until they do.
        """
        own = [self._rows_of.get(word.strip().casefold(), []) for word in words]
        needed = neighbours.reach(self._table, vectors, steps, own)
        order = needed.argsort(stable=True)[: int(needed.isfinite().sum())]
        changes = min(len(order), max(changes, math.ceil(_FEWEST_CHANGED * len(words))))
        if not changes:
            return [None] * len(words)
        steps = steps * max(1.0, 1.001 * float(needed[order[changes - 1]]))
        opened = order[: _OPEN_FOR_EACH_CHANGE * changes].tolist()
        found = {
            at: neighbours.closest(self._table, vectors[at], steps[at], own[at], _CANDIDATES) for at in opened
        }
        unit = float(
            torch.stack(
                [steps[at] @ (self._table[found[at][0][0]] - vectors[at]) for at in opened[:changes]]
            ).median()
        )
        due, closed = set(opened[:changes]), (torch.zeros(0, dtype=torch.long), torch.zeros(0))
        slots = []
        for at, pieces in enumerate(self._predictor.pieces(words)):
            rows, gains = found.get(at, closed)
            slots.append(Slot(pieces, self._ids[rows], (1 - fluency) * _NATS / unit * gains, at in due))
        return [
            None if choice == KEEP else cased_like(words[at].strip(), self._words[found[at][0][choice]])
            for at, choice in enumerate(search(self._predictor, slots, fluency))
        ]

    def perplexity(self, words: list[str], swaps: Sequence[str | None]) -> float:
        """For each word and the end, whatever pieces the language model reads."""
        swapped = [
            old if new is None else " " * (at > 0) + new
            for at, (old, new) in enumerate(zip(words, swaps, strict=True))
        ]
        ids = [token for pieces in self._predictor.pieces(swapped) for token in pieces]
        return math.exp(min(700, self._predictor.loss(ids) / (len(words) + 1)))

    def unknown_share(self, words: list[str]) -> float:
        return sum(self._predictor.unknown in ids for ids in self._predictor.pieces(words)) / len(words)
