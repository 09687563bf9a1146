"""Passes over one batch, each with a perturbation of its own, and each with its own backward."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor

from unhorse.adversary.batch import Batch
from unhorse.adversary.hook import Hook
from unhorse.adversary.layout import Layout
from unhorse.adversary.outputs import Output
from unhorse.adversary.replay import Replay
from unhorse.errors import UnhorseError

Criterion = Callable[[Output], Tensor]
Step = Callable[[Batch], Tensor]

_DETACHED = "The loss does not depend on the embeddings and the weights. Check embedding= and the closure."


class Driver(Protocol):
    """Whose loop this is: the user's own, or Trainer's."""

    def forward(self) -> Any:
        """Run the model on the batch."""

    def train(self, criterion: Callable[[Any], Tensor]) -> None:
        """Run the model, and add the gradient of `criterion` of its output to the parameters'."""

    def scale(self, loss: Tensor) -> Tensor:
        """Keep a half-precision gradient from underflowing."""


@dataclass
class Pass:
    output: Output = field(default_factory=lambda: Output(None, None))
    value: Tensor = field(default_factory=lambda: torch.zeros(()))
    """The criterion's."""
    step: Tensor | None = None
    leaf: Tensor | None = None
    ids: object = None
    gradients: list[Tensor] = field(default_factory=list)
    misfits: list[tuple[int, ...]] = field(default_factory=list)
    edited: bool = False
    forward_done: bool = False


class _MissedError(Exception):
    pass


class _ReentrantError(Exception):
    pass


@dataclass
class Passes:
    hook: Hook
    driver: Driver
    layout: Layout
    replay: Replay
    generator: Callable[[torch.device], torch.Generator]
    keep_logits: bool
    reentrant: bool
    """Whether the model turned out to use reentrant checkpointing."""
    first_batch: bool
    batch: Batch = field(init=False)

    def run(
        self, step: Step | None, criterion: Criterion, *, trains: bool, gradient: bool, last: bool = False
    ) -> Pass:
        """One pass at the embeddings plus `step`. Only one that `trains` reaches the parameters."""
        this, recompiled = Pass(), False
        while True:
            this = Pass(step=this.step)  # A second attempt draws no new noise.
            try:
                with self.replay.one_pass(trains=trains, last=last):
                    self._attempt(this, step, criterion, trains=trains, gradient=gradient)
            except _ReentrantError:
                self.reentrant = True
            except _MissedError:
                if this.misfits or recompiled:
                    raise self.layout.misfit(this.misfits) from None
                # Code that was compiled before the hook came never calls it.
                torch.compiler.reset()
                recompiled = True
            else:
                this.leaf = this.ids = None
                return this

    def gradient(self, done: Pass) -> Tensor:
        """The gradient at the embeddings. It is handed over once, so that its memory can go."""
        if not done.gradients:
            raise UnhorseError(_DETACHED)
        return self.layout.ours(done.gradients.pop())

    def _attempt(
        self, this: Pass, step: Step | None, criterion: Criterion, *, trains: bool, gradient: bool
    ) -> None:
        def edit(inputs: tuple[Any, ...], embeddings: Tensor) -> Tensor:
            if not self._is_ours(this, inputs[0] if inputs else None, embeddings):
                return embeddings
            if step is not None:
                this.step = step(self.batch) if this.step is None else this.step
                embeddings = embeddings + self.layout.theirs(this.step, like=embeddings)
            if gradient:
                if not (trains and embeddings.requires_grad):
                    # The table takes no gradient from this pass, so a leaf stands in for it.
                    this.leaf = embeddings.detach().requires_grad_()
                    embeddings = this.leaf.clone()
                if embeddings.requires_grad:
                    embeddings.register_hook(this.gradients.append)  # type: ignore[no-untyped-call]
            return embeddings

        def judge(returned: Any) -> Tensor:
            this.forward_done = True
            if not this.edited:
                raise _MissedError
            output = Output.of(returned)
            if output.given_loss is not None and trains and not output.loss.requires_grad:
                raise UnhorseError(_DETACHED)
            value = criterion(output)
            this.output, this.value = output.detached(keep_logits=self.keep_logits), value.detach()
            return value

        with self.hook.editing(edit):
            if trains:
                self.driver.train(judge)
            elif gradient:
                self._probe(this, judge)
            else:
                judge(self.driver.forward())

    def _probe(self, this: Pass, judge: Callable[[Any], Tensor]) -> None:
        """Reentrant checkpointing cannot differentiate for one tensor alone, so there the rest are frozen."""
        with self.replay.frozen() if self.reentrant else nullcontext():
            value = self.driver.scale(judge(self.driver.forward()))
            if not value.requires_grad or this.leaf is None:
                return
            try:
                torch.autograd.backward(value, inputs=None if self.reentrant else [this.leaf])
            except RuntimeError as error:
                if self.reentrant or "use_reentrant" not in str(error):
                    raise
                raise _ReentrantError from error

    def _is_ours(self, this: Pass, ids: object, embeddings: Tensor) -> bool:
        """The first call that the mask describes is perturbed, and again if checkpointing repeats it."""
        if not isinstance(embeddings, Tensor):
            raise UnhorseError("The embedding module must return one tensor. Name another as embedding=.")
        if not self.layout.fits(embeddings):
            this.misfits.append(tuple(embeddings.shape))
            return False
        if this.edited:
            comparable = isinstance(ids, Tensor) and isinstance(this.ids, Tensor)
            return this.forward_done and (not comparable or torch.equal(ids, this.ids))  # type: ignore[arg-type]
        this.edited, this.ids = True, ids
        if not hasattr(self, "batch"):
            self.batch = self._batch(ids, embeddings)
            if self.first_batch:  # Only once, since it makes a GPU wait.
                self.batch.check_mask()
        return True

    def _batch(self, ids: object, embeddings: Tensor) -> Batch:
        def by_token(values: Tensor) -> Tensor:
            return self.layout.ours(values[..., None])[:, :, 0]

        are_ids = isinstance(ids, Tensor) and ids.shape == embeddings.shape[:-1]
        return Batch(
            # A copy, since a model may go on to scale its embeddings in place.
            self.layout.ours(embeddings.detach()).clone(),
            by_token(self.layout.mask.to(embeddings.device).bool().float()),
            by_token(ids).long() if are_ids and isinstance(ids, Tensor) else None,
            self.hook.module,
            self.generator,
        )
