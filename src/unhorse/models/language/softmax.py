"""A softmax over a large vocabulary, a few positions at a time so that memory does not grow with both.

`states` is (positions, width), `matrix` (words, width) and `bias` (words).
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import brentq
from torch import Tensor
from torch.nn.functional import cross_entropy, linear, normalize

from unhorse.adversary.objectives import Objective, Plan

_LOGITS_AT_ONCE = 2**21
_LARGE_VOCABULARY = 2000
_FEWEST_POSITIONS = 64  # With fewer, reading the matrix takes longer than multiplying by it.


@dataclass(frozen=True, kw_only=True)
class AdvSoft(Objective):
    """The adversarial softmax (Wang, Gong and Liu, 2019): a target's output vector moves against the state.

    A strength is a share of that vector's length. The worst direction is known, so the objective is part of
    the loss and needs no further pass.
    """

    alpha: float = field(default=0.0, init=False, repr=False)
    at_random: bool = False

    default_strength: ClassVar[float] = 0.005

    @property
    def plan(self) -> Plan:
        return Plan(first=1.0, last=0.0, steps=0)

    def as_noise(self) -> "AdvSoft":  # type: ignore[override]
        return replace(self, at_random=True)

    def shifts(self, states: Tensor, matrix: Tensor, targets: Tensor, random: np.random.Generator) -> Tensor:
        """Return what each position's target logit gains. Only `states` takes a gradient from it."""
        if self.at_random:
            direction = torch.from_numpy(random.standard_normal(states.shape, np.float32)).to(states)
        else:
            direction = -states.detach()
        size = self.radius * matrix.detach()[targets].norm(dim=1) if self.epsilon is None else self.radius
        return size * (normalize(direction, dim=1) * states).sum(1)


@dataclass(frozen=True)
class SampledWords:
    """Some words that stand in for all in a step's softmax (Jean et al., 2015).

    They are the step's targets, and each other word by its chance. A drawn word counts for the inverse of
    that chance, so the softmax's denominator is right on average.
    """

    words: Tensor
    log_weights: Tensor
    targets: Tensor
    """The targets, as places in `words`."""

    @classmethod
    def draw(
        cls, chances: NDArray[np.float64], targets: Tensor, random: np.random.Generator
    ) -> "SampledWords":
        wanted = targets.cpu().numpy()
        chances = chances.copy()
        chances[wanted] = 1
        words = np.flatnonzero(random.random(len(chances)) < chances)
        parts = words, -np.log(chances[words], dtype=np.float32), np.searchsorted(words, wanted)
        return cls(*(torch.from_numpy(part).to(targets.device) for part in parts))

    def output_layer(self, matrix: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """Return the matrix and bias of these words alone."""
        return matrix.index_select(0, self.words), bias[self.words] + self.log_weights


def drawing_chances(counts: NDArray[np.float64], size: int) -> NDArray[np.float64]:
    """Return each word's chance to be among about `size` drawn ones. It grows with the root of its count."""
    roots = np.sqrt(counts)
    scale = brentq(lambda scale: np.minimum(1, scale * roots).sum() - size, 0, 1 / roots.min())
    chances: NDArray[np.float64] = np.minimum(1, scale * roots)
    return chances


def logits_and_loss(states: Tensor, matrix: Tensor, bias: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the whole logits, for the objectives that need them. Positions may have any shape here."""
    logits = linear(states, matrix, bias)
    return logits, cross_entropy(logits.flatten(0, -2), targets.flatten())


def mean_loss(states: Tensor, matrix: Tensor, bias: Tensor, targets: Tensor, shifts: Tensor | None) -> Tensor:
    """Return the cross-entropy, with `shifts` added to the targets' logits."""
    shifts = states.new_zeros(len(states)) if shifts is None else shifts
    loss: Tensor = _MeanLoss.apply(states, matrix, bias, shifts, targets)  # type: ignore[no-untyped-call]
    return loss


@torch.no_grad()
def losses(states: Tensor, matrix: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    found = []
    for some in _slices(len(states), len(matrix)):
        found.append(cross_entropy(linear(states[some], matrix, bias), targets[some], reduction="none"))
    return torch.cat(found)


class _MeanLoss(torch.autograd.Function):
    """The gradients are taken in the forward pass, while each slice's logits are at hand."""

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, matrix: Tensor, bias: Tensor, shifts: Tensor, targets: Tensor
    ) -> Tensor:
        to_states, to_shifts = torch.empty_like(states), torch.empty_like(shifts)
        to_matrix = torch.zeros_like(matrix)
        to_bias = torch.zeros_like(bias)
        total = states.new_zeros(())
        kind = _product_type(matrix)
        left, right = states.to(kind), matrix.to(kind)
        for some in _slices(len(states), len(matrix)):
            logits = linear(left[some], right).to(matrix.dtype).add_(bias)
            own = torch.arange(len(logits), device=logits.device), targets[some]
            logits[own] += shifts[some]
            errors = torch.softmax(logits, 1, out=logits)
            total -= errors[own].clamp(min=torch.finfo(errors.dtype).tiny).log().sum()
            errors[own] -= 1
            to_shifts[some] = errors[own]
            to_bias += errors.sum(0)
            errors = errors.to(kind)
            to_states[some] = errors @ right
            to_matrix += errors.T @ left[some]
        ctx.save_for_backward(to_states, to_matrix, to_bias, to_shifts)
        return total / len(states)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        share = gradient / len(ctx.saved_tensors[0])
        return *(share * saved for saved in ctx.saved_tensors), None


def _product_type(matrix: Tensor) -> torch.dtype:
    """Choose bfloat16 for products with a large matrix, where the processor does those much faster."""
    tells = hasattr(torch.cpu, "get_capabilities")  # Older releases of torch do not.
    fast = matrix.device.type == "cpu" and tells and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if fast and len(matrix) >= _LARGE_VOCABULARY else matrix.dtype


def _slices(positions: int, words: int) -> Iterator[slice]:
    size = max(_FEWEST_POSITIONS, _LOGITS_AT_ONCE // words)
    return (slice(start, start + size) for start in range(0, positions, size))
