"""The swaps that a minimal edit may make in one text, each with its price."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from unhorse.explanations.judges import Costs, Judge
from unhorse.text.synonyms.constraints import is_kept_word, may_stand_at, replaceable_places
from unhorse.text.synonyms.english import FUNCTION_WORDS, english
from unhorse.text.texts import cased_like
from unhorse.text.threats.space import EditSpace
from unhorse.text.tokenizer import Word

_SWAPS_A_WORD = 150
_NATS_A_STEP = 3.5  # A swap that costs this much more must move the model e times as far.
# These are in nats. A new adjective seldom spoils a sentence, and a new verb often does.
_BY_PART_OF_SPEECH = {"JJ": 0.0, "RB": 3.0, "NN": 4.0, "VB": 5.0}
_UNKNOWN_PART = 5.0
_OTHER_PART, _OTHER_PART_IF_JUDGED = 12.0, 4.0
_NOT_OPPOSITE = 2.0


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
        self._tags = np.array([english().tag_of(word) for word in judge.words], str)
        self._by_pole = defaultdict(list)
        for row, word in enumerate(judge.words):
            for pole in english().poles.get(word, ()):
                self._by_pole[pole].append(row)

    def swaps(self, text: str, located: list[Word], places: list[int]) -> PricedSwaps:
        spans = [(word.start, word.end) for word in located]
        lower = [text[start:end].lower() for start, end in spans]
        words = {place: word for place, word in enumerate(lower) if word[:1].isalnum()}
        places = [place for place in places if lower[place] not in FUNCTION_WORDS]
        kept, replacements, costs = [], [], []
        for place, fit in zip(places, self._judge.costs(text, spans, places), strict=True):
            cost = fit + self._grammar_costs(lower[place])
            if best := self._cheapest(cost, list(words.values()), list(words).index(place)):
                kept.append(place)
                replacements.append(
                    [cased_like(text[slice(*spans[place])], self._judge.words[row]) for row in best]
                )
                costs += cost[best].tolist()
        sites = [spans[place] for place in kept]
        tokens = [located[place].tokens.start for place in kept]
        space = EditSpace(text, sites, tokens, replacements, len(words), len(kept), from_table=True)
        return PricedSwaps(space, np.exp(np.array(costs) / _NATS_A_STEP), np.array(kept, np.int64))

    def _cheapest(self, costs: Costs, words: list[str], index: int) -> list[int]:
        """Return the rows of the judge's cheapest words that may replace the one at `index`."""

        def is_allowed(row: int) -> bool:
            new = self._judge.words[row]
            is_abbreviation = len(new) < 3 and new.isascii()
            return not is_abbreviation and new not in FUNCTION_WORDS and may_stand_at(words, index, new)

        return list(islice(filter(is_allowed, np.argsort(costs, kind="stable").tolist()), _SWAPS_A_WORD))

    def _grammar_costs(self, word: str) -> Costs:
        """Return what each of the judge's words costs for its part of speech, and for being no opposite."""
        if tag := english().tag_of(word):
            other_part = _OTHER_PART_IF_JUDGED if self._judge.knows_grammar else _OTHER_PART
            costs = np.where(self._tags == tag, 0, other_part) + _BY_PART_OF_SPEECH[tag[:2]]
            costs[self._tags == ""] += _UNKNOWN_PART
        else:
            costs = np.full(len(self._tags), _UNKNOWN_PART)
        opposites = [row for pole in english().poles.get(word, ()) for row in self._by_pole.get(pole ^ 1, ())]
        costs += _NOT_OPPOSITE
        costs[opposites] -= _NOT_OPPOSITE
        return costs
