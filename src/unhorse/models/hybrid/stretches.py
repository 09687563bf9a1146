"""Pooling that padding cannot dilute: a text is as harmful as its most harmful stretch of words.

A long harmless text has many stretches, and so more chances of a false alarm. So a stretch's odds of harm are
lowered by the number of such stretches that the text has room for.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from unhorse.data.batches import Encoded

_BLOCKS = 4  # A text is cut into blocks. A stretch is this many, or half as many, or the whole text.
_HALVES = (1, 2)
_SHORT = 1.15
_SMALLEST_BLOCK = 3
_USUAL_SHARE = 0.9
_DISCOUNT = 1.15  # The odds of harm are divided by the number of stretches to this power.
_ABSENT = 1e30


@dataclass(frozen=True)
class Stretches:
    target: int
    """The harmless class."""
    block: int
    """The number of words in a block."""
    usual: int
    """A whole text of up to this many words has no discount."""

    @classmethod
    def suiting(cls, train: Encoded, target: int) -> "Stretches":
        """Make a stretch about as long as a harmful text, since those are what the model learns to score."""
        lengths, is_harmful = np.array([len(ids) for ids in train.sequences]), train.labels != target
        typical = np.median(lengths[is_harmful] if is_harmful.any() else lengths)
        block = max(_SMALLEST_BLOCK, round(typical / _BLOCKS))
        return cls(target, block, max(_BLOCKS * block, round(np.quantile(lengths, _USUAL_SHARE))))

    def _blocks(self, values: Tensor, filler: float = 0) -> Tensor:
        """Cut (texts, words, width) into (texts, blocks, block, width)."""
        count = (values.shape[1] + self.block - 1) // self.block
        filled = pad(values, (0, 0, 0, self.block), value=filler)[:, : count * self.block]
        return filled.reshape(values.shape[0], -1, self.block, values.shape[2])

    def sums(self, values: Tensor) -> Tensor:
        """Return each stretch's sum of `values`, which has a row for each word."""
        found = [single := self._blocks(values).sum(2)]
        for blocks in _HALVES:
            found.append(found[-1] + _shifted(found[-1], blocks))
        return torch.cat([single.sum(1, keepdim=True), *found[1:]], 1)

    def maxima(self, values: Tensor, whole: Tensor) -> Tensor:
        """Return each stretch's maximum of `values`, which has a row for each word."""
        found = [self._blocks(values, -_ABSENT).amax(2)]
        for blocks in _HALVES:
            found.append(torch.maximum(found[-1], _shifted(found[-1], blocks, -_ABSENT)))
        return torch.cat([whole[:, None], *found[1:]], 1)

    def worst(self, logits: Tensor, mask: Tensor) -> Tensor:
        """Return the discounted logits of each text's most harmful stretch. `mask` marks its words."""
        real = mask[:, :, None].to(logits.dtype)
        words = self.sums(real)
        is_target = torch.arange(logits.shape[2], device=logits.device) == self.target
        logits = logits + (_DISCOUNT * (words[:, :1] / self.usual).clamp(min=1).log() + _SHORT * (words[:, :1].clamp(1, self.usual) / words.clamp(1, self.usual)).log()) * is_target
        harm = logits.masked_fill(is_target, -_ABSENT).logsumexp(2) - logits[:, :, self.target]
        # A stretch ends in a block with a word, or the batch's width would decide which there are.
        exists = real[:, :: self.block, 0]
        harm = harm + (torch.cat([exists[:, :1], *[exists] * len(_HALVES)], 1) - 1) * _ABSENT
        return logits.gather(1, harm.argmax(1)[:, None, None].expand(-1, 1, logits.shape[2]))[:, 0]


def _shifted(values: Tensor, places: int, filler: float = 0) -> Tensor:
    return pad(values, (0, 0, places, 0), value=filler)[:, :-places]
