"""How many edits each of a model's decisions provably survives, by whichever proof its network allows."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import decisions_of, harm
from unhorse.models.certificates.bounds import Certifier
from unhorse.models.networks import padded_batches
from unhorse.models.neural import NeuralClassifier
from unhorse.models.provable.exact import logits_from
from unhorse.models.provable.votes import nominees
from unhorse.text.synonyms.constraints import WordConstraints

ANY_NUMBER = 2**50
"""The radius of a decision that survives any number of edits."""
BEYOND_BOUNDS = -1
"""The radius of a text whose edits the proof cannot describe."""
ROUNDING = 1e-5
"""A probability must clear a threshold by this much, which is ample for an export's 32 bits too."""
_TEXTS_AT_ONCE = 1000

Batches = Iterable[Sequence[str]]


class Certificates(NamedTuple):
    """Each of these has a row for each text."""

    probabilities: Floats
    decisions: NDArray[np.int64]
    radii: NDArray[np.int64]
    """No edits of that number or fewer change the decision. Against padding, the text stays caught."""


def certify(
    model: NeuralClassifier,
    texts: Sequence[str],
    constraints: WordConstraints | None,
    advance: Callable[[int], None] | None,
) -> Certificates:
    assert model.certified_against is not None
    found = _PROOFS[model.certified_against](model, in_batches(texts, advance), constraints)
    return Certificates(*map(np.concatenate, zip(*found, strict=True)))


def in_batches(rows: Sequence[Any], advance: Callable[[int], None] | None) -> Iterator[Sequence[Any]]:
    """Yield some rows at a time, and tell `advance` how many are done."""
    for first in range(0, len(rows), _TEXTS_AT_ONCE):
        if advance is not None:
            advance(first)
        yield rows[first : first + _TEXTS_AT_ONCE]


@torch.no_grad()
def _against_edits(model: NeuralClassifier, batches: Batches, _: object) -> Iterator[Certificates]:
    """Predict and prove in one pass over the texts, by the bound of a votes model."""
    tally: Any = model.network.table
    needed = needed_leads(model, tally.unit).to(model.network.device)
    for texts in batches:
        probabilities = np.empty((len(texts), len(model.classes)))
        decisions, radii = np.empty((2, len(texts)), np.int64)
        for rows, ids in padded_batches(model.encode(texts), model.network):
            ballot = tally.ballot(nominees(ids)[0])
            scores = tally.scores(ballot)
            probabilities[rows] = logits_from(scores, tally.unit).cpu().double().softmax(1).numpy()
            decisions[rows] = decisions_of(model, probabilities[rows])
            decided = torch.from_numpy(decisions[rows]).to(ids.device)
            radii[rows] = tally.radii(ballot, scores, decided, needed[decided]).cpu().numpy()
        yield Certificates(probabilities, decisions, radii)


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
    if probability >= 1:
        return 2**50  # No text has such a lead.
    return math.ceil(math.log(rivals * probability / (1 - probability)) / unit)


def _against_padding(model: NeuralClassifier, batches: Batches, _: object) -> Iterator[Certificates]:
    """Padding only raises a monotone model's scores, so what it catches by more than rounding stays so."""
    harmless: Any = model.network.harmless
    for texts in batches:
        probabilities = model.probabilities(texts)
        decisions = decisions_of(model, probabilities)
        stays_caught = decisions != harmless
        if model.threshold is not None:
            stays_caught = harm(probabilities, harmless) >= model.threshold + ROUNDING
        yield Certificates(probabilities, decisions, np.where(stays_caught, ANY_NUMBER, 0))


def _against_synonyms(
    model: NeuralClassifier, batches: Batches, constraints: WordConstraints | None
) -> Iterator[Certificates]:
    """Bound the logits over all swaps at once. That is about the likeliest class, at any threshold."""
    assert constraints is not None
    certifier = Certifier(model, constraints)
    for texts in batches:
        probabilities = model.probabilities(texts)
        decisions = probabilities.argmax(1)
        is_bounded, holds = certifier.prove(texts, decisions)
        radii = np.select([~is_bounded, holds], [BEYOND_BOUNDS, ANY_NUMBER], 0)
        yield Certificates(probabilities, decisions, radii)


_PROOFS = {"edits": _against_edits, "padding": _against_padding, "synonyms": _against_synonyms}
