"""What the hybrid model's fits start from: its words and features, and perhaps an earlier model's weights."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from unhorse.errors import UnhorseError
from unhorse.models.encoders.kind import check_coverage, read_embeddings
from unhorse.models.encoders.word_vectors import given_vectors, starting_vectors
from unhorse.models.hybrid.features import linear_part, new_words
from unhorse.models.hybrid.network import HybridNetwork, Sizes
from unhorse.models.hybrid.spelling import Speller, loose_spellings
from unhorse.models.hybrid.stretches import Stretches
from unhorse.registry import TASKS
from unhorse.settings.training import Recipe
from unhorse.text.batches import PAD, Encoded, Sequences, pad, scoring_batches
from unhorse.text.characters import RESERVED, Characters
from unhorse.text.threats.catalogue import built_in

_CHARACTERS_AT_ONCE = 2**16
_MOST_DIGITS_LEARNT = 2


@dataclass(frozen=True)
class HybridStart:
    tokenizer: Characters
    sizes: Sizes
    weights: dict[str, Tensor]
    """The weights that do not start at random."""
    features: csr_array | None
    stretches: Stretches | None
    """These are for the fits that are to resist padding."""

    @property
    def words(self) -> int:
        return self.sizes.words

    def build(self) -> HybridNetwork:
        network = HybridNetwork(self.sizes)
        network.load_state_dict(self.weights, strict=False)
        network.linear.features = self.features
        network.has_trained_head = "output.bias" in self.weights
        return network

    def for_recipe(self, recipe: Recipe, sequences: Sequences) -> Self:
        pads = any(built_in(name).needs_harmless for name in recipe.defend_against or ())
        stretches = self.stretches if pads else None
        start = replace(self, sizes=replace(self.sizes, **_sizes(recipe), stretches=stretches))
        if (width := start.sizes.embedding_size) == self.sizes.embedding_size:
            return start
        vectors = starting_vectors(_word_ids(self.build().speller, sequences), self.words, width)
        return replace(start, weights=self.weights | {"embedding.weight": torch.from_numpy(vectors)})

    def portable(self) -> Self:
        return self


def start_from(
    recipe: Recipe,
    texts: Sequence[str],
    labels: NDArray[Any],
    classes: list[str],
    earlier: tuple[HybridNetwork, Characters] | None,
    notes: list[str],
) -> HybridStart:
    """Make the start. `labels` are those of the first texts. All that `earlier` knows keeps its place."""
    assert recipe.vocabulary_size is not None and recipe.embedding_size is not None
    target = None if recipe.target is None else TASKS[recipe.task]().target_in(recipe.target, classes)
    tokenizer = Characters.learn(texts, earlier[1] if earlier else None)
    heads = (tokenizer.head(text, recipe.max_length) for text in texts)
    found = [list(dict.fromkeys(map(sys.intern, tokenizer.cut(text)))) for text in heads]
    counts, known = Counter(word for words in found for word in words), set(tokenizer.known)
    candidates = Counter({word: n for word, n in counts.items() if word not in known and _is_learnt(word)})
    words = [
        *tokenizer.known,
        *new_words(found, labels, candidates, recipe.vocabulary_size - len(known), target),
    ]
    if not words:
        raise UnhorseError(
            "No word occurs in more than one training text, so there is nothing to learn from. "
            "Add rows, or check `--text-column`."
        )
    tokenizer, total = replace(tokenizer, known=words), max(1, counts.total())
    speller = Speller.of(tokenizer, [max(1, counts[word]) / total for word in words])
    sequences = _word_ids(speller, tokenizer.encode(texts, recipe.max_length))
    if recipe.embeddings is None:
        vectors = torch.from_numpy(starting_vectors(sequences, speller.words, recipe.embedding_size))
    else:
        given = read_embeddings(recipe.embeddings, words, len(words))
        notes += check_coverage(recipe, {word: counts[word] for word in words}, given)
        vectors = torch.from_numpy(
            given_vectors(given, [""] * RESERVED + words, sequences, recipe.embedding_size)
        )
    weights = {} if earlier is None else dict(earlier[0].state_dict())
    if earlier is not None:
        # The new words' vectors were learnt on other axes, so they start short.
        vectors = torch.cat([weights["embedding.weight"], 0.1 * vectors[earlier[0].sizes.words :]])
    train = Encoded(sequences[: len(labels)], labels)
    linear = linear_part(train, loose_spellings(words), len(classes), earlier[0].linear if earlier else None)
    weights |= speller.state_dict(prefix="speller.") | linear.state_dict(prefix="linear.")
    shape = len(tokenizer.words), speller.words, speller.slots, len(linear.pairs), linear.slots, len(classes)
    return HybridStart(
        tokenizer,
        Sizes(*shape, **_sizes(recipe)),
        weights | {"embedding.weight": vectors},
        linear.features,
        None if target is None else Stretches.suiting(train, target),
    )


def _is_learnt(word: str) -> bool:
    """A starred word is better repaired, and a long number read by its length, than learnt from few texts."""
    return "*" not in word[1:] and sum(map(str.isdigit, word)) <= _MOST_DIGITS_LEARNT


def _sizes(recipe: Recipe) -> dict[str, Any]:
    return recipe.model_dump(include={"embedding_size", "hidden_size", "dropout", "embedding_dropout"})


def _word_ids(speller: Speller, sequences: Sequences) -> Sequences:
    found: dict[int, NDArray[np.int32]] = {}
    for rows in scoring_batches(sequences, _CHARACTERS_AT_ONCE):
        texts = speller(torch.from_numpy(pad(sequences, rows))).ids.numpy().astype(np.int32)
        found.update(zip(rows.tolist(), (ids[ids != PAD] for ids in texts), strict=True))
    return [found[row] for row in range(len(sequences))]
