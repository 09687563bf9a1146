"""A built-in network as the victim. An edit of one token for one token is scored from ids, without text."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from unhorse.audit.searches.queries import Floats, Oracle, Query
from unhorse.audit.searches.victim import Route, Victim, by_query
from unhorse.models.detector import DetectorNetwork
from unhorse.models.hybrid.network import HybridNetwork
from unhorse.models.linear.nbsvm import NBSVM
from unhorse.models.networks import Network
from unhorse.models.neural import NeuralClassifier, logits_of
from unhorse.models.provable.exact import ExactNetwork
from unhorse.models.storage import Classifier
from unhorse.models.victims.linear import LinearVictim
from unhorse.models.victims.neural import NeuralVictim
from unhorse.stats.tasks.task import problem_of
from unhorse.text.batches import Sequences, pad, scoring_batches
from unhorse.text.threats.space import Candidate
from unhorse.text.tokenizer import UNKNOWN, Tokenizer, Word

_TOKENS_AT_ONCE = 8192
_NOT_YET = -2
_FEW_MOVES = 3  # With fewer, preparing a text for incremental scoring costs more than it saves.


class _Coded(NamedTuple):
    """The original text's ids, and each move's place and new id. The id is -1 if the move needs the text."""

    original: NDArray[np.int32]
    places: NDArray[np.int64]
    ids: NDArray[np.int64]


def characters_read(text: str, located: list[Word], max_length: int) -> int:
    read = [word for word in located[:max_length] if word.tokens.stop <= max_length]
    return len(text) if len(read) == len(located) else read[-1].end


class BuiltInVictim(NeuralVictim):
    is_quick = True
    texts_at_once = 128
    default_queries = 20_000

    def __init__(self, model: NeuralClassifier, network: Network, tokenizer: Tokenizer) -> None:
        super().__init__(model)
        self._network, self._tokenizer = network, tokenizer
        self._scorer = network.encoder.edit_scorer(network)
        self._ids: dict[str, int] = {}

    def locate(self, text: str, tokens: int) -> list[Word]:
        """Number the words as the model's own tokenizer does, since edits are scored by their places."""
        return self._tokenizer.locate(text, tokens)

    def reads(self, text: str, located: list[Word]) -> int:
        return characters_read(text, located, self._model.max_length)

    def answer(self, queries: Sequence[Query]) -> list[Floats]:
        """Tokenize a disguise only once it is asked about, since most never are."""
        waiting = [
            (ids, move, query.oracle.space.spellings[move])
            for query in queries
            if not query.oracle.space.from_table
            for ids in [self._coded(query.oracle).ids]
            for move in (*query.candidate, *query.moves.tolist())
            if ids.item(move) == _NOT_YET
        ]
        self._learn(spelling for _, _, spelling in waiting)
        for ids, move, spelling in waiting:
            ids[move] = self._ids[spelling]
        return super().answer(queries)

    def _route(self, query: Query) -> Route:
        ids, count = self._coded(query.oracle).ids, len(query.moves)
        needing_text = np.count_nonzero(ids[query.moves] < 0)
        if query.alone or needing_text == count or any(ids[move] < 0 for move in query.candidate):
            return super()._route(query)
        if needing_text:
            return self._split
        return self._from_ids if self._scorer is None or count < _FEW_MOVES else self._incrementally

    def _split(self, queries: Sequence[Query]) -> list[Floats]:
        """Answer the moves that need the text apart from those that do not."""
        masks = [self._coded(query.oracle).ids[query.moves] < 0 for query in queries]
        logits = np.empty((sum(map(len, masks)), self._network.classes))
        for side in (True, False):
            halves = [replace(q, moves=q.moves[mask == side]) for q, mask in zip(queries, masks, strict=True)]
            logits[np.concatenate(masks) == side] = np.concatenate(self.answer(halves))
        return by_query(logits, queries)

    def _from_ids(self, queries: Sequence[Query]) -> list[Floats]:
        sequences = [self._ids_after(q.oracle, (*q.candidate, move)) for q in queries for move in q.moves]
        logits = logits_of(self._network, sequences, self._scorer.unedited if self._scorer else None)
        return by_query(logits.double().numpy(), queries)

    def _incrementally(self, queries: Sequence[Query]) -> list[Floats]:
        assert self._scorer is not None
        sequences: Sequences = [self._ids_after(query.oracle, query.candidate) for query in queries]
        answers: dict[int, Floats] = {}
        for rows in scoring_batches(sequences, _TOKENS_AT_ONCE):
            batch, ids = [queries[row] for row in rows], pad(sequences, rows)
            texts = np.repeat(np.arange(len(batch)), [len(query.moves) for query in batch])
            places = np.concatenate([self._coded(query.oracle).places[query.moves] for query in batch])
            words = np.concatenate([self._coded(query.oracle).ids[query.moves] for query in batch])
            # Substitutes that the network does not know are all one word to it.
            shape = (*ids.shape, len(self._tokenizer.words))
            edits = np.ravel_multi_index((texts, places, words), shape)
            distinct, inverse = np.unique(edits, return_inverse=True)
            arrays = (ids, *np.unravel_index(distinct, shape))
            logits = self._scorer(*(torch.from_numpy(array).to(self._network.device) for array in arrays))
            answers.update(zip(rows, by_query(logits.cpu().double().numpy()[inverse], batch), strict=True))
        return [answers[row] for row in range(len(queries))]

    def _placed(self, oracle: Oracle, candidate: Candidate) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        if self._coded(oracle).ids.min() < 0:
            return super()._placed(oracle, candidate)
        first = np.array(oracle.space.tokens)
        return self._ids_after(oracle, candidate), np.stack([first, first + 1])

    def _ids_after(self, oracle: Oracle, moves: Sequence[int]) -> NDArray[np.int32]:
        original, places, ids = self._coded(oracle)
        edited = original.copy()
        for move in moves:
            edited[places[move]] = ids[move]
        return edited

    def _coded(self, oracle: Oracle) -> _Coded:
        if "coded" not in oracle.memo:
            space = oracle.space
            places = np.array(space.tokens)[space.sites]
            ids = np.where(places < 0, -1, _NOT_YET)
            if space.from_table:
                self._learn(space.spellings)
                ids = np.where(places < 0, -1, [self._ids[word] for word in space.spellings])
            if places.min() >= 0 or not space.from_table:
                ids[space.blanks] = np.where(places[space.blanks] < 0, -1, UNKNOWN)
            # The routes round differently and searches break ties on that. So that a seed keeps its
            # results, one phrase among word swaps sends all of them through the text.
            if space.from_table and places.min() >= 0 > ids.min():
                ids[:] = -1
            oracle.memo["coded"] = _Coded(self._model.encode([space.text])[0], places, ids)
        coded: _Coded = oracle.memo["coded"]
        return coded

    def _learn(self, spellings: Iterable[str]) -> None:
        """Find the id of each string that is one token."""
        unseen = [word for word in set(spellings) if word not in self._ids]
        for word, pieces in zip(unseen, self._tokenizer.pieces(unseen), strict=True):
            # A string with no token, such as a deletion's, is encoded as one unknown word too.
            is_token = len(pieces) == 1 and (word.isalnum() or self._tokenizer.cut(word))
            self._ids[word] = pieces[0] if is_token else -1


