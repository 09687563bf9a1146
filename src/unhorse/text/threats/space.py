"""Every text that one text may become."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, pairwise

import numpy as np
from numpy.typing import NDArray

from unhorse.text.texts import Span, apply_edits

Moves = NDArray[np.int64]
Candidate = tuple[int, ...]
"""An edited text, as its sorted moves. No two of their sites overlap."""


@dataclass(frozen=True)
class EditSpace:
    """A site is a span that has replacements, and a move is a number that stands for one change at one site.

    The first moves are the swaps, one for each replacement. Each site then has two more, which no result may
    hold: a blank, which hides the span to see how much it matters, and one that puts the original back.
    """

    text: str
    spans: list[Span]
    """The sites, sorted. They may be empty, and may overlap."""
    tokens: list[int]
    """Each site's place among the built-in tokenizer's tokens, or -1 if it is not exactly one word."""
    replacements: list[list[str]]
    words: int
    """The number of words in the whole text."""
    budget: int
    """The most edits that a candidate may have, whatever their lengths."""
    parts: Sequence[int] = ()
    part_budgets: Sequence[int] = ()
    """In a union of spaces, these are the space that each site came from, and each one's own budget."""
    from_table: bool = False
    """Whether the replacements are a word's few substitutes, which a search will nearly all ask about."""

    @classmethod
    def union(cls, spaces: Sequence["EditSpace"]) -> "EditSpace":
        """Return the space in which a text takes edits from all of its `spaces`, each within its budget."""
        sites = sorted(
            (span, part, site)
            for part, space in enumerate(spaces)
            for site, span in enumerate(space.spans if space.budget else ())
        )
        budgets = [space.budget for space in spaces]
        return cls(
            spaces[0].text,
            [span for span, _, _ in sites],
            [spaces[part].tokens[site] for _, part, site in sites],
            [spaces[part].replacements[site] for _, part, site in sites],
            max(space.words for space in spaces),
            sum(budgets),
            [part for _, part, _ in sites],
            budgets,
        )

    @cached_property
    def starts(self) -> Moves:
        """Each site's first swap, and then the number of swaps."""
        return np.cumsum([0, *map(len, self.replacements)])

    @cached_property
    def sites(self) -> Moves:
        """Each move's site."""
        each = np.arange(len(self.spans))
        return np.concatenate([np.repeat(each, np.diff(self.starts)), each, each])

    @cached_property
    def spellings(self) -> list[str]:
        """What each move writes in its span. A blank writes nothing."""
        originals = [self.text[start:end] for start, end in self.spans]
        return [*(new for site in self.replacements for new in site), *("" for _ in originals), *originals]

    @cached_property
    def overlapping(self) -> list[set[int]]:
        """The sites that each site overlaps, itself included. Sites that only touch do not overlap."""
        overlapping = [{site} for site in range(len(self.spans))]
        for site, (_, end) in enumerate(self.spans):
            for later in range(site + 1, bisect_left(self.spans, (end, end))):
                overlapping[site].add(later)
                overlapping[later].add(site)
        return overlapping

    @property
    def swaps(self) -> Moves:
        return np.arange(self.starts[-1])

    @property
    def blanks(self) -> Moves:
        return np.arange(self.starts[-1], self.starts[-1] + len(self.spans))

    def swaps_at(self, site: int) -> Moves:
        return np.arange(self.starts[site], self.starts[site + 1])

    def open_swaps(self, candidate: Candidate) -> Moves:
        """Return the swaps that overlap none of the candidate's. There may be none, even under the budget."""
        free = np.ones(len(self.spans), dtype=bool)
        free[[site for move in candidate for site in self.overlapping[self.sites[move]]]] = False
        return np.flatnonzero(free[self.sites[: self.starts[-1]]])

    def part_of(self, move: int) -> int:
        return self.parts[self.sites.item(move)] if self.parts else 0

    def within_budget(self, candidate: Candidate) -> bool:
        budgets = self.part_budgets or [self.budget]
        return all(used <= budgets[part] for part, used in Counter(map(self.part_of, candidate)).items())

    def allows(self, candidate: Candidate) -> bool:
        """Return whether the moves are all swaps, are within the budget, and do not overlap."""
        if not all(0 <= move < self.starts[-1] for move in candidate) or not self.within_budget(candidate):
            return False
        sites = sorted(self.sites[move] for move in candidate)
        return all(a != b and self.spans[a][1] <= self.spans[b][0] for a, b in pairwise(sites))

    def undoing(self, candidate: Candidate) -> Moves:
        """Return the move that undoes each of the candidate's."""
        moves: Moves = self.starts[-1] + len(self.spans) + self.sites[list(candidate)]
        return moves

    def after(self, candidate: Candidate, move: int) -> Candidate:
        """Return the candidate with `move` in place of any moves that it overlaps."""
        displaced = self.overlapping[self.sites[move]]
        kept = [other for other in candidate if self.sites.item(other) not in displaced]
        undoes = move >= self.starts[-1] + len(self.spans)
        return tuple(kept if undoes else sorted([*kept, int(move)]))

    def combined(self, moves: Iterable[int]) -> Candidate:
        """Return the candidate after each of the swaps or blanks in turn."""
        return Draft(self, moves).candidate

    def edits(self, moves: Iterable[int]) -> list[tuple[int, int, str]]:
        """Return each move's start, end and replacement, in the order of the text."""
        return sorted((*self.spans[self.sites.item(move)], self.spellings[move]) for move in moves)

    def render(self, moves: Iterable[int]) -> str:
        return apply_edits(self.text, self.edits(moves))

    def without(self, *swaps: int) -> "EditSpace":
        """Return the space without these swaps, and without the sites that have no other."""
        left = [list(site) for site in self.replacements]
        for swap in swaps:
            left[self.sites[swap]].remove(self.spellings[swap])
        spans, tokens = list(compress(self.spans, left)), list(compress(self.tokens, left))
        return replace(
            self,
            spans=spans,
            tokens=tokens,
            replacements=list(filter(None, left)),
            budget=min(self.budget, len(spans)),
            parts=list(compress(self.parts, left)),
        )


class Draft:
    """A candidate in the making. Adding a move costs the same however many it has, unlike `after`."""

    def __init__(self, space: EditSpace, moves: Iterable[int] = ()) -> None:
        self._space = space
        self._at_site: dict[int, int] = {}
        self._used: Counter[int] = Counter()
        for move in moves:
            self.add(move)

    def __len__(self) -> int:
        return len(self._at_site)

    @property
    def candidate(self) -> Candidate:
        return tuple(sorted(self._at_site.values()))

    def displaced_by(self, move: int) -> list[int]:
        sites = self._space.overlapping[self._space.sites.item(move)]
        return [self._at_site[site] for site in sites if site in self._at_site]

    def affordable(self, swaps: list[int]) -> list[int]:
        """Return those of one span's swaps after which it is still within every budget."""
        space = self._space
        displaced = self.displaced_by(swaps[0])
        if not space.parts:
            return swaps if len(self._at_site) - len(displaced) < space.budget else []
        used = self._used.copy()
        used.subtract(map(space.part_of, displaced))
        return [swap for swap in swaps if used[part := space.part_of(swap)] < space.part_budgets[part]]

    def add(self, move: int) -> None:
        """Put a swap or a blank in place of any moves that it overlaps."""
        space = self._space
        for other in self.displaced_by(move):
            del self._at_site[space.sites.item(other)]
            self._used[space.part_of(other)] -= 1
        self._at_site[space.sites.item(move)] = int(move)
        self._used[space.part_of(move)] += 1
