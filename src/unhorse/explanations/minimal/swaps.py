"""The swaps that a minimal edit may make in one text, each with its price."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from unhorse.explanations.minimal.judges import Costs, Judge
from unhorse.text.synonyms.constraints import is_kept_word, replaceable_places
from unhorse.text.synonyms.english import FUNCTION_WORDS, english, takes_an
from unhorse.text.texts import cased_like
from unhorse.text.threats.space import EditSpace
from unhorse.text.tokenizer import Word

_SWAPS_A_WORD = 150
_NATS_A_STEP = 3.5  # A swap that costs this much more must move the model e times as far.
# These are in nats. A new adjective seldom spoils a sentence, and a new verb often does.
_BY_PART_OF_SPEECH = {"JJ": 0.0, "RB": 3.0, "NN": 4.0, "VB": 5.0}
_UNKNOWN_PART, _OTHER_PART, _OTHER_PART_IF_JUDGED, _NOT_OPPOSITE = 5.0, 12.0, 4.0, 2.0


@dataclass(frozen=True)
class PricedSwaps:
    space: EditSpace
    prices: Costs
    """Each swap's price grows with the risk that it spoils its sentence."""
    places: NDArray[np.int64]
    """Each site's place among the text's words and marks."""


def changeable_places(text: str, located: list[Word], read: int) -> list[int]:
    """Return the places that may change. In a headline any noun may be a name, so only modifiers do."""
    words = [text[word.start : word.end] for word in located]
    if any(word.islower() and not is_kept_word(word) for word in words) or not any(map(str.isupper, text)):
        return replaceable_places(text, located, read)
    plain = "".join(letter.lower()[0] for letter in text)
    places = replaceable_places(plain, located, read)
    return [place for place in places if english().tag_of(words[place].lower())[:2] in ("JJ", "RB")]


class Pricer:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        words = judge.words
        self._tags = np.array([english().tag_of(word) for word in words], str)
        self._takes_an = np.array([takes_an(word) for word in words], bool)
        self._barred = np.array(list(map(_is_barred, words)), bool)
        self._spelt = np.array(words, str)

    def swaps(self, text: str, located: list[Word], places: list[int]) -> PricedSwaps:
        spans = [(word.start, word.end) for word in located]
        lower = [text[start:end].lower() for start, end in spans]
        places = [place for place in places if lower[place] not in FUNCTION_WORDS]
        kept, replacements, costs = [], [], []
        for place, fit in zip(places, self._judge.costs(text, spans, places), strict=True):
            cost = fit + self._grammar(lower, place)
            best = np.argsort(cost, kind="stable")[: min(_SWAPS_A_WORD, np.isfinite(cost).sum())]
            if len(best):
                kept.append(place)
                old = text[slice(*spans[place])]
                replacements.append([cased_like(old, self._judge.words[row]) for row in best])
                costs += cost[best].tolist()
        tokens, words = [located[place].tokens.start for place in kept], sum(w[:1].isalnum() for w in lower)
        space = EditSpace(
            text, [spans[place] for place in kept], tokens, replacements, words, len(kept), from_table=True
        )
        return PricedSwaps(space, np.exp(np.array(costs) / _NATS_A_STEP), np.array(kept, np.int64))

    def _grammar(self, lower: list[str], place: int) -> Costs:
        word, tag = lower[place], english().tag_of(lower[place])
        other_part = _OTHER_PART_IF_JUDGED if self._judge.knows_grammar else _OTHER_PART
        if tag:
            costs = np.where(self._tags == tag, 0, other_part) + _BY_PART_OF_SPEECH[tag[:2]]
            costs[self._tags == ""] += _UNKNOWN_PART
        else:
            costs = np.full(len(self._tags), _UNKNOWN_PART)
        opposites = [row for pole in english().poles.get(word, ()) for row in self._by_pole.get(pole ^ 1, ())]
        costs += _NOT_OPPOSITE
        costs[opposites] -= _NOT_OPPOSITE
        barred = self._barred | np.isin(self._spelt, lower[max(0, place - 2) : place + 3])
        before = next((other for other in reversed(lower[:place]) if other.isalnum()), "")
        if before in ("a", "an"):
            barred |= self._takes_an != (before == "an")
        return np.where(barred, np.inf, costs)

    @cached_property
    def _by_pole(self) -> dict[int, list[int]]:
        rows: dict[int, list[int]] = {}
        for row, word in enumerate(self._judge.words):
            for pole in english().poles.get(word, ()):
                rows.setdefault(pole, []).append(row)
        return rows


def _is_barred(word: str) -> bool:
    is_abbreviation = len(word) < 3 and word.isascii()
    return is_abbreviation or is_kept_word(word) or word in FUNCTION_WORDS
