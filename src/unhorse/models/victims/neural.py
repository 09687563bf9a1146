"""A network of any kind as the model under attack."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unhorse.audit.searches.queries import Floats, Goal, Oracle, Query
from unhorse.audit.searches.victim import (
    Route,
    Victim,
    by_query,
    rendered,
)
from unhorse.models.neural import NeuralClassifier, embedding_gradient, logits_of, padded_batches
from unhorse.models.victims.immunity import immunities
from unhorse.text.batches import Sequences
from unhorse.text.synonyms.transformations import Span
from unhorse.text.threats.space import Candidate
from unhorse.text.tokenizer import Word

_REMEMBERED = 2**20  # This many logits are kept.


class NeuralVictim(Victim):
    """Wraps a network of any kind, and also gives gradients."""

    has_gradient = True
    is_foreign = False
    default_queries = 2000

    def __init__(self, model: NeuralClassifier) -> None:
        super().__init__(model.probabilities)
        self._model, self.smooth, self.problem = model, model.defence is None, model.problem
        self._scored: dict[int, list[float]] = {}

    def immunities(self, target: int | None) -> list[str]:
        return immunities(self._model, target)

    def head(self, text: str, tokens: int) -> str:
        return self._model.tokenizer.head(text, tokens + self._model.max_length)

    def reads(self, text: str, located: list[Word]) -> int:
        model = self._model
        if not model.tokenizer.longer_than([text], model.max_length):
            return len(text)
        return max((word.end for word in model.tokenizer.locate(text, model.max_length)), default=0)

    def _logits(self, texts: list[str]) -> Floats:
        return logits_of(self._model.network, self._model.encode(texts)).double().numpy()

    def _route(self, query: Query) -> Route:
        if query.alone:
            return self._words_alone
        is_disguise = len(query.moves) and not query.oracle.space.from_table
        return self._from_distinct_ids if is_disguise else super()._route(query)

    def _from_distinct_ids(self, queries: Sequence[Query]) -> list[Floats]:
        return self._remembered(map(self._model.encode, rendered(queries)), queries)

    def _words_alone(self, queries: Sequence[Query]) -> list[Floats]:
        words = [query.oracle.space.spellings[move] for query in queries for move in query.moves.tolist()]
        return self._remembered([self._model.tokenizer.encode(words, self._model.max_length)], queries)

    def _remembered(self, batches: Iterable[Sequences], queries: Sequence[Query]) -> list[Floats]:
        """Score each sequence of tokens once. A tokenizer makes the same of many disguises, or nothing."""
        if len(self._scored) * self._model.network.classes > _REMEMBERED:
            self._scored.clear()
        keys: list[int] = []
        for sequences in batches:
            hashes = [hash(ids.tobytes()) for ids in sequences]
            new = {key: ids for key, ids in zip(hashes, sequences, strict=True) if key not in self._scored}
            logits = logits_of(self._model.network, list(new.values())).tolist() if new else []
            self._scored.update(zip(new, logits, strict=True))
            keys += hashes
        return by_query(np.array([self._scored[key] for key in keys]), queries)

    def _gradients(self, queries: Sequence[Query]) -> list[Floats]:
        network, answers = self._model.network, {}
        sequences, tokens = zip(*(self._placed(q.oracle, q.candidate) for q in queries), strict=True)
        for rows, ids in padded_batches(list(sequences), network):
            margins: list[Floats] = []
            terms = partial(_margin_terms, [queries[row].oracle.goal for row in rows], margins)
            gradient = embedding_gradient(network, ids, terms)[1].cpu()
            for row, margin, by_token in zip(rows, margins, gradient, strict=True):
                oracle, (first, last) = queries[row].oracle, tokens[row]
                norms = _sums(by_token.square().sum(1, keepdim=True), first, last)[:, 0].clamp(min=0).sqrt()
                by_swap = _sums(by_token, first, last).float()[oracle.space.sites[oracle.space.swaps]]
                slopes = torch.linalg.vecdot(by_swap, self._as_word_swaps(oracle)[1])
                answers[row] = np.concatenate([margin, norms.numpy(), slopes.numpy()])
        return [answers[row] for row in range(len(queries))]

    def _placed(self, oracle: Oracle, candidate: Candidate) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Return the candidate's ids, and where each extent's tokens start and end among them, (2, sites)."""
        model, edits, text = self._model, oracle.space.edits(candidate), oracle.space.render(candidate)
        growth = np.cumsum([0, *(len(new) - (end - start) for start, end, new in edits)])
        bounds = np.array(self._as_word_swaps(oracle)[0]).T
        bounds += growth[np.searchsorted([end for _, end, _ in edits], bounds, side="right")]
        words = model.tokenizer.locate(text, model.max_length)
        first, last = np.searchsorted([word.start for word in words], bounds)
        starts = np.array([*(word.tokens.start for word in words), 0])
        stops = np.array([0, *(word.tokens.stop for word in words)])
        return model.encode([text])[0], np.where(first < last, [starts[first], stops[last]], 0)

    @torch.no_grad()
    def _as_word_swaps(self, oracle: Oracle) -> tuple[list[Span], Tensor]:
        """Return each site's extent, and how each swap moves the mean embedding of the tokens in that.

        An extent is the site with the words that it touches, so the gradient sees any edit as their swap.
        """
        if "word swaps" not in oracle.memo:
            space, network, tokenizer = oracle.space, self._model.network, self._model.tokenizer
            words = tokenizer.locate(space.text, self._model.max_length) if -1 in space.tokens else []
            starts, ends = [word.start for word in words], [word.end for word in words]
            extents, around = [], []
            for (start, end), token in zip(space.spans, space.tokens, strict=True):
                touched = words[bisect_left(ends, start) : bisect_right(starts, end)] if token < 0 else []
                first, last = min([start, *(w.start for w in touched)]), max([end, *(w.end for w in touched)])
                extents.append((first, last))
                around.append((space.text[first:start], space.text[end:last]))
            moves = zip(space.spellings, space.sites.tolist(), strict=True)
            spellings = [new.join(around[site]) for new, site in moves]
            pieces = [ids or [0] for ids in tokenizer.pieces(spellings)]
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


def _margin_terms(goals: Sequence[Goal], margins: list[Floats], logits: Tensor) -> Tensor:
    """Weigh each text's logits so that they sum to its margin, and add that margin to `margins`."""
    lines = list(zip(goals, logits.detach().cpu().double().numpy(), strict=True))
    margins += [goal.margins(line[None]) for goal, line in lines]
    return logits * logits.new_tensor(np.array([goal.signs(line) for goal, line in lines]))
