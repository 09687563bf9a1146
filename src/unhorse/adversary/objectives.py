"""The objectives, each a preset of the ascent loop. Tensors are (examples, tokens, width).

In the formulas `x` is an example's embeddings, `r` its perturbation, `J` the loss and `p` the prediction.
`w` is the weights, `v` their perturbation and `g` the gradient of the first pass's loss.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self, get_args

import torch
from torch import Tensor

from unhorse.adversary import norms
from unhorse.adversary.batch import Batch
from unhorse.adversary.norms import Norm
from unhorse.adversary.words import towards_neighbours
from unhorse.errors import UnhorseError, option

LARGEST_RADIUS = 1e6  # This is far past any use, and far short of overflow.


@dataclass(frozen=True)
class Plan:
    """What the ascent loop does for an objective.

    It starts at the clean embeddings, or with `random_start` at a random point within the radius, and takes
    `steps` steps, each `step_size` times the radius. `raises` names what those steps increase. The loss of
    the first pass weighs `first`, that at the final perturbation `last`, and each of the others `between`.
    All this happens on one training step in `every`, and the others train on the clean loss.
    """

    first: float
    last: float
    between: float = 0.0
    steps: int = 1
    step_size: float = 1.0
    random_start: bool = False
    raises: Literal["loss", "divergence", "symmetric divergence"] = "loss"
    every: int = 1

    @property
    def passes(self) -> int:
        return self.steps + {"loss": 1, "divergence": 2, "symmetric divergence": 3}[self.raises]


@dataclass(frozen=True, kw_only=True)
class Objective:
    """Trains on `alpha * J(x) + (1 - alpha) * J(x + r)`, with `r` one step along `direction`.

    Give at most one radius. `strength` is a share of each example's own real-token embeddings: of their
    L2 norm, or of their root mean square where the radius bounds each coordinate. `epsilon` is absolute,
    as in the papers. With neither, the strength is `default_strength`. `alpha`, from 0 to 1, weighs the
    clean loss. For an objective of your own, subclass this and override `direction`.
    """

    strength: float | None = None
    epsilon: float | None = None
    alpha: float = 0.5
    norm: Norm = field(default="l2", init=False, repr=False)

    default_strength: ClassVar[float] = 0.02
    follows_gradient: ClassVar[bool] = True
    holds_back_new_head: ClassVar[bool] = False
    """Whether it can keep a new output layer at the majority class, unless it starts late."""

    def direction(self, gradient: Tensor, batch: Batch) -> Tensor:
        """Return the direction to step in. The loop zeroes it on padding and scales it to the radius."""
        return gradient

    def __post_init__(self) -> None:
        if self.norm not in get_args(Norm):
            raise UnhorseError(f"`--norm` must be 'l2', 'sign' or 'max', not {self.norm!r}.")
        if self.strength is not None and self.epsilon is not None:
            raise UnhorseError("Give `--strength` (a relative radius) or `--epsilon` (absolute), not both.")
        if not 0 <= self.radius <= LARGEST_RADIUS:
            raise UnhorseError(f"{option(self.radius_name)} must be from 0 to a million, not {self.radius}.")
        if not 0 <= self.alpha <= 1:
            raise UnhorseError(f"`--alpha` weighs the clean loss and must be from 0 to 1, not {self.alpha}.")

    @property
    def plan(self) -> Plan:
        return Plan(first=self.alpha, last=1 - self.alpha)

    @property
    def uses_logits(self) -> bool:
        """Return whether the objective compares predictions, and so needs logits but no labels."""
        return self.plan.raises != "loss"

    @property
    def reads_weights(self) -> bool:
        """Return whether it may read the model's weights, as a `direction` can through its batch."""
        return type(self).direction not in (Objective.direction, Noise.direction)

    @property
    def radius_name(self) -> Literal["strength", "epsilon"]:
        return "strength" if self.epsilon is None else "epsilon"

    @property
    def radius(self) -> float:
        given = self.strength if self.epsilon is None else self.epsilon
        return self.default_strength if given is None else given

    @property
    def default_warmup(self) -> int:
        """The number of steps over which the radius grows, if the caller gives no `start` or `warmup`."""
        return 0

    def scaled(self, factor: float) -> Self:
        """Return the same objective with its radius multiplied by `factor`."""
        if self.epsilon is None:
            return replace(self, strength=self.radius * factor)
        return replace(self, epsilon=self.radius * factor)

    def as_noise(self) -> "Noise":
        """Return this objective's control: a random step of the same size and weight."""
        strength = self.radius if self.epsilon is None else None
        return Noise(strength=strength, epsilon=self.epsilon, alpha=self.alpha, norm=self.norm)

    def size(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        """Return each example's absolute radius, as (examples, 1, 1). `mask` is 0 or 1 for each token."""
        if self.epsilon is not None:
            return mask.new_full((len(mask), 1, 1), self.epsilon)
        return self.radius * norms.scale(embeddings, mask, self.norm)


@dataclass(frozen=True, kw_only=True)
class FGM(Objective):
    """Steps along the gradient, by a fixed L2 length for each example (Miyato et al., 2017).

    `strength`, `epsilon` and `alpha` are as for `Objective`.
    """


@dataclass(frozen=True, kw_only=True)
class LazyFGM(Objective):
    """Runs FGM on one step in `period`, and there gives the adversary `period` times its usual weight.

    That step trains on `J(x) + period * (1 - alpha) * (J(x + r) - J(x))`, and the others on `J(x)`. So the
    mean gradient is FGM's, for one more pass in `period` steps. Karras et al. (2020) treat a penalty so.
    `strength`, `epsilon` and `alpha` are as for `Objective`.
    """

    period: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_count("period", self.period)

    @property
    def plan(self) -> Plan:
        weight = round(self.period * (1 - self.alpha), 12)  # A clean weight of 1e-16 would lose its gradient.
        return Plan(first=1 - weight, last=weight, every=self.period)


@dataclass(frozen=True, kw_only=True)
class Vanilla(Objective):
    """Trains on the clean loss in one pass, which switches an adversary off. It alone is false."""

    strength: float | None = field(default=0.0, repr=False)
    epsilon: float | None = field(default=None, repr=False)
    alpha: float = field(default=1.0, repr=False)

    def __bool__(self) -> bool:
        return False

    @property
    def plan(self) -> Plan:
        return Plan(first=1.0, last=1.0, steps=0)


@dataclass(frozen=True, kw_only=True)
class FGSM(Objective):
    """Steps equally far in every coordinate, along the gradient's sign (Goodfellow et al., 2015).

    `strength`, `epsilon` and `alpha` are as for `Objective`.
    """

    norm: Norm = field(default="sign", init=False, repr=False)

    default_strength: ClassVar[float] = 0.03


@dataclass(frozen=True, kw_only=True)
class Noise(Objective):
    """Steps in a random direction, as a control. `strength`, `epsilon` and `alpha` are as for `Objective`.

    With `norm` "l2" the step is as large as FGM's, with "sign" as FGSM's, and with "max" as SMART's.
    """

    norm: Norm = "l2"

    follows_gradient: ClassVar[bool] = False

    def direction(self, gradient: Tensor, batch: Batch) -> Tensor:
        return batch.noise()


@dataclass(frozen=True, kw_only=True)
class IAdvT(Objective):
    """Confines FGM to the lines from each token to its `neighbours` nearest words (Sato et al., 2018).

    The embedding matrix's padding row is never a neighbour, nor is any id in `exclude`, such as a special
    token's. `strength`, `epsilon` and `alpha` are as for `Objective`.
    """

    neighbours: int = 10
    exclude: Collection[int] = field(default=(), repr=False)

    default_strength: ClassVar[float] = 0.12

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_count("neighbours", self.neighbours)

    def direction(self, gradient: Tensor, batch: Batch) -> Tensor:
        return towards_neighbours(gradient, batch, self.neighbours, self.exclude)


@dataclass(frozen=True, kw_only=True)
class _Iterated(Objective):
    steps: int = 3
    step_size: float | None = None
    norm: Norm = "l2"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_count("steps", self.steps)
        if not 0 < self._stride <= LARGEST_RADIUS:
            raise UnhorseError(f"`--step-size` is a share of the radius, above 0, and not {self.step_size}.")

    @property
    def _stride(self) -> float:
        return min(1.0, 1.5 / self.steps) if self.step_size is None else self.step_size


@dataclass(frozen=True, kw_only=True)
class PGD(_Iterated):
    """Takes `steps` steps, each projected within the radius, and trains on the last (Madry et al., 2018).

    `step_size` is a share of the radius: by default 1.5 / `steps`, and at most 1. `norm` is "l2", "sign" or
    "max", as for `Noise`. `strength`, `epsilon` and `alpha` are as for `Objective`.
    """

    @property
    def plan(self) -> Plan:
        return Plan(first=self.alpha, last=1 - self.alpha, steps=self.steps, step_size=self._stride)


@dataclass(frozen=True, kw_only=True)
class FreeLB(_Iterated):
    """Runs PGD from a random start, and trains on the mean loss of its `steps` passes (Zhu et al., 2020).

    There is no clean term. `strength`, `epsilon`, `step_size` and `norm` are as for `PGD`.
    """

    alpha: float = field(default=0.0, init=False, repr=False)

    @property
    def plan(self) -> Plan:
        share = 1 / self.steps
        return Plan(share, share, share, steps=self.steps - 1, step_size=self._stride, random_start=True)


@dataclass(frozen=True, kw_only=True)
class _Consistent(Objective):
    consistency: float = 1.0
    divergence: Literal["kl", "squared"] | None = None
    alpha: float = field(default=0.5, init=False, repr=False)  # Only the noise control uses it.

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.consistency <= LARGEST_RADIUS:
            raise UnhorseError(f"`--consistency` must be from 0 to a million, not {self.consistency}.")
        if self.divergence not in (None, "kl", "squared"):
            raise UnhorseError(f"`--divergence` must be 'kl' or 'squared', not {self.divergence!r}.")


@dataclass(frozen=True, kw_only=True)
class VAT(_Consistent):
    """Trains on `J(x) + consistency * KL(p(x) ‖ p(x + r))`, with `p(x)` held fixed (Miyato et al., 2017).

    Neither `r` nor the second term uses a label, so a batch without labels trains too. `divergence` is "kl"
    for exclusive classes, or "squared" for multi-label and regression outputs. By default it is "kl", unless
    a Hugging Face model's `problem_type` says otherwise. `strength` and `epsilon` are as for `Objective`.
    """

    @property
    def plan(self) -> Plan:
        return Plan(first=1.0, last=self.consistency, raises="divergence")


@dataclass(frozen=True, kw_only=True)
class SMART(_Consistent):
    """Runs VAT with the KL taken both ways, and each token pushed equally hard (Jiang et al., 2020).

    As in the authors' released code, there is no proximal term. The arguments are as for `VAT`.
    """

    norm: Norm = field(default="max", init=False, repr=False)

    default_strength: ClassVar[float] = 0.05

    @property
    def plan(self) -> Plan:
        return Plan(first=1.0, last=self.consistency, raises="symmetric divergence")


def _check_count(name: str, value: int) -> None:
    if not isinstance(value, int) or value < 1:
        raise UnhorseError(f"{option(name)} must be a whole number from 1 up, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class WeightObjective(Objective):
    """Perturbs the weights, alone or beside the embeddings."""

    embeddings: Objective | None = None
    random: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (inner := self.embeddings) is None:
            return
        if not isinstance(inner, Objective) or isinstance(inner, WeightObjective) or inner.plan.passes < 2:
            raise UnhorseError(f"embeddings= takes an objective such as unhorse.FGM(), not {inner!r}.")
        if self.alpha != type(self).alpha:
            raise UnhorseError(
                "With embeddings=, that objective weighs the losses. Give alpha to it instead."
            )

    @property
    def plan(self) -> Plan:
        return super().plan if self.embeddings is None else self.embeddings.plan

    @property
    def reads_weights(self) -> bool:
        return True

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
        length = self.radius * _length(weights) if self.epsilon is None else self.epsilon
        factor = (length / _length(directions)).nan_to_num(0, 0)
        return [(one.float() * factor.to(one.device)).nan_to_num_(0, 0, 0) for one in directions]


@dataclass(frozen=True, kw_only=True)
class AWP(WeightObjective):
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
    holds_back_new_head: ClassVar[bool] = True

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
        steps = []
        for weight, direction in zip(weights, directions, strict=True):
            steps += self._step([weight], [direction])
            if self.clip is not None:
                bound = self.clip * weight.abs().float()
                steps[-1].clamp_(-bound, bound)
        return steps


@dataclass(frozen=True, kw_only=True)
class SAM(WeightObjective):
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
    return objective.embeddings if isinstance(objective, WeightObjective) else objective


def excluding_ids(objective: Objective, ids: Collection[int]) -> Objective:
    """Return the objective with any IAdvT in it barred from pointing at these ids too."""
    if not isinstance(part := embedding_part(objective), IAdvT):
        return objective
    return _with_embedding_part(objective, replace(part, exclude=(*part.exclude, *ids)))


def comparing_squares(objective: Objective) -> Objective:
    """Return the objective for outputs that are no exclusive classes. A `divergence` that was given stays."""
    if not isinstance(part := embedding_part(objective), _Consistent):
        return objective
    return _with_embedding_part(objective, replace(part, divergence=part.divergence or "squared"))


def _with_embedding_part(objective: Objective, part: Objective) -> Objective:
    return replace(objective, embeddings=part) if isinstance(objective, WeightObjective) else part


def _length(tensors: Sequence[Tensor]) -> Tensor:
    lengths = [torch.linalg.vector_norm(one.float()).to(tensors[0].device) for one in tensors]
    length: Tensor = torch.linalg.vector_norm(torch.stack(lengths))
    return length


OBJECTIVES: dict[str, type[Objective]] = {
    kind.__name__.lower(): kind for kind in (FGM, FGSM, PGD, FreeLB, VAT, SMART, IAdvT, Noise)
}
"""The objectives that perturb the embeddings on every step."""
NAMED_OBJECTIVES: dict[str, Objective] = {
    **{name: kind() for name, kind in OBJECTIVES.items()},
    "lazyfgm": LazyFGM(),
    "awp": AWP(),
    "sam": SAM(),
    "fgm+awp": AWP(embeddings=FGM()),
    "fgm+sam": SAM(embeddings=FGM()),
}
"""Every objective that has a name, with its defaults."""