class HybridVictim(NeuralVictim):
    """Its gradient sees neither the repair nor the linear part, so no search may rely on that alone."""

    is_quick = True
    texts_at_once = 128
    default_queries = 5000

    def __init__(self, model: NeuralClassifier) -> None:
        super().__init__(model)
        self.smooth = False


class ExactVictim(NeuralVictim):
    """It predicts from a table of whole numbers, so it is quick and has no gradient."""

    is_quick, has_gradient = True, False
    texts_at_once = 128
    default_queries = 5000

    def __init__(self, model: NeuralClassifier) -> None:
        super().__init__(model)
        self.smooth = False


def victim_for(model: Classifier) -> Victim:
    """Return the most capable victim that the model allows."""
    if isinstance(model, NBSVM):
        return LinearVictim(model)
    if not isinstance(model, NeuralClassifier):
        plain = Victim(model.probabilities)
        plain.problem, plain.is_foreign = problem_of(model), False
        return plain
    if isinstance(model.network, DetectorNetwork):
        victim, whole = NeuralVictim(model), victim_for(replace(model, network=model.network.network))
        victim.is_quick, victim.smooth, victim.texts_at_once = (
            whole.is_quick,
            whole.smooth,
            whole.texts_at_once,
        )
        return victim
    if isinstance(model.network, Network) and isinstance(model.tokenizer, Tokenizer):
        return BuiltInVictim(model, model.network, model.tokenizer)
    if isinstance(model.network, ExactNetwork):
        return ExactVictim(model)
    return HybridVictim(model) if isinstance(model.network, HybridNetwork) else NeuralVictim(model)
