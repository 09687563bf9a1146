"""The one interface of a text classifier, whoever made it."""

import os
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from unhorse.text.texts import Columns, Text

Floats = NDArray[np.float64]


class Scorer(Protocol):
    """Gives each text a probability for each class.

    A scorer may offer more, under these names. Callers ask for the name, and never for the scorer's type.

    - `threshold` and `target`: a text is not of the class `target` while the other classes' probabilities
      reach `threshold`. `false_alarms` is the share of harmless texts that this was set for.
    - `task`: its task, if that is not one class for each text.
    - `text_columns`: the one or two columns that it was trained on.
    - `victim()`: a `Victim` with its gradients, its fast scoring of edits and its immunities.
    """

    @property
    def classes(self) -> list[str]: ...

    def probabilities(self, texts: Sequence[str]) -> Floats:
        """Return a row for each text, with a column for each of `classes`."""


class Classifier(Protocol):
    """A trained model that labels texts. `unhorse.load` returns one."""

    @property
    def classes(self) -> list[str]: ...

    @property
    def text_columns(self) -> Columns:
        """The one or two columns that it was trained on. A model from elsewhere has none."""

    def probabilities(self, texts: Sequence[Text]) -> NDArray[np.float64]:
        """Return a row for each text or pair of texts, with a column for each of `classes`.

        A multi-label model's rows need not sum to 1, and a regression's one column is its prediction.
        """

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model to a folder that holds no model yet."""
