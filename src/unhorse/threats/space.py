"""Every text that one text may become."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from unhorse.data.examples import apply_edits
from unhorse.results import Edit
from unhorse.threats.transformations import Span

Moves = NDArray[np.int64]
State = tuple[int, ...]
"""Moves at different sites, sorted."""


@dataclass(frozen=True)
class EditSpace:
    """A site is a word that has substitutes, and a move puts one word at one site.

    The first moves are the substitutes. After them each site has two more: one that blanks its word, to see
    how much it matters, and one that puts the original back.
    """

    text: str
    spans: list[Span]
    tokens: list[int]
    """Each site's place among the built-in tokenizer's tokens."""
    substitutes: list[list[str]]
    words: int
    """In the whole text."""
    budget: int
    """The most sites that may change."""

    @cached_property
    def starts(self) -> Moves:
        return np.cumsum([0, *map(len, self.substitutes)])

    @cached_property
    def sites(self) -> Moves:
        """Each move's site."""
        each = np.arange(len(self.spans))
        return np.concatenate([np.repeat(each, np.diff(self.starts)), each, each])

    @cached_property
    def spellings(self) -> list[str]:
        """Each move's word. A blank is empty."""
        originals = [self.text[start:end] for start, end in self.spans]
        return [*(word for words in self.substitutes for word in words), *[""] * len(originals), *originals]

    @property
    def swaps(self) -> Moves:
        return np.arange(self.starts[-1])

    @property
    def blanks(self) -> Moves:
        moves: Moves = self.starts[-1] + np.arange(len(self.spans))
        return moves

    def swaps_at(self, site: int) -> Moves:
        return np.arange(self.starts[site], self.starts[site + 1])

    def open_swaps(self, state: State) -> Moves:
        """Those at the sites that `state` has left alone."""
        free = np.ones(len(self.spans), dtype=bool)
        free[self.sites[list(state)]] = False
        return np.flatnonzero(free[self.sites[: self.starts[-1]]])

    def undoing(self, state: State) -> Moves:
        moves: Moves = self.starts[-1] + len(self.spans) + self.sites[list(state)]
        return moves

    def after(self, state: State, move: int) -> State:
        kept = [other for other in state if self.sites[other] != self.sites[move]]
        undoes = move >= self.starts[-1] + len(self.spans)
        return tuple(kept if undoes else sorted([*kept, int(move)]))

    def edits(self, state: Iterable[int]) -> list[Edit]:
        return [Edit(start=start, end=end, word=word) for start, end, word in self._changes(state)]

    def render(self, state: Iterable[int]) -> str:
        return apply_edits(self.text, self._changes(state))

    def without(self, move: int) -> "EditSpace":
        site, word = self.sites[move], self.spellings[move]
        left = [
            [w for w in words if (index, w) != (site, word)] for index, words in enumerate(self.substitutes)
        ]
        spans, tokens = list(compress(self.spans, left)), list(compress(self.tokens, left))
        return EditSpace(
            self.text, spans, tokens, list(filter(None, left)), self.words, min(self.budget, len(spans))
        )

    def _changes(self, state: Iterable[int]) -> list[tuple[int, int, str]]:
        return sorted((*self.spans[int(self.sites[move])], self.spellings[move]) for move in state)
