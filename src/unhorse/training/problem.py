"""What the training loop asks of a task, be it classifying or language modelling."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
from torch import Tensor

from unhorse.errors import DivergedError
from unhorse.lm_settings import LMRecipe
from unhorse.models.language.recurrent import LanguageNetwork
from unhorse.models.neural import AnyNetwork
from unhorse.results import Record
from unhorse.settings import Recipe

Net = TypeVar("Net", bound=AnyNetwork | LanguageNetwork)
EpochMetrics = TypeVar("EpochMetrics", bound=Record)

_WARM_UP = 0.1
_DIVERGED_LOSS = 1e3  # Guessing among a million classes costs 14.


@dataclass(frozen=True)
class MicroBatch:
    """Rows that go through the network together."""

    forward: Callable[[], tuple[Tensor | None, Tensor | None]]
    """Their loss and their logits. The adversary calls it once for each pass."""
    mask: Tensor
    weight: float = 1.0


@dataclass(frozen=True)
class Step:
    """One step of the optimiser."""

    parts: Sequence[MicroBatch]
    size: int
    """Its weight in the epoch's mean loss."""
    unlabelled: MicroBatch | None = None
    penalty: Callable[[], Tensor] | None = None
    """A further loss, which the adversary has no part in."""
    around_update: Callable[[], AbstractContextManager[None]] = nullcontext


class Trainable(Protocol[Net, EpochMetrics]):
    """What the fits of one comparison share. It holds no test data."""

    @property
    def settings(self) -> Recipe | LMRecipe: ...

    @property
    def figures(self) -> type[EpochMetrics]:
        """What is recorded of each epoch."""

    @property
    def not_words(self) -> tuple[int, ...]:
        """The table's rows that IAdvT may not point at."""

    def build(self) -> Net: ...

    def lessons(
        self,
        network: Net,
        random: np.random.Generator,
        carried: dict[str, Tensor],
        *,
        compares: bool,
        epoch: int = 0,
    ) -> tuple[int, Iterator[Step]]:
        """An epoch's steps, and how many. `compares` says that the objective compares predictions.

        A resumed epoch makes its earlier steps again without running them. So whatever running a step leaves
        for the next goes in `carried`, which is saved.
        """

    def rate(self, share_done: float) -> float:
        """The factor on the learning rates."""

    def measure(self, network: Net, train_loss: float, epoch: int) -> EpochMetrics:
        """The figures of an epoch. Its dev loss goes through `checked`."""

    def best(self, epochs: list[EpochMetrics]) -> int:
        """The epoch to keep, counted from 1."""

    def enough(self, epochs: list[EpochMetrics]) -> bool: ...


def rise_and_fall(share_done: float) -> float:
    """Up from zero over the first tenth of training, then straight down to zero."""
    return min(share_done / _WARM_UP, (1 - share_done) / (1 - _WARM_UP))


def checked(loss: Tensor | float, epoch: int, limit: float = _DIVERGED_LOSS) -> float:
    value = float(loss)
    if not math.isfinite(value) or value > limit:
        raise DivergedError(
            f"Training diverged in epoch {epoch}: the loss reached {value:.3g}. Lower "
            "--learning-rate and --embedding-learning-rate, or the perturbation's --strength or --epsilon."
        )
    return value
