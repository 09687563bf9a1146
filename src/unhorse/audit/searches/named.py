"""The searches. Each returns a candidate that fools the model, or None."""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit, softmax

from unhorse.audit.searches.queries import Oracle, Querying, needs_gradient
from unhorse.audit.searches.undoing import undo_needless
from unhorse.text.threats.space import Candidate, EditSpace, Moves

_CONFIRMED = 6  # At each step, HotFlip scores this many of the swaps that the gradient ranks first.
_MISSES = 3  # HotFlip gives up after so many steps in a row that gain nothing.
_GUIDED, _GUIDED_AT_ONCE = 8, 2
_BEAM = 4
_POPULATION = 30
_GENERATIONS = 20
_TEMPERATURE = 0.3
_EXHAUSTIBLE = 5000  # A space with no more texts than this is searched whole.
_REACH = 0.2  # Greedy swaps came close if they left only this share of the margin.


@needs_gradient
def hotflip(oracle: Oracle, confirmed: int = _CONFIRMED) -> Querying[Candidate | None]:
    """Swap where the gradient points, confirm by a forward pass, and repeat (Ebrahimi et al., 2018)."""
    space = oracle.space
    margin = oracle.margin
    misses = 0
    current: Candidate = ()
    gradient = yield from oracle.gradient(current)
    useless = np.zeros(len(space.swaps), dtype=bool)
    while len(current) < space.budget and misses < _MISSES:
        moves = space.open_swaps(current)
        moves = moves[~useless[moves]]
        moves = moves[np.argsort(gradient[moves], kind="stable")[:confirmed]]
        if not len(moves):
            break
        margins = yield from oracle.margins(current, moves)
        useless[moves[margins >= margin]] = True
        if margins.min() >= margin:
            misses += 1
            continue
        current = space.after(current, moves[margins.argmin()])
        margin = margins.min()
        misses = 0
        if margin < 0:
            return current
        gradient = yield from oracle.gradient(current)
    return None


@needs_gradient
def guided(oracle: Oracle) -> Querying[Candidate | None]:
    """Take one gradient in all, to spare a slow model. A step tries its next best swaps and two old ones."""
    space, margin = oracle.space, oracle.margin
    current: Candidate = ()
    gradient = yield from oracle.gradient(current)
    effects = np.full(len(space.swaps), np.nan)
    while len(current) < space.budget:
        moves = space.open_swaps(current)
        tried, new = moves[~np.isnan(effects[moves])], moves[np.isnan(effects[moves])]
        order = np.concatenate([tried[effects[tried].argsort()[:2]], new[gradient[new].argsort()[:_GUIDED]]])
        lowest, best = margin, None
        for first in range(0, len(order), _GUIDED_AT_ONCE):
            batch = order[first : first + _GUIDED_AT_ONCE]
            margins = yield from oracle.margins(current, batch)
            effects[batch] = margins - margin
            if margins.min() < lowest:
                lowest, best = margins.min(), batch[margins.argmin()]
            if lowest < 0:
                break
        if best is None:
            break
        current, margin = space.after(current, best), lowest
        if margin < 0:
            return current
    return None


def greedy(oracle: Oracle) -> Querying[Candidate | None]:
    """Visit sites by how much blanking them hurts, and keep the best swap of each (Jin et al., 2020)."""
    order = np.argsort((yield from oracle.margins((), oracle.space.blanks)), kind="stable")
    return (yield from _descend(oracle, map(oracle.space.swaps_at, order)))


def pwws(oracle: Oracle) -> Querying[Candidate | None]:
    """Find each site's best swap once, and apply them by saliency times effect (Ren et al., 2019)."""
    space = oracle.space
    margins = yield from oracle.margins((), np.concatenate([space.swaps, space.blanks]))
    # This is the change in the probability of the goal, between the two classes that matter. In double
    # precision it still orders the swaps of a very sure model.
    drops = expit(-margins) - expit(-oracle.margin)
    order = np.lexsort((margins[space.swaps], space.sites[space.swaps]))
    best = order[space.starts[:-1]]
    ranked = best[np.argsort(-softmax(drops[space.blanks]) * drops[best], kind="stable")]
    return (yield from _descend(oracle, ranked[:, None]))


def _descend(oracle: Oracle, groups: Iterable[Moves]) -> Querying[Candidate | None]:
    """Take the best swap of each group in turn, if it lowers the margin."""
    space, margin = oracle.space, oracle.margin
    current: Candidate = ()
    for moves in groups:
        margins = yield from oracle.margins(current, moves)
        if margins.min() < margin:
            current, margin = space.after(current, moves[margins.argmin()]), margins.min()
        if margin < 0 or len(current) == space.budget:
            break
    return current if margin < 0 else None


