"""The search for a minimal edit. It follows the gradient one word at a time (after Ross et al., 2021)."""

import numpy as np

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.queries import Oracle, Querying
from unhorse.audit.searches.undoing import undo_needless
from unhorse.explanations.minimal.swaps import PricedSwaps
from unhorse.text.threats.space import Candidate, Moves

_MISSES = 3
_FLIP_BONUS = 1.2  # Of two swaps that nearly close the gap, the one that does saves another.


def cheapest_flip(oracle: Oracle, swaps: PricedSwaps, width: int, most: int) -> Querying[Candidate | None]:
    """Take the swap that closes the most of the margin for its price, until the prediction changes.

    Each step scores the `width` swaps that the gradient favours. Neighbouring words never both change, since
    each swap's price was judged beside the original words.
    """
    space, margin, misses = oracle.space, oracle.margin, 0
    current: Candidate = ()
    useless = np.zeros(len(swaps.prices), bool)

    def worth(moves: Moves, drops: Floats) -> Floats:
        return np.asarray(np.where(drops > margin, _FLIP_BONUS * margin, drops) / swaps.prices[moves])

    while margin >= 0 and len(current) < most and misses < _MISSES:
        moves = _apart_from(current, swaps)
        if not len(moves := moves[~useless[moves]]):
            break
        if not misses:
            slopes = yield from oracle.gradient(current)
        moves = moves[np.argsort(-worth(moves, -slopes[moves]), kind="stable")[:width]]
        drops = margin - (yield from oracle.margins(current, moves))
        useless[moves[drops <= 0]] = True
        best = worth(moves, drops).argmax()
        misses = 0 if drops[best] > 0 else misses + 1
        if not misses:
            current, margin = space.after(current, moves[best]), margin - drops[best]
    return (yield from undo_needless(oracle, current)) if margin < 0 else None


def _apart_from(candidate: Candidate, swaps: PricedSwaps) -> Moves:
    space = swaps.space
    edited = swaps.places[space.sites[list(candidate)]]
    is_free = ~np.isin(swaps.places, [edited - 1, edited, edited + 1])
    return np.flatnonzero(is_free[space.sites[space.swaps]])
