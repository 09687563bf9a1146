"""Makes a success as small as it can be."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from unhorse.audit.searches.queries import Oracle, OutOfQueriesError, Querying, T
from unhorse.text.threats.space import Candidate

# A query costs the length of its text, so one for each word of a long text would cost the square of that.
MOST_SINGLY = 512
"""Beyond this many words or edits, they are first hidden or undone in groups."""
GROUPS = 128


def undo_needless(oracle: Oracle, success: Candidate, *, once: bool = False) -> Querying[Candidate]:
    """Undo edits, the least useful first, for as long as the model stays fooled and queries are left.

    Undoing one edit seldom makes another needless, so it saves queries to go over them only `once`.
    """
    space = oracle.space
    with suppress(OutOfQueriesError):
        while (edits := len(success)) > MOST_SINGLY:
            for group in map(set, in_groups(success, GROUPS)):
                rest = tuple(move for move in success if move not in group)
                if rest and (yield from oracle.margins_of([rest]))[0] < 0:
                    success = rest
            if 2 * len(success) > edits:  # Most of the groups are needed.
                break
        while 1 < len(success) <= MOST_SINGLY:
            moves = space.undoing(success)
            margins = yield from oracle.margins(success, moves)
            needless = moves[np.argsort(margins, kind="stable")][: np.count_nonzero(margins < 0)]
            if not len(needless):
                break
            success = space.after(success, needless[0])
            for move in needless[1:]:  # Each was needless only while the others stayed.
                if len(success) > 1 and (yield from oracle.margins(success, move[None]))[0] < 0:
                    success = space.after(success, move)
            if once:
                break
    return success


def in_groups(items: Sequence[T], most: int) -> list[Sequence[T]]:
    """Cut the items into at most that many runs of one length."""
    size = math.ceil(len(items) / most)
    return [items[first : first + size] for first in range(0, len(items), size)]
