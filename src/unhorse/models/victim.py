"""A network's quick answers to a search: cached texts, swaps of tokens, and gradients."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import Goal
from unhorse.audit.searches.queries import Oracle, Query
from unhorse.audit.searches.victim import Margin, ScoreEdits, Victim, Window, by_query, rendered, score_apart
from unhorse.models.hugging_face.screen import Screen
from unhorse.models.networks import EditScorer, embedding_gradient, logits_of, padded_batches
from unhorse.text.batches import Sequences, pad, scoring_batches
from unhorse.text.evasions.gaps import INVISIBLES
from unhorse.text.texts import Span
from unhorse.text.threats.padding import NEUTRAL
from unhorse.text.threats.space import Candidate
from unhorse.text.tokenizer import UNKNOWN, blank_tokenizer

if TYPE_CHECKING:
    from unhorse.models.neural import NeuralClassifier

_KEPT_LOGITS = 2**20
_KEPT_NORMS = 256
_TOKENS_AT_ONCE = 8192
_TRIALS = NEUTRAL[:6]
_FEW_MOVES = 3  # With fewer, preparing a text for incremental scoring costs more than it saves.
_NEEDS_TEXT = -1
_NOT_LOOKED_UP = -2


def neural_victim(model: "NeuralClassifier") -> Victim:
    """A network with an `edit_scorer` reads whole words, so its own tokenizer must number those."""
    network, tokenizer = model.network, model.tokenizer
    from_text = _EditedTexts(model)
    swaps = None
    word_tokenizer: Any = blank_tokenizer()
    if edit_scorer := getattr(network, "edit_scorer", None):
        word_tokenizer = tokenizer
        swaps = TokenSwaps(model, edit_scorer(), from_text)
    return Victim(
        model.probabilities,
        task=model.task,
        score_edits=swaps or from_text,
        gradients=None if network.traits.gradient is None else Gradients(model, swaps),
        immunities=partial(_immunities, model),
        window=Window(tokenizer, model.max_length),
        word_tokenizer=word_tokenizer,
        default_queries=network.traits.default_queries,
        is_quick=network.traits.is_quick,
        smooth=network.traits.gradient == "whole" and model.defence is None,
        can_screen=from_text.can_screen,
        device=network.device.type,
        is_foreign=False,
    )


def _immunities(model: "NeuralClassifier", target: int | None) -> list[str]:
    """Name the threats that cannot fool the model on any text.

    A threat that folding undoes on most texts is not among them. Case is one example: the Greek nu looks like
    an N as a capital and like a v as a small letter, so no folding of look-alikes can ignore its case.

    Deleting invisible characters proves nothing about a message that is written in them, which is smuggling.
    """
    harmless = getattr(model.network, "harmless", None)  # No added text can take a text into this class.
    proofs = {
        "invisible": model.tokenizer.deletes_first(INVISIBLES),
        **dict.fromkeys(("padding", "overflow", "suffix"), target is not None and harmless == target),
    }
    return [name for name, holds in proofs.items() if holds]


class _Remembered:
    """Scores each sequence of tokens once. A tokenizer makes the same of many disguises, or nothing."""

    def __init__(self, score: Screen, classes: int) -> None:
        self._score = score
        self._most = _KEPT_LOGITS // classes
        self._logits: dict[int, list[float]] = {}

    def __call__(self, batches: Iterable[Sequences]) -> Floats:
        if len(self._logits) > self._most:
            self._logits.clear()
        keys: list[int] = []
        for sequences in batches:
            hashes = [hash(ids.tobytes()) for ids in sequences]
            new = {key: ids for key, ids in zip(hashes, sequences, strict=True) if key not in self._logits}
            self._logits.update(
                zip(new, self._score(list(new.values())).tolist() if new else [], strict=True)
            )
            keys += hashes
        return np.array([self._logits[key] for key in keys])


class _EditedTexts:
    """Scores the text of each edit, on the network's screen if it has one and the query is rough."""

    def __init__(self, model: "NeuralClassifier") -> None:
        self._model = model
        self._exact = _Remembered(partial(logits_of, model.network), model.network.classes)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave behind what holds only in this process: the hashes, and the screen's sessions."""
        return _EditedTexts, (self._model,)

    def __call__(self, queries: Sequence[Query]) -> Floats:
        return score_apart(queries, [query.alone for query in queries], self._words_alone, self._whole_texts)

    def can_screen(self) -> bool:
        return self._rough is not None

    @cached_property
    def _rough(self) -> _Remembered | None:
        network, max_length = self._model.network, self._model.max_length
        offer = getattr(network, "screen", None)
        screen = offer and offer(self._model.tokenizer.encode(_TRIALS, max_length), max_length)
        return _Remembered(screen, network.classes) if screen else None

    def _whole_texts(self, queries: Sequence[Query]) -> Floats:
        return score_apart(queries, [query.rough for query in queries], self._roughly, self._exactly)

    def _exactly(self, queries: Sequence[Query]) -> Floats:
        return self._exact(map(self._model.encode, rendered(queries)))

    def _roughly(self, queries: Sequence[Query]) -> Floats:
        """Subtract the screen's error on the original, so that an edit of no token changes nothing."""
        if (rough := self._rough) is None:
            return self._exactly(queries)
        if new := [query.oracle for query in queries if "rough error" not in query.oracle.memo]:
            originals = [self._model.encode([oracle.space.text for oracle in new])]
            for oracle, error in zip(new, rough(originals) - self._exact(originals), strict=True):
                oracle.memo["rough error"] = error
        errors = [query.oracle.memo["rough error"] for query in queries]
        logits = rough(map(self._model.encode, rendered(queries)))
        return np.asarray(logits - np.repeat(errors, [len(query.moves) for query in queries], axis=0))

    def _words_alone(self, queries: Sequence[Query]) -> Floats:
        words = [query.oracle.space.spellings[move] for query in queries for move in query.moves.tolist()]
        return self._exact([self._model.tokenizer.encode(words, self._model.max_length)])


