"""Split texts as ids of whole words."""

from dataclasses import dataclass

import numpy as np

from unhorse.data.batches import Encoded, Sequences
from unhorse.data.splits import Splits
from unhorse.data.tokenizer import Tokenizer


@dataclass(frozen=True)
class Corpus:
    """Whole texts, with every word of the training rows."""

    tokenizer: Tokenizer
    train: Encoded
    dev: Encoded
    test: Encoded

    @classmethod
    def of(cls, splits: Splits) -> "Corpus":
        tokenizer = Tokenizer.fit(splits.train.texts)
        return cls(tokenizer, *labelled(splits, [tokenizer.encode(part.texts) for part in splits.parts]))


def labelled(splits: Splits, sequences: list[Sequences]) -> list[Encoded]:
    """The training, dev and test `sequences`, with their classes' numbers."""
    numbers = {label: number for number, label in enumerate(splits.classes)}
    return [
        Encoded(ids, np.array([numbers[label] for label in part.labels]))
        for part, ids in zip(splits.parts, sequences, strict=True)
    ]
