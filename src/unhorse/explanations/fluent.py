"""Decoding a perturbation into words that lie where it points and that a language model expects."""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from unhorse.errors import UnhorseError
from unhorse.explanations import neighbours
from unhorse.explanations.beam import KEEP, Position, search
from unhorse.explanations.predictors import Predictor
from unhorse.text.texts import cased_like

DEFAULT_FLUENCY = 0.5
_FEWEST_CHANGED = 0.1
_OPEN_FOR_EACH_CHANGE = 2
_CANDIDATES = 300
_NATS = 10.0  # At equal weights, a typical change is worth this much log-probability.


class Decoder:
    """Decodes perturbations. `matrix` has the classifier's embeddings of `words`, matched by spelling."""

    def __init__(self, predictor: Predictor, words: list[str], matrix: Tensor) -> None:
        self._predictor = predictor
        pieces = predictor.pieces([" " + word for word in words])
        known = [row for row, ids in enumerate(pieces) if len(ids) == 1 and ids != [predictor.unknown]]
        if not known:
            raise UnhorseError(
                "The language model knows none of the classifier's words. Give a `--language-model` of the "
                "same language, or leave it out."
            )
        self._words = [words[row] for row in known]
        self._matrix = matrix[known]
        self._ids = torch.tensor([pieces[row][0] for row in known])
        self._rows_of = defaultdict(list)
        for row, word in enumerate(self._words):
            self._rows_of[word.casefold()].append(row)

    def decode(
        self, words: list[str], vectors: Tensor, deltas: Tensor, changes: int, fluency: float
    ) -> list[str | None]:
        """Return a replacement or None for each of `words`, which are spaced as in the text.

        A perturbation too small to change `changes` words, and a tenth of all, is first grown until it does.
        """
        same_word = [self._rows_of.get(word.strip().casefold(), []) for word in words]
        needed = neighbours.reach(self._matrix, vectors, deltas, same_word)
        order = needed.argsort(stable=True)[: int(needed.isfinite().sum())]
        changes = min(len(order), max(changes, math.ceil(_FEWEST_CHANGED * len(words))))
        if not changes:
            return [None] * len(words)
        deltas = deltas * max(1.0, 1.001 * float(needed[order[changes - 1]]))
        opened = order[: _OPEN_FOR_EACH_CHANGE * changes].tolist()
        rows, gains = [torch.zeros(0, dtype=torch.long)] * len(words), [torch.zeros(0)] * len(words)
        for at in opened:
            rows[at], gains[at] = neighbours.closest(
                self._matrix, vectors[at], deltas[at], same_word[at], _CANDIDATES
            )
        due = opened[:changes]
        progress = torch.stack([deltas[at] @ (self._matrix[rows[at][0]] - vectors[at]) for at in due])
        scale = (1 - fluency) * _NATS / float(progress.median())
        positions = [
            Position(pieces, self._ids[rows[at]], scale * gains[at], at in due)
            for at, pieces in enumerate(self._predictor.pieces(words))
        ]
        return [
            None if choice == KEEP else cased_like(words[at].strip(), self._words[rows[at][choice]])
            for at, choice in enumerate(search(self._predictor, positions, fluency))
        ]

    def perplexity(self, words: list[str], swaps: Sequence[str | None]) -> float:
        """Return the perplexity per word, the end included, whatever tokens the language model reads."""
        swapped = [old if new is None else f" {new}" for old, new in zip(words, swaps, strict=True)]
        swapped[0] = swapped[0].lstrip(" ")
        ids = [token for pieces in self._predictor.pieces(swapped) for token in pieces]
        return math.exp(min(700, self._predictor.loss(ids) / (len(words) + 1)))

    def unknown_share(self, words: list[str]) -> float:
        return sum(self._predictor.unknown in ids for ids in self._predictor.pieces(words)) / len(words)
