"""The hybrid model's linear part, over repaired words, their character n-grams, and pairs of words.

A feature is scaled by its inverse document frequency and by how much it says about the class, and a text's
vector has unit length. The weights learn by plain stochastic gradient descent, which unlike Adam does not
inflate those of rare features.

The n-grams are those of the repaired word, so a disguise that is undone changes nothing. A word's weight
then holds the sum of theirs, and they are needed only in training.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array, eye_array, hstack
from scipy.special import logit, rel_entr
from torch import Tensor, nn
from torch.nn.functional import embedding, one_hot

from unhorse.models.linear.features import count_matrix
from unhorse.models.starts import FEWEST_TEXTS, class_shares, sample_rows
from unhorse.models.tensors import before, prime_from
from unhorse.stats.tasks.multi_label import MultiLabel
from unhorse.text.batches import PAD, Encoded, harmless_rows
from unhorse.text.characters import RESERVED
from unhorse.text.tokenizer import UNKNOWN

_MULTIPLIERS = (6_442_450_939, 201_326_611)
_RATE, _BIAS_RATE = 0.8, 0.02  # These are for each row, not for a batch's mean.
_STABLE_BATCH = 64
_ORDERS = (3, 4, 5)
_LONGEST_SPELLING = 30
_SAMPLED_WORDS = 1e6  # More text would hardly change the scales, or which pairs are the commonest.
_PAIR_BYTES = 4e6
_SLOTS_A_PAIR = 8
_FEWEST_SLOTS = 2**16
_WORD_SCALE = 2.5  # A word or a pair counts this much more than each of a word's many n-grams.
_INFORMED_SHARE = 0.7  # This share of a feature's scale follows from its class counts.
_PRIOR_TEXTS = 2
_LEANING_WEIGHT = 3.0

Counts = NDArray[np.floating]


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


def new_words(
    found: Sequence[Collection[str]],
    labels: NDArray[Any],
    candidates: Counter[str],
    most: int,
    target: int | None,
) -> list[str]:
    """Return the commonest `candidates`, in the order in which they win an ambiguous repair.

    Common words come first, and so do those that say much about the class, since an attacker disguises those.
    With a harmless `target` class, harmful words come before harmless ones, so that a misspelling which can
    be read in two ways gains an attacker little. `found` has the words of each text.
    """
    common = [word for word, count in candidates.most_common(max(0, most)) if count >= FEWEST_TEXTS]
    if not common:
        return []
    numbers = {word: number for number, word in enumerate(common)}
    held = ([numbers[word] for word in words if word in numbers] for words in found[: len(labels)])
    if labels.ndim == 2 and target is not None:
        labels = harmless_rows(labels, target).astype(np.int64)
        target = 1
    counts = _by_class(_presence(held, len(common)), labels, max(labels.max(), target or 0) + 1)
    shares, prior = class_shares(counts, _PRIOR_TEXTS)
    if target is None:
        leaning = np.log(shares / prior).max(1)
    else:
        leaning = -logit(shares[:, target].clip(1e-9, 1 - 1e-9))
    rank = np.log([candidates[word] for word in common]) + _LEANING_WEIGHT * leaning
    return [common[number] for number in np.argsort(-rank, kind="stable")]


def linear_part(
    train: Encoded, spellings: Sequence[str], classes: int, earlier: LinearNGrams | None
) -> LinearNGrams:
    """Build it from texts as word ids. All that `earlier` has learnt keeps its weight and its scale."""
    sample = train.take(sample_rows(list(map(len, train.sequences)), _SAMPLED_WORDS))
    features = _word_features(spellings)
    presence = (_presence(sample.sequences, features.shape[0]) @ features).sign()
    weights = np.where(np.arange(features.shape[1]) < features.shape[0], _WORD_SCALE, 1)
    scales = weights * _scales(_by_class(presence, sample.labels, classes), len(sample))
    features = csr_array(features @ diags_array(scales), dtype=np.float32)

    rows, squares = _pairs(sample, classes, earlier)
    linear = LinearNGrams(features.shape[0], len(rows), len(squares), classes)
    linear.rows = torch.from_numpy(rows)
    linear.features = features
    linear.words[:, -1] = torch.from_numpy(features.power(2).sum(1))
    linear.pairs[:, -1] = torch.from_numpy(squares)
    if earlier is None and train.labels.ndim == 1:
        linear.bias[:] = torch.from_numpy(np.log(np.bincount(train.labels, minlength=classes) + 1))
    elif earlier is None:
        linear.bias[:] = torch.from_numpy(MultiLabel().starting_bias(train.labels))
    else:
        linear.words[: len(earlier.words)] = earlier.words
        linear.pairs[: len(earlier.pairs)] = earlier.pairs
        linear.bias[:] = earlier.bias
    return linear


def _word_features(spellings: Sequence[str]) -> csr_array:
    """Return a row for each word id, with a column for each word and for each n-gram. Padding has none."""
    numbers: dict[str, int] = {}

    def ngrams(word: str) -> list[int]:
        spelling = f" {''.join(letter for letter, _ in groupby(word[:_LONGEST_SPELLING]))} "
        found = (spelling[at : at + order] for order in _ORDERS for at in range(len(spelling) - order + 1))
        return [numbers.setdefault(ngram, len(numbers)) for ngram in found]

    held = [*[[]] * RESERVED, *map(ngrams, spellings)]
    itself = eye_array(len(held), format="csr", dtype=np.float32)
    itself.data[[PAD, UNKNOWN]] = 0
    return csr_array(hstack([itself, _presence(held, len(numbers))]))


def _pairs(sample: Encoded, classes: int, earlier: LinearNGrams | None) -> tuple[NDArray[np.int32], Counts]:
    """Give the commonest pairs a slot. Return each slot's row, and the square of each row's scale."""
    joined = np.concatenate([part for ids in sample.sequences for part in (ids, [0])])
    keys, numbers = np.unique(pair_keys(torch.from_numpy(joined)[None])[0].numpy(), return_inverse=True)
    texts = np.split(numbers, np.cumsum([len(ids) + 1 for ids in sample.sequences])[:-1])
    presence = _presence(texts, len(keys))
    most = int(_PAIR_BYTES / (4 * (_SLOTS_A_PAIR + classes + 1)))
    chosen = np.argsort(-presence.sum(0), kind="stable")[:most]
    if earlier is None:
        rows = np.zeros(prime_from(max(_FEWEST_SLOTS, _SLOTS_A_PAIR * len(chosen))), np.int32)
        taken = 1
    else:
        rows = earlier.rows.numpy().copy()
        taken = len(earlier.pairs)
    slots, first = np.unique(keys[chosen] % len(rows), return_index=True)
    is_free = (rows[slots] == 0) & (slots != 0)
    # Retraining again and again must not fill the slots, or unknown pairs would take the rows of others.
    room = max(0, min(2 * most, 2 * len(rows) // _SLOTS_A_PAIR) - taken)
    kept = np.flatnonzero(is_free)[np.argsort(first[is_free])[:room]]
    rows[slots[kept]] = taken + np.arange(len(kept))
    scales = _scales(_by_class(presence[:, chosen[first[kept]]], sample.labels, classes), len(sample))
    return rows, np.concatenate([np.zeros(taken), (_WORD_SCALE * scales) ** 2])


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


def _scales(counts: Counts, texts: int) -> Counts:
    """Scale each feature by its rarity, and by how much it says about the class, which is 1 on average."""
    holding = counts.sum(1)
    rarity = np.log((texts + 1) / (holding + 1)) + 1
    information = np.sqrt(rel_entr(*class_shares(counts, _PRIOR_TEXTS)).sum(1).clip(1e-12))
    information *= float(holding.sum() / max(information @ holding, 1e-12))
    return np.asarray(rarity * (1 - _INFORMED_SHARE + _INFORMED_SHARE * information))
