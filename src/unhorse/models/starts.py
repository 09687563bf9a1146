"""The tokenizer and the weights that a run's fits start from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from unhorse.errors import UnhorseError
from unhorse.models.encoders.word_vectors import starting_vectors
from unhorse.models.language.recurrent import LanguageModel
from unhorse.models.networks import ClassifierNetwork
from unhorse.notes import Note
from unhorse.registry import TASKS
from unhorse.settings.training import Recipe
from unhorse.stats.tasks.task import Array
from unhorse.text.batches import Rows, Sequences
from unhorse.text.subwords import Subwords
from unhorse.text.threats.catalogue import built_in
from unhorse.text.tokenizer import Tokenizer

VECTORS = "embedding.weight"
"""The name of the embedding matrix among a built-in network's weights."""
FEWEST_TEXTS = 2
"""A word in only one training text can teach nothing but that text's label."""


@dataclass(frozen=True)
class TrainingTexts:
    """What a start is made from."""

    texts: list[str]
    """The training texts, and then any unlabelled ones."""
    labels: list[str]
    classes: list[str]
    lm: LanguageModel | None = None
    notes: list[Note] = field(default_factory=list)
    """Whatever the user should know of the start is added to these."""

    @property
    def labelled(self) -> list[str]:
        return self.texts[: len(self.labels)]

    def encoded_labels(self, task: str) -> Array:
        return TASKS[task]().encode(self.labels, self.classes)


class Start(Protocol):
    @property
    def tokenizer(self) -> Tokenizer | Subwords: ...

    @property
    def words(self) -> int:
        """The number of rows in the embedding matrix."""

    def build(self) -> ClassifierNetwork: ...

    def for_recipe(self, recipe: Recipe, sequences: Sequences) -> Self:
        """Return the start of a fit with other sizes or dropout. `sequences` has the texts to learn from."""

    def portable(self) -> Self:
        """Return a start that a machine without this one's files can build."""


@dataclass(frozen=True)
class BuiltInStart:
    tokenizer: Tokenizer
    network: Callable[[Any], ClassifierNetwork]
    architecture: Any
    """The dataclass that `network` is built from. It gets each setting that it has a field for."""
    weights: dict[str, Tensor]
    """The weights that do not start at random."""
    against_padding: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of the architecture, for the fits that are to resist padding."""

    @property
    def words(self) -> int:
        return len(self.weights[VECTORS])

    def build(self) -> ClassifierNetwork:
        network = self.network(self.architecture)
        network.load_state_dict(self.weights, strict=False)
        network.has_trained_head = "output.bias" in self.weights
        return network

    def for_recipe(self, recipe: Recipe, sequences: Sequences) -> Self:
        sizes = settings_for(self.architecture, recipe)
        if any(built_in(threat).needs_harmless for threat in recipe.defend_against or ()):
            sizes |= self.against_padding
        start = replace(self, architecture=replace(self.architecture, **sizes))
        if sizes.get("embedding_size") in (None, self.weights[VECTORS].shape[1]):
            return start
        vectors = starting_vectors(self.build().word_ids(sequences), self.words, sizes["embedding_size"])
        return replace(start, weights=self.weights | {VECTORS: torch.from_numpy(vectors)})

    def with_vocabulary(self, tokenizer: Tokenizer, vectors: Array) -> Self:
        """Return the start of an encoder of words that knows other words."""
        architecture = replace(self.architecture, words=len(vectors))
        weights = self.weights | {VECTORS: torch.from_numpy(vectors)}
        return replace(self, tokenizer=tokenizer, architecture=architecture, weights=weights)

    def portable(self) -> Self:
        return self


def settings_for(architecture: Any, recipe: Recipe) -> dict[str, Any]:
    """Return the recipe's settings that an architecture has a field for."""
    names = {one.name for one in fields(architecture)} - {"target"}  # A network knows that class by number.
    return recipe.model_dump(include=names, exclude_none=True)


def sample_rows(lengths: Sequence[int], total: float) -> Rows:
    """Draw rows at random until their lengths reach that total."""
    drawn = np.random.default_rng(0).permutation(len(lengths))
    return drawn[: np.searchsorted(np.cumsum(np.take(lengths, drawn)), total) + 1]


def class_shares(counts: Array, prior_texts: float) -> tuple[Array, Array]:
    """Return each feature's smoothed shares of the classes, and the shares over all features.

    `counts` has the number of texts of each class that hold each feature, (features, classes).
    """
    prior = (counts.sum(0) + 1) / (counts.sum() + counts.shape[1])
    return (counts + prior_texts * prior) / (counts.sum(1, keepdims=True) + prior_texts), prior


def nothing_to_learn(feature: str) -> UnhorseError:
    return UnhorseError(
        f"No {feature} occurs in more than one training text, so there is nothing to learn from. "
        "Add rows, or check `--text-column`."
    )
