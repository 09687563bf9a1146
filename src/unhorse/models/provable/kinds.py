"""The provable models as kinds of model: their defaults, and what they refuse."""

import math
from collections.abc import Collection, Sequence
from statistics import median
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from unhorse.errors import UnhorseError, option
from unhorse.models.language.recurrent import LanguageModel
from unhorse.models.provable import monotone, votes
from unhorse.models.provable.starts import ExactStart, monotone_start, votes_start
from unhorse.models.provable.tokenizers import UNLIMITED, SingleCharacters, SpacedWords
from unhorse.models.storage import Stored
from unhorse.settings.space import Space, log_range
from unhorse.settings.training import Recipe, Settings

_NOT_TAKEN = "embeddings init preset pretraining embedding_size hidden_size dropout embedding_dropout"
_MOST_EDITS = 14


class _Provable:
    pretrained = has_bounds = reads_words = False
    own_settings: ClassVar[Collection[str]] = ()

    def check(self, settings: Settings) -> None:
        model = option("model", settings.model)
        if settings.max_length not in (None, UNLIMITED):
            raise UnhorseError(
                f"{model} reads all of a text, or an attacker could push words past the limit. "
                "Leave out `--max-length`."
            )
        for name in _NOT_TAKEN.split():
            if (given := getattr(settings, name)) is not None:
                raise UnhorseError(f"{option(name, given)} is not for {model}. Leave it out.")

    def search_space(self, recipe: Recipe) -> Space:
        return {"embedding_learning_rate": log_range(recipe.embedding_learning_rate, 5, 5)}

    def inherited_sizes(self, recipe: Recipe) -> Collection[str]:
        return ()


class Votes(_Provable):
    own_settings = ("edits",)

    def defaults(
        self, settings: Settings, texts: Sequence[str], unlabelled: Sequence[str]
    ) -> dict[str, object]:
        words = median(len(text.split()) for text in texts)
        return _schedule(settings, len(texts), steps=400) | {
            "edits": min(_MOST_EDITS, max(1, round(math.sqrt(words)))),
            "learning_rate": 0.03,
            "embedding_learning_rate": 0.03,
            "vocabulary_size": 50_000,
        }

    def start(
        self,
        recipe: Recipe,
        texts: list[str],
        labels: list[str],
        classes: list[str],
        lm: LanguageModel | None,
        notes: list[str],
    ) -> ExactStart:
        texts = texts[: len(labels)]
        if median(len(text.split()) for text in texts) < 3:
            notes.append(
                "Most texts have fewer than three words between whitespace, and each word has only one "
                "vote. If the language is written without spaces, put them between its words first."
            )
        return votes_start(recipe, texts, _numbered(labels, classes), len(classes))

    def restore(self, stored: Stored, device: torch.device) -> tuple[votes.VotesNetwork, SpacedWords]:
        network = stored.network(lambda sizes: votes.VotesNetwork(votes.Sizes(**sizes)), device)
        return network, SpacedWords(stored.tokenizer.backend)


class Monotone(_Provable):
    own_settings = ("target",)

    def check(self, settings: Settings) -> None:
        super().check(settings)
        if settings.vocabulary_size is not None:
            raise UnhorseError(
                f"{option('model', settings.model)} has no words. Leave out `--vocabulary-size`."
            )

    def defaults(
        self, settings: Settings, texts: Sequence[str], unlabelled: Sequence[str]
    ) -> dict[str, object]:
        rates = {"learning_rate": 0.05, "embedding_learning_rate": 0.05}
        return _schedule(settings, len(texts), steps=500) | rates

    def start(
        self,
        recipe: Recipe,
        texts: list[str],
        labels: list[str],
        classes: list[str],
        lm: LanguageModel | None,
        notes: list[str],
    ) -> ExactStart:
        if recipe.target not in classes:
            raise UnhorseError(
                f"{option('model', recipe.model)} needs the harmless class as `--target`. "
                f"The classes are {classes[:20]}."
            )
        numbers = _numbered(labels, classes)
        return monotone_start(texts[: len(labels)], numbers, len(classes), classes.index(recipe.target))

    def restore(
        self, stored: Stored, device: torch.device
    ) -> tuple[monotone.MonotoneNetwork, SingleCharacters]:
        network = stored.network(lambda sizes: monotone.MonotoneNetwork(monotone.Sizes(**sizes)), device)
        target, pairs = network.sizes.target, network.sizes.pairs
        if type(target) is not int or target not in range(network.classes) or not isinstance(pairs, bool):
            raise ValueError(f"target cannot be {target!r}, or pairs cannot be {pairs!r}")
        return network, SingleCharacters(stored.tokenizer.backend)


def _schedule(settings: Settings, rows: int, *, steps: int) -> dict[str, object]:
    """Return a batch size and a number of epochs that come to about that many steps."""
    batch_size = settings.batch_size or min(128, max(16, rows // 100))
    epochs = min(30, max(2, round(steps * batch_size / rows)))
    return {"batch_size": batch_size, "epochs": epochs, "max_length": UNLIMITED}


def _numbered(labels: Sequence[str], classes: Sequence[str]) -> NDArray[np.int64]:
    numbers = {label: number for number, label in enumerate(classes)}
    return np.array([numbers[label] for label in labels])
