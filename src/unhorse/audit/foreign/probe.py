"""The few queries that show what form a model's answers take, before the audit starts."""

from collections.abc import Sequence

from unhorse.audit.foreign.model import WHAT_TO_RETURN, ForeignModel
from unhorse.audit.searches.victim import VictimError
from unhorse.errors import UnhorseError
from unhorse.stats.predictions.arrays import Column


class Probe:
    def __init__(self, model: ForeignModel, sample: Sequence[str]) -> None:
        self.model = model
        self.sample = sample
        self.seen: list[Column] = []
        self._failure: VictimError | None = None
        for text in sample:
            self.answer(text)
        if not self.seen:  # One bad text must not end an audit, but a failure on all does.
            message = f"The model fails on the data ({self._failure}). {WHAT_TO_RETURN}"
            raise UnhorseError(message) from self._failure

    @property
    def names(self) -> list[str]:
        """The different answers so far, as labels."""
        return sorted({name for answer in self.seen for name in answer.distinct()[0]})

    def answer(self, text: str) -> list[str]:
        """Ask about one more text, and return the answer as a label, or nothing if the model fails on it."""
        try:
            self.seen += self.model.answers([text])
        except VictimError as error:
            self._failure = self._failure or error
            return []
        return self.seen[-1].distinct()[0]
