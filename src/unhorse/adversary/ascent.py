"""The gradient ascent loop. Every objective is a `Plan` for it and a direction to step in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Protocol

import torch
from torch import Tensor

from unhorse.adversary import norms
from unhorse.adversary.batch import Batch
from unhorse.adversary.objectives import Objective, embedding_part
from unhorse.adversary.passes.outputs import Output
from unhorse.adversary.passes.passes import Pass, Passes, Perturb
from unhorse.errors import UnhorseError

# A divergence is flat at the clean point, so its gradient is read this share of the embeddings' length away.
# The 1e-6 of image code would vanish in rounding, and in half precision so would 1e-3.
_PROBE = 0.01


class Divergence(Protocol):
    def __call__(self, clean: Tensor, perturbed: Tensor, *, symmetric: bool) -> Tensor: ...


@dataclass(frozen=True)
class Losses:
    total: Tensor
    clean: Tensor | None
    adversarial: Tensor | None
    perturbed: Sequence[tuple[Batch, Tensor]] = ()
    """Each tower's batch and final perturbation."""

    def relative_size(self) -> Tensor | None:
        """Return the mean over the examples of the perturbation's L2 norm as a share of the embeddings'."""
        shares = [
            norms.scale(perturbation, batch.mask, "l2") / norms.scale(batch.embeddings, batch.mask, "l2")
            for batch, perturbation in self.perturbed
        ]
        return torch.cat(shares).nanmean() if shares else None


def ascend(objective: Objective, passes: Passes, divergence: Divergence) -> Losses:
    if objective.uses_logits:
        return _keep_consistent(objective, passes, divergence)
    plan = objective.plan
    part = embedding_part(objective)
    start: Perturb = partial(_random_start, part) if part and plan.random_start else ()

    def supervised(perturb: Perturb, weight: float, *, last: bool, aims: bool = False) -> Pass:
        trains = last or weight != 0
        gradient = part is not None and part.follows_gradient and not last
        factor = weight if trains else 1.0
        done = passes.run(
            perturb,
            lambda out: factor * out.loss,
            trains=trains,
            gradient=gradient,
            last=last,
            aims=aims,
            moved=last,
        )
        if factor < 0:
            passes.reverse(done)
        return done

    first = latest = supervised(start, plan.first, last=plan.steps == 0, aims=True)
    total = plan.first * first.output.loss
    for step in range(1, plan.steps + 1):
        is_last = step == plan.steps
        perturbations = _climb(part, passes, latest, plan.step_size, latest.perturbations) if part else []
        weight = plan.last if is_last else plan.between
        latest = supervised(perturbations, weight, last=is_last)
        total = total + weight * latest.output.loss
    return Losses(total, first.output.loss, latest.output.loss, _paired(passes, latest))


def _keep_consistent(objective: Objective, passes: Passes, divergence: Divergence) -> Losses:
    """Climb a divergence from the clean prediction, and train on it and the clean loss, as VAT does."""
    plan = objective.plan
    symmetric = plan.raises == "symmetric divergence"
    distance = partial(divergence, symmetric=symmetric)

    def clean_loss(output: Output) -> Tensor:
        if output.given_loss is None:
            return output.logits.new_zeros(())
        # A mean over no labelled rows is 0 / 0. It gives no gradient, and is no sign of divergence.
        return plan.first * torch.where(output.loss.isnan() & ~output.logits.isnan().any(), 0, output.loss)

    clean = passes.run((), clean_loss, trains=not symmetric, gradient=False, aims=True)
    target = clean.output.logits
    probe = passes.run(_probe, lambda output: distance(target, output.logits), trains=False, gradient=True)
    perturbations = _climb(embedding_part(objective) or objective, passes, probe, 1.0, ())
    del probe
    perturbed = passes.run(
        perturbations,
        lambda output: plan.last * distance(target, output.logits),
        trains=True,
        gradient=False,
        last=not symmetric,
        moved=True,
    )
    if symmetric:
        # The term's gradient through the clean prediction needs the perturbed one, and so comes last.
        def both(output: Output) -> Tensor:
            term = plan.last * distance(output.logits, perturbed.output.logits)
            return clean_loss(output) + (term - term.detach())

        passes.run((), both, trains=True, gradient=False, last=True)
    total = clean.value + perturbed.value
    return Losses(total, clean.output.given_loss, perturbed.output.given_loss, _paired(passes, perturbed))


def _paired(passes: Passes, final: Pass) -> list[tuple[Batch, Tensor]]:
    return list(zip(passes.batches, final.perturbations, strict=False))


def _climb(
    objective: Objective, passes: Passes, at: Pass, share: float, starts: Sequence[Tensor]
) -> list[Tensor]:
    """Return each tower's perturbation after one more step. Without `starts` that is the first."""
    gradients = passes.gradients(at) if objective.follows_gradient else []
    perturbations = []
    for batch, gradient, start in zip_longest(passes.batches, gradients, starts):
        if gradient is None:
            gradient = batch.embeddings.new_zeros(())
        perturbations.append(_step(objective, batch, gradient, share, start))
    return perturbations


def _step(objective: Objective, batch: Batch, gradient: Tensor, share: float, start: Tensor | None) -> Tensor:
    """Take one step of that `share` of the radius from `start`, and project it back within the radius."""
    with torch.autocast(batch.mask.device.type, enabled=False), torch.no_grad():
        direction = objective.direction(gradient, batch)
        if not isinstance(direction, Tensor) or direction.shape != batch.embeddings.shape:
            raise UnhorseError(
                f"{type(objective).__name__}.direction must return a tensor shaped like the gradient, "
                f"{tuple(batch.embeddings.shape)}."
            )
        size = objective.size(batch.embeddings, batch.mask)
        step = norms.step(direction, share * size, batch.mask, objective.norm)
        if start is None and share <= 1:
            return step
        return norms.project(step if start is None else step.add_(start), size, objective.norm)


def _random_start(objective: Objective, batch: Batch) -> Tensor:
    """Draw a perturbation uniformly from the largest cube that fits within the radius."""
    size = objective.size(batch.embeddings, batch.mask)
    if objective.norm == "l2":
        size = size / (batch.mask.sum(1).clamp_min(1) * batch.embeddings.shape[2]).sqrt()[:, None, None]
    uniform = batch.noise().mul_(0.5**0.5).erf_()
    return uniform.mul_(size * batch.mask[:, :, None])


def _probe(batch: Batch) -> Tensor:
    size = _PROBE * norms.scale(batch.embeddings, batch.mask, "l2")
    return norms.step(batch.noise(), size, batch.mask, "l2")
