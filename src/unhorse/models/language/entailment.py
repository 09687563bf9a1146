"""Keeps the swaps after which a sentence and its original entail each other, as an inference model judges.

That model never sees the victim or the label, so it is not fooled along with the victim.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from unhorse.errors import UnhorseError, option
from unhorse.models.hugging_face.network import open_classifier
from unhorse.runtime.devices import choose_device
from unhorse.text.texts import Pair
from unhorse.text.threats.space import EditSpace
from unhorse.text.threats.threat import Constraints
from unhorse.text.tokenizer import Word

_LEAST = 0.9  # Each direction must have this probability.
_CONTEXT_WORDS = 5  # The judge costs most of the time, and a word's sense seldom hangs on farther words.
_NEARBY = 500  # So many characters on each side hold those words.
_SENTENCE_END = re.compile(r"(?<=[.!?‖])\s+|\n")


class Entailed:
    """Allows those edits of other `constraints` that, each on its own, keep the entailment."""

    def __init__(self, constraints: Constraints, name: str, device: str) -> None:
        self._constraints = constraints
        self._model = open_classifier(name, choose_device(device))
        classes = [label.lower() for label in self._model.classes]
        if "entailment" not in classes:
            raise UnhorseError(
                f"{option('entailment_model', name)} has no class named entailment. Name a model that was "
                "trained for natural language inference, or leave the option out."
            )
        self._column = classes.index("entailment")

    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        space = self._constraints.space(text, located, read)
        changes = []
        for swap in space.swaps.tolist():
            ((start, end, new),) = space.edits([swap])
            before, after = text[max(0, start - _NEARBY) : start], text[end : end + _NEARBY]
            passages = changed_passages(before + text[start:end] + after, before + new + after)
            changes += [(swap, *passage) for passage in passages]
        refused = self._not_entailed(changes)
        # Most swaps fail the first direction, and need no second.
        refused |= self._not_entailed([(swap, new, old) for swap, old, new in changes if swap not in refused])
        return space.without(*refused)

    def _not_entailed(self, changes: Sequence[tuple[int, str, str]]) -> set[int]:
        """Return the swaps whose first passage does not entail their second."""
        pairs = [Pair(first, second) for _, first, second in changes]
        scores = self._model.probabilities(pairs)[:, self._column] if pairs else np.zeros(0)
        return {swap for (swap, _, _), score in zip(changes, scores, strict=True) if score < _LEAST}


def changed_passages(old: str, new: str) -> list[tuple[str, str]]:
    """Return the sentences that differ, without the words that are far from any difference."""
    before, after = _SENTENCE_END.split(old), _SENTENCE_END.split(new)
    pairs = zip(before, after, strict=True) if len(before) == len(after) else [(old, new)]
    return [_trimmed(first.split(), second.split()) for first, second in pairs if first != second]


def _trimmed(first: list[str], second: list[str]) -> tuple[str, str]:
    def spare(ones: Sequence[str], others: Sequence[str]) -> int:
        same = takewhile(lambda pair: pair[0] == pair[1], zip(ones, others, strict=False))
        return max(0, len(list(same)) - _CONTEXT_WORDS)

    start = spare(first, second)
    end = spare(first[start:][::-1], second[start:][::-1])
    return " ".join(first[start : len(first) - end]), " ".join(second[start : len(second) - end])
