"""The fewest fluent changes that flip a prediction, found one word at a time (after Ross et al., 2021)."""

from dataclasses import dataclass

import numpy as np

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import Goal, decisions_of
from unhorse.audit.searches.queries import Oracle, Querying
from unhorse.audit.searches.runner import located_by
from unhorse.audit.searches.undoing import undo_needless
from unhorse.audit.searches.victim import victim_for
from unhorse.explanations.judges import Judge
from unhorse.explanations.results import MinimalEdit
from unhorse.explanations.swaps import PricedSwaps, Pricer, changeable_places
from unhorse.models.neural import NeuralClassifier
from unhorse.models.victim import Gradients
from unhorse.results import Edit
from unhorse.text.texts import apply_edits
from unhorse.text.threats.space import Candidate, EditSpace, Moves
from unhorse.text.tokenizer import Word

_MOST_PLACES = 60
_QUICK_WIDTH, _SLOW_WIDTH = 200, 12
_FEWEST_ALLOWED, _LARGEST_SHARE, _MOST_ALLOWED = 3, 0.2, 40
_NO_LIMIT = 2**31
_MISSES = 3
_FLIP_BONUS = 1.2  # Of two swaps that nearly close the gap, the one that does saves another.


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
        self._pricer = Pricer(judge)
        self._victim = victim_for(model)
        # An audit of a votes model does without the gradient of its unrounded votes. This search needs one.
        self._victim.gradients = self._victim.gradients or Gradients(model, None)

    def edit(self, text: str) -> MinimalEdit:
        """Return the edit, or the text as it is if none was found."""
        probabilities = self._model.probabilities([text])
        goal = self._goal(probabilities)
        margin = float(goal.margins(goal.logits(probabilities))[0])
        head, located, read = located_by(self._victim, text)
        places = changeable_places(head, located, read)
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


def _cheapest_flip(oracle: Oracle, swaps: PricedSwaps, width: int, most: int) -> Querying[Candidate | None]:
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
        if not len(moves := moves[~useless[moves]]):
            break
        if not misses:
            slopes = yield from oracle.gradient(current)
        moves = moves[np.argsort(-worth(moves, -slopes[moves]), kind="stable")[:width]]
        drops = margin - (yield from oracle.margins(current, moves))
        useless[moves[drops <= 0]] = True
        best = worth(moves, drops).argmax()
        misses = 0 if drops[best] > 0 else misses + 1
        if not misses:
            current = space.after(current, moves[best])
            margin -= drops[best]
    return (yield from undo_needless(oracle, current)) if margin < 0 else None


def _apart_from(candidate: Candidate, swaps: PricedSwaps) -> Moves:
    space = swaps.space
    edited = swaps.places[space.sites[list(candidate)]]
    is_free = ~np.isin(swaps.places, [edited - 1, edited, edited + 1])
    return np.flatnonzero(is_free[space.sites[space.swaps]])