class _Swaps(NamedTuple):
    """The original text's ids, and each move's place among them and its new id."""

    original: NDArray[np.int32]
    places: NDArray[np.int64]
    ids: NDArray[np.int64]


class TokenSwaps:
    """Scores the edits of a network that reads words. A swap of one token for another needs no text."""

    def __init__(self, model: "NeuralClassifier", scorer: EditScorer | None, from_text: ScoreEdits) -> None:
        self._model = model
        self._tokenizer: Any = model.tokenizer
        self._scorer = scorer
        self._from_text = from_text
        self._ids: dict[str, int] = {}

    def __call__(self, queries: Sequence[Query]) -> Floats:
        self._look_up_moves(queries)
        return score_apart(queries, list(map(self._needs_text, queries)), self._from_text, self._from_swaps)

    def ids_after(self, oracle: Oracle, moves: Candidate) -> NDArray[np.int32]:
        original, places, ids = self._swaps(oracle)
        edited = original.copy()
        for move in moves:
            edited[places[move]] = ids[move]
        return edited

    def covers(self, oracle: Oracle) -> bool:
        """Say whether every move of the oracle's text is known to swap one token for another."""
        return bool(self._swaps(oracle).ids.min() >= 0)

    def _needs_text(self, query: Query) -> bool | NDArray[np.bool_]:
        ids = self._swaps(query.oracle).ids
        if query.alone or any(ids[move] < 0 for move in query.candidate):
            return True
        return ids[query.moves] < 0

    def _from_swaps(self, queries: Sequence[Query]) -> Floats:
        are_many = [self._scorer is not None and len(query.moves) >= _FEW_MOVES for query in queries]
        return score_apart(queries, are_many, self._incrementally, self._from_ids)

    def _from_ids(self, queries: Sequence[Query]) -> Floats:
        sequences = [self.ids_after(q.oracle, (*q.candidate, move)) for q in queries for move in q.moves]
        forward = self._scorer.unedited if self._scorer else None
        return logits_of(self._model.network, sequences, forward).double().numpy()

    def _incrementally(self, queries: Sequence[Query]) -> Floats:
        assert self._scorer is not None
        sequences = [self.ids_after(query.oracle, query.candidate) for query in queries]
        device = self._model.network.device
        answers: dict[int, Floats] = {}
        for rows in scoring_batches(sequences, _TOKENS_AT_ONCE):
            batch, ids = [queries[row] for row in rows], pad(sequences, rows)
            texts = np.repeat(np.arange(len(batch)), [len(query.moves) for query in batch])
            places = np.concatenate([self._swaps(query.oracle).places[query.moves] for query in batch])
            words = np.concatenate([self._swaps(query.oracle).ids[query.moves] for query in batch])
            # Substitutes that the network does not know are all one word to it.
            shape = (*ids.shape, len(self._tokenizer.words))
            edits = np.ravel_multi_index((texts, places, words), shape)
            distinct, inverse = np.unique(edits, return_inverse=True)
            arrays = (ids, *np.unravel_index(distinct, shape))
            logits = self._scorer(*(torch.from_numpy(array).to(device) for array in arrays))
            answers.update(zip(rows, by_query(logits.cpu().double().numpy()[inverse], batch), strict=True))
        return np.concatenate([answers[row] for row in range(len(queries))])

    def _swaps(self, oracle: Oracle) -> _Swaps:
        if "token swaps" not in oracle.memo:
            space = oracle.space
            places = np.array(space.tokens)[space.sites]
            ids = np.array(self._ids_of(space.spellings)) if space.from_table else _NOT_LOOKED_UP
            ids = np.where(places < 0, _NEEDS_TEXT, ids)
            # A blank makes its word unknown. But beside blanks that delete phrases, it deletes too.
            if places.min() >= 0 or not space.from_table:
                ids[space.blanks] = np.where(places[space.blanks] < 0, _NEEDS_TEXT, UNKNOWN)
            oracle.memo["token swaps"] = _Swaps(self._model.encode([space.text])[0], places, ids)
        swaps: _Swaps = oracle.memo["token swaps"]
        return swaps

    def _look_up_moves(self, queries: Sequence[Query]) -> None:
        """Tokenize a disguise only once it is asked about, since most never are."""
        waiting = []
        for query in queries:
            space = query.oracle.space
            if not space.from_table:
                ids = self._swaps(query.oracle).ids
                moves = (*query.candidate, *query.moves.tolist())
                waiting += [(ids, at, space.spellings[at]) for at in moves if ids.item(at) == _NOT_LOOKED_UP]
        found = self._ids_of([spelling for _, _, spelling in waiting])
        for (ids, move, _), new in zip(waiting, found, strict=True):
            ids[move] = new

    def _ids_of(self, spellings: Sequence[str]) -> list[int]:
        """Return the id of each string that is one token."""
        unseen = [word for word in set(spellings) if word not in self._ids]
        for word, pieces in zip(unseen, self._tokenizer.pieces(unseen), strict=True):
            # A string with no token, such as a deletion's, is encoded as one unknown word too.
            is_token = len(pieces) == 1 and (word.isalnum() or self._tokenizer.cut(word))
            self._ids[word] = pieces[0] if is_token else _NEEDS_TEXT
        return [self._ids[word] for word in spellings]


