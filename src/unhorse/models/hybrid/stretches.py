"""Pooling that padding cannot dilute: a text is as harmful as its most harmful stretch of words.

A long harmless text has many stretches, and so more chances of a false alarm. So a stretch's odds of harm are
divided by a power of the number of such stretches that the text has room for. How steeply false alarms rise
with length differs between data sets, so the power for long texts is set on harmless dev rows.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import StrictInt
from pydantic.dataclasses import dataclass
from torch import Tensor
from torch.nn.functional import pad

from unhorse.models.storage import SIZES, Size
from unhorse.text.batches import Encoded, harmless_rows

POWER = 1.15
"""This is the power within a text of usual length, and beyond it until dev rows say otherwise."""
_POWERS = np.linspace(0.7, 1.4, 15)  # A few false alarms decide, so it may not stray far.
_DOUBLINGS = 3  # A stretch is the whole text, or 2, 4 or 8 blocks of words.
_SMALLEST_BLOCK = 3
_USUAL_SHARE = 0.9
_RATES = 0.01, 0.2
_MORE_ALARMS = 1.3  # Padded harmless texts may raise this many times the false alarms of plain ones.
_ABSENT = 1e30


@dataclass(frozen=True, config=SIZES)
class Stretches:
    target: StrictInt
    """The harmless class."""
    block: Size
    """The number of words in a block."""
    usual: Size
    """A whole text of up to this many words has no discount."""
    exclusive: bool = True
    """Otherwise a text may have several labels, and each harmful one has its own most harmful stretch."""

    def __post_init__(self) -> None:
        if self.usual < 2**_DOUBLINGS * self.block:
            raise ValueError(f"a usual text of {self.usual} words is shorter than a stretch")

    @classmethod
    def for_rows(cls, train: Encoded, target: int) -> "Stretches":
        """Make the longest stretch about as long as a harmful text, which the model learns to score."""
        lengths = np.array([len(ids) for ids in train.sequences])
        is_harmful = ~harmless_rows(train.labels, target)
        typical = np.median(lengths[is_harmful] if is_harmful.any() else lengths)
        block = max(_SMALLEST_BLOCK, round(typical / 2**_DOUBLINGS))
        usual = max(2**_DOUBLINGS * block, round(np.quantile(lengths, _USUAL_SHARE)))
        return cls(target, block, usual, exclusive=train.labels.ndim == 1)

    def _blocks(self, values: Tensor, filler: float = 0) -> Tensor:
        """Cut (texts, words, width) into (texts, blocks, block, width)."""
        count = (values.shape[1] + self.block - 1) // self.block
        filled = pad(values, (0, 0, 0, self.block), value=filler)[:, : count * self.block]
        return filled.reshape(values.shape[0], -1, self.block, values.shape[2])

    def sums(self, values: Tensor, whole: Tensor) -> Tensor:
        """Return each stretch's sum of `values`, which has a row for each word."""
        found = [self._blocks(values).sum(2)]
        for doubling in range(_DOUBLINGS):
            found.append(found[-1] + _shifted(found[-1], 2**doubling))
        return torch.cat([whole[:, None], *found[1:]], 1)

    def maxima(self, values: Tensor, whole: Tensor) -> Tensor:
        """Return each stretch's maximum of `values`, which has a row for each word."""
        found = [self._blocks(values, -_ABSENT).amax(2)]
        for doubling in range(_DOUBLINGS):
            found.append(torch.maximum(found[-1], _shifted(found[-1], 2**doubling, -_ABSENT)))
        return torch.cat([whole[:, None], *found[1:]], 1)

    def worst(self, logits: Tensor, mask: Tensor, power: Tensor) -> Tensor:
        """Return the discounted logits of each text's most harmful stretch. `mask` is 1 on its words."""
        real = mask[:, :, None]
        words = self.sums(real, real.sum(1))
        within = words.clamp(1, self.usual).log()
        beyond = (words[:, :1] / self.usual).clamp(min=1).log()
        is_target = torch.arange(logits.shape[2], device=logits.device) == self.target
        discount = POWER * (within[:, :1] - within) + power * beyond
        # A stretch ends in a block with a word, or the batch's width would decide which there are.
        exists = real[:, :: self.block, 0]
        absence = (torch.cat([exists[:, :1], *[exists] * _DOUBLINGS], 1) - 1) * _ABSENT
        if not self.exclusive:
            return torch.where(is_target, logits[:, 0], (logits - discount + absence[:, :, None]).amax(1))
        logits = logits + discount * is_target
        harm = self.harm(logits) + absence
        return logits.gather(1, harm.argmax(1)[:, None, None].expand(-1, 1, logits.shape[2]))[:, 0]

    def harm(self, logits: Tensor) -> Tensor:
        return harm_in(logits, self.target, exclusive=self.exclusive)


def harm_in(logits: Tensor, target: int, *, exclusive: bool) -> Tensor:
    """Return the logarithm of the odds against the harmless class, or for the likeliest harmful label."""
    harmful = logits.masked_fill(torch.arange(logits.shape[-1], device=logits.device) == target, -_ABSENT)
    return harmful.logsumexp(-1) - logits[..., target] if exclusive else harmful.amax(-1)


def least_power(plain: NDArray[np.floating], padded: NDArray[np.floating]) -> float:
    """Return the least power at which padding adds few false alarms.

    Each array has two rows: the harm of harmless texts at the power 0, and at the power 1. False alarms are
    counted at the rate that the model raises when it takes the likeliest class.
    """
    rate = np.clip((plain[1] > 0).mean(), *_RATES)
    for power in _POWERS:
        alone, among = (harm[0] + power * (harm[1] - harm[0]) for harm in (plain, padded))
        if (among > np.quantile(alone, 1 - rate)).mean() <= _MORE_ALARMS * rate:
            break
    return float(power)


def _shifted(values: Tensor, places: int, filler: float = 0) -> Tensor:
    return pad(values, (0, 0, places, 0), value=filler)[:, :-places]
