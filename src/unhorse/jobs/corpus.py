"""From split texts to what a network trains on."""

from dataclasses import dataclass

import numpy as np

from unhorse.data.batches import Encoded
from unhorse.data.examples import Examples
from unhorse.data.splits import Splits
from unhorse.data.tokenizer import SPECIAL, Tokenizer
from unhorse.errors import UnhorseError
from unhorse.jobs.inputs import Inputs, objective_for
from unhorse.models.networks import Architecture, Network
from unhorse.models.neural import NeuralClassifier, describe
from unhorse.models.word_vectors import starting_vectors
from unhorse.settings import Recipe
from unhorse.training.loop import Problem

_MIN_TEXTS = 2  # A word in only one training text can teach nothing but that text's label.


@dataclass(frozen=True)
class Corpus:
    """The three splits as token ids."""

    tokenizer: Tokenizer
    train: Encoded
    dev: Encoded
    test: Encoded

    @classmethod
    def of(cls, splits: Splits) -> "Corpus":
        """Whole texts, with every word of the training rows."""
        tokenizer = Tokenizer.fit(splits.train.texts)
        numbers = {label: number for number, label in enumerate(splits.classes)}

        def encode(examples: Examples) -> Encoded:
            return Encoded(tokenizer.encode(examples.texts), np.array([numbers[x] for x in examples.labels]))

        return cls(tokenizer, encode(splits.train), encode(splits.dev), encode(splits.test))

    def longer_than(self, tokens: int) -> int:
        return sum(len(ids) > tokens for part in (self.train, self.dev, self.test) for ids in part.sequences)

    def for_network(self, settings: Recipe) -> "Corpus":
        """Texts cut to length, and rare words made unknown."""
        read = [ids[: settings.max_length] for ids in self.train.sequences]
        tokenizer, renumber = self.tokenizer.narrowed(read, _MIN_TEXTS, settings.vocabulary_size)
        if len(tokenizer.words) == len(SPECIAL):
            raise UnhorseError(
                "No word occurs in more than one training text, so there is nothing to learn from. "
                "Add rows, or check --text-column."
            )
        parts = (
            Encoded([renumber[ids[: settings.max_length]] for ids in part.sequences], part.labels)
            for part in (self.train, self.dev, self.test)
        )
        return Corpus(tokenizer, *parts)

    def problem(self, settings: Recipe, classes: list[str]) -> Problem:
        words = len(self.tokenizer.words)
        architecture = Architecture(
            settings.model,
            words,
            len(classes),
            settings.embedding_size,
            settings.hidden_size,
            settings.dropout,
            settings.embedding_dropout,
        )
        vectors = starting_vectors(self.train.sequences, words, settings.embedding_size)
        return Problem(self.train, self.dev, architecture, vectors, settings)

    def classifier(self, network: Network, inputs: Inputs) -> NeuralClassifier:
        shown = describe(objective_for(inputs.settings))
        return NeuralClassifier(
            network, self.tokenizer, inputs.splits.classes, inputs.settings.max_length, shown
        )
