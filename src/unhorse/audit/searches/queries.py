"""How a search queries the model, and how its queries are counted.

A search is a generator. It yields queries and is sent their answers, so that the runner can put many
searches' queries to the model in one batch.
"""

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import Goal
from unhorse.text.texts import Span
from unhorse.text.threats.space import Candidate, EditSpace, Moves

T = TypeVar("T")

_LIKELY_MISS, _SURE_MISS = 0.15, 1.0  # A rough margin above these is seldom a success, and hardly ever.


@dataclass(frozen=True)
class Query:
    """Requests the logits after each one of `moves` from `candidate` or, with no moves, the gradient.

    The answer about a gradient is one array: the margin, the norm at each site, and each swap's slope.
    """

    oracle: "Oracle"
    candidate: Candidate
    moves: Moves
    alone: bool = False
    """Whether to score what each move writes as a text by itself."""
    rough: bool = False
    """Whether less will do if it is quicker: logits that are only close, or a gradient without its slopes."""


class Gradient(NamedTuple):
    """What one backward pass tells about a text."""

    margin: float
    norms: Floats
    """The norm of the margin's gradient over each site's tokens."""
    slopes: Floats
    """The margin's gradient along each swap, which estimates the swap's effect."""


Querying = Generator[list[Query], list[Floats], T]
SearchMethod = Callable[["Oracle"], Querying[Candidate | None]]


def needs_gradient(search: T) -> T:
    """Mark a search as one that must be refused for a victim without a gradient."""
    vars(search)["needs_gradient"] = True
    return search


def screened(search: T) -> T:
    """Mark a search as one that loses nothing by rough margins, where a victim has quicker ones."""
    vars(search)["screened"] = True
    return search


class OutOfQueriesError(Exception):
    """Ends a search that has spent its queries. The runner catches it."""


