"""How badly each word would fit in a place of a text, judged from the words on both sides of it."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import log_softmax

from unhorse.data.streams import END
from unhorse.models.language.masked import MaskedLanguageModel
from unhorse.models.language.ngrams import NGrams
from unhorse.text.texts import Span
from unhorse.text.tokenizer import UNKNOWN

Costs = NDArray[np.float64]

_COMMON_WORDS = 4000  # A rarer word has been seen in too few places to say where it fits.
_FRAME_WORDS = 150  # The commonest words and marks are mostly those that show a neighbour's part of speech.
_UNLIKE_COST = 4.0
_USUAL_FRAME = 0.05  # This share of every word's neighbours is taken from those of words in general.


class Judge(Protocol):
    words: list[str]
    """The words that it can put in a place, in lower case."""
    knows_grammar: bool
    """Whether its costs can be trusted without a check of the part of speech."""

    def costs(self, text: str, spans: Sequence[Span], places: Sequence[int]) -> Iterator[Costs]:
        """Yield the cost of each of `words`, in nats, for each of the `places` among the text's `spans`."""


class MaskedJudge:
    knows_grammar = True

    def __init__(self, model: MaskedLanguageModel) -> None:
        self._model = model
        self.words = [word.lower() for word in model.words]

    def costs(self, text: str, spans: Sequence[Span], places: Sequence[int]) -> Iterator[Costs]:
        for row in self._model.log_probabilities(text, [spans[place] for place in places]):
            yield -row.double().numpy()


class BlindJudge:
    """Stands in where there is no language model. Only the parts of speech then keep a sentence readable."""

    knows_grammar = False

    def __init__(self, words: Sequence[str]) -> None:
        distinct = dict.fromkeys(word.lower() for word in words if word.isalpha())
        self.words = list(distinct)[: 2 * _COMMON_WORDS]

    def costs(self, text: str, spans: Sequence[Span], places: Sequence[int]) -> Iterator[Costs]:
        """Favour the words that come first, which in most vocabularies are the commonest."""
        return repeat(np.log1p(np.arange(len(self.words)) / _FRAME_WORDS), len(places))


class TrigramJudge:
    """Adds two costs: the word's surprise in the three trigrams that hold it, and its unlikeness to the old.

    Two words are alike if the same common words come before them, and the same after. That tells "loved"
    from "laughed" in any language, which the few trigrams of a small file cannot.
    """

    knows_grammar = False

    def __init__(self, model: NGrams) -> None:
        self._model = model
        known = model.tokenizer.words
        self._ids = np.flatnonzero([word.isalpha() for word in known])[:_COMMON_WORDS]
        self.words = [known[index] for index in self._ids]
        self._frames = [_as_directions(side) for side in model.neighbours(_FRAME_WORDS)]
        self._own_frames = [side[self._ids].toarray() for side in self._frames]

    def costs(self, text: str, spans: Sequence[Span], places: Sequence[int]) -> Iterator[Costs]:
        read = self._model.tokenizer.pieces([text[start:end] for start, end in spans])
        ids = np.array([END, END, *(pieces[0] for pieces in read), END, END], np.int64)
        score, words = self._model.log_probabilities, self._ids
        for place in places:
            far_before, before, old, after, far_after = ids[place : place + 5]
            joint = score(far_before, before, words) + score(before, words, after)
            if after != END:
                joint += score(words, after, far_after)
            yield -log_softmax(joint.astype(float)) + _UNLIKE_COST * self._unlikeness(old)

    def _unlikeness(self, old: int) -> Costs:
        if old == UNKNOWN:
            return np.ones(len(self.words))  # That is about as unlike as two adjectives are.
        sides = zip(self._own_frames, self._frames, strict=True)
        overlaps = [own @ side[[old]].toarray()[0] for own, side in sides]
        return np.asarray(-np.log(_USUAL_FRAME + (1 - _USUAL_FRAME) * np.array(overlaps)).sum(0))


def judge_for(masked: MaskedLanguageModel | None, trigrams: NGrams | None, words: Sequence[str]) -> Judge:
    """Return the best judge that there is a model for."""
    if masked:
        return MaskedJudge(masked)
    return TrigramJudge(trigrams) if trigrams else BlindJudge(words)


def _as_directions(counts: csr_array) -> csr_array:
    """Scale the rows so that the product of two is their distributions' Bhattacharyya coefficient."""
    return (counts / np.maximum(counts.sum(1), 1e-30)[:, None]).sqrt().tocsr()
