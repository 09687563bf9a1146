"""Passes over one batch, each with its own perturbation."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from unhorse.adversary.batch import Batch, GeneratorOn
from unhorse.adversary.passes.graphs import differentiated_within, is_checkpointed
from unhorse.adversary.passes.hook import Hook
from unhorse.adversary.passes.masks import Masks, Shaper
from unhorse.adversary.passes.outputs import Output
from unhorse.adversary.passes.replay import Replay
from unhorse.adversary.passes.weights import WeightStep
from unhorse.errors import UnhorseError

Criterion = Callable[[Output], Tensor]
Perturb = Sequence[Tensor] | Callable[[Batch], Tensor]
"""A perturbation for each tower, or a way to draw one. With an empty sequence the pass is clean."""

_DETACHED = "The loss does not depend on the embeddings and the weights. Check embedding= and the closure."
_REENTRANT = (
    "Reentrant checkpointing cannot repeat {}. Checkpoint with use_reentrant=False, as in "
    'model.gradient_checkpointing_enable({{"use_reentrant": False}}).'
)


class Driver(Protocol):
    """Runs the model within a training loop, which is the user's own or Trainer's."""

    def forward(self) -> Any:
        """Run the model on the batch."""

    def train(self, criterion: Callable[[Any], Tensor]) -> None:
        """Run the model, and add the gradient of `criterion` of its output to the parameters'."""

    def scale(self, loss: Tensor) -> Tensor:
        """Scale the loss so that a half-precision gradient does not underflow."""


@dataclass
class _Tower:
    """One perturbed call of the embedding module. A siamese model makes several in a pass."""

    ids: object
    repeats: int = 0
    leaf: Tensor | None = None
    gradients: list[Tensor] = field(default_factory=list)


@dataclass
class Pass:
    """What one pass is to do, as `Passes.run` describes it, and then what it finds."""

    perturb: Perturb
    criterion: Criterion
    trains: bool
    gradient: bool
    aims: bool
    moved: bool
    perturbations: list[Tensor]
    output: Output = field(default_factory=lambda: Output(None, None))
    value: Tensor = field(default_factory=lambda: torch.zeros(()))  # This is the criterion's value.
    towers: list[_Tower] = field(default_factory=list)
    mismatches: list[tuple[int, ...]] = field(default_factory=list)
    forward_done: bool = False
    checkpointed: bool = False


class _MissedError(Exception):
    """The forward pass ended without the embeddings that the masks describe."""


class _RetryError(Exception):
    """The model turned out to need another way of differentiating, which is now set."""


