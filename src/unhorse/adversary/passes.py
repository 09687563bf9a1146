"""Passes over one batch, each with its own perturbation and its own backward."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor

from unhorse.adversary.batch import Batch, Layout
from unhorse.adversary.hook import Hook
from unhorse.adversary.outputs import Output
from unhorse.adversary.replay import Replay
from unhorse.errors import UnhorseError

Criterion = Callable[[Output], Tensor]
Perturb = Tensor | Callable[[Batch], Tensor] | None

_DETACHED = "The loss does not depend on the embeddings and the weights. Check embedding= and the closure."


class Driver(Protocol):
    """Runs the model within a training loop, which is the user's own or Trainer's."""

    def forward(self) -> Any:
        """Run the model on the batch."""

    def train(self, criterion: Callable[[Any], Tensor]) -> None:
        """Run the model, and add the gradient of `criterion` of its output to the parameters'."""

    def scale(self, loss: Tensor) -> Tensor:
        """Scale the loss so that a half-precision gradient does not underflow."""


@dataclass
class Pass:
    output: Output = field(default_factory=lambda: Output(None, None))
    value: Tensor = field(default_factory=lambda: torch.zeros(()))  # This is the criterion's value.
    perturbation: Tensor | None = None
    leaf: Tensor | None = None
    ids: object = None
    gradients: list[Tensor] = field(default_factory=list)
    mismatches: list[tuple[int, ...]] = field(default_factory=list)
    edited: bool = False
    forward_done: bool = False


class _MissedError(Exception):
    """The forward pass ended without embeddings that the mask describes."""


class _ReentrantError(Exception):
    """The model turned out to use reentrant checkpointing."""


@dataclass
class Passes:
    hook: Hook
    driver: Driver
    layout: Layout
    replay: Replay
    generator: Callable[[torch.device], torch.Generator]
    keep_logits: bool
    reentrant: bool
    first_batch: bool
    batch: Batch = field(init=False)

    def run(
        self, perturb: Perturb, criterion: Criterion, *, trains: bool, gradient: bool, last: bool = False
    ) -> Pass:
        """Run one pass, with a perturbation that is given or drawn. It reaches the weights if it `trains`."""
        current, recompiled = Pass(perturbation=perturb if isinstance(perturb, Tensor) else None), False
        while True:
            current = Pass(perturbation=current.perturbation)  # A second attempt draws no new noise.
            try:
                with self.replay.one_pass(trains=trains, last=last):
                    self._attempt(current, perturb, criterion, trains=trains, gradient=gradient)
            except _ReentrantError:
                self.reentrant = True
            except _MissedError:
                if current.mismatches or recompiled:
                    raise self.layout.mismatch_error(current.mismatches) from None
                # Code that was compiled before the hook came never calls it.
                torch.compiler.reset()
                recompiled = True
            else:
                current.leaf = current.ids = None
                return current

    def gradient(self, done: Pass) -> Tensor:
        """Return the gradient at the embeddings. It is handed over only once, to free its memory."""
        if not done.gradients:
            raise UnhorseError(_DETACHED)
        return self.layout.from_model(done.gradients.pop())

    def _attempt(
        self, current: Pass, perturb: Perturb, criterion: Criterion, *, trains: bool, gradient: bool
    ) -> None:
        def edit(inputs: tuple[Any, ...], embeddings: Tensor) -> Tensor:
            if not self._should_perturb(current, inputs[0] if inputs else None, embeddings):
                return embeddings
            if current.perturbation is None and callable(perturb):
                current.perturbation = perturb(self.batch)
            if current.perturbation is not None:
                embeddings = embeddings + self.layout.to_model(current.perturbation, like=embeddings)
            if gradient:
                if not (trains and embeddings.requires_grad):
                    # The embedding matrix takes no gradient from this pass, so a leaf stands in for it.
                    current.leaf = embeddings.detach().requires_grad_()
                    embeddings = current.leaf.clone()
                if embeddings.requires_grad:
                    embeddings.register_hook(current.gradients.append)  # type: ignore[no-untyped-call]
            return embeddings

        def evaluate(returned: Any) -> Tensor:
            current.forward_done = True
            if not current.edited:
                raise _MissedError
            output = Output.of(returned)
            if output.given_loss is not None and trains and not output.loss.requires_grad:
                raise UnhorseError(_DETACHED)
            value = criterion(output)
            current.output, current.value = output.detached(keep_logits=self.keep_logits), value.detach()
            return value

        with self.hook.editing(edit):
            if trains:
                self.driver.train(evaluate)
            elif gradient:
                self._probe(current, evaluate)
            else:
                evaluate(self.driver.forward())

    def _probe(self, current: Pass, evaluate: Callable[[Any], Tensor]) -> None:
        """Differentiate for the embeddings alone. Reentrant checkpointing needs frozen weights for that."""
        with self.replay.frozen() if self.reentrant else nullcontext():
            value = self.driver.scale(evaluate(self.driver.forward()))
            if not value.requires_grad or current.leaf is None:
                return
            try:
                torch.autograd.backward(value, inputs=None if self.reentrant else [current.leaf])
            except RuntimeError as error:
                if self.reentrant or "use_reentrant" not in str(error):
                    raise
                raise _ReentrantError from error

    def _should_perturb(self, current: Pass, ids: object, embeddings: Tensor) -> bool:
        """Return whether this call is the first that the mask describes, or checkpointing's repeat of it."""
        if not isinstance(embeddings, Tensor):
            raise UnhorseError("The embedding module must return one tensor. Name another as embedding=.")
        if not self.layout.fits(embeddings):
            current.mismatches.append(tuple(embeddings.shape))
            return False
        if current.edited:
            comparable = isinstance(ids, Tensor) and isinstance(current.ids, Tensor)
            return current.forward_done and (not comparable or torch.equal(ids, current.ids))  # type: ignore[arg-type]
        current.edited, current.ids = True, ids
        if not hasattr(self, "batch"):
            self.batch = self._batch(ids, embeddings)
            if self.first_batch:  # The check runs only once, since it makes a GPU wait.
                self.batch.check_mask()
        return True

    def _batch(self, ids: object, embeddings: Tensor) -> Batch:
        def by_token(values: Tensor) -> Tensor:
            return self.layout.from_model(values[..., None])[:, :, 0]

        are_ids = isinstance(ids, Tensor) and ids.shape == embeddings.shape[:-1]
        return Batch(
            # This is a copy, since a model may go on to scale its embeddings in place.
            self.layout.from_model(embeddings.detach()).clone(),
            by_token(self.layout.mask.to(embeddings.device).bool().float()),
            by_token(ids).long() if are_ids and isinstance(ids, Tensor) else None,
            self.hook.module,
            self.generator,
        )
