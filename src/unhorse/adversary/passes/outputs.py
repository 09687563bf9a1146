"""The loss and logits that a closure returns, and the divergence between two predictions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from unhorse.errors import UnhorseError


@dataclass(frozen=True)
class Output:
    given_loss: Tensor | None
    given_logits: Tensor | None

    @classmethod
    def of(cls, returned: Any) -> "Output":
        if isinstance(returned, Tensor):
            returned = (returned,)
        if isinstance(returned, tuple | list):
            # Hugging Face's tuples start with the logits when there are no labels.
            unlabelled = bool(returned) and isinstance(returned[0], Tensor) and returned[0].ndim > 1
            if unlabelled and any(isinstance(other, Tensor) and other.ndim == 0 for other in returned):
                raise UnhorseError("The closure must return the loss first, as in (loss, logits).")
            if unlabelled:
                loss, logits = None, returned[0]
            else:
                loss, logits = [*returned, None, None][:2]
        elif isinstance(returned, Mapping):
            loss, logits = returned.get("loss"), returned.get("logits")
        else:
            loss, logits = getattr(returned, "loss", None), getattr(returned, "logits", None)
        if loss is not None and not (isinstance(loss, Tensor) and loss.numel() == 1):
            raise UnhorseError(
                "The closure must return one loss for the batch. Take its mean. "
                "Without labels, return (None, logits)."
            )
        return cls(None if loss is None else loss.reshape(()), logits if isinstance(logits, Tensor) else None)

    @property
    def loss(self) -> Tensor:
        if self.given_loss is None:
            raise UnhorseError(
                "The closure must return one loss, a (loss, logits) pair or an object with .loss. A Hugging "
                "Face model gives a loss only when it is passed labels."
            )
        return self.given_loss

    @property
    def logits(self) -> Tensor:
        if self.given_logits is None:
            raise UnhorseError(
                "VAT and SMART compare predictions, so they need a (loss, logits) pair or an output with "
                ".logits. For a model without, such as one for question answering, choose another objective."
            )
        return self.given_logits

    def detached(self, *, keep_logits: bool) -> "Output":
        loss = None if self.given_loss is None else self.given_loss.detach()
        return Output(loss, self.logits.detach() if keep_logits else None)


def divergence(
    clean: Tensor, perturbed: Tensor, mask: Tensor | None, *, symmetric: bool, classes: bool
) -> Tensor:
    """Return the mean over predictions of KL(clean ‖ perturbed), plus the reverse if `symmetric`.

    Outputs that are not scores of exclusive `classes` get their squared difference instead. `mask` picks the
    predictions that count.
    """
    if mask is not None:
        if clean.shape[: mask.ndim] != mask.shape:
            raise UnhorseError(
                f"logits_mask has shape {tuple(mask.shape)}, but the logits {tuple(clean.shape)}."
            )
        clean, perturbed = clean[mask], perturbed[mask]
    dtype = torch.promote_types(clean.dtype, torch.float32)
    clean, perturbed = clean.to(dtype), perturbed.to(dtype)
    if not classes or clean.ndim == 1 or clean.shape[-1] == 1:
        return (clean - perturbed).square().sum() / max(1, clean.numel())
    # A class ruled out by a logit of minus infinity would give 0 * inf.
    lowest = torch.finfo(dtype).min / 4
    p, q = clean.clamp_min(lowest).log_softmax(-1), perturbed.clamp_min(lowest).log_softmax(-1)
    weights = p.exp() - q.exp() if symmetric else p.exp()
    return (weights * (p - q)).sum() / max(1, p[..., 0].numel())
