"""What the hybrid and the provable networks share, in operators that ONNX has."""

import math
from itertools import count

import torch
from torch import Tensor
from torch.nn.functional import pad


def before(values: Tensor, places: int = 1) -> Tensor:
    """Return what stands that many places to the left of each place, or zero."""
    return pad(values, (places, 0))[:, :-places]


def real_or_first(ids: Tensor) -> Tensor:
    """Mark the places that are not padding, and each text's first, so that no text has nothing to pool."""
    return (ids != 0) | (torch.arange(ids.shape[1], device=ids.device) == 0)


def prime_from(number: int) -> int:
    """Return the least odd prime from that number on, as the size of a table of sums of multiples."""
    odd_numbers = count(number | 1, 2)
    return next(
        odd for odd in odd_numbers if all(odd % factor for factor in range(3, math.isqrt(odd) + 1, 2))
    )
