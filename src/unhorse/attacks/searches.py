"""The searches. Each returns a state that fools the model, or None."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.special import expit, softmax

from unhorse.attacks.queries import Asking, Oracle, OutOfQueriesError
from unhorse.threats.space import EditSpace, State

Search = Callable[[Oracle], Asking[State | None]]

_CONFIRMED = 6  # HotFlip tries this many of the gradient's favourites in earnest.
_MISSES = 3
_GUIDED, _GUIDED_AT_ONCE = 8, 2
_BEAM = 4
_POPULATION, _GENERATIONS, _TEMPERATURE = 30, 20, 0.3
_EXHAUSTIBLE = 5000
_REACH = 0.2


def hotflip(ask: Oracle, confirmed: int = _CONFIRMED) -> Asking[State | None]:
    """Swap where the gradient points, confirm by a forward pass, and repeat (Ebrahimi et al., 2018)."""
    space, margin, misses = ask.space, ask.margin, 0
    state: State = ()
    slopes, useless = (yield from ask.slopes(state)), np.zeros(len(space.swaps), dtype=bool)
    while len(state) < space.budget and misses < _MISSES:
        moves = space.open_swaps(state)
        moves = moves[~useless[moves]]
        moves = moves[np.argsort(slopes[moves], kind="stable")[:confirmed]]
        if not len(moves):
            break
        margins = yield from ask.margins(state, moves)
        useless[moves[margins >= margin]] = True
        if margins.min() >= margin:
            misses += 1
            continue
        state, margin, misses = space.after(state, moves[margins.argmin()]), margins.min(), 0
        if margin < 0:
            return state
        slopes = yield from ask.slopes(state)
    return None


def guided(ask: Oracle) -> Asking[State | None]:
    """For a slow model: one gradient in all. A step tries its next favourites, and two tried before."""
    space, margin = ask.space, ask.margin
    state: State = ()
    slopes, effects = (yield from ask.slopes(state)), np.full(len(space.swaps), np.nan)
    while len(state) < space.budget:
        moves = space.open_swaps(state)
        tried, new = moves[~np.isnan(effects[moves])], moves[np.isnan(effects[moves])]
        order = np.concatenate([tried[effects[tried].argsort()[:2]], new[slopes[new].argsort()[:_GUIDED]]])
        lowest, best = margin, None
        for first in range(0, len(order), _GUIDED_AT_ONCE):
            some = order[first : first + _GUIDED_AT_ONCE]
            margins = yield from ask.margins(state, some)
            effects[some] = margins - margin
            if margins.min() < lowest:
                lowest, best = margins.min(), some[margins.argmin()]
            if lowest < 0:
                break
        if best is None:
            break
        state, margin = space.after(state, best), lowest
        if margin < 0:
            return state
    return None


def greedy(ask: Oracle) -> Asking[State | None]:
    """Visit words by how much blanking them hurts, and keep each one's best swap (Jin et al., 2020)."""
    space, margin = ask.space, ask.margin
    state: State = ()
    for site in np.argsort((yield from ask.margins((), space.blanks)), kind="stable"):
        moves = space.swaps_at(site)
        margins = yield from ask.margins(state, moves)
        if margins.min() < margin:
            state, margin = space.after(state, moves[margins.argmin()]), margins.min()
        if margin < 0 or len(state) == space.budget:
            break
    return state if margin < 0 else None


def pwws(ask: Oracle) -> Asking[State | None]:
    """Find each word's best swap once, and apply them by saliency times effect (Ren et al., 2019)."""
    space = ask.space
    margins = yield from ask.margins((), np.concatenate([space.swaps, space.blanks]))
    # The probability that the goal is missed, between the two classes that matter. In double precision it
    # still orders the swaps of a very sure model.
    drops = expit(-margins) - expit(-ask.margin)
    order = np.lexsort((margins[space.swaps], space.sites[space.swaps]))
    best = order[space.starts[:-1]]
    margin = ask.margin
    state: State = ()
    for move in best[np.argsort(-softmax(drops[space.blanks]) * drops[best], kind="stable")]:
        (found,) = yield from ask.margins(state, np.array([move]))
        if found < margin:
            state, margin = space.after(state, move), found
        if margin < 0 or len(state) == space.budget:
            break
    return state if margin < 0 else None


def beam(ask: Oracle, width: int = _BEAM) -> Asking[State | None]:
    """Extend each of the best few texts by every swap."""
    space = ask.space
    states: list[State] = [()]
    for depth in range(space.budget):
        asked = [(state, space.open_swaps(state)) for state in states]
        answers = (yield from ask.several(asked)) if depth else [(yield from ask.margins(*asked[0]))]
        margins, moves = np.concatenate(answers), np.concatenate([moves for _, moves in asked])
        parents = np.repeat(np.arange(len(asked)), [len(answer) for answer in answers])
        best: dict[State, None] = {}
        for index in np.argsort(margins, kind="stable"):
            best[space.after(states[parents[index]], moves[index])] = None
            if len(best) == width:
                break
        states = list(best)
        if margins.min() < 0:
            return states[0]
    return None


