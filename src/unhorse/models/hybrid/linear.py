"""The hybrid model's linear part, over hashed n-grams of characters and of repaired words.

An n-gram is scaled by its inverse document frequency and by how much it says about the class, and a text's
vector has unit length. The weights learn by plain stochastic gradient descent, which touches only the rows
that a batch holds, and unlike Adam does not inflate those of rare n-grams.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, one_hot, pad

from unhorse.models.hybrid.spelling import before

ORDERS = (3, 4, 5)
_MULTIPLIERS = (805_306_457, 1_610_612_741, 402_653_189, 3_221_225_473, 201_326_611, 6_442_450_939)
_RATE, _BIAS_RATE = 1.0, 0.02  # These are for each row, not for a batch's mean.
_STABLE_BATCH = 64


class LinearNGrams(nn.Module):
    rows: Tensor
    """The row of `table` for each hash slot. Row 0 is for unknown n-grams, and stays zero."""

    def __init__(self, slots: int, ngrams: int, classes: int) -> None:
        super().__init__()
        self.slots = slots
        self.register_buffer("rows", torch.zeros(slots, dtype=torch.int32))
        # A row has an n-gram's weight for each class, times its scale, and then the square of its scale.
        self.table = nn.Parameter(torch.zeros(ngrams, classes + 1), requires_grad=False)
        self.bias = nn.Parameter(torch.zeros(classes), requires_grad=False)

    def find(self, keys: Tensor) -> Tensor:
        return self.rows[keys % self.slots]

    def forward(self, rows: Tensor) -> Tensor:
        sums = embedding(rows, self.table).sum(1)
        return sums[:, :-1] * (sums[:, -1:] + 1e-6).rsqrt() + self.bias

    @torch.no_grad()
    def learn(self, rows: Tensor, labels: Tensor) -> None:
        """Take one step down the cross-entropy of these texts."""
        errors = self(rows).softmax(1) - one_hot(labels, len(self.bias))
        errors *= min(1.0, _STABLE_BATCH / len(rows))
        squares = self.table[:, -1][rows]
        steps = pad(errors * (squares.sum(1, keepdim=True) + 1e-6).rsqrt(), (0, 1))
        changes = (squares[:, :, None] * steps[:, None]).flatten(0, 1)
        self.table.index_put_((rows.flatten(),), -_RATE * changes, accumulate=True)
        self.bias -= _BIAS_RATE * errors.sum(0)


def character_keys(codes: Tensor) -> Tensor:
    """Return the keys of the n-grams of loose `codes`, in which a run of one character counts as one.

    Here and in `word_keys`, the key is 0 where a text has ended.
    """
    codes = pad(codes, (0, 1))
    places = (codes != before(codes)).cumsum(1)
    squeezed = pad(torch.zeros_like(codes), (0, 1)).scatter(1, places, codes)[:, 1:]
    real = torch.arange(codes.shape[1], device=codes.device) < places[:, -1:]
    key, keys = squeezed + 1, []
    for order in range(2, max(ORDERS) + 1):
        squeezed = before(squeezed)
        key = key + (squeezed + 1) * _MULTIPLIERS[order - 2]
        if order in ORDERS:
            keys.append(key * real)
    return torch.cat(keys, 1)


def word_keys(ids: Tensor) -> Tensor:
    """Return the keys of each word, of any second word in it, and of each pair of neighbours."""
    first, second = ids[:, :, 0], ids[:, :, 1]
    pairs = first * _MULTIPLIERS[-1] + (before(first) + 1) * _MULTIPLIERS[-2] * first.clamp(max=1)
    return torch.cat([first * _MULTIPLIERS[-1], second * _MULTIPLIERS[-1], pairs], 1)
