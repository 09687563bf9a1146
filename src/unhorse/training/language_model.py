"""Language modelling as a task for the training loop."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unhorse.adversary.objectives import Objective
from unhorse.data.streams import END, Ids
from unhorse.models.language.recurrent import LanguageNetwork, Shape, token_losses
from unhorse.models.language.softmax import AdvSoft, SampledWords, drawing_chances, logits_and_loss, mean_loss
from unhorse.results import LMEpoch
from unhorse.settings.language import LMRecipe
from unhorse.text.tokenizer import UNKNOWN
from unhorse.training.trainable import MicroBatch, Step, checked, epochs_before_start, rise_and_fall

_MOST_LOGITS = 2**23  # The most at once, where the objective needs them whole.
_DIVERGED_LOSS = 100.0  # Far past guessing, and its perplexity is still a number.


@dataclass(frozen=True)
class LanguageModelTraining:
    """`train` and `dev` are streams of ids, with `END` after each line."""

    train: Ids
    dev: Ids
    shape: Shape
    settings: LMRecipe
    objective: Objective | None = None
    advsoft: AdvSoft | None = None

    epoch_metrics: ClassVar = LMEpoch
    non_word_ids: ClassVar = (END, UNKNOWN)
    tokens_a_step: ClassVar = None

    @cached_property
    def _counts(self) -> Tensor:
        return 1.0 + torch.bincount(torch.from_numpy(self.train), minlength=self.shape.words)

    def build(self) -> LanguageNetwork:
        network = LanguageNetwork(self.shape)
        # The first steps would otherwise go into learning how common each word is.
        network.bias.detach().copy_((self._counts / self._counts.sum()).log())
        return network

    def steps(
        self, network: LanguageNetwork, epoch: int, random: np.random.Generator, carried: dict[str, Tensor]
    ) -> tuple[int, Iterator[Step]]:
        """Cut the stream, from a random start, into rows that are read side by side, window by window."""
        compares = self.objective is not None and self.objective.uses_logits
        window = self.settings.window
        rows = min(self.settings.batch_size, len(self.train))
        length = len(self.train) // rows
        firsts = random.integers(len(self.train)) + length * np.arange(rows)
        sampled, words = self.settings.sampled_words, self.shape.words
        chances = None if sampled >= words else drawing_chances(self._counts.double().numpy(), sampled)
        logits = rows * window * min(words, sampled + rows * window)
        groups = np.array_split(firsts, min(rows, math.ceil(logits / _MOST_LOGITS)) if compares else 1)
        (noise,) = random.spawn(1)  # It is kept apart, so that all arms draw the same words.
        readers = [
            _RowGroup(network, self.advsoft, chances, random, noise, compares, carried, str(number))
            for number in range(len(groups))
        ]

        def step_at(start: int) -> Step:
            places = np.arange(start, min(start + window, length) + 1)
            batches = [
                reader.micro_batch(self.train[(group[:, None] + places) % len(self.train)], len(group) / rows)
                for reader, group in zip(readers, groups, strict=True)
            ]
            return Step(batches, len(places) - 1)

        starts = range(0, length, window)
        return len(starts), map(step_at, starts)

    def rate(self, share_done: float) -> float:
        return rise_and_fall(share_done)

    def evaluate(self, network: LanguageNetwork, train_loss: float, epoch: int) -> LMEpoch:
        loss = checked(token_losses(network, self.dev).mean(dtype=np.float64), epoch, _DIVERGED_LOSS)
        return LMEpoch(train_loss=train_loss, dev_perplexity=math.exp(loss))

    def best(self, epochs: list[LMEpoch]) -> int:
        early = min(epochs_before_start(self.settings, self.steps_an_epoch), len(epochs) - 1)
        return 1 + early + int(np.argmin([epoch.dev_perplexity for epoch in epochs[early:]]))

    @property
    def steps_an_epoch(self) -> int:
        rows = min(self.settings.batch_size, len(self.train))
        return math.ceil(len(self.train) // rows / self.settings.window)

    def should_stop(self, epochs: list[LMEpoch]) -> bool:
        return bool(epochs) and len(epochs) - self.best(epochs) >= self.settings.patience


@dataclass
class _RowGroup:
    """Some of a batch's rows, with what the LSTM remembers of their earlier windows."""

    network: LanguageNetwork
    advsoft: AdvSoft | None
    chances: NDArray[np.float64] | None
    random: np.random.Generator
    noise: np.random.Generator
    needs_logits: bool
    carried: dict[str, Tensor]
    name: str

    def micro_batch(self, window: Ids, weight: float) -> MicroBatch:
        network = self.network
        incoming = self.carried.get(self.name)
        ids = torch.from_numpy(window).long().to(network.device)
        inputs, targets = ids[:, :-1], ids[:, 1:]
        sample = (
            None if self.chances is None else SampledWords.draw(self.chances, targets.flatten(), self.random)
        )
        (noise,) = self.noise.spawn(1)

        def forward() -> tuple[Tensor, Tensor | None]:
            states, memory = network(inputs, None if incoming is None else (incoming[0], incoming[1]))
            # Every pass starts from one memory, and the first pass's goes on.
            if self.carried.get(self.name) is incoming:
                self.carried[self.name] = torch.stack(memory).detach()
            layer = network.embedding.weight, network.bias
            matrix, bias = layer if sample is None else sample.output_layer(*layer)
            wanted = targets.flatten() if sample is None else sample.targets
            if self.needs_logits:
                logits, loss = logits_and_loss(states, matrix, bias, wanted)
                return loss, logits
            states = states.flatten(0, 1)
            shifts = self.advsoft.shifts(states, matrix, wanted, noise) if self.advsoft else None
            return mean_loss(states, matrix, bias, wanted, shifts), None

        return MicroBatch(forward, torch.ones_like(inputs, dtype=torch.bool), weight)
