"""A classifier of any task with its rows, as the training loop takes it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from unhorse.adversary.objectives import Objective
from unhorse.models.heads import mean_loss, start_output_layer, targets_of
from unhorse.models.kinds import kind_of
from unhorse.models.networks import ClassifierNetwork, logits_of
from unhorse.models.starts import Start
from unhorse.results import Epoch
from unhorse.settings.training import Recipe
from unhorse.stats.metrics import ACCURACY, Metric
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.stats.tasks.task import Task
from unhorse.text.batches import Encoded, Rows, Sequences, pad, training_batches
from unhorse.training import stopping
from unhorse.training.defences.defence import Defence, TrainingBatch, with_extra_rows
from unhorse.training.trainable import Step, checked, epochs_before_start, rise_and_fall


@dataclass(frozen=True)
class ClassifierTraining:
    train: Encoded
    dev: Encoded
    unlabelled: Sequences
    start: Start
    settings: Recipe
    defences: Sequence[Defence] = ()
    objective: Objective | None = None
    task: Task = SINGLE_LABEL
    metric: Metric = ACCURACY

    epoch_metrics: ClassVar = Epoch

    @cached_property
    def non_word_ids(self) -> tuple[int, ...]:
        return self.start.tokenizer.non_word_ids(self.start.words)

    @property
    def tokens_a_step(self) -> float | None:
        if self.objective is not None and self.objective.reads_weights:
            return None
        if self.defences or self._reads_unlabelled or not kind_of(self.settings.model).reads_words:
            return None
        return self.settings.batch_size * sum(map(len, self.train.sequences)) / len(self.train)

    @property
    def _reads_unlabelled(self) -> bool:
        return bool(self.unlabelled) and self.objective is not None and self.objective.uses_logits

    def build(self) -> ClassifierNetwork:
        network = self.start.build()
        if not network.has_trained_head:
            start_output_layer(network, self.task, self.train.labels)
        return network

    def steps(
        self, network: ClassifierNetwork, epoch: int, random: np.random.Generator, carried: dict[str, Tensor]
    ) -> tuple[int, Iterator[Step]]:
        settings, train, defences = self.settings, self.train, self.defences
        (defences_random,) = random.spawn(1)  # It is kept apart, so that defences leave the batches alone.
        for defence in defences:
            train = with_extra_rows(train, defence, network, epoch, defences_random.spawn(1)[0], carried)
        batches = training_batches(train.sequences, settings.batch_size, random)
        spare = []
        if self._reads_unlabelled:
            spare = training_batches(self.unlabelled, settings.batch_size, random)
        slow_words = next(filter(None, (defence.slow_words() for defence in defences)), None)
        loss = partial(mean_loss, self.task)

        def padded(sequences: Sequences, rows: Rows) -> Tensor:
            return torch.from_numpy(pad(sequences, rows)).to(network.device)

        def step(number: int, rows: Rows) -> Step:
            ids = padded(train.sequences, rows)
            labels = targets_of(self.task, train.labels[rows]).to(network.device)
            done = (epoch + number / len(batches)) / settings.epochs
            weight = math.prod(defence.clean_weight(done) for defence in defences)
            labelled = network.micro_batch(ids, labels, loss)._replace(weight=weight)
            unlabelled = None
            if spare:
                unlabelled_ids = padded(self.unlabelled, spare[number % len(spare)])
                unlabelled = network.micro_batch(unlabelled_ids, None, loss)
            penalties = []
            for defence, own_random in zip(defences, defences_random.spawn(len(defences)), strict=True):
                batch = TrainingBatch(network, ids, labels, done, settings.defence_weight or 0.0, own_random)
                penalties.append(partial(defence.penalty, batch))
            return Step([labelled], len(rows), unlabelled, penalties, slow_words)

        return len(batches), (step(number, rows) for number, rows in enumerate(batches, 1))

    def rate(self, share_done: float) -> float:
        anneals = kind_of(self.settings.model).pretrained or any(defence.anneals for defence in self.defences)
        return rise_and_fall(share_done) if anneals else 1.0

    def evaluate(self, network: ClassifierNetwork, train_loss: float, epoch: int) -> Epoch:
        for defence in self.defences:
            defence.calibrate(network, self.dev)
        labels = self.dev.labels
        logits = logits_of(network, self.dev.sequences)
        loss = checked(mean_loss(self.task, logits, targets_of(self.task, labels)), epoch)
        outputs = self.task.outputs(logits.double().numpy())
        task = self.task.tuned(outputs, labels, self.metric)
        field = f"dev_{self.metric.field}" if self._goes_by_accuracy else "dev_metric"
        scores = {field: task.score(self.metric, labels, outputs)}
        if ACCURACY in task.reported:
            scores["dev_accuracy"] = task.score(ACCURACY, labels, outputs)
        proved = [defence.certified_accuracy(network, self.dev) for defence in self.defences]
        return Epoch(
            train_loss=train_loss,
            dev_loss=loss,
            dev_certified_accuracy=min((share for share in proved if share is not None), default=None),
            **scores,
        )

    def best(self, epochs: list[Epoch]) -> int:
        early = min(self._unsettled, len(epochs) - 1)
        return early + stopping.best_epoch(epochs[early:], len(self.dev), self.majority, self.metric)

    def should_stop(self, epochs: list[Epoch]) -> bool:
        return stopping.should_stop(
            epochs[self._unsettled :], self.settings.patience, self.majority, self.metric
        )

    @cached_property
    def majority(self) -> float:
        """What a model must beat on dev to have learnt anything, as a signed score."""
        if self._goes_by_accuracy:
            return self.task.constant_accuracy(self.dev.labels)
        labels = self.dev.labels
        classes = max(labels.max(), self.train.labels.max()) + 1 if self.task.exclusive else labels[0].size
        return float(self.task.blind_scores(self.metric, labels, classes).mean()) + 1e-12

    @property
    def _goes_by_accuracy(self) -> bool:
        return self.task.exclusive and self.metric.reads == "classes"

    @property
    def _unsettled(self) -> int:
        """The number of epochs before the defences or the adversary take hold, which are not to be kept."""
        waits = [defence.unsettled_epochs(self.settings.epochs) for defence in self.defences]
        return max([*waits, epochs_before_start(self.settings, self.steps_an_epoch)])

    @property
    def steps_an_epoch(self) -> int:
        return math.ceil(len(self.train) / self.settings.batch_size)
