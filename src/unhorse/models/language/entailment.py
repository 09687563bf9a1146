"""Keeps the swaps after which a sentence and its original entail each other, as an inference model judges.

That model never sees the victim or the label, so it is not fooled along with the victim.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import torch
from numpy.typing import NDArray

from unhorse.errors import UnhorseError, option
from unhorse.models.neural import NeuralClassifier
from unhorse.text.texts import Pair
from unhorse.text.threats.space import EditSpace
from unhorse.text.threats.threat import Constraints
from unhorse.text.tokenizer import Word

_LEAST = 0.9  # Each direction must have this probability.
_CONTEXT_WORDS = 5  # The judge costs most of the time, and a word's sense seldom hangs on farther words.
_NEARBY = 500  # So many characters on each side hold those words.
_SENTENCE_END = re.compile(r"(?<=[.!?‖])\s+|\n")


class Entailment:
    def __init__(self, name: str, device: torch.device) -> None:
        self._model = NeuralClassifier.open(name, device)
        classes = [label.lower() for label in self._model.classes]
        if "entailment" not in classes:
            raise UnhorseError(
                f"{option('entailment_model', name)} has no class named entailment. Name a model that was "
                "trained for natural language inference, or leave the option out."
            )
        self._column = classes.index("entailment")

    def slacks(self, original: str, texts: Sequence[str]) -> list[float]:
        """Return how far above the limit each text's weakest entailment is, over its changed sentences."""
        return self.slacks_between([(original, text) for text in texts])

    def slacks_between(self, versions: Sequence[tuple[str, str]]) -> list[float]:
        changes = [(row, *pair) for row, both in enumerate(versions) for pair in changed_passages(*both)]
        both = self._entailed([Pair(old, new) for _, old, new in changes])
        passed = np.flatnonzero(both >= _LEAST)  # Most swaps fail the first direction, and need no second.
        back = self._entailed([Pair(changes[at][2], changes[at][1]) for at in passed])
        both[passed] = np.minimum(both[passed], back)
        weakest = np.ones(len(versions))
        np.minimum.at(weakest, [row for row, _, _ in changes], both)
        return list(map(float, weakest - _LEAST))

    def _entailed(self, pairs: list[Pair]) -> NDArray[np.float64]:
        return self._model.probabilities(pairs)[:, self._column] if pairs else np.zeros(0)


@dataclass(frozen=True)
class Entailed:
    """Allows those edits of other `constraints` that, each on its own, keep the entailment."""

    constraints: Constraints
    entailment: Entailment

    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        space = self.constraints.space(text, located, read)
        versions = []
        for (start, end), replacements in zip(space.spans, space.replacements, strict=True):
            before, after = text[max(0, start - _NEARBY) : start], text[end : end + _NEARBY]
            versions += [(before + text[start:end] + after, before + new + after) for new in replacements]
        slacks = self.entailment.slacks_between(versions)
        return space.without(*np.flatnonzero(np.array(slacks) < 0).tolist())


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
