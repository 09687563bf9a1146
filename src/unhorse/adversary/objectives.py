"""Objectives: how to perturb embeddings, and how much the clean loss weighs.

Each trains on `alpha * J(x) + (1 - alpha) * J(x + r)`. Tensors are (examples, tokens, width).
"""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

import torch
from torch import Tensor

from unhorse.errors import UnhorseError

Norm = Literal["l2", "sign"]
LARGEST_RADIUS = 1e6  # Far past any use, and far short of overflow.
DEFAULT_STRENGTH: dict[Norm, float] = {"l2": 0.02, "sign": 0.03}


@dataclass(frozen=True, kw_only=True)
class Objective:
    """One step away from the clean embeddings.

    Give at most one radius. `strength` is a share of each example's own real-token embeddings: of their
    L2 norm, or of their root mean square for a sign step. `epsilon` is absolute, as in the papers.
    """

    strength: float | None = None
    epsilon: float | None = None
    alpha: float = 0.5
    norm: Norm = field(default="l2", init=False, repr=False)

    follows_gradient: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.norm not in DEFAULT_STRENGTH:
            raise UnhorseError(f"norm must be 'l2' or 'sign', not {self.norm!r}.")
        if self.strength is not None and self.epsilon is not None:
            raise UnhorseError("Give strength (a relative radius) or epsilon (an absolute one), not both.")
        if not 0 <= self.radius <= LARGEST_RADIUS:
            raise UnhorseError(f"{self.radius_name} must be from 0 to a million, not {self.radius}.")
        if not 0 <= self.alpha <= 1:
            raise UnhorseError(f"alpha weighs the clean loss and must be from 0 to 1, not {self.alpha}.")

    @property
    def radius_name(self) -> Literal["strength", "epsilon"]:
        return "strength" if self.epsilon is None else "epsilon"

    @property
    def radius(self) -> float:
        given = self.strength if self.epsilon is None else self.epsilon
        return DEFAULT_STRENGTH[self.norm] if given is None else given

    def scaled(self, factor: float) -> Self:
        """The same objective with its radius multiplied by `factor`."""
        if self.epsilon is None:
            return replace(self, strength=self.radius * factor)
        return replace(self, epsilon=self.radius * factor)

    def as_noise(self) -> "Noise":
        """The control: a random step of the same size and weight."""
        strength = self.radius if self.epsilon is None else None
        return Noise(strength=strength, epsilon=self.epsilon, alpha=self.alpha, norm=self.norm)

    def size(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        """Each example's absolute radius, shaped (examples, 1, 1). `mask` is (examples, tokens), 0 or 1."""
        if self.epsilon is not None:
            return mask.new_full((len(mask), 1, 1), self.epsilon)
        size: Tensor = (embeddings.detach().float().norm(dim=2) * mask).norm(dim=1)
        if self.norm == "sign":
            size = size / (mask.sum(1).clamp_min(1) * embeddings.shape[2]).sqrt()
        return self.radius * size[:, None, None]

    def step(self, direction: Tensor, size: Tensor, mask: Tensor) -> Tensor:
        """A perturbation of that size along `direction`, zero on padding."""
        # An LSTM's gradient lies token by token in memory, where each example's norm is slow to take.
        step = torch.mul(direction.float(), mask[:, :, None], out=mask.new_empty(direction.shape))
        if self.norm == "sign":
            return step.sign_().mul_(size)
        # A confident example's gradient underflows when squared, so bring its largest entry to 1 first.
        peak = torch.maximum(step.amax((1, 2), keepdim=True), -step.amin((1, 2), keepdim=True))
        step /= torch.where(peak > 0, peak, 1)
        return step.mul_(size / torch.linalg.vector_norm(step, dim=(1, 2), keepdim=True).clamp_min(1))


@dataclass(frozen=True, kw_only=True)
class FGM(Objective):
    """A step along the gradient, of a fixed L2 length for each example (Miyato et al., 2017)."""


@dataclass(frozen=True, kw_only=True)
class FGSM(Objective):
    """A step of one size in every coordinate, along the gradient's sign (Goodfellow et al., 2015)."""

    norm: Norm = field(default="sign", init=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class Noise(Objective):
    """The control: a random step as large as FGM's or, with `norm="sign"`, as FGSM's."""

    norm: Norm = "l2"

    follows_gradient: ClassVar[bool] = False


OBJECTIVES: dict[str, type[Objective]] = {"fgm": FGM, "fgsm": FGSM, "noise": Noise}
