"""Classification as a problem for the training loop."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from unhorse.data.batches import PAD, Encoded, Rows, Sequences, pad, training_batches
from unhorse.defences.augment import Augment
from unhorse.defences.clustering import Certified, Triplet, slowed, unlinked
from unhorse.models.networks import FreshStart, Network
from unhorse.models.neural import AnyNetwork, logits_of
from unhorse.models.pretrained import PretrainedStart
from unhorse.results import Epoch
from unhorse.settings import PULLING_RATE, Recipe, table_rate
from unhorse.stats.metrics import macro_f1
from unhorse.training.problem import MicroBatch, Step, checked, rise_and_fall
from unhorse.training.stopping import best_epoch, should_stop


@dataclass(frozen=True)
class ClassifierTraining:
    train: Encoded
    dev: Encoded
    unlabelled: Sequences
    start: FreshStart | PretrainedStart
    not_words: tuple[int, ...]
    settings: Recipe
    defence: Augment | Triplet | Certified | None = None

    figures: ClassVar = Epoch

    def build(self) -> AnyNetwork:
        return self.start.build()

    def lessons(
        self,
        network: AnyNetwork,
        random: np.random.Generator,
        carried: dict[str, Tensor],
        *,
        compares: bool,
        epoch: int = 0,
    ) -> tuple[int, Iterator[Step]]:
        size, train, defence = self.settings.batch_size, self.train, self.defence
        (own,) = random.spawn(1)  # Apart, so that a defence leaves the batches as they are.
        if isinstance(defence, Augment) and epoch:
            train = defence.added(network, train, own, carried)
        batches = training_batches(train.sequences, size, random)
        spare = training_batches(self.unlabelled, size, random) if compares and self.unlabelled else []

        def ids(sequences: Sequences, rows: Rows) -> Tensor:
            return torch.from_numpy(pad(sequences, rows)).to(network.device)

        def lesson(number: int, rows: Rows) -> Step:
            texts, labels = (
                ids(train.sequences, rows),
                torch.from_numpy(train.labels[rows]).to(network.device),
            )
            part = part_of(network, texts, labels)
            extra = (
                part_of(network, ids(self.unlabelled, spare[number % len(spare)]), None) if spare else None
            )
            if not isinstance(defence, Triplet | Certified):
                return Step([part], len(rows), extra)
            assert isinstance(network, Network) and self.settings.defence_weight is not None
            done = (epoch + number / len(batches)) / self.settings.epochs
            penalty = partial(
                defence.loss, network, texts, labels, self.settings.defence_weight, done, own.spawn(1)[0]
            )
            part = replace(part, weight=defence.clean_weight(done))
            update = partial(slowed, network.embedding.weight, *self._unpulled)
            return Step([part], len(rows), extra, penalty, update)

        return len(batches), (lesson(*numbered) for numbered in enumerate(batches, 1))

    @cached_property
    def _unpulled(self) -> tuple[Tensor, float]:
        """The words that no pull holds, and their share of the table's rate. With all of it they overfit."""
        assert isinstance(self.defence, Triplet | Certified)
        usual = table_rate(sum(map(len, self.train.sequences)))
        return torch.from_numpy(unlinked(self.defence.substitutes)), min(1.0, usual / PULLING_RATE)

    def rate(self, share_done: float) -> float:
        # At a steady rate, substitutes would keep circling each other and never meet.
        falls = self.settings.pretrained or isinstance(self.defence, Triplet | Certified)
        return rise_and_fall(share_done) if falls else 1.0

    def measure(self, network: AnyNetwork, train_loss: float, epoch: int) -> Epoch:
        logits, labels = logits_of(network, self.dev.sequences), torch.from_numpy(self.dev.labels)
        certified = None
        if isinstance(self.defence, Certified) and isinstance(network, Network):
            certified = self.defence.accuracy(network, self.dev)
        return Epoch(
            train_loss=train_loss,
            dev_loss=checked(cross_entropy(logits, labels), epoch),
            dev_accuracy=int((logits.argmax(1) == labels).sum()) / len(labels),
            dev_certified_accuracy=certified,
            dev_macro_f1=None
            if self.settings.metric == "accuracy"
            else macro_f1(self.dev.labels, logits.argmax(1).numpy()),
        )

    def best(self, epochs: list[Epoch]) -> int:
        early = min(self._unsettled, len(epochs) - 1)
        return early + best_epoch(epochs[early:], len(self.dev), self.majority)

    def enough(self, epochs: list[Epoch]) -> bool:
        return should_stop(epochs[self._unsettled :], self.settings.patience, self.majority)

    @property
    def majority(self) -> float:
        return float(np.bincount(self.dev.labels).max() / len(self.dev))

    @property
    def _unsettled(self) -> int:
        """The first epochs, before a defence has taken hold. They would often win on clean dev rows."""
        if isinstance(self.defence, Triplet | Certified):
            return int(self.defence.settles * self.settings.epochs)
        return 0 if self.defence is None else 1


def part_of(network: AnyNetwork, ids: Tensor, labels: Tensor | None) -> MicroBatch:
    def forward() -> tuple[Tensor | None, Tensor]:
        logits = network(ids)
        return None if labels is None else cross_entropy(logits, labels), logits

    return MicroBatch(forward, ids != PAD)