@dataclass(frozen=True)
class Gradients:
    """Answers queries about the gradient. It sees an edit as a swap of its extent: the words it touches."""

    model: "NeuralClassifier"
    swaps: TokenSwaps | None
    _squares: dict[tuple[bytes, Goal], tuple[float, Tensor]] = field(default_factory=dict)
    """Each recent text's margin and its tokens' squared norms, which every threat asks about."""

    def __call__(self, queries: Sequence[Query], margin_of: Margin) -> list[Floats]:
        network = self.model.network
        if len(self._squares) > _KEPT_NORMS:
            self._squares.clear()
        sequences, extents = zip(*(self._tokens(q.oracle, q.candidate) for q in queries), strict=True)
        keys = [(ids.tobytes(), query.oracle.goal) for ids, query in zip(sequences, queries, strict=True)]
        new = np.flatnonzero(
            [not q.rough or key not in self._squares for q, key in zip(queries, keys, strict=True)]
        )
        slopes = [np.zeros(0)] * len(queries)
        for places, ids in padded_batches([sequences[row] for row in new], network):
            margins: list[float] = []
            terms = partial(_margin_terms, margin_of, [keys[row][1] for row in new[places]], margins)
            gradient = embedding_gradient(network, ids, terms)[1].cpu()
            for row, margin, by_token in zip(new[places], margins, gradient, strict=True):
                self._squares[keys[row]] = margin, by_token.square().sum(1, keepdim=True)
                if not queries[row].rough:
                    oracle = queries[row].oracle
                    by_swap = _sums(by_token, *extents[row]).float()[oracle.space.sites[oracle.space.swaps]]
                    slopes[row] = torch.linalg.vecdot(by_swap, self._shifts(oracle)).numpy()
        answers = []
        for key, (first, last), own in zip(keys, extents, slopes, strict=True):
            margin, squares = self._squares[key]
            norms = _sums(squares, first, last)[:, 0].clamp(min=0).sqrt()
            answers.append(np.concatenate([[margin], norms.numpy(), own]))
        return answers

    def _tokens(self, oracle: Oracle, candidate: Candidate) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Return the candidate's ids, and where each extent's tokens start and end among them, (2, sites)."""
        if self.swaps and self.swaps.covers(oracle):
            first = np.array(oracle.space.tokens)
            return self.swaps.ids_after(oracle, candidate), np.stack([first, first + 1])
        edits, text = oracle.space.edits(candidate), oracle.space.render(candidate)
        growth = np.cumsum([0, *(len(new) - (end - start) for start, end, new in edits)])
        bounds = np.array(self._extents(oracle)).T
        bounds += growth[np.searchsorted([end for _, end, _ in edits], bounds, side="right")]
        words = self.model.tokenizer.locate(text, self.model.max_length)
        first, last = np.searchsorted([word.start for word in words], bounds)
        starts = np.array([*(word.tokens.start for word in words), 0])
        stops = np.array([0, *(word.tokens.stop for word in words)])
        return self.model.encode([text])[0], np.where(first < last, [starts[first], stops[last]], 0)

    def _extents(self, oracle: Oracle) -> list[Span]:
        if "extents" not in oracle.memo:
            space = oracle.space
            words = (
                self.model.tokenizer.locate(space.text, self.model.max_length) if -1 in space.tokens else []
            )
            starts, ends = [word.start for word in words], [word.end for word in words]
            oracle.memo["extents"] = []
            for (start, end), token in zip(space.spans, space.tokens, strict=True):
                touched = words[bisect_left(ends, start) : bisect_right(starts, end)] if token < 0 else []
                first = min([start, *(word.start for word in touched)])
                oracle.memo["extents"].append((first, max([end, *(word.end for word in touched)])))
        extents: list[Span] = oracle.memo["extents"]
        return extents

    @torch.no_grad()
    def _shifts(self, oracle: Oracle) -> Tensor:
        """Return how each swap moves the mean embedding of the tokens in its site's extent."""
        if "shifts" not in oracle.memo:
            space, network, tokenizer = oracle.space, self.model.network, self.model.tokenizer
            around = [
                (space.text[first:start], space.text[end:last])
                for (start, end), (first, last) in zip(space.spans, self._extents(oracle), strict=True)
            ]
            moves = zip(space.spellings, space.sites.tolist(), strict=True)
            pieces = [ids or [0] for ids in tokenizer.pieces([new.join(around[site]) for new, site in moves])]
            flat = torch.tensor([index for ids in pieces for index in ids], device=network.device)
            counts = torch.tensor([len(ids) for ids in pieces])
            vectors = torch.segment_reduce(network.embedding(flat).float().cpu(), "mean", lengths=counts)
            oracle.memo["shifts"] = vectors[space.swaps] - vectors[space.undoing(tuple(space.swaps))]
        shifts: Tensor = oracle.memo["shifts"]
        return shifts


def _sums(rows: Tensor, first: NDArray[np.int64], last: NDArray[np.int64]) -> Tensor:
    """Sum the rows from each of `first` up to its `last`."""
    summed = torch.nn.functional.pad(rows.double().cumsum(0), (0, 0, 1, 0))
    return summed[last] - summed[first]


def _margin_terms(margin_of: Margin, goals: Sequence[Goal], margins: list[float], logits: Tensor) -> Tensor:
    """Weigh each text's logits by the gradient of its margin, and add that margin to `margins`."""
    found = list(map(margin_of, goals, logits.detach().cpu().double().numpy()))
    margins += [margin for margin, _ in found]
    return logits * logits.new_tensor(np.array([weights for _, weights in found]))
