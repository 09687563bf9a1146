"""The searches of the threats that add to a whole text: filler, appended words, and markup around it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from unhorse.audit.searches.disguise import disguise
from unhorse.audit.searches.queries import Oracle, OutOfQueriesError, Querying
from unhorse.audit.searches.undoing import undo_needless
from unhorse.text.threats.space import Candidate, EditSpace

_STAGES = (2**9, 2**12, np.inf)  # A long query is slow, so short fillers come first.
_WORDS_AT_ONCE = 8


def doubling(oracle: Oracle) -> Querying[Candidate | None]:
    """Find a filler that fools the model, and then the least of it that does, by doubling."""
    space = oracle.space
    by_site = [_ladders(space, site) for site in range(len(space.spans))]
    tried = {()}
    for most in _STAGES:
        for first in range(0, len(by_site), space.budget):
            for ladders in zip(*by_site[first : first + space.budget], strict=False):
                fitting = ([move for move in one if len(space.spellings[move]) <= most] for one in ladders)
                candidate = tuple(moves[-1] for moves in fitting if moves)
                if candidate not in tried and (yield from oracle.margins_of([candidate]))[0] < 0:
                    return (yield from _shortened(oracle, candidate, ladders))
                tried.add(candidate)
    return None


def _ladders(space: EditSpace, site: int) -> list[list[int]]:
    """Split a site's swaps into runs that grow longer. Each run is one kind of filler."""
    ladders: list[list[int]] = []
    for move in space.swaps_at(site).tolist():
        if not ladders or len(space.spellings[move]) <= len(space.spellings[move - 1]):
            ladders.append([])
        ladders[-1].append(move)
    return ladders


def _shortened(oracle: Oracle, success: Candidate, ladders: Sequence[list[int]]) -> Querying[Candidate]:
    success = yield from undo_needless(oracle, success, once=True)
    with suppress(OutOfQueriesError):
        for ladder in ladders:
            longest = next((move for move in success if move in ladder), ladder[0])
            for move in range(ladder[0], longest):
                if (yield from oracle.margins(success, np.array([move])))[0] < 0:
                    success = oracle.space.after(success, move)
                    break
    return success


def appending(oracle: Oracle) -> Querying[Candidate | None]:
    """Try more and more of the trigger, which is each site's first swap. Then look for better words."""
    space = oracle.space
    current = tuple(space.starts[: space.budget].tolist())
    margin = oracle.margin
    for size in sorted({min(2**power, len(current)) for power in range(len(current).bit_length() + 1)}):
        (margin,) = yield from oracle.margins_of([current[:size]])
        if margin < 0:
            return (yield from undo_needless(oracle, current[:size], once=True))

    swaps = [
        {space.spellings[at]: at for at in space.swaps_at(site).tolist()} for site in range(len(current))
    ]
    words = [word for word in swaps[0] if all(word in own for own in swaps)]
    words.sort(key=lambda word: -oracle.wins.get(word.strip(), 0))
    # One word hardly moves a model that is sure, so each is first tried in every place at once.
    alone: dict[str, float] = {}
    for first in range(0, len(words), _WORDS_AT_ONCE):
        some = words[first : first + _WORDS_AT_ONCE]
        filled = [tuple(own[word] for own in swaps) for word in some]
        margins = yield from oracle.margins_of(filled)
        alone |= zip(some, margins.tolist(), strict=True)
        if margins.min() < margin:
            current, margin = filled[margins.argmin()], margins.min()
        if margin < 0:
            return (yield from undo_needless(oracle, current, once=True))

    best = sorted(alone, key=alone.__getitem__)[: None if oracle.thorough else _WORDS_AT_ONCE]
    for own in reversed(swaps if best else []):
        moves = np.array([own[word] for word in best])
        margins = yield from oracle.margins(current, moves)
        if margins.min() < margin:
            current, margin = space.after(current, moves[margins.argmin()]), margins.min()
        if margin < 0:
            return (yield from undo_needless(oracle, current, once=True))
    return None


def whole_first(oracle: Oracle) -> Querying[Candidate | None]:
    """Try each version of the whole text, which is the first part of the space. Then disguise its words."""
    space = oracle.space
    is_whole = np.array([space.part_of(move) == 0 for move in space.swaps.tolist()])
    whole, others = space.swaps[is_whole], space.swaps[~is_whole]
    if len(whole) and (margins := (yield from oracle.margins((), whole))).min() < 0:
        return (int(whole[np.argmax(margins < 0)]),)
    if not len(others):
        return None
    by_word = replace(oracle, space=space.without(*whole.tolist()), memo={}, _singles=None)
    try:
        found = yield from disguise(by_word)
    finally:
        oracle.spent = by_word.spent
    return found and tuple(others[list(found)].tolist())
