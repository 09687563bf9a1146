"""A quicker lookup in the embedding matrix, for a network that the training loop owns.

PyTorch gives each pass a new gradient as large as the matrix. Here the passes add their rows to one.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from unhorse.models.networks import Network
from unhorse.text.batches import PAD

Rows = Callable[[Tensor], tuple[Tensor, Tensor, Callable[[], Tensor]]]
"""For some ids, gives a matrix to read, their places in it, and a way to get that matrix's gradient."""


def look_up_in(network: Network, rows: Rows | None = None) -> None:
    """Have the network read its embeddings from `rows`, which are by default its whole matrix."""
    matrix, time_major = network.embedding.weight, network.encoder.time_major

    def gradient() -> Tensor:
        if matrix.grad is None:
            matrix.grad = torch.zeros_like(matrix)
        return matrix.grad

    def forward(input: Tensor) -> Tensor:
        source, places, total = (matrix.detach(), input, gradient) if rows is None else rows(input)
        turned = time_major and input.ndim == 2
        found: Tensor = _Lookup.apply(matrix, source, places.T.contiguous() if turned else places, total)  # type: ignore[no-untyped-call]
        return found.transpose(0, 1) if turned else found

    network.embedding.forward = forward  # type: ignore[method-assign]


class _Lookup(torch.autograd.Function):
    """Autograd gets no gradient from it. It takes the network's `matrix` only to be called back."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, source: Tensor, places: Tensor, total: Any) -> Tensor:
        ctx.places, ctx.total = places.flatten(), total
        return torch.embedding(source, places)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, ...]:
        ctx.total().index_add_(0, ctx.places, gradient.flatten(0, -2))[PAD] = 0
        return None, None, None, None
