"""Scores the edits of a network that reads words. A swap of one token for another needs no text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.queries import Oracle, Query
from unhorse.audit.searches.victim import ScoreEdits, by_query, score_apart
from unhorse.models.networks import EditScorer, logits_of
from unhorse.text.batches import pad, scoring_batches
from unhorse.text.threats.space import Candidate
from unhorse.text.tokenizer import UNKNOWN, Tokenizer

if TYPE_CHECKING:
    from unhorse.models.neural import NeuralClassifier

_TOKENS_AT_ONCE = 8192
_FEW_MOVES = 3  # With fewer, preparing a text for incremental scoring costs more than it saves.
_NEEDS_TEXT = -1
_NOT_LOOKED_UP = -2


class _Swaps(NamedTuple):
    """The original text's ids, and each move's place among them and its new id."""

    original: NDArray[np.int32]
    places: NDArray[np.int64]
    ids: NDArray[np.int64]


class TokenSwaps:
    def __init__(
        self,
        model: "NeuralClassifier",
        tokenizer: Tokenizer,
        scorer: EditScorer | None,
        from_text: ScoreEdits,
    ) -> None:
        self._model = model
        self._tokenizer = tokenizer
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
        device, answers = self._model.network.device, dict[int, Floats]()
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
        waiting = [
            (ids, move, query.oracle.space.spellings[move])
            for query in queries
            if not query.oracle.space.from_table
            for ids in [self._swaps(query.oracle).ids]
            for move in (*query.candidate, *query.moves.tolist())
            if ids.item(move) == _NOT_LOOKED_UP
        ]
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
