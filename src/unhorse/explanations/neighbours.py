"""Vectors as words. `table` is (words, width); `vectors` and `steps` are (tokens, width)."""

from collections.abc import Iterator

import torch
from torch import Tensor

_TOKENS_AT_ONCE = 128
_SAME_PLACE = 1e-3  # Two vectors closer than this share of a typical length have no direction between them.
_APART = 1e-2  # The same, beyond the rounding of single precision.
_EXACTLY = "donot_use_mm_for_euclid_dist"


def nearest(table: Tensor, vectors: Tensor, steps: Tensor) -> Tensor:
    """For each perturbed vector, the nearest row of the table, or -1 if its own start is as near."""
    found = []
    for start, step in _in_blocks(vectors, steps):
        rows = torch.cdist(start + step, table).argmin(1)
        # Measured again without cdist's rounding, so that a word never beats its own vector.
        moved = (step - (table[rows] - start)).norm(dim=1) < step.norm(dim=1)
        found.append(torch.where(moved, rows, -1))
    return torch.cat(found)


def towards(table: Tensor, vectors: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
    """For each step, the row that it points at best from its vector, and that cosine; -1 and 0 for none."""
    rows, cosines = [], []
    for start, step in _in_blocks(vectors, _unit(steps)):
        along = step @ table.T - (step * start).sum(1, keepdim=True)
        best = (along * _inverse_distances(start, table)).max(1)
        rows.append(torch.where(best.values > 0, best.indices, -1))
        cosines.append(best.values.clamp(0, 1))
    return torch.cat(rows), torch.cat(cosines)


def reach(table: Tensor, vectors: Tensor, steps: Tensor, barred: list[list[int]]) -> Tensor:
    """For each step, how many times as long it must be for a row that is not `barred` to be nearest."""
    found = []
    for first in range(0, len(vectors), _TOKENS_AT_ONCE):
        start, step = vectors[first : first + _TOKENS_AT_ONCE], steps[first : first + _TOKENS_AT_ONCE]
        along = step @ table.T - (step * start).sum(1, keepdim=True)
        distances = torch.cdist(start, table)
        usable = (along > 0) & (distances > _APART * table.norm(dim=1).mean())
        needed = torch.where(usable, distances.square() / (2 * along), torch.inf)
        for line, rows in zip(needed, barred[first:], strict=False):
            line[rows] = torch.inf
        found.append(needed.amin(1))
    return torch.cat(found)


def closest(
    table: Tensor, vector: Tensor, step: Tensor, barred: list[int], count: int
) -> tuple[Tensor, Tensor]:
    """The rows nearest to one perturbed vector, and their lead over its start in half squared distance."""
    gains = (
        step.square().sum() - torch.cdist((vector + step)[None], table, compute_mode=_EXACTLY)[0].square()
    ) / 2
    gains[barred] = -torch.inf
    best = gains.topk(min(count, len(table) - len(barred)))
    return best.indices, best.values


def nearest_difference(table: Tensor, steps: Tensor, block: int = 128) -> tuple[Tensor, Tensor]:
    """For each step, the (source, target) rows whose difference is most parallel to it, and that cosine.

    By cosine, since by distance a small step would only ever find the two closest words. Memory is
    `block` rows by the table's length. A step of zero gets (-1, -1) and 0.
    """
    heights = _unit(steps) @ table.T
    pairs, cosines = torch.full((len(steps), 2), -1), table.new_zeros(len(steps))
    for first in range(0, len(table), block):
        # A pair's cosine only changes sign with its order, so the earlier rows need no second look.
        inverse = _inverse_distances(table[first : first + block], table[first:])
        for token, height in enumerate(heights):
            scores = (height[first:] - height[first : first + block, None]).mul_(inverse).abs_()
            best = scores.amax(1).max(0)
            if best.values > cosines[token]:
                pair = first + torch.stack([best.indices, scores[best.indices].argmax()])
                pairs[token], cosines[token] = pair[height[pair].argsort()], best.values
    return pairs, cosines.clamp(max=1)


def _in_blocks(vectors: Tensor, steps: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    return zip(torch.split(vectors, _TOKENS_AT_ONCE), torch.split(steps, _TOKENS_AT_ONCE), strict=True)


def _unit(steps: Tensor) -> Tensor:
    return torch.nn.functional.normalize(steps.double(), eps=1e-100).to(steps.dtype)


def _inverse_distances(vectors: Tensor, table: Tensor) -> Tensor:
    distances = torch.cdist(vectors.double(), table.double()).to(table.dtype)
    return torch.where(distances > _SAME_PLACE * table.norm(dim=1).mean(), 1 / distances, 0)
