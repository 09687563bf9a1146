"""A scorer under attack, with whatever it offers to a search besides its probabilities."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from unhorse.audit.scorer import Floats, Scorer
from unhorse.audit.searches.goals import Goal
from unhorse.audit.searches.queries import Query, Querying, T
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.stats.tasks.task import Task, task_of
from unhorse.text.subwords import Subwords
from unhorse.text.tokenizer import Tokenizer, Word, blank_tokenizer

ScoreEdits = Callable[[Sequence[Query]], Floats]
"""Returns a row of logits for each move of each query."""
Margin = Callable[[Goal, Floats], tuple[float, Floats]]
"""Returns the margin of one text's logits, and its gradient with respect to them."""

_TEXTS_AT_ONCE = 2048
_CHARACTERS_AT_ONCE = 2**26


class VictimError(Exception):
    """The user's own model failed on a text. No other error makes an audit skip one."""


@dataclass(frozen=True)
class Window:
    """A model reads only this many tokens of a text."""

    tokenizer: Tokenizer | Subwords
    tokens: int


@dataclass
class Victim:
    """Answers the searches' queries. With nothing but `probabilities`, it scores the text of every edit."""

    probabilities: Callable[[list[str]], Floats]
    _: KW_ONLY
    task: Task = SINGLE_LABEL
    score_edits: ScoreEdits | None = None
    """A faster equal of scoring each edited text."""
    gradients: Callable[[Sequence[Query], Margin], list[Floats]] | None = None
    immunities: Callable[[int | None], list[str]] = lambda target: []
    """Names the threats that provably cannot fool the model, into the target class if there is one."""
    window: Window | None = None
    word_tokenizer: Tokenizer = field(default_factory=blank_tokenizer)
    """Splits a text into the words that edits are made of, and numbers them for `score_edits`."""
    default_queries: int = 5000
    is_quick: bool = False
    """Whether its queries cost so little that a gradient would save no time."""
    smooth: bool = False
    """Whether a search may give up if greedy swaps hardly move it. A defence may only mask its gradient."""
    can_screen: Callable[[], bool] = lambda: False
    """Says whether `score_edits` has quicker answers to rough queries."""
    device: str = "cpu"
    """The kind of device that it computes on."""
    is_foreign: bool = True
    """Whether it is the user's own code, which may fail on a text or be noisy."""
    is_costly: bool = False
    """Whether a search should stop once it has stalled, as one on the user's own code does."""
    is_noisy: bool = False
    """Whether it has been seen to give one text different answers."""

    @property
    def has_gradient(self) -> bool:
        return self.gradients is not None

    @property
    def texts_at_once(self) -> int:
        return 128 if self.is_quick else 32

    def batch_after(self, done: int) -> int:
        """Return how many texts to attack side by side, once so many are `done`."""
        return min(3 * done if self.is_quick else done // 2, self.texts_at_once)

    def head(self, text: str, tokens: int) -> str:
        """Return a start of the text that the model takes for the whole, even if `tokens` are deleted."""
        return self.window.tokenizer.head(text, tokens + self.window.tokens) if self.window else text

    def locate(self, text: str, tokens: int) -> list[Word]:
        """Return the text's first words and marks."""
        return self.word_tokenizer.locate(text, tokens)

    def reads(self, text: str) -> int:
        """Return how many of the text's characters the model reads."""
        window = self.window
        if window is None or not window.tokenizer.longer_than([text], window.tokens):
            return len(text)
        return max((word.end for word in window.tokenizer.locate(text, window.tokens)), default=0)

    def answer(self, queries: Sequence[Query]) -> list[Floats]:
        """Answer the queries in order, with one batch for the edits and one for the gradients."""
        edits = [query for query in queries if len(query.moves)]
        others = [query for query in queries if not len(query.moves)]
        if others and self.gradients is None:
            raise TypeError("This victim has no gradient.")
        logits = iter(by_query((self.score_edits or self.score_texts)(edits), edits) if edits else [])
        gradients = iter(self.gradients(others, _margin) if self.gradients and others else [])
        return [next(logits if len(query.moves) else gradients) for query in queries]

    def score_texts(self, queries: Sequence[Query]) -> Floats:
        return np.concatenate([self.task.logits(self.probabilities(texts)) for texts in rendered(queries)])

    def run(self, search: Querying[T]) -> T:
        """Answer one search's queries until it ends, and return what it found."""
        try:
            queries = next(search)
            while True:
                queries = search.send(self.answer(queries))
        except StopIteration as stop:
            found: T = stop.value
            return found


def victim_for(scorer: Scorer) -> Victim:
    """Return the victim that the scorer offers, or else one that only asks for its probabilities."""
    offer: Callable[[], Victim] | None = getattr(scorer, "victim", None)
    return offer() if offer else Victim(scorer.probabilities, task=task_of(scorer), is_foreign=False)


def _margin(goal: Goal, logits: Floats) -> tuple[float, Floats]:
    return goal.margins(logits[None]).item(), goal.signs(logits)


def rendered(queries: Sequence[Query]) -> Iterator[list[str]]:
    """Yield the text after each of the queries' moves, in batches that fit in memory."""
    pending = [(q.oracle.space, q.candidate, move) for q in queries for move in q.moves.tolist()]
    longest = max(len(query.oracle.space.text) for query in queries)
    size = min(_TEXTS_AT_ONCE, 1 + _CHARACTERS_AT_ONCE // longest)
    for first in range(0, len(pending), size):
        yield [space.render(space.after(start, move)) for space, start, move in pending[first : first + size]]


def by_query(logits: Floats, queries: Sequence[Query]) -> list[Floats]:
    """Split one row for each move into one array for each query."""
    ends = accumulate((len(query.moves) for query in queries), initial=0)
    return [logits[start:end] for start, end in pairwise(ends)]


def score_apart(
    queries: Sequence[Query], marks: Sequence[bool | NDArray[np.bool_]], marked: ScoreEdits, rest: ScoreEdits
) -> Floats:
    """Score the marked moves in one way, and the rest in another. A query has one mark, or one a move."""
    is_marked = np.empty(sum(len(query.moves) for query in queries), dtype=bool)
    sides: dict[bool, list[Query]] = {True: [], False: []}
    first = 0
    for query, mark in zip(queries, marks, strict=True):
        own = is_marked[first : first + len(query.moves)]
        own[:] = mark
        first += len(own)
        if (count := np.count_nonzero(own)) in (0, len(own)):
            sides[bool(count)].append(query)
        else:
            sides[True].append(replace(query, moves=query.moves[own]))
            sides[False].append(replace(query, moves=query.moves[~own]))
    if not sides[True] or not sides[False]:
        return marked(queries) if sides[True] else rest(queries)
    of_marked = marked(sides[True])
    logits = np.empty((len(is_marked), of_marked.shape[1]))
    logits[is_marked] = of_marked
    logits[~is_marked] = rest(sides[False])
    return logits
