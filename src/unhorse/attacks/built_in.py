"""A built-in network as the victim: questions are answered from ids, and incrementally."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from unhorse.attacks.neural import NeuralVictim
from unhorse.attacks.queries import Floats, Oracle, Query
from unhorse.attacks.victims import Victim, by_question
from unhorse.data.batches import Sequences, pad, scoring_batches
from unhorse.data.tokenizer import UNKNOWN, Tokenizer, Word
from unhorse.models.networks import Network
from unhorse.models.neural import NeuralClassifier, logits_of
from unhorse.models.storage import Classifier
from unhorse.threats.space import State

_TOKENS_AT_ONCE = 8192
_FEW_MOVES = 3  # With fewer, preparing a text for incremental scoring costs more than it saves.


def characters_read(text: str, located: list[Word], max_length: int) -> int:
    read = [word for word in located[:max_length] if word.tokens.stop <= max_length]
    return len(text) if len(read) == len(located) else read[-1].end


class BuiltInVictim(NeuralVictim):
    is_quick = True
    texts_at_once = 128
    default_queries = 20_000

    def __init__(self, model: NeuralClassifier, network: Network, tokenizer: Tokenizer) -> None:
        super().__init__(model)
        self._network, self._tokenizer, self._edits = network, tokenizer, network.encoder.edit_scorer(network)
        self._ids = {"": UNKNOWN}

    def reads(self, text: str, located: list[Word]) -> int:
        return characters_read(text, located, self._model.max_length)

    def _score(self, questions: Sequence[Query]) -> list[Floats]:
        found: dict[int, Floats] = {}
        ways: dict[str, list[int]] = {"text": [], "plain": [], "incremental": []}
        for index, question in enumerate(questions):
            one_for_one = self._coded(question.asker)[2].min() >= 0
            ways[
                "text"
                if not one_for_one
                else "plain"
                if not self._edits or len(question.moves) < _FEW_MOVES
                else "incremental"
            ].append(index)
        for indices, score in zip(
            ways.values(), (super()._score, self._plainly, self._incrementally), strict=True
        ):
            if indices:
                found.update(zip(indices, score([questions[index] for index in indices]), strict=True))
        return [found[index] for index in range(len(questions))]

    def _plainly(self, questions: Sequence[Query]) -> list[Floats]:
        sequences = [self._ids_at(q.asker, (*q.state, move)) for q in questions for move in q.moves]
        logits = logits_of(self._network, sequences, self._edits.unedited if self._edits else None)
        return by_question(logits.double().numpy(), questions)

    def _incrementally(self, questions: Sequence[Query]) -> list[Floats]:
        assert self._edits is not None
        sequences: Sequences = [self._ids_at(question.asker, question.state) for question in questions]
        found: dict[int, Floats] = {}
        for rows in scoring_batches(sequences, _TOKENS_AT_ONCE):
            some = [questions[row] for row in rows]
            ids = pad(sequences, rows)
            text = np.repeat(np.arange(len(some)), [len(question.moves) for question in some])
            places, words = (
                np.concatenate([self._coded(q.asker)[part][q.moves] for q in some]) for part in (1, 2)
            )
            # Substitutes that the network does not know are all one word to it.
            shape = (*ids.shape, len(self._tokenizer.words))
            distinct, inverse = np.unique(
                np.ravel_multi_index((text, places, words), shape), return_inverse=True
            )
            arguments = (
                torch.from_numpy(array).to(self._network.device)
                for array in (ids, *np.unravel_index(distinct, shape))
            )
            found.update(
                zip(
                    rows,
                    by_question(self._edits(*arguments).cpu().double().numpy()[inverse], some),
                    strict=True,
                )
            )
        return [found[row] for row in range(len(questions))]

    def _placed(self, asker: Oracle, state: State) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        _, places, words = self._coded(asker)
        if words.min() < 0:
            return super()._placed(asker, state)
        first = places[asker.space.blanks]
        return self._ids_at(asker, state), np.stack([first, first + 1])

    def _ids_at(self, asker: Oracle, moves: Sequence[int]) -> NDArray[np.int32]:
        original, places, words = self._coded(asker)
        ids = original.copy()
        for move in moves:
            ids[places[move]] = words[move]
        return ids

    def _coded(self, asker: Oracle) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.int64]]:
        """The original's ids, and each move's place and id. The id is -1 for a word that is not one token."""
        if "coded" not in asker.memo:
            space = asker.space
            new = list(set(space.spellings) - self._ids.keys())
            self._ids.update(
                (word, ids[0] if len(ids) == 1 else -1)
                for word, ids in zip(new, self._tokenizer.pieces(new), strict=True)
            )
            places = np.array(space.tokens)[space.sites]
            words = np.array([self._ids[word] for word in space.spellings])
            asker.memo["coded"] = self._model.encode([space.text])[0], places, words
        coded: tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.int64]] = asker.memo["coded"]
        return coded


def victim_for(model: Classifier) -> Victim:
    """With every ability that the model has."""
    if not isinstance(model, NeuralClassifier):
        return Victim(model.probabilities)
    if isinstance(model.network, Network) and isinstance(model.tokenizer, Tokenizer):
        return BuiltInVictim(model, model.network, model.tokenizer)
    return NeuralVictim(model)
