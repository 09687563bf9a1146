"""The words near perturbed embeddings.

The embedding `matrix` is (words, width). `vectors` and their perturbations, `deltas`, are (tokens, width).
"""

from collections.abc import Iterator

import torch
from torch import Tensor

_TOKENS_AT_ONCE = 128
_SAME_PLACE = 1e-3  # Two vectors closer than this share of a typical length have no direction between them.
_APART = 1e-2  # This is the same share for distances that are rounded to single precision.
_EXACTLY = "donot_use_mm_for_euclid_dist"


def nearest(matrix: Tensor, vectors: Tensor, deltas: Tensor) -> Tensor:
    """Return the row nearest to each perturbed vector, or -1 if the unperturbed vector is as near."""
    nearest_rows = []
    for start, delta in _in_blocks(vectors, deltas):
        rows = torch.cdist(start + delta, matrix).argmin(1)
        # Distances are measured again without cdist's rounding, so that a word never beats its own vector.
        moved = (delta - (matrix[rows] - start)).norm(dim=1) < delta.norm(dim=1)
        nearest_rows.append(torch.where(moved, rows, -1))
    return torch.cat(nearest_rows)


def towards(matrix: Tensor, vectors: Tensor, deltas: Tensor) -> tuple[Tensor, Tensor]:
    """Return the row that each delta points at best from its vector, and that cosine, or else -1 and 0."""
    rows, cosines = [], []
    for start, delta in _in_blocks(vectors, _unit(deltas)):
        best = (_along(matrix, start, delta) * _inverse_distances(start, matrix)).max(1)
        rows.append(torch.where(best.values > 0, best.indices, -1))
        cosines.append(best.values.clamp(0, 1))
    return torch.cat(rows), torch.cat(cosines)


def reach(matrix: Tensor, vectors: Tensor, deltas: Tensor, barred: list[list[int]]) -> Tensor:
    """Return how many times as long each delta must be for a row that is not `barred` to be nearest."""
    factors = []
    each_barred = iter(barred)
    for start, delta in _in_blocks(vectors, deltas):
        along = _along(matrix, start, delta)
        distances = torch.cdist(start, matrix)
        usable = (along > 0) & (distances > _APART * matrix.norm(dim=1).mean())
        needed = torch.where(usable, distances.square() / (2 * along), torch.inf)
        for line in needed:
            line[next(each_barred)] = torch.inf
        factors.append(needed.amin(1))
    return torch.cat(factors)


def closest(
    matrix: Tensor, vector: Tensor, delta: Tensor, barred: list[int], count: int
) -> tuple[Tensor, Tensor]:
    """Return the rows nearest to `vector + delta`, and their lead over `vector` in half squared distance."""
    distances = torch.cdist((vector + delta)[None], matrix, compute_mode=_EXACTLY)[0]
    gains = (delta.square().sum() - distances.square()) / 2
    gains[barred] = -torch.inf
    best = gains.topk(min(count, len(matrix) - len(barred)))
    return best.indices, best.values


def nearest_difference(matrix: Tensor, deltas: Tensor, block: int = 128) -> tuple[Tensor, Tensor]:
    """Return the (source, target) rows whose difference is most parallel to each delta, and that cosine.

    By distance, a small delta would only ever find the two closest words. The search holds `block` rows of
    scores against the whole matrix at once. A delta of zero gets (-1, -1) and 0.
    """
    projections = _unit(deltas) @ matrix.T
    pairs, cosines = torch.full((len(deltas), 2), -1), matrix.new_zeros(len(deltas))
    for first in range(0, len(matrix), block):
        # A pair's cosine only changes sign with its order, so the earlier rows need no second look.
        inverse = _inverse_distances(matrix[first : first + block], matrix[first:])
        for token, projection in enumerate(projections):
            scores = (projection[first:] - projection[first : first + block, None]).mul_(inverse).abs_()
            best = scores.amax(1).max(0)
            if best.values > cosines[token]:
                pair = first + torch.stack([best.indices, scores[best.indices].argmax()])
                pairs[token], cosines[token] = pair[projection[pair].argsort()], best.values
    return pairs, cosines.clamp(max=1)


def _in_blocks(vectors: Tensor, deltas: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    return zip(torch.split(vectors, _TOKENS_AT_ONCE), torch.split(deltas, _TOKENS_AT_ONCE), strict=True)


def _along(matrix: Tensor, vectors: Tensor, deltas: Tensor) -> Tensor:
    """Return the product of each delta with the step from its vector to each row."""
    return deltas @ matrix.T - (deltas * vectors).sum(1, keepdim=True)


def _unit(deltas: Tensor) -> Tensor:
    return torch.nn.functional.normalize(deltas.double(), eps=1e-100).to(deltas.dtype)


def _inverse_distances(vectors: Tensor, matrix: Tensor) -> Tensor:
    distances = torch.cdist(vectors.double(), matrix.double()).to(matrix.dtype)
    return torch.where(distances > _SAME_PLACE * matrix.norm(dim=1).mean(), 1 / distances, 0)