@dataclass
class Passes:
    embedding: nn.Module
    hook: Hook
    driver: Driver
    masks: Masks
    replay: Replay
    generator: GeneratorOn
    keep_logits: bool
    reentrant: bool
    first_batch: bool
    terms: list[Tensor] | None = None
    """If this is given, a pass that trains runs no backward, and leaves its value here with its graph."""
    weights: WeightStep | None = None
    batches: list[Batch] = field(default_factory=list)
    _shapers: list[Shaper] = field(default_factory=list)

    def run(
        self,
        perturb: Perturb,
        criterion: Criterion,
        *,
        trains: bool,
        gradient: bool,
        last: bool = False,
        aims: bool = False,
        moved: bool = False,
    ) -> Pass:
        """Run one pass. It reaches the weights if it `trains`, and the embeddings if asked for a `gradient`.

        Where the weights are perturbed too, one pass `aims` their step and a later one has them `moved`.
        """
        aims = aims and self.weights is not None and self.weights.follows_gradient
        moved = moved and self.weights is not None
        perturbations = [] if callable(perturb) else list(perturb)
        recompiled = False
        while True:
            if trains and (gradient or aims) and self._differentiates_once:
                for_adversary = self.run(
                    perturbations or perturb, criterion, trains=False, gradient=gradient, aims=aims
                )
                self.run(for_adversary.perturbations, criterion, trains=True, gradient=False, last=last)
                return for_adversary
            # The attempts share their list of perturbations, so that a second one draws no new noise.
            current = Pass(perturb, criterion, trains, gradient, aims, moved, perturbations)
            try:
                with self.replay.one_pass(trains=trains, last=last):
                    self._attempt(current)
            except _RetryError:
                continue
            except _MissedError:
                if current.mismatches or current.towers or recompiled:
                    raise self.masks.mismatch_error(current.mismatches, len(current.towers)) from None
                # Code that was compiled before the hook came never calls it.
                torch.compiler.reset()
                recompiled = True
            else:
                for tower in current.towers:
                    tower.leaf = None
                return current

    def gradients(self, done: Pass) -> list[Tensor]:
        """Return the gradient at each tower's embeddings. They are handed over once, to free their memory."""
        if not any(tower.gradients for tower in done.towers):
            raise UnhorseError(_DETACHED)
        return [
            shaper.from_model(tower.gradients.pop())
            if tower.gradients
            else torch.zeros_like(batch.embeddings)
            for tower, shaper, batch in zip(done.towers, self._shapers, self.batches, strict=True)
        ]

    def reverse(self, done: Pass) -> None:
        """Turn round the gradients of a pass whose loss had a negative weight, so that they point uphill."""
        for tower in done.towers:
            tower.gradients[:] = [-gradient for gradient in tower.gradients]
        if self.weights:
            self.weights.reverse()

    @property
    def _differentiates_once(self) -> bool:
        """Whether a graph that is kept for the caller cannot also give the adversary its gradient."""
        return self.terms is not None and (self.reentrant or self.hook.compiled)

    def _attempt(self, current: Pass) -> None:
        def evaluate(returned: Any) -> Tensor:
            current.forward_done = True
            if len(current.towers) < max(len(self.batches), self.masks.fewest):
                raise _MissedError
            output = Output.of(returned)
            if output.given_loss is not None and current.trains and not output.loss.requires_grad:
                raise UnhorseError(_DETACHED)
            value = current.criterion(output)
            current.output = output.detached(keep_logits=self.keep_logits)
            current.value = value.detach()
            return value

        perturbed = partial(self._perturbed, current)
        differentiates = current.gradient or current.aims
        with perturbed():
            if current.trains and self.terms is None:
                with self.weights.watching() if self.weights and current.aims else nullcontext():
                    self.driver.train(evaluate)
            elif differentiates and self.reentrant:
                self._differentiate_frozen(current, evaluate)
            else:
                value = evaluate(self.driver.forward())
                if differentiates:
                    self._differentiate(current, value)
                if current.trains and self.terms is not None:
                    # A checkpoint would otherwise run the model again without the perturbation.
                    is_repeated = (current.moved or current.checkpointed) and value.requires_grad
                    self.terms.append(differentiated_within(perturbed, value) if is_repeated else value)

    @contextmanager
    def _perturbed(self, current: Pass) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(self.hook.editing(self.embedding, partial(self._edit, current)))
            if self.weights and current.moved:
                stack.enter_context(self.weights.taken())
            yield

    def _edit(self, current: Pass, inputs: tuple[Any, ...], embeddings: Tensor) -> Tensor:
        if (number := self._tower_of(current, inputs[0] if inputs else None, embeddings)) is None:
            return embeddings
        tower = current.towers[number]
        backward_follows = current.trains and self.terms is None
        if self.terms is not None and not current.forward_done:
            if not torch.is_grad_enabled():
                raise UnhorseError(
                    f"The perturbed module ran without gradients. {_REENTRANT.format('it for loss')}"
                )
            current.checkpointed |= is_checkpointed()
        if callable(current.perturb) and number == len(current.perturbations):
            current.perturbations.append(current.perturb(self.batches[number]))
        if current.perturbations:
            perturbation = self._shapers[number].to_model(current.perturbations[number], embeddings)
            embeddings = embeddings + perturbation
        if not current.gradient:
            return embeddings
        if not (backward_follows and embeddings.requires_grad):
            # Where the embedding matrix takes no gradient from this pass, a leaf stands in for it.
            is_joined = current.trains and embeddings.requires_grad
            leaf = embeddings if is_joined else embeddings.detach().requires_grad_()
            if not current.forward_done:
                tower.leaf = leaf
            embeddings = leaf.clone()
        if embeddings.requires_grad and (backward_follows or self.reentrant):
            embeddings.register_hook(tower.gradients.append)  # type: ignore[no-untyped-call]
        return embeddings

    def _differentiate(self, current: Pass, value: Tensor) -> None:
        """Differentiate for the adversary alone, leaving the parameters' gradients as they are."""
        if current.trains and self._differentiates_once:
            raise _RetryError
        leaves = [tower.leaf for tower in current.towers if tower.leaf is not None]
        weights = self.weights.parameters if self.weights and current.aims else []
        if not value.requires_grad:
            return
        try:
            found = torch.autograd.grad(
                self.driver.scale(value), [*leaves, *weights], retain_graph=current.trains, allow_unused=True
            )
        except RuntimeError as error:
            if "use_reentrant" not in str(error):
                raise
            self.reentrant = True
            raise _RetryError from error
        for tower, gradient in zip(current.towers, found[: len(leaves)], strict=False):
            if gradient is not None:
                tower.gradients.append(gradient)
        if self.weights and current.aims:
            self.weights.aim(found[len(leaves) :])

    def _differentiate_frozen(self, current: Pass, evaluate: Callable[[Any], Tensor]) -> None:
        """Do the same under reentrant checkpointing, which allows only a whole backward pass."""
        if current.aims:
            raise UnhorseError(_REENTRANT.format("the weights' gradient for this objective"))
        with self.replay.frozen():
            if (value := self.driver.scale(evaluate(self.driver.forward()))).requires_grad:
                torch.autograd.backward(value)

    def _tower_of(self, current: Pass, ids: object, embeddings: Tensor) -> int | None:
        """Return the number of the tower that this call is, or that checkpointing repeats with it."""
        if current.forward_done:
            repeats = (
                number
                for number, tower in enumerate(current.towers)
                if self._shapers[number].fits(embeddings) and _may_equal(ids, tower.ids)
            )
            # Of towers with the same input, the backward pass comes to the last one first.
            repeated = min(
                repeats, key=lambda number: (current.towers[number].repeats, -number), default=None
            )
            if repeated is not None:
                current.towers[repeated].repeats += 1
            return repeated
        number = len(current.towers)
        if (shaper := self.masks.shaper_for(number, ids, embeddings)) is None:
            current.mismatches.append(tuple(embeddings.shape))
            return None
        current.towers.append(_Tower(ids))
        if number == len(self.batches):
            self._shapers.append(shaper)
            self.batches.append(shaper.batch(ids, embeddings, self.embedding, self.generator))
            if self.first_batch:  # The check runs only once, since it makes a GPU wait.
                self.batches[number].check_mask()
        return number


def _may_equal(ids: object, other: object) -> bool:
    return not (isinstance(ids, Tensor) and isinstance(other, Tensor)) or torch.equal(ids, other)