def genetic(ask: Oracle) -> Asking[State | None]:
    """Breed texts, keeping the fittest of each generation (Alzantot et al., 2018)."""
    space, random = ask.space, ask.random

    def child(first: State, second: State) -> State:
        from_first = random.random(len(space.spans)) < 0.5
        moves = [m for m in first if from_first[space.sites[m]]] + [
            m for m in second if not from_first[space.sites[m]]
        ]
        return tuple(sorted(random.permutation(moves)[: space.budget].tolist()))

    def mutation(state: State) -> np.ndarray:
        """The swaps of one site, drawn by how many it has. A text at its budget can only change its mind."""
        moves = space.open_swaps(state) if len(state) < space.budget else np.array(state)
        return space.swaps_at(space.sites[random.choice(moves)])

    children: list[State] = [()] * _POPULATION
    elite: tuple[State, float] = ((), ask.margin)
    for _ in range(_GENERATIONS):
        asked = [(state, mutation(state)) for state in children]
        answers = yield from ask.several(asked)
        scored = [elite] + [
            (space.after(state, moves[margins.argmin()]), float(margins.min()))
            for (state, moves), margins in zip(asked, answers, strict=True)
        ]
        elite = min(scored, key=lambda one: one[1])
        if elite[1] < 0:
            return elite[0]
        fitness = -np.array([margin for _, margin in scored])
        spread = np.ptp(fitness[np.isfinite(fitness)]) or 1
        parents = random.choice(len(scored), (_POPULATION, 2), p=softmax(fitness / spread / _TEMPERATURE))
        children = [child(scored[first][0], scored[second][0]) for first, second in parents]
    return None


def lazy_greedy(ask: Oracle) -> Asking[State | None]:
    """Take the best swap each time, rescoring only those that looked best when last scored."""
    space, margin = ask.space, ask.margin
    state: State = ()
    effects = (yield from ask.margins(state, space.swaps)) - margin
    fresh = True
    while len(state) < space.budget:
        moves = space.open_swaps(state)
        moves = moves[np.argsort(effects[moves], kind="stable")[: None if fresh else 4 * _CONFIRMED]]
        margins = yield from ask.margins(state, moves)
        effects[moves] = margins - margin
        if margins.min() < margin:
            state, margin, fresh = space.after(state, moves[margins.argmin()]), margins.min(), False
        elif fresh:
            break
        else:
            fresh = True
        if margin < 0:
            return state
    return None


def auto(ask: Oracle) -> Asking[State | None]:
    """Cheap searches first. A small space is then searched whole."""
    # Where queries are plenty, trying more swaps at each step needs fewer edits.
    confirmed = int(np.clip(ask.limit // 400, _CONFIRMED, 8 * _CONFIRMED))
    found = yield from (hotflip(ask, confirmed) if ask.has_gradient else greedy(ask))
    if found is None:
        found = yield from lazy_greedy(ask)
    if found is None and (size := _size(ask.space)) <= min(_EXHAUSTIBLE, ask.left // 2):
        return (yield from beam(ask, width=size))
    # Where the margin moves smoothly, the slow searches only pay if greedy swaps came close.
    within_reach = not ask.smooth or ask.closest < _REACH * ask.margin
    for search in (genetic, beam):
        if found is None and within_reach:
            found = yield from search(ask)
    return found


def shrink(ask: Oracle, state: State) -> Asking[State]:
    """Undo edits, the least useful first, for as long as the model stays fooled."""
    with suppress(OutOfQueriesError):
        while len(state) > 1:
            moves = ask.space.undoing(state)
            margins = yield from ask.margins(state, moves)
            if margins.min() >= 0:
                break
            state = ask.space.after(state, moves[margins.argmin()])
    return state


def _size(space: EditSpace) -> int:
    """How many texts are within the budget, counted no further than it could matter."""
    ways = np.zeros(space.budget + 1)
    ways[0] = 1
    for words in space.substitutes:
        ways[1:] = np.minimum(ways[1:] + len(words) * ways[:-1], 2 * _EXHAUSTIBLE)
    return int(ways.sum())


NEED_GRADIENT = ("hotflip", "guided")
SEARCHES: dict[str, Search] = {
    search.__name__: search for search in (auto, hotflip, guided, greedy, pwws, beam, genetic)
}
