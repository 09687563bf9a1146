"""The interface of a form of answer."""

from typing import Protocol

from unhorse.audit.foreign.answers import Answers
from unhorse.audit.foreign.classes import Classes
from unhorse.audit.searches.queries import Floats


class Form(Protocol):
    """Reads one form of answer as class probabilities."""

    @property
    def classes(self) -> Classes: ...

    @property
    def has_scores(self) -> bool: ...

    @property
    def key(self) -> str:
        """What a stored run must share with this one besides the model and each label's class."""

    def probabilities(self, answers: Answers) -> Floats:
        """Return a row for each text that sums to 1, or raise ValueError if the answers do not fit."""

    def later_notes(self) -> list[str]:
        """Return what the answers so far have shown that the user should know."""