@dataclass
class Oracle:
    """Queries the model about one text. Each text scored counts as one query, and so does each gradient."""

    space: EditSpace
    goal: Goal
    margin: float
    """The margin of the original text."""
    limit: int
    random: np.random.Generator
    has_gradient: bool
    spent: int = 1
    smooth: bool = False
    """Whether a search may give up if greedy swaps hardly move the model."""
    confirmations: int = 0
    """How many more times a noisy model must be fooled by a text before a search is told that it is."""
    is_quick: bool = False
    """Whether queries cost so little that a gradient would save no time."""
    thorough: bool = False
    """Whether to go on while queries are left, however little they gain."""
    sure_below: float | None = None
    """With this, margins are rough, and the real model is asked about those between this and about zero."""
    saliency: dict[Span, float] = field(default_factory=dict)
    """How hiding each word changes the margin. The searches on one text share it."""
    wins: Mapping[str, int] = field(default_factory=dict)
    """How many earlier texts each inserted string has helped to get past the model."""
    leads: Collection[Span] = ()
    """The words whose change got this text through under the audit's first threat."""
    memo: dict[str, Any] = field(default_factory=dict)
    """The victim keeps here what it works out about this space."""
    closest: float = np.inf
    """The lowest margin seen."""
    _singles: Floats | None = None

    @property
    def left(self) -> int:
        return self.limit - self.spent

    @property
    def is_large_network(self) -> bool:
        """Whether a gradient is worth its cost, which is that of a few queries."""
        return self.has_gradient and not self.is_quick

    def margins(self, candidate: Candidate, moves: Moves) -> Querying[Floats]:
        """Return the margin after each move, or infinity where the remaining queries do not reach."""
        if candidate:
            return (yield from self.batch_margins([(candidate, moves)]))[0]
        # Every search starts from the original, so those answers are kept.
        if self._singles is None:
            self._singles = np.full(len(self.space.sites), np.inf)
        if len(new := moves[np.isposinf(self._singles[moves])]):
            (self._singles[new],) = yield from self.batch_margins([(candidate, new)])
        return self._singles[moves]

    def batch_margins(self, batch: Sequence[tuple[Candidate, Moves]]) -> Querying[list[Floats]]:
        """Return the margins of several candidates' moves, from one call of the model."""
        if self.left <= 0:
            raise OutOfQueriesError
        margins = yield from self._asked(batch)
        for _ in range(self.confirmations):
            fooling = [(start, moves[seen < 0]) for (start, moves), seen in zip(batch, margins, strict=True)]
            for seen, again in zip(margins, (yield from self._asked(fooling)), strict=True):
                seen[seen < 0] = np.where(np.isposinf(again), seen[seen < 0], again)
        return margins

    def margins_of(self, candidates: Sequence[Candidate]) -> Querying[Floats]:
        """Return the margin of each candidate, none of which may be empty."""
        return np.concatenate(
            (yield from self.batch_margins([(one[1:], np.array(one[:1])) for one in candidates]))
        )

    def fools_after_all(self, candidate: Candidate, margin: float) -> Querying[bool]:
        """Ask the real model about a search's best text, if it was only the screen that saw it just miss."""
        if self.sure_below is None or not candidate or margin > _SURE_MISS:
            return False
        (logits,) = yield [Query(self, candidate[1:], np.array(candidate[:1]))]
        return bool(self.goal.margins(logits)[0] < 0)

    def _asked(self, batch: Sequence[tuple[Candidate, Moves]]) -> Querying[list[Floats]]:
        margins = [np.full(len(moves), np.inf) for _, moves in batch]

        def fill(places: Sequence[Moves], rough: bool) -> Querying[None]:
            asked = [(one, own, at) for one, own, at in zip(batch, margins, places, strict=True) if len(at)]
            queries = [Query(self, start, moves[at], rough=rough) for (start, moves), _, at in asked]
            for (_, own, at), logits in zip(asked, (yield queries) if queries else [], strict=True):
                own[at] = self.goal.margins(logits)
                self.closest = min(self.closest, own.min())

        affordable = []
        for _, moves in batch:
            affordable.append(np.arange(min(len(moves), self.left)))
            self.spent += len(affordable[-1])
        yield from fill(affordable, self.sure_below is not None)
        if self.sure_below is not None:
            yield from fill([_to_confirm(own, self.sure_below) for own in margins], False)
        return margins

    def gradient(self, candidate: Candidate) -> Querying[Floats]:
        """Return the margin's gradient along each swap, which estimates the swap's effect."""
        return (yield from self.probe(candidate)).slopes

    def sensitivity(self) -> Querying[Floats]:
        """Return the norm of the margin's gradient over each site's tokens.

        A disguise shatters a word into pieces that lie far from it. The slope towards them then predicts
        little, and the norm tells nearly as much as deleting each word in turn.
        """
        return (yield from self.probe((), slopes=False)).norms

    def probe(self, candidate: Candidate, *, slopes: bool = True) -> Querying[Gradient]:
        self._spend(1)
        (answer,) = yield [Query(self, candidate, self.space.swaps[:0], rough=not slopes)]
        (margin,), norms, by_swap = np.split(answer, [1, 1 + len(self.space.spans)])
        return Gradient(margin, norms, by_swap)

    def alone(self, moves: Moves) -> Querying[Floats]:
        """Return the margin of what each move writes, as a text by itself. Only a network is asked this."""
        self._spend(len(moves))
        (logits,) = yield [Query(self, (), moves, alone=True)]
        return self.goal.margins(logits)

    def _spend(self, queries: int) -> None:
        if self.left < queries:
            raise OutOfQueriesError
        self.spent += queries


def _to_confirm(rough: Floats, sure_below: float) -> Moves:
    """Return the places of the margins to ask the real model about. Beside a sure success, they miss."""
    is_doubtful = (rough > sure_below) & (rough < _LIKELY_MISS)
    if rough.min(initial=0) > sure_below:
        return np.flatnonzero(is_doubtful)
    rough[is_doubtful] = _LIKELY_MISS
    return np.zeros(0, np.int64)
