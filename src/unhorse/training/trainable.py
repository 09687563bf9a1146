"""What the training loop asks of a classifier or a language model."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
from torch import Tensor

from unhorse.adversary.objectives import Objective
from unhorse.errors import DivergedError
from unhorse.models.language.recurrent import LanguageNetwork
from unhorse.models.networks import ClassifierNetwork, MicroBatch
from unhorse.results import Scored
from unhorse.settings.language import LMRecipe
from unhorse.settings.training import Recipe

Net = TypeVar("Net", bound=ClassifierNetwork | LanguageNetwork)
EpochMetrics = TypeVar("EpochMetrics", bound=Scored)

_WARM_UP = 0.1
_DIVERGED_LOSS = 1e3  # Guessing among a million classes costs 14.


@dataclass(frozen=True)
class Step:
    """One step of the optimiser."""

    micro_batches: Sequence[MicroBatch]
    size: int
    """The step's weight in the epoch's mean loss."""
    unlabelled: MicroBatch | None = None
    penalties: Sequence[Callable[[], Tensor | None]] = ()
    """Further losses, which the adversary has no part in."""
    slow_words: tuple[Tensor, float] | None = None
    """The ids of words whose vectors take only a share of the update, and that share."""


class Trainable(Protocol[Net, EpochMetrics]):
    """A network with its data and its loss, as the training loop needs them. It holds no test data."""

    @property
    def settings(self) -> Recipe | LMRecipe: ...

    @property
    def objective(self) -> Objective | None:
        """The objective that an adversary carries out, if there is one."""

    @property
    def epoch_metrics(self) -> type[EpochMetrics]:
        """The record that is kept of each epoch."""

    @property
    def non_word_ids(self) -> tuple[int, ...]:
        """The rows of the embedding matrix that IAdvT may not point at."""

    @property
    def tokens_a_step(self) -> float | None:
        """The mean size of a step's one lookup. It is None if a step may read the matrix in other ways."""

    def build(self) -> Net: ...

    def steps(
        self, network: Net, epoch: int, random: np.random.Generator, carried: dict[str, Tensor]
    ) -> tuple[int, Iterator[Step]]:
        """Return how many steps the epoch has, and the steps.

        A resumed epoch makes its earlier steps again without running them. So whatever running a step leaves
        for the next goes in `carried`, which is saved.
        """

    def rate(self, share_done: float) -> float:
        """Return the factor on the learning rates."""

    def evaluate(self, network: Net, train_loss: float, epoch: int) -> EpochMetrics:
        """Measure the network on the dev data. The dev loss must go through `checked`."""

    def best(self, epochs: list[EpochMetrics]) -> int:
        """Return the epoch to keep, counted from 1."""

    def should_stop(self, epochs: list[EpochMetrics]) -> bool: ...


def rise_and_fall(share_done: float) -> float:
    """Rise from zero over the first tenth of training, and then fall straight to zero."""
    return min(share_done / _WARM_UP, (1 - share_done) / (1 - _WARM_UP))


def checked(loss: Tensor | float, epoch: int, limit: float = _DIVERGED_LOSS) -> float:
    value = float(loss)
    if not math.isfinite(value) or value > limit:
        raise DivergedError(
            f"Training diverged in epoch {epoch}: the loss reached {value:.3g}. Lower "
            "`--learning-rate` and `--embedding-learning-rate`, or the perturbation's "
            "`--strength` or `--epsilon`."
        )
    return value


def epochs_before_start(settings: Recipe | LMRecipe, steps_an_epoch: int) -> int:
    """Return how many epochs end before the adversary starts, if it ever does. No arm keeps one of those."""
    start = settings.start
    if settings.objective == "none" or not start:
        return 0
    epochs = int(start * settings.epochs if start < 1 else start / steps_an_epoch)
    return epochs if epochs < settings.epochs else 0