def beam(oracle: Oracle, width: int = _BEAM) -> Querying[Candidate | None]:
    """Extend each of the best few texts by every swap."""
    space = oracle.space
    candidates: list[Candidate] = [()]
    for depth in range(space.budget):
        batch = [(current, space.open_swaps(current)) for current in candidates]
        if depth == 0:  # An earlier search may have scored the single swaps already.
            answers = [(yield from oracle.margins(*batch[0]))]
        else:
            answers = yield from oracle.batch_margins(batch)
        margins, moves = np.concatenate(answers), np.concatenate([moves for _, moves in batch])
        if not len(moves):
            break
        parents = np.repeat(np.arange(len(batch)), [len(answer) for answer in answers])
        best: dict[Candidate, None] = {}
        for index in np.argsort(margins, kind="stable"):
            best[space.after(candidates[parents[index]], moves[index])] = None
            if len(best) == width:
                break
        candidates = list(best)
        if margins.min() < 0:
            return candidates[0]
    return None


def genetic(oracle: Oracle) -> Querying[Candidate | None]:
    """Breed texts, keeping the fittest of each generation (Alzantot et al., 2018)."""
    space, random = oracle.space, oracle.random

    def child(first: Candidate, second: Candidate) -> Candidate:
        from_first = random.random(len(space.spans)) < 0.5
        moves = [move for move in first if from_first[space.sites[move]]]
        moves += [move for move in second if not from_first[space.sites[move]]]
        return space.combined(random.permutation(moves)[: space.budget].tolist())

    def mutation(current: Candidate) -> Moves:
        """Return one site's swaps, drawn by how many it has. A text with no room redoes an edited site."""
        moves = space.open_swaps(current) if len(current) < space.budget else space.swaps[:0]
        return space.swaps_at(space.sites[random.choice(moves if len(moves) else current)])

    children: list[Candidate] = [()] * _POPULATION
    elite: tuple[Candidate, float] = ((), oracle.margin)
    for _ in range(_GENERATIONS):
        batch = [(current, mutation(current)) for current in children]
        answers = yield from oracle.batch_margins(batch)
        scored = [elite] + [
            (space.after(current, moves[margins.argmin()]), float(margins.min()))
            for (current, moves), margins in zip(batch, answers, strict=True)
        ]
        elite = min(scored, key=lambda member: member[1])
        if elite[1] < 0:
            return elite[0]
        fitness = -np.array([margin for _, margin in scored])
        spread = np.ptp(fitness[np.isfinite(fitness)]) or 1
        parents = random.choice(len(scored), (_POPULATION, 2), p=softmax(fitness / spread / _TEMPERATURE))
        children = [child(scored[first][0], scored[second][0]) for first, second in parents]
    return None


def lazy_greedy(oracle: Oracle) -> Querying[Candidate | None]:
    """Take the best swap each time, rescoring only those that looked best when last scored."""
    space, margin = oracle.space, oracle.margin
    current: Candidate = ()
    effects = (yield from oracle.margins(current, space.swaps)) - margin
    fresh = True
    while len(current) < space.budget and len(moves := space.open_swaps(current)):
        moves = moves[np.argsort(effects[moves], kind="stable")[: None if fresh else 4 * _CONFIRMED]]
        margins = yield from oracle.margins(current, moves)
        effects[moves] = margins - margin
        if margins.min() < margin:
            current = space.after(current, moves[margins.argmin()])
            margin = margins.min()
            fresh = False
        elif fresh:
            break
        else:
            fresh = True
        if margin < 0:
            return current
    return None


def auto(oracle: Oracle) -> Querying[Candidate | None]:
    """Run cheap searches and then stronger ones until one succeeds, and undo its needless edits."""
    # Where queries are plenty, trying more swaps at each step needs fewer edits.
    confirmed = int(np.clip(oracle.limit // 400, _CONFIRMED, 8 * _CONFIRMED))
    success = yield from (hotflip(oracle, confirmed) if oracle.has_gradient else greedy(oracle))
    if success is None:
        success = yield from lazy_greedy(oracle)
    if success is None and (size := _size(oracle.space)) <= min(_EXHAUSTIBLE, oracle.left // 2):
        success = yield from beam(oracle, width=size)
    # Where the margin moves smoothly, the slow searches only pay if greedy swaps came close.
    elif success is None and (not oracle.smooth or oracle.closest < _REACH * oracle.margin):
        success = (yield from genetic(oracle)) or (yield from beam(oracle))
    return (yield from undo_needless(oracle, success)) if success else None


def _size(space: EditSpace) -> int:
    """Count the texts within the budget as if no sites overlapped, and no further than could matter."""
    ways = np.zeros(space.budget + 1)
    ways[0] = 1
    for replacements in space.replacements:
        ways[1:] += len(replacements) * ways[:-1]
        if ways.sum() > _EXHAUSTIBLE:
            break
    return int(ways.sum())
