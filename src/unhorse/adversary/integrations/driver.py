"""Runs the adversary's passes through a Hugging Face `Trainer`.

How Trainer scales a loss for accumulation differs by version and by model. Every pass that trains therefore
goes through its own `training_step`, with `compute_loss` wrapped to see and to weigh the output.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from unhorse.adversary.passes.outputs import Output
from unhorse.errors import UnhorseError

# The trainers of TRL and sentence-transformers add to these in every call of compute_loss.
_TALLIES = ("_metrics", "_stored_metrics", "_total_train_tokens", "accum_loss_components")


@dataclass
class TrainerDriver:
    """Drives the passes over one batch through Trainer."""

    trainer: Any
    training_step: Callable[..., Tensor]
    model: nn.Module
    inputs: Mapping[str, Any]
    items: Tensor | None
    total: Any = 0.0
    """This is the objective's value, scaled as Trainer scales a loss."""
    needs_logits: bool = False
    counted: bool = False
    """Whether the trainer's own logs have counted this batch."""

    def forward(self) -> Any:
        self.model.train()
        with self.trainer.compute_loss_context_manager():
            return self._output(
                self.trainer.compute_loss, self.model, dict(self.inputs), num_items_in_batch=self.items
            )

    def train(self, criterion: Callable[[Any], Tensor]) -> None:
        # Patching the instance also wraps the compute_loss of a subclass that never calls super().
        original, patched = self.trainer.compute_loss, "compute_loss" in vars(self.trainer)
        losses = 0

        def compute_loss(*args: Any, **kwargs: Any) -> Tensor:
            nonlocal losses
            losses += 1
            return criterion(self._output(original, *args, **kwargs))

        self.trainer.compute_loss = compute_loss
        try:
            # The inputs are copied, since compute_loss may take the labels out.
            self.total = self.total + self.training_step(self.model, dict(self.inputs), self.items)
        finally:
            del self.trainer.compute_loss
            if patched:
                self.trainer.compute_loss = original
        if not losses:
            raise UnhorseError(
                f"The training_step of {type(self.trainer).__name__} never calls compute_loss, so it cannot "
                "be made adversarial. Move its loss into compute_loss, or use Adversary in training_step."
            )

    def scale(self, loss: Tensor) -> Tensor:
        scaler = self.trainer.accelerator.scaler
        return loss if scaler is None else scaler.scale(loss)

    def _output(self, compute_loss: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with self._counting_once():
            if not self.needs_logits:
                return compute_loss(*args, **kwargs)
            returned = compute_loss(*args, **kwargs | {"return_outputs": True})
        if isinstance(returned, Tensor):
            raise UnhorseError("For VAT and SMART, compute_loss must give (loss, outputs) if return_outputs.")
        loss, logits = returned[0], Output.of(returned[1]).given_logits
        if logits is None or (loss.requires_grad and not logits.requires_grad):
            lack = "no logits" if logits is None else "logits that have no gradient"
            raise UnhorseError(
                f"VAT and SMART compare predictions, and this trainer's compute_loss returns {lack}. Choose "
                "an objective that needs only the loss, such as FGM."
            )
        return loss, logits

    @contextmanager
    def _counting_once(self) -> Iterator[None]:
        """Keep every pass but the first out of the trainer's own logs."""
        state = vars(self.trainer)
        before = {name: copy.deepcopy(state[name]) for name in _TALLIES if self.counted and name in state}
        try:
            yield
        finally:
            state.update(before)
            self.counted = True
