"""Interval bounds through a built-in network (Jia et al., 2019)."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding, embedding_bag

from unhorse.models.networks import Network, padded_batches
from unhorse.text.batches import PAD, Sequences

SURE = 1e-4  # A margin must exceed the rounding of single precision.


@dataclass(frozen=True)
class WordSets:
    """Holds several sets of words as their ids end to end, and where each set starts."""

    members: Tensor
    starts: Tensor

    @classmethod
    def of(cls, members: NDArray[np.integer], ends: NDArray[np.integer], device: torch.device) -> "WordSets":
        """Build the sets from arrays. `ends` has a 0 and then the end of each set."""
        return cls(*(torch.from_numpy(part).long().to(device) for part in (members, ends[:-1])))

    def box(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Return the least and the greatest of each set's `vectors`, coordinate by coordinate."""
        each = torch.arange(len(vectors), device=vectors.device)
        lower = -embedding_bag(each, -vectors, self.starts, mode="max")
        return lower, embedding_bag(each, vectors, self.starts, mode="max")


def worst_logits(
    network: Network, box: tuple[Tensor, Tensor], places: Tensor, mask: Tensor, labels: Tensor
) -> Tensor:
    """Return the most that each logit can lead the label's by, (texts, classes). For the label it is 0.

    `box` has bounds that are (sets, width), and `places` is (texts, tokens): each token's set.
    """
    lower, upper = box
    boxes = embedding(places, torch.cat([upper + lower, upper - lower], 1) / 2) * mask[:, :, None]
    low, high = network.encoder.bounds(boxes, mask)
    # Bounding the difference of two logits is tighter than bounding each.
    weights, bias = network.output.weight, network.output.bias
    leads = weights - weights[labels][:, None]
    worst = torch.where(leads > 0, leads * high[:, None], leads * low[:, None]).sum(2)
    return worst + bias - bias[labels][:, None]


@torch.no_grad()
def proved(
    network: Network, sets: WordSets, texts: Sequences, labels: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Return whether each text keeps its label, whichever words it takes. A text lists places in `sets`.

    The bounds are in double precision, since the host's settings may round single to TF32 or bfloat16.
    """
    device = network.device if network.device.type == "cuda" else torch.device("cpu")  # MPS has no double.
    precise = deepcopy(network).to(device).double()
    held = np.zeros(len(texts), bool)
    lower, upper = (side.to(device).double() for side in sets.box(network.embedding(sets.members)))
    for rows, places in padded_batches(texts, precise):
        wanted = torch.from_numpy(labels[rows]).to(device)
        worst = worst_logits(precise, (lower, upper), places, places != PAD, wanted)
        held[rows] = (worst.scatter(1, wanted[:, None], -torch.inf).amax(1) < -SURE).cpu()
    return held
