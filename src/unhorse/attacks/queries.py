"""What a search may ask, and how its questions are counted.

A search is a generator. It yields questions and is sent their answers, so that the runner can put many
searches' questions to the model in one batch.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from unhorse.threats.space import EditSpace, Moves, State

Floats = NDArray[np.float64]
T = TypeVar("T")
_TIE = 1e-9  # Of two equal scores, a prediction takes the first class.


@dataclass(frozen=True)
class Goal:
    label: int
    target: int | None = None

    def margins(self, scores: Floats) -> Floats:
        """From (texts, classes) logits: how far each text is from fooling the model. Below zero, it does."""
        own = self.label if self.target is None else self.target
        scores = scores - _TIE * np.arange(scores.shape[1])
        rivals = scores.copy()
        rivals[:, own] = -np.inf
        lead: Floats = scores[:, own] - rivals.max(1)
        return lead if self.target is None else -lead

    def signs(self, scores: Floats) -> Floats:
        """The gradient of one text's margin in its logits."""
        own, signs = self.label if self.target is None else self.target, np.zeros(len(scores))
        signs[own] = 1
        signs[np.where(signs, -np.inf, scores).argmax()] = -1
        return signs if self.target is None else -signs

    def is_met(self, predicted: int) -> bool:
        return predicted != self.label if self.target is None else predicted == self.target


@dataclass(frozen=True)
class Query:
    """The logits after each one of `moves` from `state` or, with no moves, every swap's estimated effect."""

    asker: "Oracle"
    state: State
    moves: Moves


Asking = Generator[list[Query], list[Floats], T]


class OutOfQueriesError(Exception):
    pass


@dataclass
class Oracle:
    """One text's line to the model. A query is one text scored, or one gradient."""

    space: EditSpace
    goal: Goal
    margin: float
    """The original's."""
    limit: int
    random: np.random.Generator
    has_gradient: bool
    spent: int = 1
    smooth: bool = False
    memo: dict[str, Any] = field(default_factory=dict)
    """For the victim, to keep what it works out about this space."""
    closest: float = np.inf
    """The lowest margin seen."""
    _singles: Floats | None = None

    @property
    def left(self) -> int:
        return self.limit - self.spent

    def margins(self, state: State, moves: Moves) -> Asking[Floats]:
        """Moves that the remaining queries do not reach get infinity."""
        if state:
            return (yield from self.several([(state, moves)]))[0]
        # Every search starts from the original, so those answers are kept.
        if self._singles is None:
            self._singles = np.full(len(self.space.sites), np.inf)
        if len(new := moves[np.isposinf(self._singles[moves])]):
            (self._singles[new],) = yield from self.several([(state, new)])
        return self._singles[moves]

    def several(self, asked: Sequence[tuple[State, Moves]]) -> Asking[list[Floats]]:
        if self.left <= 0:
            raise OutOfQueriesError
        found, questions = [np.full(len(moves), np.inf) for _, moves in asked], {}
        for index, (state, moves) in enumerate(asked):
            if len(affordable := moves[: self.left]):
                questions[index] = Query(self, state, affordable)
                self.spent += len(affordable)
        answers = (yield list(questions.values())) if questions else []
        for index, scores in zip(questions, answers, strict=True):
            found[index][: len(scores)] = self.goal.margins(scores)
            self.closest = min(self.closest, found[index].min())
        return found

    def whole(self, states: Sequence[State]) -> Asking[Floats]:
        """Each state's margin. None may be empty."""
        return np.concatenate(
            (yield from self.several([(state[:-1], np.array(state[-1:])) for state in states]))
        )

    def slopes(self, state: State) -> Asking[Floats]:
        """For each swap, the change of the margin to first order."""
        if self.left <= 0:
            raise OutOfQueriesError
        self.spent += 1
        return (yield [Query(self, state, self.space.swaps[:0])])[0]
