"""The fewest fluent changes that flip a prediction, found one word at a time (after Ross et al., 2021)."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import Goal, decisions_of
from unhorse.audit.searches.queries import Oracle, Querying
from unhorse.audit.searches.runner import located_by
from unhorse.audit.searches.undoing import undo_needless
from unhorse.audit.searches.victim import victim_for
from unhorse.explanations.judges import Costs, Judge
from unhorse.explanations.results import MinimalEdit
from unhorse.models.neural import NeuralClassifier
from unhorse.models.victim import Gradients
from unhorse.results import Edit
from unhorse.text.synonyms.constraints import is_kept_word, may_stand_at, replaceable_places
from unhorse.text.synonyms.english import FUNCTION_WORDS, english
from unhorse.text.texts import apply_edits, cased_like
from unhorse.text.threats.space import Candidate, EditSpace, Moves
from unhorse.text.tokenizer import Word

_MOST_PLACES = 60
_QUICK_WIDTH, _SLOW_WIDTH = 200, 12
_FEWEST_ALLOWED, _LARGEST_SHARE, _MOST_ALLOWED = 3, 0.2, 40
_NO_LIMIT = 2**31
_MISSES = 3
_FLIP_BONUS = 1.2  # Of two swaps that nearly close the gap, the one that does saves another.

_SWAPS_A_WORD = 150
_NATS_A_STEP = 3.5  # A swap that costs this much more must move the model e times as far.
# These are in nats. A new adjective seldom spoils a sentence, and a new verb often does.
_BY_PART_OF_SPEECH = {"JJ": 0.0, "RB": 3.0, "NN": 4.0, "VB": 5.0}
_UNKNOWN_PART = 5.0
_OTHER_PART, _OTHER_PART_IF_JUDGED = 12.0, 4.0
_NOT_OPPOSITE = 2.0


@dataclass(frozen=True)
class _PricedSwaps:
    space: EditSpace
    prices: Costs
    """Each swap's price grows with the risk that it spoils its sentence."""
    places: NDArray[np.int64]
    """Each site's place among the text's words and marks."""


def _changeable_places(text: str, located: list[Word], read: int) -> list[int]:
    """Return the places that may change. In a headline any noun may be a name, so only modifiers do."""
    words = [text[word.start : word.end] for word in located]
    has_lower_case_word = any(word.islower() and not is_kept_word(word) for word in words)
    if has_lower_case_word or not any(map(str.isupper, text)):
        return replaceable_places(text, located, read)
    plain = "".join(letter.lower()[0] for letter in text)
    places = replaceable_places(plain, located, read)
    return [place for place in places if english().tag_of(words[place].lower())[:2] in ("JJ", "RB")]


class _Pricer:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._tags = np.array([english().tag_of(word) for word in judge.words], str)
        self._by_pole = defaultdict(list)
        for row, word in enumerate(judge.words):
            for pole in english().poles.get(word, ()):
                self._by_pole[pole].append(row)

    def swaps(self, text: str, located: list[Word], places: list[int]) -> _PricedSwaps:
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
        return _PricedSwaps(space, np.exp(np.array(costs) / _NATS_A_STEP), np.array(kept, np.int64))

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


@dataclass(frozen=True)
class _ToBeCaught(Goal):
    """The goal for a text that a model with a threshold lets through."""

    def margins(self, logits: Floats) -> Floats:
        return -super().margins(logits)

    def signs(self, logits: Floats) -> Floats:
        return -super().signs(logits)


