"""Builds the victim of a network, from what the network and its tokenizer offer."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.queries import Query
from unhorse.audit.searches.victim import Victim, Window, rendered, score_apart
from unhorse.models.networks import logits_of
from unhorse.models.victims.gradients import Gradients
from unhorse.models.victims.tokens import TokenSwaps
from unhorse.text.batches import Sequences
from unhorse.text.evasions.gaps import INVISIBLES
from unhorse.text.tokenizer import blank_tokenizer

if TYPE_CHECKING:
    from unhorse.models.neural import NeuralClassifier

_KEPT_LOGITS = 2**20


def neural_victim(model: "NeuralClassifier") -> Victim:
    """A network with an `edit_scorer` reads whole words, so its own tokenizer must number those."""
    network, tokenizer = model.network, model.tokenizer
    from_text, swaps = _EditedTexts(model), None
    word_tokenizer: Any = blank_tokenizer()
    if edit_scorer := getattr(network, "edit_scorer", None):
        word_tokenizer = tokenizer
        swaps = TokenSwaps(model, word_tokenizer, edit_scorer(), from_text)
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
        is_foreign=False,
    )


def _immunities(model: "NeuralClassifier", target: int | None) -> list[str]:
    """Name the threats that cannot fool the model on any text.

    A threat that folding undoes on most texts is not among them. Case is one example: the Greek nu looks like
    an N as a capital and like a v as a small letter, so no folding of look-alikes can ignore its case.
    """
    proofs = {
        "invisible": model.tokenizer.deletes_first(INVISIBLES),
        "padding": target is not None and harmless_class(model) == target,
    }
    return [name for name, holds in proofs.items() if holds]


def harmless_class(model: object) -> int | None:
    """Return the class into which no added text can take a text. A network states it as `harmless`."""
    return getattr(getattr(model, "network", None), "harmless", None)


class _EditedTexts:
    """Scores each sequence of tokens once. A tokenizer makes the same of many disguises, or nothing."""

    def __init__(self, model: "NeuralClassifier") -> None:
        self._model = model
        self._logits: dict[int, list[float]] = {}

    def __call__(self, queries: Sequence[Query]) -> Floats:
        return score_apart(queries, [query.alone for query in queries], self._words_alone, self._whole_texts)

    def _whole_texts(self, queries: Sequence[Query]) -> Floats:
        return self._scored(map(self._model.encode, rendered(queries)))

    def _words_alone(self, queries: Sequence[Query]) -> Floats:
        words = [query.oracle.space.spellings[move] for query in queries for move in query.moves.tolist()]
        return self._scored([self._model.tokenizer.encode(words, self._model.max_length)])

    def _scored(self, batches: Iterable[Sequences]) -> Floats:
        if len(self._logits) * self._model.network.classes > _KEPT_LOGITS:
            self._logits.clear()
        keys: list[int] = []
        for sequences in batches:
            hashes = [hash(ids.tobytes()) for ids in sequences]
            new = {key: ids for key, ids in zip(hashes, sequences, strict=True) if key not in self._logits}
            logits = logits_of(self._model.network, list(new.values())).tolist() if new else []
            self._logits.update(zip(new, logits, strict=True))
            keys += hashes
        return np.array([self._logits[key] for key in keys])
