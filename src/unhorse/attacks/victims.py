"""The model under attack, as what answers the searches' questions."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from unhorse.attacks.queries import Floats, Query
from unhorse.data.tokenizer import Word

_TEXTS_AT_ONCE = 2048


class Victim:
    """Anything that gives probabilities for texts. Every question is rendered as text."""

    has_gradient = False
    is_quick = False
    smooth = False
    """Whether a search may give up where greedy swaps hardly move it. A defence may only hide its slope."""
    texts_at_once = 32
    default_queries = 5000

    def __init__(self, probabilities: Callable[[list[str]], Floats]) -> None:
        self.probabilities = probabilities

    def reads(self, text: str, located: list[Word]) -> int:
        """How many of the text's characters the model reads."""
        return len(text)

    def answer(self, questions: Sequence[Query]) -> list[Floats]:
        scoring = [question for question in questions if len(question.moves)]
        sloping = [question for question in questions if not len(question.moves)]
        scores, slopes = (
            iter(self._score(scoring) if scoring else []),
            iter(self._slopes(sloping) if sloping else []),
        )
        return [next(scores if len(question.moves) else slopes) for question in questions]

    def _score(self, questions: Sequence[Query]) -> list[Floats]:
        pending = [(q.asker.space, q.state, move) for q in questions for move in q.moves.tolist()]
        found = [
            self._logits(
                [
                    space.render(space.after(state, move))
                    for space, state, move in pending[at : at + _TEXTS_AT_ONCE]
                ]
            )
            for at in range(0, len(pending), _TEXTS_AT_ONCE)
        ]
        return by_question(np.concatenate(found), questions)

    def _logits(self, texts: list[str]) -> Floats:
        return log_of(self.probabilities(texts))

    def _slopes(self, questions: Sequence[Query]) -> list[Floats]:
        raise TypeError("This victim has no gradient.")


def log_of(probabilities: Floats) -> Floats:
    logs: Floats = np.log(probabilities.clip(1e-300))
    return logs


def by_question(scores: Floats, questions: Sequence[Query]) -> list[Floats]:
    ends = accumulate((len(question.moves) for question in questions), initial=0)
    return [scores[start:end] for start, end in pairwise(ends)]
