"""The part of a gradient that lies along the lines from each token to its nearest words."""

from collections.abc import Collection

import torch
from torch import Tensor

from unhorse.adversary.batch import Batch
from unhorse.errors import UnhorseError

_WORDS_AT_ONCE = 512


def towards_neighbours(gradient: Tensor, batch: Batch, count: int, exclude: Collection[int]) -> Tensor:
    table = getattr(batch.module, "weight", None)
    if batch.ids is None or not isinstance(table, Tensor) or table.shape[1:] != gradient.shape[2:]:
        raise UnhorseError("IAdvT needs a table of words. Pass the model's nn.Embedding as embedding=.")
    table, padding = table.detach(), getattr(batch.module, "padding_idx", None)
    barred = [*exclude, *([] if padding is None else [padding])]
    words, places = torch.unique(batch.ids, return_inverse=True)
    gradient, own = gradient.float(), table[words].float()
    combined = torch.zeros_like(gradient)
    for rows in _nearest(table, words, count, barred).T:
        lines = torch.nn.functional.normalize(table[rows].float() - own, dim=1)[places]
        combined.addcmul_(lines, torch.linalg.vecdot(lines, gradient)[:, :, None])
    return combined


def _nearest(table: Tensor, words: Tensor, count: int, barred: list[int]) -> Tensor:
    """(words, count). Where a table has too few others, the word itself fills in, and so adds nothing."""
    squares = torch.linalg.vector_norm(table, dim=1).square()
    squares[[row for row in barred if row < len(table)]] = torch.inf
    found = []
    for block in torch.split(words, _WORDS_AT_ONCE):
        distances = torch.addmm(squares, table[block], table.T, alpha=-2)
        distances.scatter_(1, block[:, None], torch.inf)
        best = distances.topk(min(count, len(table)), largest=False, sorted=False)
        found.append(torch.where(best.values.isfinite(), best.indices, block[:, None]))
    return torch.cat(found)
