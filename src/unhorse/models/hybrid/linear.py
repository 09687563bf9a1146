"""The hybrid model's linear part, over repaired words, their character n-grams, and pairs of words.

A feature is scaled by its inverse document frequency and by how much it says about the class, and a text's
vector has unit length. The weights learn by plain stochastic gradient descent, which unlike Adam does not
inflate those of rare features.

The n-grams are those of the repaired word, so a disguise that is undone changes nothing. A word's weight
then holds the sum of theirs, and they are needed only in training.
"""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import embedding, one_hot

from unhorse.models.tensors import before

_MULTIPLIERS = (6_442_450_939, 201_326_611)
_RATE, _BIAS_RATE = 0.8, 0.02  # These are for each row, not for a batch's mean.
_STABLE_BATCH = 64


class LinearNGrams(nn.Module):
    rows: Tensor
    """The row of `pairs` for each hash slot. Row 0 is for unknown pairs, and stays zero."""

    def __init__(self, words: int, slots: int, pairs: int, classes: int) -> None:
        super().__init__()
        self.slots = slots
        self.register_buffer("rows", torch.zeros(slots, dtype=torch.int32))
        # A row has a weight for each class, times its scale, and then the square of its scale.
        self.words = nn.Parameter(torch.zeros(words, classes + 1), requires_grad=False)
        self.pairs = nn.Parameter(torch.zeros(pairs, classes + 1), requires_grad=False)
        self.bias = nn.Parameter(torch.zeros(classes), requires_grad=False)
        self.features: csr_array | None = None
        """Each word's scaled features: itself and its n-grams. Only `learn` needs them."""

    def terms(self, ids: Tensor) -> Tensor:
        """Return what each word adds to the sums that `forward` takes."""
        return embedding(ids, self.words) + embedding(self._pair_rows(ids), self.pairs)

    def forward(self, sums: Tensor) -> Tensor:
        return sums[..., :-1] * _inverse_length(sums) + self.bias

    @torch.no_grad()
    def learn(self, ids: Tensor, labels: Tensor) -> None:
        """Take one step down the cross-entropy of these texts, given their classes or a 0 or 1 a label."""
        assert self.features is not None
        sums = self.terms(ids).sum(1)
        if labels.ndim == 1:
            errors = self(sums).softmax(1) - one_hot(labels, len(self.bias))
        else:
            errors = self(sums).sigmoid() - labels
        errors *= min(1.0, _STABLE_BATCH / len(ids))
        self.bias.sub_(_BIAS_RATE * errors.sum(0))
        steps = (-_RATE * errors * _inverse_length(sums)).repeat_interleave(ids.shape[1], 0)
        rows = self._pair_rows(ids).flatten().long()
        self.pairs[:, :-1].index_put_((rows,), steps * self.pairs[:, -1:][rows], accumulate=True)

        words, numbers = np.unique(ids.flatten().cpu().numpy(), return_inverse=True)
        places = csr_array((np.ones(len(numbers), np.float32), (numbers, np.arange(len(numbers)))))
        by_feature = self.features[words].T @ (places @ steps.float().cpu().numpy())
        self.words[:, :-1] += torch.from_numpy(self.features @ by_feature).to(ids.device)

    def _pair_rows(self, ids: Tensor) -> Tensor:
        return self.rows[pair_keys(ids) % self.slots]


def pair_keys(ids: Tensor) -> Tensor:
    """Return the key of each word with the one before it, or 0 where a text has ended."""
    return (ids * _MULTIPLIERS[0] + (before(ids) + 1) * _MULTIPLIERS[1]) * ids.clamp(max=1)


def _inverse_length(sums: Tensor) -> Tensor:
    return (sums[..., -1:].clamp(min=0) + 1).rsqrt()
