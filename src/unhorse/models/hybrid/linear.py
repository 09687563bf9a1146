"""The hybrid model's linear part, over words, their character n-grams, and pairs of words.

A feature is scaled by its inverse document frequency and by how much it says about the class, and a text's
vector has about unit length. An SVM is fitted before the network trains. A token's weight then holds the sum
of its n-grams' weights, so they are needed only in that fit.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array, eye_array, hstack
from scipy.special import rel_entr
from torch import Tensor, nn
from torch.nn.functional import embedding

from unhorse.models.linear.features import count_matrix
from unhorse.models.linear.fits import cross_validated_svm
from unhorse.models.starts import class_shares, sample_rows
from unhorse.models.tensors import before, prime_from
from unhorse.stats.tasks.task import Task
from unhorse.text.batches import Encoded

_MULTIPLIERS = (6_442_450_939, 201_326_611)
_ORDERS = (3, 4, 5)
_SAMPLED_TOKENS = 3e6  # The SVM keeps about 200 bytes for each.
_PAIR_BYTES = 6e6
_SLOTS_A_PAIR = 8
_FEWEST_SLOTS = 2**12
_WORD_SCALE, _PAIR_SCALE = 2.5, 5.0  # Each counts this much more than one of a word's many n-grams.
_INFORMED_SHARE = 0.5  # This share of a feature's scale follows from its class counts.
_PRIOR_TEXTS = 2

Counts = NDArray[np.floating]


class LinearNGrams(nn.Module):
    rows: Tensor
    """The row of `pairs` for each hash slot. Row 0 is for unknown pairs, and stays zero."""

    def __init__(self, tokens: int, slots: int, pairs: int, classes: int) -> None:
        super().__init__()
        self.slots = slots
        self.register_buffer("rows", torch.zeros(slots, dtype=torch.int32))
        # A row has a weight for each class, times its scale, and then the square of its scale.
        self.words = nn.Parameter(torch.zeros(tokens, classes + 1), requires_grad=False)
        self.pairs = nn.Parameter(torch.zeros(pairs, classes + 1), requires_grad=False)
        self.bias = nn.Parameter(torch.zeros(classes), requires_grad=False)

    def pair_rows(self, ids: Tensor) -> Tensor:
        return embedding(pair_keys(ids) % self.slots, self.rows[:, None])[:, :, 0].long()

    def terms(self, ids: Tensor, pair_rows: Tensor) -> Tensor:
        """Return what each token adds to the sums that `forward` takes."""
        return embedding(ids, self.words) + embedding(pair_rows, self.pairs)

    def forward(self, sums: Tensor) -> Tensor:
        return sums[..., :-1] * (sums[..., -1:].clamp(min=0) + 1).rsqrt() + self.bias


def distinct(rows: Tensor) -> Tensor:
    """Keep each row of a text once, in any order, and put row 0 in the place of its repeats."""
    ordered = rows.sort(1).values
    return ordered * (ordered != before(ordered))


def pair_keys(ids: Tensor) -> Tensor:
    """Return the key of each token with the one before it, or 0 where a text has ended."""
    return (ids * _MULTIPLIERS[0] + (before(ids) + 1) * _MULTIPLIERS[1]) * ids.clamp(max=1)


def linear_part(train: Encoded, spellings: Sequence[str], classes: int, task: Task) -> LinearNGrams:
    """Fit it on the texts. `spellings` has the letters of each of the tokenizer's rows."""
    train = _affordable(train)
    features = _token_features(spellings)
    tokens = _presence(train.sequences, len(spellings))
    slots, pairs = _pairs(train, classes)
    weights = np.where(np.arange(features.shape[1]) < len(spellings), _WORD_SCALE, 1)
    scales = weights * _scales((tokens @ features).sign(), train.labels, classes)
    features = csr_array(features @ diags_array(scales))
    pair_scales = _PAIR_SCALE * _scales(pairs, train.labels, classes)
    pair_scales[0] = 0
    squares = features.power(2).sum(1)
    lengths = np.sqrt(tokens @ squares + pairs @ pair_scales**2 + 1)
    texts = hstack([tokens @ features, pairs @ diags_array(pair_scales)], format="csr")
    fitted = cross_validated_svm(csr_array(diags_array(1 / lengths) @ texts), train.labels, classes, task)

    of_tokens, of_pairs, bias = np.split(fitted, [features.shape[1], -1])
    linear = LinearNGrams(len(spellings), len(slots), pairs.shape[1], classes)
    linear.rows = torch.from_numpy(slots)
    linear.words[:] = torch.from_numpy(np.column_stack([features @ of_tokens, squares]))
    linear.pairs[:] = torch.from_numpy(np.column_stack([pair_scales[:, None] * of_pairs, pair_scales**2]))
    linear.bias[:] = torch.from_numpy(bias[0])
    return linear


