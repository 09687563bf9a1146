"""The two defences that draw a word's substitutes together in the embedding matrix."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import cross_entropy, embedding

from unhorse.errors import UnhorseError, option
from unhorse.models.certificates.bounds import WordSets, proved, worst_logits
from unhorse.models.encoders.kind import embedding_rate
from unhorse.models.encoders.word_vectors import SCALE
from unhorse.models.kinds import kind_of, word_models
from unhorse.models.networks import ClassifierNetwork, Network
from unhorse.registry import MODELS, TASKS
from unhorse.settings.training import Settings
from unhorse.settings.types import listed
from unhorse.text.batches import PAD, Encoded
from unhorse.text.tokenizer import SPECIAL
from unhorse.training.defences.defence import Defence, DefenceSetup, TrainingBatch

_NEGATIVES = 8
_UNREAD_WORDS = 512  # A word that training never reads has substitutes too.
_APART = 0.7  # The margin, as a share of the distance between two unrelated starting vectors.
_MOST_WORST_CASE = 0.9
_SETTLES = 0.5  # The share of the epochs after which one may be kept.
_PULLING_RATE = 0.003  # The embedding matrix must learn this fast for words to come together.


@dataclass(frozen=True)
class _StepWords:
    """A step's words: their `own` vectors, those of their substitutes' sets, and those of random words."""

    own: Tensor
    sets: WordSets
    members: Tensor
    negatives: Tensor
    shares: Tensor
    """Each word's share of the tokens."""
    places: Tensor
    """Each token's place among the words."""

    def crowding(self, norm: int) -> Tensor:
        """Return how far each word falls short of a margin from some random words."""
        width = self.own.shape[1]
        usual_distance = width * 2 / np.sqrt(np.pi) if norm == 1 else np.sqrt(2 * width)  # Of unit Gaussians.
        margin = _APART * SCALE * usual_distance
        return torch.relu(float(margin) - torch.cdist(self.own, self.negatives, norm)).mean(1)


def _words_of(batch: TrainingBatch, substitutes: csr_array) -> _StepWords:
    matrix, ids = batch.network.embedding.weight, batch.ids
    read = ids.cpu().numpy()
    extra = batch.random.integers(len(SPECIAL), len(matrix), _UNREAD_WORDS + _NEGATIVES)
    words, places, counts = np.unique(
        np.append(read, extra[_NEGATIVES:]), return_inverse=True, return_counts=True
    )
    counts[words == PAD] = 0
    rows = substitutes[words]
    # One lookup, since each leaves a gradient as large as the matrix.
    wanted = torch.from_numpy(np.concatenate([words, rows.indices, extra[:_NEGATIVES]])).to(ids.device)
    own, members, negatives = torch.split(embedding(wanted, matrix, PAD), [len(words), rows.nnz, _NEGATIVES])
    return _StepWords(
        own,
        WordSets.of(rows.indices, rows.indptr, ids.device),
        members,
        negatives,
        torch.from_numpy(counts / counts.sum()).to(matrix),
        torch.from_numpy(places[: read.size]).view_as(ids).to(ids.device),
    )


def _unreported(loss: Tensor) -> Tensor:
    """Keep only the loss's gradient. Its size follows the weight, and would pass for a diverged loss."""
    return loss - loss.detach()


class Clustering(Defence):
    """What the two defences share. At a steady rate, substitutes would circle each other and never meet."""

    anneals = True
    swaps = "tokens"

    def __init__(self, setup: DefenceSetup) -> None:
        super().__init__(setup)
        setup.check_has_swaps(within_budget=False)
        assert setup.substitutes is not None
        self.substitutes = substitutes = setup.substitutes
        unlinked = np.flatnonzero((substitutes.sum(0) == 1) & (substitutes.sum(1) == 1))
        usual_rate = embedding_rate(sum(map(len, setup.train.sequences)))
        self._slow_words = torch.from_numpy(unlinked), min(1.0, usual_rate / _PULLING_RATE)

    def slow_words(self) -> tuple[Tensor, float]:
        """Slow the words that have no substitute and are none. Nothing holds them, so they would overfit."""
        return self._slow_words

    def unsettled_epochs(self, epochs: int) -> int:
        return int(_SETTLES * epochs)


class Triplet(Clustering):
    """FTML (Yang, Wang and He, 2022): substitutes are pulled in and random words pushed away, in L2."""

    defaults: ClassVar = {"defence_weight": 100.0, "embedding_learning_rate": _PULLING_RATE}
    tasks = TASKS

    @classmethod
    def check(cls, settings: Settings) -> None:
        if not kind_of(settings.model).reads_words:
            raise UnhorseError(
                f"`--defence triplet` needs whole words, and so a built-in model such as "
                f"{listed(word_models())}. For this one use augment."
            )

    def penalty(self, batch: TrainingBatch) -> Tensor:
        words = _words_of(batch, self.substitutes)
        sizes = words.sets.starts.diff(append=words.sets.starts.new_tensor([len(words.members)]))
        distances = (words.members - words.own.repeat_interleave(sizes, 0)).norm(dim=1)
        pulls = words.shares / (sizes - 1).clamp(min=1)
        spread = distances @ pulls.repeat_interleave(sizes)
        return _unreported(batch.weight * (spread + words.crowding(2) @ words.shares))


class Certified(Clustering):
    """The worst case that interval bounds allow, and EIBC's loss on each box (Wang, Yang, He and He, 2023).

    The boxes grow from nothing, and the worst case's weight grows with them.
    """

    defaults: ClassVar = {"defence_weight": 10.0, "embedding_learning_rate": _PULLING_RATE}

    @classmethod
    def check(cls, settings: Settings) -> None:
        if not kind_of(settings.model).has_bounds:
            bounded = [option("model", name) for name in MODELS if kind_of(name).has_bounds]
            raise UnhorseError(
                f"`--defence certified` needs {listed(bounded)}. For another built-in model try triplet, and "
                "for any model augment."
            )

    def clean_weight(self, share_done: float) -> float:
        return 1 - _MOST_WORST_CASE * _grown(share_done)

    def penalty(self, batch: TrainingBatch) -> Tensor:
        assert isinstance(batch.network, Network)
        words = _words_of(batch, self.substitutes)
        grown = _grown(batch.share_done)
        own = words.own
        lower, upper = words.sets.box(words.members)
        box = own.lerp(lower, grown), own.lerp(upper, grown)
        logits = worst_logits(batch.network, box, words.places, batch.ids != PAD, batch.labels)
        worst = cross_entropy(logits, batch.labels)
        reach = torch.maximum(upper - own, own - lower).sum(1)
        # The division lets one weight suit any width, as it does in L2.
        tightness = (reach + words.crowding(1)) @ words.shares / own.shape[1] ** 0.5
        return (1 - self.clean_weight(batch.share_done)) * worst + _unreported(batch.weight * tightness)

    def certified_accuracy(self, network: ClassifierNetwork, rows: Encoded) -> float:
        """Certify against each word's substitutes in any context."""
        assert isinstance(network, Network)
        every = WordSets.of(self.substitutes.indices, self.substitutes.indptr, network.device)
        return float(proved(network, every, rows.sequences, rows.labels).mean())


def _grown(share_done: float) -> float:
    return min(1.0, share_done / _SETTLES)
