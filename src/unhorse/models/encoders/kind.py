"""The built-in networks as a kind of model: their defaults, vocabulary and starting weights."""

import math
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unhorse.data.vectors import Vectors, read_vectors
from unhorse.errors import UnhorseError, flag, option
from unhorse.files import user_path
from unhorse.models.encoders.word_vectors import given_vectors, starting_vectors
from unhorse.models.hugging_face import hub
from unhorse.models.language.recurrent import LanguageModel
from unhorse.models.language.transfer import inherit, words_of
from unhorse.models.networks import Architecture, Encoder, Network
from unhorse.registry import TASKS
from unhorse.settings.space import Range, Space, log_range
from unhorse.settings.training import Recipe, Settings
from unhorse.text.batches import Sequences
from unhorse.text.tokenizer import Tokenizer

_BYTES_A_TOKEN = 5
_TOKEN_BUDGET = 48e6  # About ten minutes of adversarial training for the LSTM, on one core.
_WORTH_A_LANGUAGE_MODEL = 1e6  # Unlabelled tokens.
_MIN_TEXTS = 2  # A word in only one training text can teach nothing but that text's label.
_VECTOR_SUFFIXES = (".txt", ".vec", ".bin", ".gz", ".zip", ".tsv")


@dataclass(frozen=True)
class FreshStart:
    tokenizer: Tokenizer
    architecture: Architecture
    vectors: NDArray[np.float32]
    encoder: dict[str, Tensor] | None = None

    @property
    def words(self) -> int:
        return len(self.vectors)

    def build(self) -> Network:
        network = Network(replace(self.architecture, words=self.words))
        network.embedding.weight.detach().copy_(torch.from_numpy(self.vectors))
        if self.encoder is not None:
            network.encoder.load_state_dict(self.encoder)
        return network

    def for_recipe(self, recipe: Recipe, sequences: Sequences) -> Self:
        architecture, vectors = replace(self.architecture, **_sizes(recipe)), self.vectors
        if architecture.embedding_size != vectors.shape[1]:
            vectors = starting_vectors(sequences, self.words, architecture.embedding_size)
        return replace(self, architecture=architecture, vectors=vectors)

    def portable(self) -> Self:
        return self


