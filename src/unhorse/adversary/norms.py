"""Norms, steps and projections, each taken for one example at a time, in float32.

Vectors are (examples, tokens, width), `mask` is (examples, tokens) and a `size` is (examples, 1, 1).
"""

from typing import Literal

import torch
from torch import Tensor

# "l2" bounds an example's whole length. The others bound each coordinate: "sign" moves all of them that far,
# and "max" moves each token's largest that far and keeps the token's direction.
Norm = Literal["l2", "sign", "max"]


def scale(embeddings: Tensor, mask: Tensor, norm: Norm) -> Tensor:
    """Return what a strength is a share of: the real tokens' L2 norm, or their root mean square."""
    size: Tensor = (embeddings.detach().float().norm(dim=2) * mask).norm(dim=1)
    if norm != "l2":
        size = size / (mask.sum(1).clamp_min(1) * embeddings.shape[2]).sqrt()
    return size[:, None, None]


def step(direction: Tensor, size: Tensor, mask: Tensor, norm: Norm) -> Tensor:
    """Return a step of that size along `direction`. It is zero on padding and where that is not finite."""
    # An LSTM's gradient lies token by token in memory, where each example's norm is slow to take.
    vectors = torch.mul(direction.float(), mask[:, :, None], out=mask.new_empty(direction.shape))
    vectors.nan_to_num_(0, 0, 0)
    if norm == "sign":
        return vectors.sign_().mul_(size)
    # A confident example's gradient underflows when squared, so bring its largest entry to 1 first.
    axes = (1, 2) if norm == "l2" else (2,)
    peak = torch.maximum(vectors.amax(axes, keepdim=True), -vectors.amin(axes, keepdim=True))
    vectors /= torch.where(peak > 0, peak, 1)
    return vectors.mul_(size if norm == "max" else size / _length(vectors).clamp_min(1))


def project(perturbation: Tensor, size: Tensor, norm: Norm) -> Tensor:
    """Return the nearest point within the radius."""
    if norm != "l2":
        return perturbation.clamp(-size, size)
    length = _length(perturbation)
    return perturbation * torch.where(length > size, size / length, 1)


def _length(vectors: Tensor) -> Tensor:
    length: Tensor = torch.linalg.vector_norm(vectors, dim=(1, 2), keepdim=True)
    return length
