"""A softmax over a large vocabulary, a few positions at a time so that memory does not grow with both.

`states` is (positions, width), `table` (words, width) and `bias` (words).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import brentq
from torch import Tensor
from torch.nn.functional import cross_entropy, linear, normalize

_LOGITS_AT_ONCE = 2**21
_LARGE_VOCABULARY = 2000
_FEWEST_POSITIONS = 64  # With fewer, reading the table takes longer than multiplying by it.


@dataclass(frozen=True)
class AdvSoft:
    """The adversarial softmax (Wang, Gong and Liu, 2019): a target's output vector moves against the state.

    It moves by `radius`, which is a share of its own length if `relative`. The worst direction is known, so
    this needs no further pass.
    """

    radius: float
    relative: bool = True
    follows_gradient: bool = True

    def as_noise(self) -> "AdvSoft":
        """The control: as far, in a random direction."""
        return replace(self, follows_gradient=False)

    def shifts(self, states: Tensor, table: Tensor, targets: Tensor, random: np.random.Generator) -> Tensor:
        """What each position's target logit gains. Only `states` takes a gradient from it."""
        if self.follows_gradient:
            direction = -states.detach()
        else:
            direction = torch.from_numpy(random.standard_normal(states.shape, np.float32)).to(states)
        size = self.radius * table.detach()[targets].norm(dim=1) if self.relative else self.radius
        return size * (normalize(direction, dim=1) * states).sum(1)


@dataclass(frozen=True)
class Sample:
    """Some words that stand in for all in a step's softmax (Jean et al., 2015).

    They are the step's targets, and each other word by its chance. A drawn word counts for the inverse of
    that chance, so the softmax's denominator is right on average.
    """

    words: Tensor
    log_weights: Tensor
    targets: Tensor
    """As places in `words`."""

    @classmethod
    def draw(cls, chances: NDArray[np.float64], targets: Tensor, random: np.random.Generator) -> "Sample":
        wanted, chances = targets.cpu().numpy(), chances.copy()
        chances[wanted] = 1
        words = np.flatnonzero(random.random(len(chances)) < chances)
        parts = words, -np.log(chances[words], dtype=np.float32), np.searchsorted(words, wanted)
        return cls(*(torch.from_numpy(part).to(targets.device) for part in parts))

    def output_layer(self, table: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """The table and bias of these words alone."""
        return table.index_select(0, self.words), bias[self.words] + self.log_weights


def drawing_chances(counts: NDArray[np.float64], size: int) -> NDArray[np.float64]:
    """For a `Sample` of about `size` of the words, fewer than all. They grow with the root of a count."""
    roots = np.sqrt(counts)
    scale = brentq(lambda scale: np.minimum(1, scale * roots).sum() - size, 0, 1 / roots.min())
    chances: NDArray[np.float64] = np.minimum(1, scale * roots)
    return chances


def logits_and_loss(states: Tensor, table: Tensor, bias: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The plain way, for the objectives that need all logits. Positions may have any shape here."""
    logits = linear(states, table, bias)
    return logits, cross_entropy(logits.flatten(0, -2), targets.flatten())


def mean_loss(states: Tensor, table: Tensor, bias: Tensor, targets: Tensor, shifts: Tensor | None) -> Tensor:
    """The cross-entropy, with `shifts` added to the targets' logits."""
    shifts = states.new_zeros(len(states)) if shifts is None else shifts
    loss: Tensor = _MeanLoss.apply(states, table, bias, shifts, targets)  # type: ignore[no-untyped-call]
    return loss


@torch.no_grad()
def losses(states: Tensor, table: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    return torch.cat(
        [
            cross_entropy(linear(states[some], table, bias), targets[some], reduction="none")
            for some in _slices(len(states), len(table))
        ]
    )


class _MeanLoss(torch.autograd.Function):
    """The gradients are taken in the forward pass, while each slice's logits are at hand."""

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, table: Tensor, bias: Tensor, shifts: Tensor, targets: Tensor
    ) -> Tensor:
        to_states, to_shifts = torch.empty_like(states), torch.empty_like(shifts)
        to_table, to_bias, total = torch.zeros_like(table), torch.zeros_like(bias), states.new_zeros(())
        kind = _product_type(table)
        left, right = states.to(kind), table.to(kind)
        for some in _slices(len(states), len(table)):
            logits = linear(left[some], right).to(table.dtype).add_(bias)
            own = torch.arange(len(logits), device=logits.device), targets[some]
            logits[own] += shifts[some]
            errors = torch.softmax(logits, 1, out=logits)
            total -= errors[own].clamp(min=torch.finfo(errors.dtype).tiny).log().sum()
            errors[own] -= 1
            to_shifts[some] = errors[own]
            to_bias += errors.sum(0)
            errors = errors.to(kind)
            to_states[some] = errors @ right
            to_table += errors.T @ left[some]
        ctx.save_for_backward(to_states, to_table, to_bias, to_shifts)
        return total / len(states)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        share = gradient / len(ctx.saved_tensors[0])
        return *(share * saved for saved in ctx.saved_tensors), None


def _product_type(table: Tensor) -> torch.dtype:
    """Training multiplies by a large table in bfloat16, where the processor does that much faster."""
    fast = table.device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if fast and len(table) >= _LARGE_VOCABULARY else table.dtype


def _slices(positions: int, words: int) -> Iterator[slice]:
    size = max(_FEWEST_POSITIONS, _LOGITS_AT_ONCE // words)
    return (slice(start, start + size) for start in range(0, positions, size))
