"""Finds a classifier's minimal edit of a text."""

from dataclasses import dataclass

import numpy as np

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import Goal, decisions_of
from unhorse.audit.searches.queries import Oracle
from unhorse.audit.searches.runner import located_by
from unhorse.audit.searches.victim import victim_for
from unhorse.explanations.minimal.judges import Judge
from unhorse.explanations.minimal.search import cheapest_flip
from unhorse.explanations.minimal.swaps import Pricer, changeable_places
from unhorse.explanations.results import MinimalEdit
from unhorse.models.neural import NeuralClassifier
from unhorse.models.victims.gradients import Gradients
from unhorse.results import Edit
from unhorse.text.texts import apply_edits
from unhorse.text.threats.space import EditSpace
from unhorse.text.tokenizer import Word

_MOST_PLACES = 60
_QUICK_WIDTH, _SLOW_WIDTH = 200, 12
_FEWEST_ALLOWED, _LARGEST_SHARE, _MOST_ALLOWED = 3, 0.2, 40
_NO_LIMIT = 2**31


@dataclass(frozen=True)
class _ToBeCaught(Goal):
    """The goal for a text that a model with a threshold lets through."""

    def margins(self, logits: Floats) -> Floats:
        return -super().margins(logits)

    def signs(self, logits: Floats) -> Floats:
        return -super().signs(logits)


class Editor:
    def __init__(self, model: NeuralClassifier, judge: Judge) -> None:
        self._model, self._victim, self._pricer = model, victim_for(model), Pricer(judge)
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
            places = self._weightiest(head, located, places, goal)
        swaps, edits = self._pricer.swaps(head, located, places), []
        if swaps.space.spans:
            most = int(np.clip(_LARGEST_SHARE * swaps.space.words, _FEWEST_ALLOWED, _MOST_ALLOWED))
            width = _QUICK_WIDTH if self._victim.is_quick else _SLOW_WIDTH
            search = cheapest_flip(self._oracle(swaps.space, goal, margin), swaps, width, most)
            found = self._victim.run(search)
            edits = swaps.space.edits(found or ())
        return self._checked(text, edits, goal, probabilities)

    def _checked(
        self, text: str, edits: list[tuple[int, int, str]], goal: Goal, before: Floats
    ) -> MinimalEdit:
        """Ask the model about the whole edited text, and keep the edits only if its answer changes."""
        edited = apply_edits(text, edits)
        after = self._model.probabilities([edited])
        old, new = (goal.prediction(rows[0], self._model.classes) for rows in (before, after))
        if old.label == new.label:
            return MinimalEdit(text=text, edits=[], prediction=old)
        changes = [Edit(start=start, end=end, word=word) for start, end, word in edits]
        return MinimalEdit(text=edited, edits=changes, prediction=new)

    def _goal(self, probabilities: Floats) -> Goal:
        model, predicted = self._model, decisions_of(self._model, probabilities).item()
        if model.threshold is None or model.target is None:
            return Goal(predicted)
        target = model.classes.index(model.target)
        return (_ToBeCaught if predicted == target else Goal)(predicted, target, model.threshold)

    def _weightiest(self, text: str, located: list[Word], places: list[int], goal: Goal) -> list[int]:
        """Return the places where the gradient is largest, so that a long text costs no more to price."""
        words = [located[place] for place in places]
        spans, tokens = [(word.start, word.end) for word in words], [word.tokens.start for word in words]
        space = EditSpace(text, spans, tokens, [[text[slice(*span)]] for span in spans], len(located), 0)
        norms = self._victim.run(self._oracle(space, goal, 0).sensitivity())
        return sorted(places[site] for site in np.argsort(-norms, kind="stable")[:_MOST_PLACES])

    def _oracle(self, space: EditSpace, goal: Goal, margin: float) -> Oracle:
        return Oracle(space, goal, margin, _NO_LIMIT, np.random.default_rng(0), has_gradient=True)
