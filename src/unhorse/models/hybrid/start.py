"""What the hybrid model's fits start from: its words and n-grams, and perhaps an earlier model's weights."""

import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import rel_entr
from torch import Tensor

from unhorse.data.batches import PAD, Encoded, Rows, Sequences, pad, scoring_batches
from unhorse.data.characters import Characters
from unhorse.errors import UnhorseError
from unhorse.models.hybrid.linear import character_keys, word_keys
from unhorse.models.hybrid.network import HybridNetwork, Sizes
from unhorse.models.hybrid.spelling import Speller, Words, prime_from
from unhorse.models.hybrid.stretches import BLOCKS
from unhorse.models.word_vectors import starting_vectors
from unhorse.registry import PADDING
from unhorse.settings.training import Recipe

_FEWEST_TEXTS = 2
_CHARACTERS_AT_ONCE = 2**15
_SAMPLED_CHARACTERS = 3e6  # More text would hardly change which n-grams are the commonest.
_LINEAR_BYTES = 9e6
_SLOTS_AN_NGRAM = 8
_FEWEST_SLOTS = 2**16
_WORD_SCALE = 3.0  # A word counts this much more than each of its many character n-grams.
_INFORMED_SHARE = 0.7  # This share of an n-gram's scale follows from its class counts.
_PRIOR_TEXTS = 2
_SMALLEST_BLOCK = 3
_USUAL_SHARE = 0.9


@dataclass(frozen=True)
class HybridStart:
    tokenizer: Characters
    sizes: Sizes
    weights: dict[str, Tensor]
    """The weights that do not start at random."""
    stretches: Sequence[int]
    """Those of `Sizes`, for the fits that are to resist padding."""

    @property
    def words(self) -> int:
        return self.sizes.words

    def build(self) -> HybridNetwork:
        network = HybridNetwork(self.sizes)
        network.load_state_dict(self.weights, strict=False)
        return network

    def for_recipe(self, recipe: Recipe, sequences: Sequences) -> Self:
        stretches = self.stretches if PADDING in (recipe.defend_against or ()) else ()
        start = replace(self, sizes=replace(self.sizes, **_sizes(recipe), stretches=stretches))
        if start.sizes.embedding_size == self.sizes.embedding_size:
            return start
        vectors = _vectors(self.build().speller, sequences, start.sizes.embedding_size)
        return replace(start, weights=self.weights | {"embedding.weight": vectors})

    def portable(self) -> Self:
        return self


def start_from(
    recipe: Recipe,
    texts: Sequence[str],
    labels: NDArray[np.int64],
    classes: int,
    target: int | None,
    earlier: tuple[HybridNetwork, Characters] | None,
) -> HybridStart:
    """Make the start. `labels` are those of the first texts. All that `earlier` knows keeps its place.

    With a `target`, the model can resist padding with texts of that class.
    """
    assert recipe.vocabulary_size is not None and recipe.embedding_size is not None
    tokenizer = Characters.learn(texts, earlier and earlier[1])
    heads = [tokenizer.head(text, recipe.max_length) for text in texts]
    found, lengths = [], []
    for cut in map(tokenizer.cut, heads):
        found.append(list(dict.fromkeys(map(sys.intern, cut))))
        lengths.append(len(cut))
    counts = Counter(word for words in found for word in words)
    room = recipe.vocabulary_size - len(tokenizer.known)
    words = [*tokenizer.known, *_new_words(found, counts, set(tokenizer.known), labels, classes, room)]
    if not words:
        raise UnhorseError(
            "No word occurs in more than one training text, so there is nothing to learn from. "
            "Add rows, or check `--text-column`."
        )
    tokenizer, total = replace(tokenizer, known=words), counts.total()
    speller = Speller.of(tokenizer, [max(1, counts[word]) / total for word in words])
    sequences = tokenizer.encode(texts, recipe.max_length)
    vectors = _vectors(speller, sequences, recipe.embedding_size)
    weights = {"linear.bias": torch.tensor(np.log(np.bincount(labels, minlength=classes) + 1)).float()}
    if earlier is not None:
        weights = dict(earlier[0].state_dict())
        # The new words' vectors were learnt on other axes, so they start short.
        vectors = torch.cat([weights["embedding.weight"], 0.1 * vectors[earlier[0].sizes.words :]])
    weights |= _ngrams(speller, Encoded(sequences[: len(labels)], labels), classes, weights)
    weights |= {"embedding.weight": vectors, **speller.state_dict(prefix="speller.")}
    shape = len(weights["linear.table"]), len(weights["linear.rows"]), classes
    sizes = Sizes(len(tokenizer.words), speller.words, speller.slots, *shape, **_sizes(recipe))
    stretches = () if target is None else _stretches(np.array(lengths[: len(labels)]), labels, target)
    return HybridStart(tokenizer, sizes, weights, stretches)


