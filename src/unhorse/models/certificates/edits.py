"""How many word edits each of a votes model's decisions provably survives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import decisions_of
from unhorse.models.neural import NeuralClassifier, padded_batches
from unhorse.models.provable.exact import logits_from
from unhorse.models.provable.votes import VotesNetwork, nominees
from unhorse.text.texts import Text

ROUNDING = 1e-5
"""A probability must clear a threshold by this much, which is ample for an export's 32 bits too."""
_NEVER = 2**50


@dataclass(frozen=True)
class Decided:
    probabilities: Floats
    classes: NDArray[np.int64]
    radii: NDArray[np.int64]
    """No edits of that many words or fewer change the text's class."""


def has_radii(model: Any) -> TypeGuard[NeuralClassifier]:
    return isinstance(getattr(model, "network", None), VotesNetwork)


@torch.no_grad()
def decided(model: NeuralClassifier, texts: Sequence[Text]) -> Decided:
    """Predict and prove in one pass over the texts."""
    assert isinstance(model.network, VotesNetwork)
    tally, sequences = model.network.table, model.encode(texts)
    needed = needed_leads(model, tally.unit).to(model.network.device)
    found = Decided(np.empty((len(texts), len(model.classes))), *np.empty((2, len(texts)), np.int64))
    for rows, ids in padded_batches(sequences, model.network):
        ballot = tally.ballot(nominees(ids)[0])
        scores = tally.scores(ballot)
        found.probabilities[rows] = logits_from(scores, tally.unit).cpu().double().softmax(1).numpy()
        found.classes[rows] = decisions_of(model, found.probabilities[rows])
        classes = torch.from_numpy(found.classes[rows]).to(ids.device)
        found.radii[rows] = tally.radii(ballot, scores, classes, needed[classes]).cpu().numpy()
    return found


def needed_leads(model: NeuralClassifier, unit: float) -> Tensor:
    """Return for each class the lead over each other that it must exceed to be sure of the decision.

    Without a threshold that is zero, so a tie never counts. With one, another class must outweigh the target
    by the threshold's odds, and the target must do the reverse against all the others together.
    """
    classes = len(model.classes)
    needed = torch.zeros(classes, classes, dtype=torch.int64)
    if model.threshold is not None and model.target is not None:
        target = model.classes.index(model.target)
        needed[:, target] = _lead(model.threshold + ROUNDING, 1, unit)
        needed[target] = _lead(1 - model.threshold + ROUNDING, classes - 1, unit)
    return needed


def _lead(probability: float, rivals: int, unit: float) -> int:
    """Return the lead over each of so many rivals that gives a class at least that probability."""
    return math.ceil(math.log(rivals * probability / (1 - probability)) / unit) if probability < 1 else _NEVER