@dataclass(frozen=True)
class BuiltIn:
    encoder: type[Encoder]

    pretrained, reads_words = False, True
    tasks = TASKS

    @property
    def has_bounds(self) -> bool:
        return self.encoder.has_bounds()

    def check(self, settings: Settings) -> None:
        if settings.init and settings.embeddings:
            raise UnhorseError("`--init` brings its own word vectors. Leave out `--embeddings`.")
        if settings.pretraining and (source := _source_of(settings)):
            raise UnhorseError(f"{option(source)} is pretrained already. Leave out `--pretraining`.")

    def defaults(
        self, settings: Settings, texts: Sequence[str], unlabelled: Sequence[str]
    ) -> dict[str, object]:
        max_length = settings.max_length or 1000
        tokens = sum(min(len(text.encode()) / _BYTES_A_TOKEN, max_length) for text in texts)
        defaults: dict[str, object] = {
            "epochs": min(30, max(5, round(_TOKEN_BUDGET / tokens))),
            "max_length": max_length,
            "batch_size": 32,
            "learning_rate": 0.003,
            "embedding_learning_rate": embedding_rate(tokens),
            "embedding_size": 64,
            "hidden_size": 64,
            "dropout": 0.2,
            "embedding_dropout": 0.25,
            "vocabulary_size": 20_000,
            **self.encoder.defaults,
        }
        if settings.embeddings is not None:
            return defaults | {"embedding_size": None}
        if settings.init is not None:
            return defaults | self._sizes_of(settings.init, settings)
        much = sum(len(text.encode()) for text in unlabelled) / _BYTES_A_TOKEN >= _WORTH_A_LANGUAGE_MODEL
        defaults["pretraining"] = settings.pretraining or (
            "lm" if much and self.encoder.inherits_lstm else "vectors"
        )
        if defaults["pretraining"] == "lm" and self.encoder.inherits_lstm:
            defaults["hidden_size"] = 256
        return defaults

    def search_space(self, recipe: Recipe) -> Space:
        space: Space = {
            "embedding_learning_rate": log_range(recipe.embedding_learning_rate, 5, 5),
            "dropout": Range(low=0.0, high=0.6),
            "embedding_dropout": Range(low=0.0, high=0.6),
        }
        if recipe.optimizer != "adadelta":  # There the decay is a penalty in the loss, on another scale.
            space["weight_decay"] = log_range(0.1, 100, 3)
        return space

    def inherited_sizes(self, recipe: Settings) -> Collection[str]:
        if recipe.init is None and recipe.pretraining != "lm":
            return ["embedding_size"] if recipe.embeddings else []
        return ["embedding_size", "hidden_size"] if self.encoder.inherits_lstm else ["embedding_size"]

    def start(
        self,
        recipe: Recipe,
        texts: list[str],
        labels: list[str],
        classes: list[str],
        lm: LanguageModel | None,
        notes: list[str],
    ) -> FreshStart:
        assert recipe.vocabulary_size is not None
        whole = Tokenizer.fit(texts)
        sequences = whole.encode(texts, recipe.max_length)
        counts = whole.texts_with(sequences)
        given = read_embeddings(recipe.embeddings, list(counts), recipe.vocabulary_size)
        known = given if lm is None else words_of(lm)
        notes += check_coverage(recipe, counts, known)
        # A word with a given vector means something even if training shows it once, or never.
        words = [word for word, count in counts.items() if count >= _MIN_TEXTS or word in known]
        words += whole.single_tokens([word for word in known if word not in counts])
        if not words:
            raise UnhorseError(
                "No word occurs in more than one training text, so there is nothing to learn from. "
                "Add rows, or check `--text-column`."
            )
        tokenizer, weights = Tokenizer.of(words[: recipe.vocabulary_size]), None
        renumber = tokenizer.ids_of(whole.words)
        sequences = [renumber[ids] for ids in sequences]
        if lm is not None:
            vectors, weights = inherit(lm, tokenizer.words, lstm=self.encoder.inherits_lstm)
        elif given:
            vectors = given_vectors(given, tokenizer.words, sequences, recipe.embedding_size)
        else:
            assert recipe.embedding_size is not None
            vectors = starting_vectors(sequences, len(tokenizer.words), recipe.embedding_size)
        sizes = _sizes(recipe) | {"embedding_size": vectors.shape[1]}
        return FreshStart(
            tokenizer, Architecture(recipe.model, len(vectors), len(classes), **sizes), vectors, weights
        )

    def _sizes_of(self, init: str, settings: Settings) -> dict[str, int]:
        shape = LanguageModel.read(user_path(init), torch.device("cpu")).network.shape
        sizes = {name: getattr(shape, name) for name in self.inherited_sizes(settings)}
        for name, size in sizes.items():
            if getattr(settings, name) not in (None, size):
                raise UnhorseError(
                    f"{option('init', init)} has {option(name, size)}. Leave {option(name)} out."
                )
        return sizes


def embedding_rate(tokens: float) -> float:
    """Return the embedding matrix's default learning rate. More text gives more steps to overfit it in."""
    return float(f"{min(0.005, 0.7 / math.sqrt(tokens)):.1g}")


def _sizes(recipe: Recipe) -> dict[str, Any]:
    """Return the settings that `Architecture` has a field for."""
    return recipe.model_dump(include={field.name for field in fields(Architecture)}, exclude_none=True)


def _source_of(settings: Settings) -> str | None:
    return "init" if settings.init else "embeddings" if settings.embeddings else None


def check_coverage(recipe: Recipe, counts: Mapping[str, int], known: Collection[str]) -> list[str]:
    """Refuse given vectors that know no training word, and return a note if they know few."""
    if (source := _source_of(recipe)) is None:
        return []
    if not any(word in known for word in list(counts)[: recipe.vocabulary_size]):
        named = option(source, getattr(recipe, source))
        raise UnhorseError(f"{named} has no word of the training texts. Check its language.")
    covered = sum(count for word, count in counts.items() if word in known) / sum(counts.values())
    note = f"{flag(source)} has vectors for only {covered:.0%} of the words in the training texts."
    return [note] if covered < 0.8 else []


def read_embeddings(source: str | None, words: list[str], size: int) -> Vectors:
    if source is None:
        return {}
    others, path = max(0, size - len(words)), user_path(source)
    names_a_file = source.lower().endswith(_VECTOR_SUFFIXES) or not hub.is_hub_name(source)
    if names_a_file and not os.path.isdir(path):  # noqa: PTH112
        return read_vectors(path, set(words), others)
    return hub.embedding_vectors(source, words, others)
