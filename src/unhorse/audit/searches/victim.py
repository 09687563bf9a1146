"""The model under attack, which answers the searches' queries."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from unhorse.audit.searches.queries import Floats, Query, Querying, T
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.stats.tasks.task import Problem
from unhorse.text.tokenizer import Word, blank_tokenizer

Route = Callable[[Sequence[Query]], list[Floats]]
"""One way to answer a batch of queries."""

_TEXTS_AT_ONCE, _CHARACTERS_AT_ONCE = 2048, 2**26


class VictimError(Exception):
    """The user's own model failed on a text. No other error makes an audit skip one."""


class Victim:
    """Wraps any function from texts to probabilities. Every query is rendered as text."""

    has_gradient = False
    is_quick = False
    """Whether it is a built-in network, whose queries cost very little."""
    smooth = False
    """Whether a search may give up if greedy swaps hardly move it. A defence may only mask its gradient."""
    is_foreign = True
    """Whether it is the user's own code, which may fail on a text or be noisy."""
    is_noisy = False
    """Whether it has been seen to give one text different answers."""
    problem: Problem = SINGLE_LABEL
    texts_at_once = 32
    default_queries = 5000

    def __init__(self, probabilities: Callable[[list[str]], Floats]) -> None:
        self._function = probabilities

    def probabilities(self, texts: list[str]) -> Floats:
        try:
            return self._function(texts)
        except Exception as error:
            if not self.is_foreign:
                raise
            raise VictimError(f"{type(error).__name__}: {error}") from error

    def immunities(self, target: int | None) -> list[str]:
        """Name the threats that provably cannot fool the model, into the `target` class if there is one."""
        return []

    def head(self, text: str, tokens: int) -> str:
        """Return a start of the text that the model takes for the whole, even if `tokens` are deleted."""
        return text

    def locate(self, text: str, tokens: int) -> list[Word]:
        """Return the text's first words and marks."""
        return blank_tokenizer().locate(text, tokens)

    def reads(self, text: str, located: list[Word]) -> int:
        """Return how many of the text's characters the model reads."""
        return len(text)

    def answer(self, queries: Sequence[Query]) -> list[Floats]:
        """Answer the queries in order, with one batch for each route."""
        routes = [self._route(query) for query in queries]
        answers = {
            route: iter(route([q for q, chosen in zip(queries, routes, strict=True) if chosen == route]))
            for route in dict.fromkeys(routes)
        }
        return [next(answers[route]) for route in routes]

    def run(self, search: Querying[T]) -> T:
        """Answer one search's queries until it ends, and return what it found."""
        try:
            queries = next(search)
            while True:
                queries = search.send(self.answer(queries))
        except StopIteration as stop:
            found: T = stop.value
            return found

    def _route(self, query: Query) -> Route:
        return self._from_text if len(query.moves) else self._gradients

    def _from_text(self, queries: Sequence[Query]) -> list[Floats]:
        return by_query(np.concatenate([self._logits(texts) for texts in rendered(queries)]), queries)

    def _logits(self, texts: list[str]) -> Floats:
        return self.problem.logits(self.probabilities(texts))

    def _gradients(self, queries: Sequence[Query]) -> list[Floats]:
        raise TypeError("This victim has no gradient.")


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
