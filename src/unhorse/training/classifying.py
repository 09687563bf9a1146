"""Classification as a problem for the training loop."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from unhorse.data.batches import PAD, Encoded, Rows, Sequences, pad, training_batches
from unhorse.models.networks import FreshStart
from unhorse.models.neural import AnyNetwork, logits_of
from unhorse.models.pretrained import PretrainedStart
from unhorse.results import Epoch
from unhorse.settings import Recipe
from unhorse.training.problem import Lesson, Part, checked, rise_and_fall
from unhorse.training.stopping import best_epoch, should_stop


@dataclass(frozen=True)
class Classifying:
    train: Encoded
    dev: Encoded
    unlabelled: Sequences
    start: FreshStart | PretrainedStart
    not_words: tuple[int, ...]
    settings: Recipe

    figures: ClassVar = Epoch

    def build(self) -> AnyNetwork:
        return self.start.build()

    def lessons(
        self, network: AnyNetwork, random: np.random.Generator, carried: dict[str, Tensor], *, compares: bool
    ) -> tuple[int, Iterator[Lesson]]:
        size = self.settings.batch_size
        batches = training_batches(self.train.sequences, size, random)
        spare = training_batches(self.unlabelled, size, random) if compares and self.unlabelled else []

        def ids(sequences: Sequences, rows: Rows) -> Tensor:
            return torch.from_numpy(pad(sequences, rows)).to(network.device)

        def lesson(number: int, rows: Rows) -> Lesson:
            labels = torch.from_numpy(self.train.labels[rows]).to(network.device)
            extra = (
                part_of(network, ids(self.unlabelled, spare[number % len(spare)]), None) if spare else None
            )
            return Lesson([part_of(network, ids(self.train.sequences, rows), labels)], len(rows), extra)

        return len(batches), (lesson(*numbered) for numbered in enumerate(batches, 1))

    def rate(self, share_done: float) -> float:
        return rise_and_fall(share_done) if self.settings.pretrained else 1.0

    def measure(self, network: AnyNetwork, train_loss: float, epoch: int) -> Epoch:
        logits, labels = logits_of(network, self.dev.sequences), torch.from_numpy(self.dev.labels)
        return Epoch(
            train_loss=train_loss,
            dev_loss=checked(cross_entropy(logits, labels), epoch),
            dev_accuracy=int((logits.argmax(1) == labels).sum()) / len(labels),
        )

    def best(self, epochs: list[Epoch]) -> int:
        return best_epoch(epochs, len(self.dev))

    def enough(self, epochs: list[Epoch]) -> bool:
        return should_stop(epochs, self.settings.patience, np.bincount(self.dev.labels).max() / len(self.dev))


def part_of(network: AnyNetwork, ids: Tensor, labels: Tensor | None) -> Part:
    def forward() -> tuple[Tensor | None, Tensor]:
        logits = network(ids)
        return None if labels is None else cross_entropy(logits, labels), logits

    return Part(forward, ids != PAD)
