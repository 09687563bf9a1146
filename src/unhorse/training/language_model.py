"""A language model with its text, as the training loop takes it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from unhorse.adversary.objectives import Objective
from unhorse.data.streams import END, Ids
from unhorse.models.language.recurrent import LanguageNetwork, Shape, token_losses
from unhorse.models.language.softmax import AdvSoft, SampledWords, drawing_chances, logits_and_loss, mean_loss
from unhorse.models.networks import MicroBatch
from unhorse.results import LMEpoch
from unhorse.settings.language import LMRecipe
from unhorse.text.tokenizer import UNKNOWN
from unhorse.training.trainable import Step, checked, epochs_before_start, rise_and_fall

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
        window, rows = self.settings.window, self._rows
        length = len(self.train) // rows
        firsts = random.integers(len(self.train)) + length * np.arange(rows)
        groups = np.array_split(firsts, self._micro_batches)
        chances = None
        if self.settings.sampled_words < self.shape.words:
            chances = drawing_chances(self._counts.double().numpy(), self.settings.sampled_words)
        (noise,) = random.spawn(1)  # It is kept apart, so that all arms draw the same words.

        def micro_batch(number: int, start: int, end: int) -> MicroBatch:
            places = (groups[number][:, None] + np.arange(start, end + 1)) % len(self.train)
            ids = torch.from_numpy(self.train[places]).long().to(network.device)
            inputs, targets = ids[:, :-1], ids[:, 1:].flatten()
            sample = None if chances is None else SampledWords.draw(chances, targets, random)
            (own_noise,) = noise.spawn(1)
            incoming = carried.get(str(number))  # This is what the LSTM remembers of the rows so far.

            def forward() -> tuple[Tensor, Tensor | None]:
                states, memory = network(inputs, None if incoming is None else (incoming[0], incoming[1]))
                # Every pass starts from one memory, and the first pass's goes on.
                if carried.get(str(number)) is incoming:
                    carried[str(number)] = torch.stack(memory).detach()
                layer = network.embedding.weight, network.bias
                if sample is None:
                    return self._loss(states, *layer, targets, own_noise)
                return self._loss(states, *sample.output_layer(*layer), sample.targets, own_noise)

            return MicroBatch(forward, torch.ones_like(inputs, dtype=torch.bool), len(ids) / rows)

        def step_at(start: int) -> Step:
            end = min(start + window, length)
            return Step([micro_batch(number, start, end) for number in range(len(groups))], end - start)

        starts = range(0, length, window)
        return len(starts), map(step_at, starts)

    def _loss(
        self, states: Tensor, matrix: Tensor, bias: Tensor, targets: Tensor, noise: np.random.Generator
    ) -> tuple[Tensor, Tensor | None]:
        """Return the loss and, only if the objective needs them, the logits."""
        if self._needs_logits:
            logits, loss = logits_and_loss(states, matrix, bias, targets)
            return loss, logits
        states = states.flatten(0, 1)
        shifts = self.advsoft.shifts(states, matrix, targets, noise) if self.advsoft else None
        return mean_loss(states, matrix, bias, targets, shifts), None

    @property
    def _rows(self) -> int:
        return min(self.settings.batch_size, len(self.train))

    @property
    def steps_an_epoch(self) -> int:
        return math.ceil(len(self.train) // self._rows / self.settings.window)

    @property
    def _needs_logits(self) -> bool:
        return self.objective is not None and self.objective.uses_logits

    @property
    def _micro_batches(self) -> int:
        """The number of groups of rows in a step, such that each group's logits fit in memory."""
        if not self._needs_logits:
            return 1
        tokens = self._rows * self.settings.window
        words = min(self.shape.words, self.settings.sampled_words + tokens)
        return min(self._rows, math.ceil(tokens * words / _MOST_LOGITS))

    def rate(self, share_done: float) -> float:
        return rise_and_fall(share_done)

    def evaluate(self, network: LanguageNetwork, train_loss: float, epoch: int) -> LMEpoch:
        loss = checked(token_losses(network, self.dev).mean(dtype=np.float64), epoch, _DIVERGED_LOSS)
        return LMEpoch(train_loss=train_loss, dev_perplexity=math.exp(loss))

    def best(self, epochs: list[LMEpoch]) -> int:
        early = min(epochs_before_start(self.settings, self.steps_an_epoch), len(epochs) - 1)
        return 1 + early + int(np.argmin([epoch.dev_perplexity for epoch in epochs[early:]]))

    def should_stop(self, epochs: list[LMEpoch]) -> bool:
        return bool(epochs) and len(epochs) - self.best(epochs) >= self.settings.patience
