"""Interval bounds through the built-in CNN (Jia et al., 2019)."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import conv1d, embedding, embedding_bag

from unhorse.data.batches import PAD, Sequences
from unhorse.models.networks import MaxCNN, Network, peak
from unhorse.models.neural import padded_batches

SURE = 1e-4  # A margin must exceed the rounding of single precision.


@dataclass(frozen=True)
class WordSets:
    """Several sets of words: their ids end to end, and where each set starts."""

    members: Tensor
    starts: Tensor

    @classmethod
    def of(cls, members: NDArray[np.integer], ends: NDArray[np.integer], device: torch.device) -> "WordSets":
        """`ends` opens with a 0."""
        return cls(*(torch.from_numpy(part).long().to(device) for part in (members, ends[:-1])))

    def box(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """From the members' vectors to each set's least and greatest, coordinate by coordinate."""
        each = torch.arange(len(vectors), device=vectors.device)
        return -embedding_bag(each, -vectors, self.starts, mode="max"), embedding_bag(
            each, vectors, self.starts, mode="max"
        )


def worst_logits(
    network: Network, box: tuple[Tensor, Tensor], places: Tensor, mask: Tensor, labels: Tensor
) -> Tensor:
    """(texts, classes): the most that each logit can lead the label's by, which for the label is 0.

    `box` has bounds that are (sets, width), and `places` is (texts, tokens): each token's set.
    """
    encoder, (lower, upper) = network.encoder, box
    assert isinstance(encoder, MaxCNN)
    centre, radius = (
        (embedding(places, part / 2) * mask[:, :, None]).transpose(1, 2)
        for part in (upper + lower, upper - lower)
    )
    lows, highs = [], []
    for convolution in encoder.filters:
        weight = convolution.get_parameter("weight")
        middle, spread = convolution(centre), conv1d(radius, weight.abs(), padding=weight.shape[2] - 1)
        lows.append(peak(middle - spread, mask))
        highs.append(peak(middle + spread, mask))
    low, high = torch.cat(lows, 1).relu(), torch.cat(highs, 1).relu()
    # Bounding the difference of two logits is tighter than bounding each.
    weights, bias = network.output.weight, network.output.bias
    leads = weights - weights[labels][:, None]
    return (
        torch.where(leads > 0, leads * high[:, None], leads * low[:, None]).sum(2)
        + bias
        - bias[labels][:, None]
    )


@torch.no_grad()
def proved(
    network: Network, sets: WordSets, texts: Sequences, labels: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Whether each text keeps its label, whichever words it takes. A text lists places in `sets`."""
    box, held = sets.box(network.embedding(sets.members)), np.zeros(len(texts), bool)
    for rows, places in padded_batches(texts, network):
        wanted = torch.from_numpy(labels[rows]).to(network.device)
        worst = worst_logits(network, box, places, places != PAD, wanted)
        held[rows] = (worst.scatter(1, wanted[:, None], -torch.inf).amax(1) < -SURE).cpu()
    return held
