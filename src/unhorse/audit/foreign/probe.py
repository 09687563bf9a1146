"""The few queries that show what form a model's answers take, before the audit starts."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from unhorse.audit.foreign.answers import Answers
from unhorse.audit.foreign.model import WHAT_TO_RETURN, ForeignModel
from unhorse.audit.searches.victim import VictimError
from unhorse.data.examples import Examples
from unhorse.errors import UnhorseError
from unhorse.text.texts import Pair, is_empty

_ASKINGS = 5  # The sample is put to the model this often, to see whether its answers vary.
_PLAIN = "Thank you, see you tomorrow."


def spread(texts: Sequence[str], most: int) -> list[str]:
    """Return up to `most` texts from all over the data."""
    texts = [text for text in texts if not is_empty(text)]
    return texts[:: -(-len(texts) // most)] if texts else []


def texts_of(examples: Examples, label: str, most: int) -> list[str]:
    """Return a few texts of a label. Only the target can lack rows, and a plain sentence stands for those."""
    own = [text for text, named in zip(examples.texts, examples.labels, strict=True) if named == label]
    return spread(own, most) or [Pair(_PLAIN, _PLAIN) if isinstance(examples.texts[0], Pair) else _PLAIN]


class Probe:
    def __init__(self, model: ForeignModel, examples: Examples, sample: list[str]) -> None:
        self.model, self.examples = model, examples
        self.seen = [self._first(sample)]
        """Every answer so far."""
        self.repeats: list[list[Answers]] | None = None
        """The answers each time that the sample was asked about, or None if one of its texts failed."""
        with suppress(VictimError):  # The audit will skip that text, and say why.
            self.repeats = [self._ask(sample) for _ in range(_ASKINGS)]
        if self.repeats is None:
            for text in sample:
                self.answer(text)

    def answer(self, text: str) -> Answers | None:
        """Ask about one more text, and return None if the model fails on it."""
        with suppress(VictimError):
            return self._ask([text])[0]
        return None

    def _ask(self, texts: list[str]) -> list[Answers]:
        parts = self.model.answers(texts)
        self.seen += parts
        return parts

    def _first(self, sample: list[str]) -> Answers:
        """Return the first answer. One bad text must not end an audit, but a model that fails on all does."""
        failures = []
        for text in sample:
            try:
                (answers,) = self.model.answers([text])
            except VictimError as error:
                failures.append(error)
                continue
            if all(part is None or np.isfinite(part).all() for part in (answers.scores, answers.confidences)):
                return answers
            failures.append(VictimError("its numbers are not probabilities, but NaN or infinite"))
        raise UnhorseError(f"The model fails on the data ({failures[0]}). {WHAT_TO_RETURN}") from failures[0]
