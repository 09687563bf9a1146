"""A search for slow networks, which spends the whole budget at once and then takes back what it can.

A sure transformer hardly moves under one swap, so a search that tries them singly learns little from a query.
"""

from contextlib import suppress

import numpy as np

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.queries import Gradient, Oracle, OutOfQueriesError, Querying, needs_gradient
from unhorse.text.threats.space import Candidate, Draft, EditSpace

_LEAPS = 3
_MEMORY = 0.7  # An earlier gradient keeps this share of its weight at each leap.
_SPARE_SITES = 2
# The search makes up to this many exchanges, or fewer while a large share of the margin is left.
_EXCHANGES, _FEWEST_EXCHANGES = 24, 2
_HOPELESS = 0.75
_PENALTY, _REWARD = 1.0, 0.7  # These are in standard deviations of the swaps' scores.


@needs_gradient
def leap(oracle: Oracle) -> Querying[Candidate | None]:
    """Make the most promising swaps all at once, mend that choice, and bisect a success."""
    space = oracle.space
    start = yield from oracle.probe(())
    by_words = yield from _word_effects(oracle, start)
    slopes = _standardised(start.slopes)
    weight = 1.0
    seen: dict[Candidate, float] = {}
    for _ in range(_LEAPS):
        scores = slopes / weight + by_words
        if (candidate := _best(space, scores)) in seen:
            break
        probe = yield from oracle.probe(candidate)
        if probe.margin < 0:
            return (yield from _bisected(oracle, candidate, scores))
        seen[candidate] = probe.margin
        slopes = _MEMORY * slopes + _standardised(probe.slopes)
        weight = _MEMORY * weight + 1
    scores = slopes / weight + by_words
    success = yield from _exchanged(oracle, seen, scores)
    return (yield from _bisected(oracle, success, scores)) if success else None


def _word_effects(oracle: Oracle, start: Gradient) -> Querying[Floats]:
    """Estimate each swap's effect from what the model makes of the two words alone, at the weightiest sites.

    That sees what a slope misses. A word costs few tokens, and is scored only once in the whole audit.
    """
    space = oracle.space
    effects = np.zeros(len(space.swaps))
    sites = np.argsort(-start.norms, kind="stable")[: space.budget + _SPARE_SITES]
    swaps = np.concatenate([space.swaps_at(site) for site in sites])
    if len(swaps) + len(sites) > oracle.left // 2:
        return effects
    originals, places = np.unique(space.undoing(tuple(swaps)), return_inverse=True)
    margins = yield from oracle.alone(np.concatenate([swaps, originals]))
    effects[swaps] = (margins[: len(swaps)] - margins[len(swaps) :][places]) * start.norms[space.sites[swaps]]
    return _standardised(effects)


def _best(space: EditSpace, scores: Floats) -> Candidate:
    """Return the swaps with the lowest scores that fit together, while they are expected to help."""
    draft = Draft(space)
    bests = np.lexsort((scores, space.sites[space.swaps]))[space.starts[:-1]]
    for swap in bests[np.argsort(scores[bests], kind="stable")].tolist():
        if draft and (scores[swap] >= 0 or len(draft) == space.budget):
            break
        if not draft.displaced_by(swap) and draft.affordable([swap]):
            draft.add(swap)
    return draft.candidate


def _exchanged(oracle: Oracle, seen: dict[Candidate, float], scores: Floats) -> Querying[Candidate | None]:
    """Exchange one swap of the best text so far at a time. Each answer corrects that swap's score."""
    for made in range(_EXCHANGES):
        best = min(seen, key=seen.__getitem__)
        closed = 1 - seen[best] / (_HOPELESS * max(oracle.margin, 1e-9))
        if made >= max(_FEWEST_EXCHANGES, 1.5 * closed * _EXCHANGES):
            break
        if (exchange := _next_exchange(oracle.space, best, scores, seen)) is None:
            break
        kept, swap = exchange
        (margin,) = yield from oracle.margins(kept, np.array([swap]))
        seen[candidate := oracle.space.after(kept, swap)] = margin
        if margin < 0:
            return candidate
        scores[swap] += -_REWARD if margin < seen[best] else _PENALTY
    return None


def _next_exchange(
    space: EditSpace, current: Candidate, scores: Floats, seen: dict[Candidate, float]
) -> tuple[Candidate, int] | None:
    """Return the swaps to keep and the one to add. It displaces that of its own site, or else the weakest."""
    weakest = max(current, key=scores.item)
    is_full = len(current) == space.budget
    displaced = np.full(len(space.spans), scores[weakest] if is_full else 0)
    displaced[space.sites[list(current)]] = scores[list(current)]
    for swap in np.argsort(scores - displaced[space.sites[space.swaps]], kind="stable").tolist():
        fits = space.within_budget(space.after(current, swap))
        kept = current if fits else tuple(move for move in current if move != weakest)
        if (candidate := space.after(kept, swap)) not in seen and space.within_budget(candidate):
            return kept, swap
    return None


def _bisected(oracle: Oracle, success: Candidate, scores: Floats) -> Querying[Candidate]:
    """Return a short run of the most promising swaps that still fools the model.

    It trusts the scores, since `undo_needless` would ask a slow model about every swap.
    """
    ranked = sorted(success, key=scores.item)
    fails = 0
    fools = len(success)
    with suppress(OutOfQueriesError):
        while fools - fails > 1:
            size = (fails + fools) // 2
            start = tuple(sorted(ranked[: size - 1]))
            last = np.array(ranked[size - 1 : size])
            (margin,) = yield from oracle.margins(start, last)
            if margin < 0:
                fools = size
            else:
                fails = size
    return tuple(sorted(ranked[:fools]))


def _standardised(values: Floats) -> Floats:
    """Scale to a standard deviation of 1. Zero stays zero, and means no effect."""
    return values / (float(values.std()) or float(np.abs(values).max()) or 1)
