"""The two defences that draw a word's substitutes together in the embedding table."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import cross_entropy, embedding

from unhorse.data.batches import PAD, Encoded
from unhorse.data.tokenizer import SPECIAL
from unhorse.defences.bounds import WordSets, proved, worst_logits
from unhorse.models.networks import Network
from unhorse.models.word_vectors import SCALE

_NEGATIVES = 8
_UNREAD_WORDS = 512  # A word that training never reads has substitutes too.
_APART = 0.7  # The margin, as a share of the distance between two unrelated starting vectors.
_MOST_WORST_CASE = 0.9


@dataclass(frozen=True)
class _Drawn:
    """A step's words, with their vectors."""

    own: Tensor
    sets: WordSets
    members: Tensor
    negatives: Tensor
    shares: Tensor
    """Each word's share of the tokens."""
    places: Tensor

    def apart(self, norm: int) -> Tensor:
        """How far each word falls short of a margin from some random words."""
        width = self.own.shape[1]
        margin = _APART * SCALE * (width * 2 / np.sqrt(np.pi) if norm == 1 else np.sqrt(2 * width))
        return torch.relu(float(margin) - torch.cdist(self.own, self.negatives, norm)).mean(1)


def _draw(network: Network, substitutes: csr_array, ids: Tensor, random: np.random.Generator) -> _Drawn:
    table, read = network.embedding.weight, ids.cpu().numpy()
    extra = random.integers(len(SPECIAL), len(table), _UNREAD_WORDS + _NEGATIVES)
    words, places, counts = np.unique(
        np.append(read, extra[_NEGATIVES:]), return_inverse=True, return_counts=True
    )
    counts[words == PAD] = 0
    rows = substitutes[words]
    # One lookup, since each leaves a gradient as large as the table.
    wanted = torch.from_numpy(np.concatenate([words, rows.indices, extra[:_NEGATIVES]])).to(ids.device)
    own, members, negatives = torch.split(embedding(wanted, table, PAD), [len(words), rows.nnz, _NEGATIVES])
    return _Drawn(
        own,
        WordSets.of(rows.indices, rows.indptr, ids.device),
        members,
        negatives,
        torch.from_numpy(counts / counts.sum()).to(table),
        torch.from_numpy(places[: read.size]).view_as(ids).to(ids.device),
    )


def _unreported(loss: Tensor) -> Tensor:
    """Its gradient alone. Its size follows the weight, and would pass for a diverged training loss."""
    return loss - loss.detach()


def unlinked(substitutes: csr_array) -> NDArray[np.intp]:
    """The words that have no substitute and are none."""
    return np.flatnonzero((substitutes.sum(0) == 1) & (substitutes.sum(1) == 1))


@contextmanager
def slowed(table: Tensor, words: Tensor, share: float) -> Iterator[None]:
    """These words go only a share of the way that they are moved meanwhile."""
    table, words = table.detach(), words.to(table.device)
    before = table.index_select(0, words)
    yield
    table.index_copy_(0, words, before.lerp_(table.index_select(0, words), share))


@dataclass(frozen=True)
class Triplet:
    """FTML (Yang, Wang and He, 2022): substitutes are pulled in and random words pushed away, in L2."""

    substitutes: csr_array

    settles: ClassVar = 0.5
    """The share of the epochs after which one may be kept."""

    def clean_weight(self, share_done: float) -> float:
        return 1.0

    def loss(
        self,
        network: Network,
        ids: Tensor,
        labels: Tensor,
        weight: float,
        share_done: float,
        random: np.random.Generator,
    ) -> Tensor:
        drawn = _draw(network, self.substitutes, ids, random)
        sizes = drawn.sets.starts.diff(append=drawn.sets.starts.new_tensor([len(drawn.members)]))
        distances = (drawn.members - drawn.own.repeat_interleave(sizes, 0)).norm(dim=1)
        pulls = drawn.shares / (sizes - 1).clamp(min=1)
        return _unreported(
            weight * (distances @ pulls.repeat_interleave(sizes) + drawn.apart(2) @ drawn.shares)
        )


@dataclass(frozen=True)
class Certified:
    """The worst case that interval bounds allow, and EIBC's loss on each box (Wang, Yang, He and He, 2023).

    The boxes grow from nothing, and the worst case's weight with them.
    """

    substitutes: csr_array

    settles: ClassVar = 0.5

    def clean_weight(self, share_done: float) -> float:
        return 1 - _MOST_WORST_CASE * self._grown(share_done)

    def loss(
        self,
        network: Network,
        ids: Tensor,
        labels: Tensor,
        weight: float,
        share_done: float,
        random: np.random.Generator,
    ) -> Tensor:
        drawn, grown = _draw(network, self.substitutes, ids, random), self._grown(share_done)
        own, (lower, upper) = drawn.own, drawn.sets.box(drawn.members)
        box = own.lerp(lower, grown), own.lerp(upper, grown)
        worst = cross_entropy(worst_logits(network, box, drawn.places, ids != PAD, labels), labels)
        reach = torch.maximum(upper - own, own - lower).sum(1)
        # Divided so that one weight suits any width, as it does in L2.
        tightness = (reach + drawn.apart(1)) @ drawn.shares / own.shape[1] ** 0.5
        loss: Tensor = (1 - self.clean_weight(share_done)) * worst + _unreported(weight * tightness)
        return loss

    def accuracy(self, network: Network, rows: Encoded) -> float:
        """The share that is certified for the table, which has no context."""
        every = WordSets.of(self.substitutes.indices, self.substitutes.indptr, network.device)
        return float(proved(network, every, rows.sequences, rows.labels).mean())

    def _grown(self, share_done: float) -> float:
        return min(1.0, share_done / self.settles)
