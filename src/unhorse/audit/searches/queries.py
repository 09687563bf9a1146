"""How a search queries the model, and how its queries are counted.

A search is a generator. It yields queries and is sent their answers, so that the runner can put many
searches' queries to the model in one batch.
"""

import math
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from unhorse.results import Prediction
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.text.texts import Span
from unhorse.text.threats.space import Candidate, EditSpace, Moves

Floats = NDArray[np.float64]
T = TypeVar("T")
_TIE = 1e-9  # Of two equal scores, a prediction takes the first class.


@dataclass(frozen=True)
class Goal:
    label: int
    target: int | None = None
    threshold: float | None = None
    """With one, a text is caught while the probability that it is not of the target class reaches it."""

    def decisions(self, probabilities: Floats) -> NDArray[np.int64]:
        """Return the class that each row of probabilities is taken for."""
        if self.target is None or self.threshold is None:
            return np.asarray(probabilities.argmax(1))
        rivals = np.where(np.arange(probabilities.shape[1]) == self.target, -1, probabilities)
        return np.where(harm(probabilities, self.target) >= self.threshold, rivals.argmax(1), self.target)

    def logits(self, probabilities: Floats) -> Floats:
        return SINGLE_LABEL.logits(probabilities)

    def prediction(self, probabilities: Floats, classes: Sequence[str]) -> Prediction:
        decision = self.decisions(probabilities[None]).item()
        return Prediction(label=classes[decision], probability=probabilities[decision])

    def is_right(self, predicted: int) -> bool:
        """Say whether a clean text's class is right. Under a threshold, being caught is all that counts."""
        return predicted == self.label if self.threshold is None else predicted != self.target

    def margins(self, logits: Floats) -> Floats:
        """Return how far each row of logits is from fooling the model. Below zero, it does."""
        if self.target is not None and self.threshold is not None:
            others = logits[:, [column != self.target for column in range(logits.shape[1])]]
            odds: Floats = np.logaddexp.reduce(others, axis=1) - logits[:, self.target]
            return odds - (math.log(self.threshold) - math.log(max(1 - self.threshold, 1e-16)) - _TIE)
        column = self.label if self.target is None else self.target
        logits = logits - _TIE * np.arange(logits.shape[1])
        rivals = logits.copy()
        rivals[:, column] = -np.inf
        lead: Floats = logits[:, column] - rivals.max(1)
        return lead if self.target is None else -lead

    def signs(self, logits: Floats) -> Floats:
        """Return the gradient of one text's margin with respect to its logits."""
        signs = np.zeros(len(logits))
        signs[self.label if self.target is None else self.target] = 1
        signs[np.where(signs, -np.inf, logits).argmax()] = -1
        return signs if self.target is None else -signs

    def is_met(self, predicted: int) -> bool:
        return predicted != self.label if self.target is None else predicted == self.target


def decisions_of(model: Any, probabilities: Floats) -> NDArray[np.int64]:
    """Return the class that the model takes each row for, at its own `threshold` if it has one."""
    threshold = getattr(model, "threshold", None)
    target = None if threshold is None else model.classes.index(model.target)
    return Goal(0, target, threshold).decisions(probabilities)


def harm(probabilities: Floats, target: int) -> Floats:
    """Return each row's probability of not being the target class. A sum keeps a tiny one exact."""
    return np.asarray(np.delete(probabilities, target, axis=1).sum(1))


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


class Probe(NamedTuple):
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
    confirmations: int = 0
    """How many more times a noisy model must be fooled by a text before a search is told that it is."""
    is_quick: bool = False
    """Whether queries cost so little that a gradient would save no time."""
    thorough: bool = False
    """Whether to go on while queries are left, however little they gain."""
    saliency: dict[Span, float] = field(default_factory=dict)
    """How hiding each word changes the margin. The searches on one text share it."""
    wins: Mapping[str, int] = field(default_factory=dict)
    """How many earlier texts each inserted string has helped to get past the model."""
    memo: dict[str, Any] = field(default_factory=dict)
    """The victim keeps here what it works out about this space."""
    closest: float = np.inf
    """The lowest margin seen."""
    _singles: Floats | None = None

    @property
    def left(self) -> int:
        return self.limit - self.spent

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

    def _asked(self, batch: Sequence[tuple[Candidate, Moves]]) -> Querying[list[Floats]]:
        margins, queries = [np.full(len(moves), np.inf) for _, moves in batch], {}
        for index, (candidate, moves) in enumerate(batch):
            if len(affordable := moves[: self.left]):
                queries[index] = Query(self, candidate, affordable)
                self.spent += len(affordable)
        answers = (yield list(queries.values())) if queries else []
        for index, logits in zip(queries, answers, strict=True):
            margins[index][: len(logits)] = self.goal.margins(logits)
            self.closest = min(self.closest, margins[index].min())
        return margins

    def gradient(self, candidate: Candidate) -> Querying[Floats]:
        """Return the margin's gradient along each swap, which estimates the swap's effect."""
        return (yield from self.probe(candidate)).slopes

    def sensitivity(self) -> Querying[Floats]:
        """Return the norm of the margin's gradient over each site's tokens.

        A disguise shatters a word into pieces that lie far from it. The slope towards them then predicts
        little, and the norm tells nearly as much as deleting each word in turn.
        """
        return (yield from self.probe(())).norms

    def probe(self, candidate: Candidate) -> Querying[Probe]:
        self._spend(1)
        (answer,) = yield [Query(self, candidate, self.space.swaps[:0])]
        (margin,), norms, slopes = np.split(answer, [1, 1 + len(self.space.spans)])
        return Probe(margin, norms, slopes)

    def alone(self, moves: Moves) -> Querying[Floats]:
        """Return the margin of what each move writes, as a text by itself. Only a network is asked this."""
        self._spend(len(moves))
        (logits,) = yield [Query(self, (), moves, alone=True)]
        return self.goal.margins(logits)

    def _spend(self, queries: int) -> None:
        if self.left < queries:
            raise OutOfQueriesError
        self.spent += queries
