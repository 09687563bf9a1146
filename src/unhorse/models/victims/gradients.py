"""Answers a search's queries about the gradient of any network's margin."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import Goal
from unhorse.audit.searches.queries import Oracle, Query
from unhorse.audit.searches.victim import Margin
from unhorse.models.networks import embedding_gradient, padded_batches
from unhorse.models.victims.tokens import TokenSwaps
from unhorse.text.texts import Span
from unhorse.text.threats.space import Candidate

if TYPE_CHECKING:
    from unhorse.models.neural import NeuralClassifier


@dataclass(frozen=True)
class Gradients:
    """Sees any edit as a swap of its extent, which is its site with the words that this touches."""

    model: "NeuralClassifier"
    swaps: TokenSwaps | None

    def __call__(self, queries: Sequence[Query], margin_of: Margin) -> list[Floats]:
        network, answers = self.model.network, {}
        sequences, extents = zip(*(self._tokens(q.oracle, q.candidate) for q in queries), strict=True)
        for rows, ids in padded_batches(list(sequences), network):
            margins: list[float] = []
            terms = partial(_margin_terms, margin_of, [queries[row].oracle.goal for row in rows], margins)
            gradient = embedding_gradient(network, ids, terms)[1].cpu()
            for row, margin, by_token in zip(rows, margins, gradient, strict=True):
                oracle, (first, last) = queries[row].oracle, extents[row]
                norms = _sums(by_token.square().sum(1, keepdim=True), first, last)[:, 0].clamp(min=0).sqrt()
                by_swap = _sums(by_token, first, last).float()[oracle.space.sites[oracle.space.swaps]]
                slopes = torch.linalg.vecdot(by_swap, self._word_swaps(oracle)[1])
                answers[row] = np.concatenate([[margin], norms.numpy(), slopes.numpy()])
        return [answers[row] for row in range(len(queries))]

    def _tokens(self, oracle: Oracle, candidate: Candidate) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Return the candidate's ids, and where each extent's tokens start and end among them, (2, sites)."""
        if self.swaps and self.swaps.covers(oracle):
            first = np.array(oracle.space.tokens)
            return self.swaps.ids_after(oracle, candidate), np.stack([first, first + 1])
        edits, text = oracle.space.edits(candidate), oracle.space.render(candidate)
        growth = np.cumsum([0, *(len(new) - (end - start) for start, end, new in edits)])
        bounds = np.array(self._word_swaps(oracle)[0]).T
        bounds += growth[np.searchsorted([end for _, end, _ in edits], bounds, side="right")]
        words = self.model.tokenizer.locate(text, self.model.max_length)
        first, last = np.searchsorted([word.start for word in words], bounds)
        starts = np.array([*(word.tokens.start for word in words), 0])
        stops = np.array([0, *(word.tokens.stop for word in words)])
        return self.model.encode([text])[0], np.where(first < last, [starts[first], stops[last]], 0)

    @torch.no_grad()
    def _word_swaps(self, oracle: Oracle) -> tuple[list[Span], Tensor]:
        """Return each site's extent, and how each swap moves the mean embedding of the tokens in that."""
        if "word swaps" not in oracle.memo:
            space, network, tokenizer = oracle.space, self.model.network, self.model.tokenizer
            words = tokenizer.locate(space.text, self.model.max_length) if -1 in space.tokens else []
            starts, ends = [word.start for word in words], [word.end for word in words]
            extents, around = [], []
            for (start, end), token in zip(space.spans, space.tokens, strict=True):
                touched = words[bisect_left(ends, start) : bisect_right(starts, end)] if token < 0 else []
                first = min([start, *(word.start for word in touched)])
                last = max([end, *(word.end for word in touched)])
                extents.append((first, last))
                around.append((space.text[first:start], space.text[end:last]))
            moves = zip(space.spellings, space.sites.tolist(), strict=True)
            pieces = [ids or [0] for ids in tokenizer.pieces([new.join(around[site]) for new, site in moves])]
            flat = torch.tensor([index for ids in pieces for index in ids], device=network.device)
            counts = torch.tensor([len(ids) for ids in pieces])
            vectors = torch.segment_reduce(network.embedding(flat).float().cpu(), "mean", lengths=counts)
            shifts = vectors[space.swaps] - vectors[space.undoing(tuple(space.swaps))]
            oracle.memo["word swaps"] = extents, shifts
        swaps: tuple[list[Span], Tensor] = oracle.memo["word swaps"]
        return swaps


def _sums(rows: Tensor, first: NDArray[np.int64], last: NDArray[np.int64]) -> Tensor:
    """Sum the rows from each of `first` up to its `last`."""
    summed = torch.nn.functional.pad(rows.double().cumsum(0), (0, 0, 1, 0))
    return summed[last] - summed[first]


def _margin_terms(margin_of: Margin, goals: Sequence[Goal], margins: list[float], logits: Tensor) -> Tensor:
    """Weigh each text's logits by the gradient of its margin, and add that margin to `margins`."""
    found = list(map(margin_of, goals, logits.detach().cpu().double().numpy()))
    margins += [margin for margin, _ in found]
    return logits * logits.new_tensor(np.array([weights for _, weights in found]))