def _stretches(lengths: NDArray[np.int64], labels: NDArray[np.int64], target: int) -> tuple[int, int, int]:
    """Make a stretch about as long as a harmful text, since those are what the model learns to score."""
    harmful = lengths[labels != target] if (labels != target).any() else lengths
    block = max(_SMALLEST_BLOCK, round(np.median(harmful) / BLOCKS))
    return target, block, max(BLOCKS * block, round(np.quantile(lengths, _USUAL_SHARE)))


def _sizes(recipe: Recipe) -> dict[str, int]:
    return recipe.model_dump(include={"embedding_size", "hidden_size", "dropout", "embedding_dropout"})


def _information(counts: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return how far each row's counts by class are from those of all rows, at 1 on average."""
    texts, prior = counts.sum(1), (counts.sum(0) + 1) / (counts.sum() + counts.shape[1])
    shares = (counts + _PRIOR_TEXTS * prior) / (texts + _PRIOR_TEXTS)[:, None]
    distances: NDArray[np.floating] = np.sqrt(rel_entr(shares, prior).sum(1).clip(1e-12))
    return distances * texts.sum() / max(distances @ texts, 1e-12)


def _new_words(
    found: Sequence[Collection[str]],
    counts: Counter[str],
    known: Collection[str],
    labels: NDArray[np.int64],
    classes: int,
    most: int,
) -> list[str]:
    """Return the commonest words, those that say most about the class first.

    An attacker disguises the words that matter, so they are the likeliest repairs.
    """
    common = [word for word, count in counts.most_common() if count >= _FEWEST_TEXTS and word not in known]
    numbers = {word: number for number, word in enumerate(common[: max(0, most)])}
    by_class = np.zeros((len(numbers), classes))
    for words, label in zip(found, labels, strict=False):
        by_class[[numbers[word] for word in words if word in numbers], label] += 1
    importance = _information(by_class) ** 2 * by_class.sum(1)
    return [common[number] for number in np.argsort(-importance, kind="stable")]


def _read(speller: Speller, sequences: Sequences) -> Iterator[tuple[Rows, Tensor, Words]]:
    for rows in scoring_batches(sequences, _CHARACTERS_AT_ONCE):
        ids = torch.from_numpy(pad(sequences, rows))
        yield rows, ids, speller(ids)


def _vectors(speller: Speller, sequences: Sequences, width: int) -> Tensor:
    texts = (text for _, _, words in _read(speller, sequences) for text in words.ids.numpy())
    vectors = starting_vectors([text[text != PAD].astype(np.int32) for text in texts], speller.words, width)
    vectors[1] = 0  # The sign of a repair starts out meaning nothing.
    return torch.from_numpy(vectors)


def _ngrams(speller: Speller, train: Encoded, classes: int, earlier: dict[str, Tensor]) -> dict[str, Tensor]:
    """Choose the commonest n-grams, give each a slot and a scale, and return them as weights."""
    drawn = np.random.default_rng(0).permutation(len(train))
    enough = np.searchsorted(np.cumsum([len(train.sequences[row]) for row in drawn]), _SAMPLED_CHARACTERS)
    sample = train.take(drawn[: enough + 1])
    held = []
    for rows, ids, words in _read(speller, sample.sequences):
        # The keys of words are told from those of characters by their sign.
        signed = [*map(torch.neg, word_keys(words.ids)), *character_keys(speller.loosely(ids))[0]]
        keys = np.sort(torch.cat(signed, 1).numpy())
        is_first = (keys != 0) & (np.diff(keys, prepend=0) != 0)
        held.append((keys[is_first], np.repeat(sample.labels[rows].astype(np.int32), is_first.sum(1))))
    every_key, labels = map(np.concatenate, zip(*held, strict=True))
    keys, numbers, texts = np.unique(every_key, return_inverse=True, return_counts=True)
    most = int(_LINEAR_BYTES / (4 * (_SLOTS_AN_NGRAM + classes + 1)))
    chosen = np.argsort(-texts, kind="stable")[: min(most, (texts >= _FEWEST_TEXTS).sum())]

    table = earlier.get("linear.table", torch.zeros(1, classes + 1))
    slots = prime_from(max(_FEWEST_SLOTS, _SLOTS_AN_NGRAM * len(chosen)))
    rows_of = earlier.get("linear.rows", torch.zeros(slots, dtype=torch.int32)).numpy().copy()
    places, first = np.unique(np.abs(keys[chosen]) % len(rows_of), return_index=True)
    is_free = (rows_of[places] == 0) & (places != 0)
    chosen = chosen[first[is_free]]
    rows_of[places[is_free]] = len(table) + np.arange(len(chosen))

    counts = csr_array((np.ones(len(labels), np.float32), (numbers, labels)), (len(keys), classes))[chosen]
    rarity = np.log((len(sample) + 1) / (texts[chosen] + 1)) + 1
    informed = 1 - _INFORMED_SHARE + _INFORMED_SHARE * _information(counts.toarray())
    added = torch.zeros(len(chosen), classes + 1)
    added[:, -1] = torch.from_numpy((rarity * informed * np.where(keys[chosen] < 0, _WORD_SCALE, 1)) ** 2)
    return {"linear.rows": torch.from_numpy(rows_of), "linear.table": torch.cat([table, added])}
