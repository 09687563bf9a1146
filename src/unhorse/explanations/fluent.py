"""Decoding a perturbation into words that lie where it points and that a language model expects."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from unhorse.errors import UnhorseError
from unhorse.explanations import neighbours
from unhorse.explanations.predictors import NOTHING, Predictor
from unhorse.text.texts import cased_like

DEFAULT_FLUENCY = 0.5
_FEWEST_CHANGED = 0.1
_OPEN_FOR_EACH_CHANGE = 2
_CANDIDATES = 300
_LARGEST_EXPONENT = 700  # Not far beyond it, exp overflows.
_NATS = 10.0  # At equal weights, a typical change is worth this much log-probability.
KEEP = -1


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
        order = needed.argsort(stable=True)[: int(needed.isfinite().sum())]  # The easiest change comes first.
        changes = min(len(order), max(changes, math.ceil(_FEWEST_CHANGED * len(words))))
        if not changes:
            return [None] * len(words)
        deltas = deltas * max(1.0, 1.001 * float(needed[order[changes - 1]]))
        opened = order[: _OPEN_FOR_EACH_CHANGE * changes].tolist()
        rows = [torch.zeros(0, dtype=torch.long)] * len(words)
        gains = [torch.zeros(0)] * len(words)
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
            for at, choice in enumerate(beam_search(self._predictor, positions, fluency))
        ]

    def perplexity(self, words: list[str], swaps: Sequence[str | None]) -> float:
        """Return the perplexity per word, the end included, whatever tokens the language model reads."""
        swapped = [old if new is None else f" {new}" for old, new in zip(words, swaps, strict=True)]
        swapped[0] = swapped[0].lstrip(" ")
        ids = [token for pieces in self._predictor.pieces(swapped) for token in pieces]
        return math.exp(min(_LARGEST_EXPONENT, self._predictor.loss(ids) / (len(words) + 1)))

    def unknown_share(self, words: list[str]) -> float:
        return sum(self._predictor.unknown in ids for ids in self._predictor.pieces(words)) / len(words)


@dataclass(frozen=True)
class Position:
    """One word of the text, as the language model's `tokens`, and the `candidates` that may replace it.

    Each candidate adds its entry in `gains` to the score, and keeping the word adds nothing. The search
    changes as many words as there are positions marked `due`, but it may choose other positions.
    """

    tokens: list[int]
    candidates: Tensor
    gains: Tensor
    due: bool


@dataclass(frozen=True)
class _Hypothesis:
    choices: tuple[int, ...]
    changed: int


@torch.no_grad()
def beam_search(
    predictor: Predictor, positions: Sequence[Position], weight: float, width: int = 4, slack: int = 2
) -> list[int]:
    """Choose `KEEP` or a candidate's index at each position, maximising gains + `weight` × log-probability.

    A hypothesis competes only with those that have changed as many words, and `width` of them go on. Its
    count stays within `slack` of the number due so far, or else the first words would use up the changes.
    """
    context = predictor.start()
    beam = [_Hypothesis((), 0)]
    totals = torch.zeros(1)
    goal = sum(position.due for position in positions)
    due = 0
    remaining = sum(len(position.candidates) > 0 for position in positions)
    for position in positions:
        if position.due:
            due += 1
        if len(position.candidates):
            remaining -= 1
        ids = torch.cat([torch.tensor(position.tokens[:1]), position.candidates])
        scores = totals[:, None] + weight * context.scores(ids) + torch.cat([torch.zeros(1), position.gains])
        counts = range(max(due - slack, goal - remaining, 0), min(due + slack, goal) + 1)
        parents, options, beam = _best(beam, scores, counts, width, predictor.memory)
        totals = scores[parents, options]
        context = context.after(parents, ids[options])
        if (kept := options == 0).any():  # A word that stays may have further tokens.
            for token in position.tokens[1:]:
                totals = totals + weight * kept * context.scores(torch.tensor([token]))[:, 0]
                context = context.after(torch.arange(len(kept)), torch.where(kept, token, NOTHING))
    totals = totals + weight * context.scores(torch.tensor([predictor.end]))[:, 0]
    return list(beam[int(totals.argmax())].choices)


def _best(
    beam: list[_Hypothesis], scores: Tensor, counts: range, width: int, memory: int
) -> tuple[Tensor, Tensor, list[_Hypothesis]]:
    """Extend the beam. Of hypotheses that end alike only the best goes on, or old variants would fill it."""
    changed = torch.tensor([entry.changed for entry in beam])[:, None] + (torch.arange(scores.shape[1]) > 0)
    parents, options, extended = [], [], []
    for count in counts:
        places = (changed == count).flatten().nonzero()[:, 0]
        ranked = scores.flatten()[places].topk(min(len(places), 2 * width * width)).indices
        endings: set[tuple[int, ...]] = set()
        for place in places[ranked].tolist():
            parent, option = divmod(place, scores.shape[1])
            choices = (*beam[parent].choices, option - 1)
            if choices[-memory:] not in endings:
                endings.add(choices[-memory:])
                parents.append(parent)
                options.append(option)
                extended.append(_Hypothesis(choices, count))
            if len(endings) == width:
                break
    return torch.tensor(parents), torch.tensor(options), extended
