"""Objectives that perturb the weights, alone or beside the embeddings.

In the formulas `w` is the weights, `v` their perturbation and `g` the gradient of the first pass's loss.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from unhorse.adversary.objectives import Objective, Plan
from unhorse.errors import UnhorseError


@dataclass(frozen=True, kw_only=True)
class _OfWeights(Objective):
    embeddings: Objective | None = None
    random: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        inner = self.embeddings
        if inner is not None and (
            not isinstance(inner, Objective) or isinstance(inner, _OfWeights) or inner.plan.passes < 2
        ):
            raise UnhorseError(f"embeddings= takes an objective such as unhorse.FGM(), not {inner!r}.")
        if inner is not None and self.alpha != type(self).alpha:
            raise UnhorseError(
                "With embeddings=, that objective weighs the losses. Give alpha to it instead."
            )

    @property
    def plan(self) -> Plan:
        return super().plan if self.embeddings is None else self.embeddings.plan

    def scaled(self, factor: float) -> Self:
        return replace(super().scaled(factor), embeddings=self.embeddings and self.embeddings.scaled(factor))

    def as_noise(self) -> Self:  # type: ignore[override]
        return replace(self, random=True, embeddings=self.embeddings and self.embeddings.as_noise())

    def moves(self, weight: Tensor) -> bool:
        return True

    def steps(self, weights: Sequence[Tensor], directions: Sequence[Tensor]) -> list[Tensor]:
        """Return the perturbation of each weight tensor."""
        raise NotImplementedError

    def _step(self, weights: Sequence[Tensor], directions: Sequence[Tensor]) -> list[Tensor]:
        """Return one step over all these tensors. A gradient that is zero or has overflowed gives none."""
        length = self.radius * (_length(weights) if self.epsilon is None else 1)
        factor = (length / _length(directions)).nan_to_num(0, 0)
        return [(one.float() * factor.to(one.device)).nan_to_num_(0, 0, 0) for one in directions]


@dataclass(frozen=True, kw_only=True)
class AWP(_OfWeights):
    """Trains on `alpha * J(w) + (1 - alpha) * J(w + v)`, with each matrix moved by itself (Wu et al., 2020).

    Each trained tensor of two or more dimensions steps along its own `g`, by `strength` times its L2 norm or
    by the absolute length `epsilon`. With `clip`, no entry changes by more than that share of itself.

    With `embeddings=FGM()` or another objective, that one's passes run, and its perturbed pass has the
    weights perturbed too. That takes no further pass, and the losses are weighed as that objective says.

    At full size from the first step, it can keep a model from ever learning. So with no radius here, and no
    `start` or `warmup` for the adversary, the perturbations grow to their size over 3,000 steps.
    """

    clip: float | None = None

    default_strength: ClassVar[float] = 0.002

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.clip is not None and not self.clip >= 0:
            raise UnhorseError(f"clip is a share of each weight, from 0 up, and not {self.clip}.")

    @property
    def default_warmup(self) -> int:
        return 3000 if self.strength is None and self.epsilon is None else 0

    def moves(self, weight: Tensor) -> bool:
        return weight.ndim > 1

    def steps(self, weights: Sequence[Tensor], directions: Sequence[Tensor]) -> list[Tensor]:
        steps = [
            self._step([one], [direction])[0] for one, direction in zip(weights, directions, strict=True)
        ]
        for step, weight in zip(steps, weights, strict=True) if self.clip is not None else ():
            bound = (self.clip or 0) * weight.abs().float()
            step.clamp_(-bound, bound)
        return steps


@dataclass(frozen=True, kw_only=True)
class SAM(_OfWeights):
    """Trains on `J(w + v)`, with `v` one step along `g` over all trained weights (Foret et al., 2021).

    `epsilon` is the paper's rho, and is 0.05 unless `strength` gives the length as a share of the weights'
    L2 norm. `alpha` weighs the clean loss, which the paper leaves out. `embeddings` is as for `AWP`.
    """

    alpha: float = 0.0

    def __post_init__(self) -> None:
        if self.strength is None and self.epsilon is None:
            object.__setattr__(self, "epsilon", 0.05)
        super().__post_init__()

    def steps(self, weights: Sequence[Tensor], directions: Sequence[Tensor]) -> list[Tensor]:
        return self._step(weights, directions)


def embedding_part(objective: Objective) -> Objective | None:
    """Return the part of an objective that perturbs the embeddings, if it has one."""
    return objective.embeddings if isinstance(objective, _OfWeights) else objective


def with_embedding_part(objective: Objective, part: Objective) -> Objective:
    return replace(objective, embeddings=part) if isinstance(objective, _OfWeights) else part


class WeightStep:
    """One batch's perturbation of the weights."""

    def __init__(
        self, objective: _OfWeights, model: nn.Module, generator: Callable[[torch.device], torch.Generator]
    ) -> None:
        self._objective, self._generator, self.follows_gradient = objective, generator, not objective.random
        self.parameters = [one for one in model.parameters() if one.requires_grad and objective.moves(one)]
        if any(hasattr(one, "placements") for one in self.parameters):
            raise UnhorseError(
                f"{type(objective).__name__} needs whole weights and their gradients, and these are sharded. "
                "Use DDP, or an objective that perturbs only the embeddings."
            )
        self._gradients: dict[int, Tensor] = {}
        self._steps: tuple[list[Tensor], list[Tensor]] | None = None

    @classmethod
    def of(
        cls, objective: Objective, model: nn.Module, generator: Callable[[torch.device], torch.Generator]
    ) -> Self | None:
        return cls(objective, model, generator) if isinstance(objective, _OfWeights) else None

    def aim(self, gradients: Sequence[Tensor | None]) -> None:
        """Take the gradient of each of `parameters`."""
        self._gradients = {at: one.to_dense() for at, one in enumerate(gradients) if one is not None}

    def reverse(self) -> None:
        self._gradients = {number: -gradient for number, gradient in self._gradients.items()}

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Take the gradients from the backward pass within, apart from any that have been accumulated."""
        with ExitStack() as stack:
            for number, parameter in enumerate(self.parameters):
                stack.enter_context(parameter.register_hook(partial(self._add, number)))  # type: ignore[no-untyped-call]
            yield

    @contextmanager
    def taken(self) -> Iterator[None]:
        """Perturb the weights, and then put back a copy of them, since subtracting the step would round."""
        weights, steps = self._steps = self._steps or self._weights_and_steps()
        if not weights:
            yield
            return
        originals = [weight.clone() for weight in weights]
        try:
            torch._foreach_add_(weights, steps)
            torch.clear_autocast_cache()
            yield
        finally:
            torch._foreach_copy_(weights, originals)  # One call cannot be interrupted halfway.
            torch.clear_autocast_cache()

    def _add(self, number: int, gradient: Tensor | None) -> None:
        if gradient is not None:
            earlier, dense = self._gradients.get(number), gradient.detach().to_dense()
            # It is copied, since autograd may make it the parameter's own gradient and add to that.
            self._gradients[number] = dense.clone() if earlier is None else earlier + dense

    def _weights_and_steps(self) -> tuple[list[Tensor], list[Tensor]]:
        # Through `data`, autograd does not see the edit, which is undone before any other graph is used.
        weights, directions = [one.data for one in self.parameters], self._gradients
        if not self.follows_gradient:
            directions = {
                number: torch.randn(one.shape, generator=self._generator(one.device), device=one.device)
                for number, one in enumerate(weights)
            }
        weights, self._gradients = [weights[number] for number in directions], {}
        steps = self._objective.steps(weights, list(directions.values())) if weights else []
        return weights, [step.to(weight.dtype) for weight, step in zip(weights, steps, strict=True)]


def _length(tensors: Sequence[Tensor]) -> Tensor:
    lengths = [torch.linalg.vector_norm(one.float()).to(tensors[0].device) for one in tensors]
    length: Tensor = torch.linalg.vector_norm(torch.stack(lengths))
    return length