def _affordable(train: Encoded) -> Encoded:
    """Return the rows or, of too much text, a sample with every class in it."""
    drawn = sample_rows([len(np.unique(ids)) for ids in train.sequences], _SAMPLED_TOKENS)
    return train.take(np.union1d(drawn, np.unique(train.labels, return_index=True, axis=0)[1]))


def _token_features(spellings: Sequence[str]) -> csr_array:
    """Return a row for each token, with a column for each token and each n-gram. A blank one has none."""
    numbers: dict[str, int] = {}

    def ngrams(spelling: str) -> list[int]:
        found = (spelling[at : at + order] for order in _ORDERS for at in range(len(spelling) - order + 1))
        return [numbers.setdefault(ngram, len(numbers)) for ngram in found]

    held = list(map(ngrams, spellings))
    itself = eye_array(len(held), format="csr", dtype=np.float32)
    itself.data[:] = list(map(bool, spellings))
    return csr_array(hstack([itself, _presence(held, len(numbers))]))


def _pairs(train: Encoded, classes: int) -> tuple[NDArray[np.int32], csr_array]:
    """Give the commonest pairs a slot. Return each slot's row, and which of those rows each text holds."""
    joined = np.concatenate([part for ids in train.sequences for part in (ids, [0])])
    keys = pair_keys(torch.from_numpy(joined)[None])[0].numpy()
    different, counts = np.unique(keys, return_counts=True)
    most = int(_PAIR_BYTES / (4 * (_SLOTS_A_PAIR + classes + 1)))
    chosen = different[np.argsort(-counts, kind="stable")[:most]]
    rows = np.zeros(prime_from(max(_FEWEST_SLOTS, _SLOTS_A_PAIR * len(chosen))), np.int32)
    slots = np.setdiff1d(chosen % len(rows), [0])
    rows[slots] = 1 + np.arange(len(slots))
    texts = np.split(rows[keys % len(rows)], np.cumsum([len(ids) + 1 for ids in train.sequences])[:-1])
    return rows, _presence(texts, 1 + len(slots))


def _presence(texts: Iterable[Sequence[int] | NDArray[np.integer]], width: int) -> csr_array:
    """Return a row for each text, with a 1 in the column of each number that it holds."""
    matrix = count_matrix(list(texts), width)
    matrix.sum_duplicates()
    return matrix.sign()


def _by_class(presence: csr_array, labels: NDArray[Any], classes: int) -> Counts:
    """Count each feature's texts. A text is shared out among several labels, and no label is a class too."""
    if labels.ndim == 1:
        members = csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)), (len(labels), classes))
    else:
        marks = np.column_stack([labels, ~labels.any(1)])
        members = csr_array(marks / marks.sum(1, keepdims=True))
    counts: Counts = (presence.T @ members).toarray()
    return counts


def _scales(presence: csr_array, labels: NDArray[Any], classes: int) -> Counts:
    """Scale each feature by its rarity, and by how much it says about the class, which is 1 on average."""
    counts = _by_class(presence, labels, classes)
    holding = counts.sum(1)
    rarity = np.log((len(labels) + 1) / (holding + 1)) + 1
    information = np.sqrt(rel_entr(*class_shares(counts, _PRIOR_TEXTS)).sum(1).clip(1e-12))
    information *= float(holding.sum() / max(information @ holding, 1e-12))
    return np.asarray(rarity * (1 - _INFORMED_SHARE + _INFORMED_SHARE * information) * (holding > 0))
