"""The hybrid model's linear part, over hashed n-grams of characters and of repaired words.

An n-gram is scaled by its inverse document frequency and by how much it says about the class, and a text's
vector has unit length. The weights learn by plain stochastic gradient descent, which touches only the rows
that a batch holds, and unlike Adam does not inflate those of rare n-grams.
"""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, one_hot, pad

from unhorse.models.hybrid.spelling import Words, before

ORDERS = (3, 4, 5)
_MULTIPLIERS = (805_306_457, 1_610_612_741, 402_653_189, 3_221_225_473, 201_326_611, 6_442_450_939)
_RATE, _BIAS_RATE = 1.0, 0.02  # These are for each row, not for a batch's mean.
_STABLE_BATCH = 64
_MANY_CLASSES = 10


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
        return self.rows[keys.fmod(self.slots)]

    def sums(self, rows: Tensor) -> Tensor:
        return embedding(rows, self.table).sum(1)

    def running(self, codes: Tensor, words: Words) -> Tensor:
        """Return the sums over the n-grams that end at or before each word, or the gap that follows it."""
        keys, places = character_keys(codes)
        by_character, by_word = (
            reduce(torch.add, (embedding(self.find(one), self.table) for one in part)).cumsum(1)
            for part in (keys, word_keys(words.ids))
        )
        is_last = pad(words.ids[:, 1:], (0, 1)) == 0
        ends = torch.where(is_last, places[:, -1:] - 1, places.gather(1, words.places)).clamp(min=0)
        return by_word + by_character.gather(1, ends[:, :, None].expand(-1, -1, self.table.shape[1]))

    def forward(self, sums: Tensor) -> Tensor:
        return sums[..., :-1] * (sums[..., -1:].clamp(min=0) + 1).rsqrt() + self.bias

    @torch.no_grad()
    def learn(self, rows: Tensor, labels: Tensor) -> None:
        """Take one step down the cross-entropy of these texts."""
        errors = self(self.sums(rows)).softmax(1) - one_hot(labels, len(self.bias))
        errors *= min(1.0, _STABLE_BATCH / len(rows))
        squares = self.table[:, -1][rows]
        steps = pad(-_RATE * errors * (squares.sum(1, keepdim=True) + 1).rsqrt(), (0, 1))
        rows = rows.flatten().long()
        if rows.device.type == "cpu" and len(self.bias) < _MANY_CLASSES:
            # A CPU adds single numbers ten times as fast as short rows.
            for column in range(len(self.bias)):
                self.table[:, column].index_add_(0, rows, (squares * steps[:, column, None]).flatten())
        else:
            self.table.index_add_(0, rows, (squares[:, :, None] * steps[:, None]).flatten(0, 1))
        self.bias -= _BIAS_RATE * errors.sum(0)


def keys_of(codes: Tensor, words: Words) -> Tensor:
    return torch.cat([*word_keys(words.ids), *character_keys(codes)[0]], 1)


def character_keys(codes: Tensor) -> tuple[list[Tensor], Tensor]:
    """Return the keys of the n-grams of loose `codes`, in which a run of one character counts as one.

    Also return how many characters that leaves up to each place. Here and in `word_keys`, the key is 0 where a text has ended.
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
    return keys, places


def word_keys(ids: Tensor) -> list[Tensor]:
    """Return the keys of each word, and of each pair of neighbours."""
    pairs = ids * _MULTIPLIERS[-1] + (before(ids) + 1) * _MULTIPLIERS[-2] * ids.clamp(max=1)
    return [ids * _MULTIPLIERS[-1], pairs]
