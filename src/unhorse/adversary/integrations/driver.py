"""Runs the adversary's passes through a Hugging Face `Trainer`, and finds the real tokens of its batches.

How Trainer scales a loss for accumulation differs by version and by model. Every pass that trains therefore
goes through its own `training_step`, with `compute_loss` wrapped to see and to weigh the output.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from unhorse.adversary.passes.masks import Mask
from unhorse.adversary.passes.outputs import Output
from unhorse.errors import UnhorseError

_IDS, _MASK = "input_ids", "attention_mask"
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
        original = self.trainer.compute_loss
        was_patched = "compute_loss" in vars(self.trainer)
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
            if was_patched:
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


def mask_of(inputs: Mapping[str, Any], padding: int | None) -> Mask:
    """Return the batch's one mask or, if it is not so simple, a function from any ids to theirs."""
    towers = [
        (ids, inputs.get(key.replace(_IDS, _MASK)))
        for key, ids in inputs.items()
        if _IDS in key and not key.startswith("decoder_") and isinstance(ids, Tensor)
    ]
    if len(towers) < 2 and (mask := plain_mask(inputs)) is not None:
        return mask

    def mask_for(ids: Tensor) -> Tensor:
        for known, mask in towers:
            if isinstance(mask, Tensor) and mask.shape == ids.shape and torch.equal(known, ids):
                return mask
        # The loss has tokenized these itself, or has joined several columns.
        return torch.ones_like(ids) if padding is None else ids != padding

    return mask_for


def plain_mask(inputs: Mapping[str, Any]) -> Tensor | None:
    ids, mask = inputs.get(_IDS), inputs.get(_MASK)
    if isinstance(mask, Tensor) and (ids is None or mask.shape == ids.shape):
        return mask
    return torch.ones_like(ids) if isinstance(ids, Tensor) else None
