"""Finds the real tokens of a trainer's batch, which may hold several texts a row or no ids at all."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from unhorse.adversary.passes.masks import Mask

_IDS, _MASK = "input_ids", "attention_mask"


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
