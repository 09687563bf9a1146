"""The part of a gradient that lies along the lines from each token to its nearest words."""

from collections.abc import Collection

import torch
from torch import Tensor

from unhorse.adversary.batch import Batch
from unhorse.errors import UnhorseError

_WORDS_AT_ONCE = 512


def towards_neighbours(gradient: Tensor, batch: Batch, count: int, exclude: Collection[int]) -> Tensor:
    matrix = getattr(batch.module, "weight", None)
    if batch.ids is None or not isinstance(matrix, Tensor) or matrix.shape[1:] != gradient.shape[2:]:
        raise UnhorseError("IAdvT needs an embedding matrix. Pass the model's nn.Embedding as embedding=.")
    matrix = matrix.detach()
    barred = [row for row in (*exclude, getattr(batch.module, "padding_idx", None)) if row is not None]
    words, inverse = torch.unique(batch.ids, return_inverse=True)
    gradient, vectors = gradient.float(), matrix[words].float()
    combined = torch.zeros_like(gradient)
    for rows in _nearest(matrix, words, count, barred).T:
        lines = torch.nn.functional.normalize(matrix[rows].float() - vectors, dim=1)[inverse]
        combined.addcmul_(lines, torch.linalg.vecdot(lines, gradient)[:, :, None])
    return combined


def _nearest(matrix: Tensor, words: Tensor, count: int, barred: list[int]) -> Tensor:
    """Return each word's `count` nearest rows. If too few exist, the word fills in and so adds nothing."""
    squares = torch.linalg.vector_norm(matrix, dim=1).square()
    squares[[row for row in barred if row < len(matrix)]] = torch.inf
    neighbours = []
    for block in torch.split(words, _WORDS_AT_ONCE):
        distances = torch.addmm(squares, matrix[block], matrix.T, alpha=-2)
        distances.scatter_(1, block[:, None], torch.inf)
        best = distances.topk(min(count, len(matrix)), largest=False, sorted=False)
        neighbours.append(torch.where(best.values.isfinite(), best.indices, block[:, None]))
    return torch.cat(neighbours)