class Editor:
    def __init__(self, model: NeuralClassifier, judge: Judge) -> None:
        self._model = model
        self._pricer = _Pricer(judge)
        self._victim = victim_for(model)
        # An audit of a votes model does without the gradient of its unrounded votes. This search needs one.
        self._victim.gradients = self._victim.gradients or Gradients(model, None)

    def edit(self, text: str) -> MinimalEdit:
        """Return the edit, or the text as it is if none was found."""
        probabilities = self._model.probabilities([text])
        goal = self._goal(probabilities)
        margin = float(goal.margins(goal.logits(probabilities))[0])
        head, located, read = located_by(self._victim, text)
        places = _changeable_places(head, located, read)
        if len(places) > _MOST_PLACES:
            places = self._steepest_places(head, located, places, goal)
        swaps = self._pricer.swaps(head, located, places)
        edits = []
        if swaps.space.spans:
            most = int(np.clip(_LARGEST_SHARE * swaps.space.words, _FEWEST_ALLOWED, _MOST_ALLOWED))
            width = _QUICK_WIDTH if self._victim.is_quick else _SLOW_WIDTH
            search = _cheapest_flip(self._oracle(swaps.space, goal, margin), swaps, width, most)
            found = self._victim.run(search)
            edits = swaps.space.edits(found or ())
        # The edits count only if the model's answer for the whole edited text changes.
        edited = apply_edits(text, edits)
        after = self._model.probabilities([edited])
        old, new = (goal.prediction(rows[0], self._model.classes) for rows in (probabilities, after))
        if old.label == new.label:
            return MinimalEdit(text=text, edits=[], prediction=old)
        changes = [Edit(start=start, end=end, word=word) for start, end, word in edits]
        return MinimalEdit(text=edited, edits=changes, prediction=new)

    def _goal(self, probabilities: Floats) -> Goal:
        model = self._model
        predicted = decisions_of(model, probabilities).item()
        if model.threshold is None or model.target is None:
            return Goal(predicted)
        target = model.classes.index(model.target)
        return (_ToBeCaught if predicted == target else Goal)(predicted, target, model.threshold)

    def _steepest_places(self, text: str, located: list[Word], places: list[int], goal: Goal) -> list[int]:
        """Return the places where the gradient is largest, so that a long text costs no more to price."""
        words = [located[place] for place in places]
        spans = [(word.start, word.end) for word in words]
        tokens = [word.tokens.start for word in words]
        space = EditSpace(text, spans, tokens, [[text[slice(*span)]] for span in spans], len(located), 0)
        norms = self._victim.run(self._oracle(space, goal, 0).sensitivity())
        return sorted(places[site] for site in np.argsort(-norms, kind="stable")[:_MOST_PLACES])

    def _oracle(self, space: EditSpace, goal: Goal, margin: float) -> Oracle:
        return Oracle(space, goal, margin, _NO_LIMIT, np.random.default_rng(0), has_gradient=True)


def _cheapest_flip(oracle: Oracle, swaps: _PricedSwaps, width: int, most: int) -> Querying[Candidate | None]:
    """Take the swap that closes the most of the margin for its price, until the prediction changes.

    Each step scores the `width` swaps that the gradient favours. Neighbouring words never both change, since
    each swap's price was judged beside the original words.
    """
    space, margin = oracle.space, oracle.margin
    misses = 0
    current: Candidate = ()
    useless = np.zeros(len(swaps.prices), bool)

    def worth(moves: Moves, drops: Floats) -> Floats:
        return np.asarray(np.where(drops > margin, _FLIP_BONUS * margin, drops) / swaps.prices[moves])

    while margin >= 0 and len(current) < most and misses < _MISSES:
        moves = _apart_from(current, swaps)
        moves = moves[~useless[moves]]
        if len(moves) == 0:
            break
        if misses == 0:  # After a miss the text, and so its gradient, is as it was.
            slopes = yield from oracle.gradient(current)
        moves = moves[np.argsort(-worth(moves, -slopes[moves]), kind="stable")[:width]]
        drops = margin - (yield from oracle.margins(current, moves))
        useless[moves[drops <= 0]] = True
        best = worth(moves, drops).argmax()
        if drops[best] > 0:
            current = space.after(current, moves[best])
            margin -= drops[best]
            misses = 0
        else:
            misses += 1
    return (yield from undo_needless(oracle, current)) if margin < 0 else None


def _apart_from(candidate: Candidate, swaps: _PricedSwaps) -> Moves:
    space = swaps.space
    edited = swaps.places[space.sites[list(candidate)]]
    is_free = ~np.isin(swaps.places, [edited - 1, edited, edited + 1])
    return np.flatnonzero(is_free[space.sites[space.swaps]])
