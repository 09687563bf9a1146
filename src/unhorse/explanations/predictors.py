"""One interface to three kinds of language model, for growing several texts a token at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from unhorse.data.streams import END
from unhorse.models.language.causal import CausalModel
from unhorse.models.language.ngrams import NGrams
from unhorse.models.language.recurrent import LanguageModel, LanguageNetwork, Memory, token_losses
from unhorse.text.tokenizer import UNKNOWN, Tokenizer

NOTHING = -1
_KEPT_CONTEXT = 64


class Context(Protocol):
    """What a model remembers of each text so far. Arguments and results are on the CPU."""

    def scores(self, ids: Tensor) -> Tensor:
        """Return the log-probability that each id comes next in each text, shaped (texts, ids)."""

    def after(self, parents: Tensor, ids: Tensor) -> Self:
        """Extend each of the `parents` texts by a token or `NOTHING`. This context is then unusable."""


@dataclass(frozen=True)
class Predictor:
    """A language model, as the beam search needs it."""

    encode: Callable[[Sequence[str]], list[list[int]]]
    start: Callable[[], Context]
    """Returns the context of one empty text."""
    loss: Callable[[list[int]], float]
    """Returns the negative log-probability of one text and its end."""
    end: int = END
    unknown: int = UNKNOWN
    memory: int = 3
    """How many final words decide how a text goes on. This is exact only for trigrams."""

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        """Return each word's tokens. A word that follows a space must be given with it."""
        return [ids or [max(self.unknown, 0)] for ids in self.encode(words)]


def predictor_for(model: NGrams | LanguageModel | CausalModel) -> Predictor:
    if isinstance(model, CausalModel):
        return Predictor(
            model.encode,
            partial(_Cached.start, model),
            lambda ids: model.loss([ids]),
            model.end,
            model.unknown,
        )
    encode = partial(_encode, model.tokenizer)
    if isinstance(model, NGrams):
        return Predictor(
            encode, partial(_LastTwo, model, torch.full((1, 2), END)), partial(_trigram_loss, model), memory=2
        )
    return Predictor(
        encode, partial(_Recurrent.start, model.network), partial(_recurrent_loss, model.network)
    )


def _trigram_loss(model: NGrams, ids: list[int]) -> float:
    stream = np.array([END, END, *ids, END])
    return -float(model.log_probabilities(stream[:-2], stream[1:-1], stream[2:]).sum())


def _recurrent_loss(network: LanguageNetwork, ids: list[int]) -> float:
    known = float(token_losses(network, np.array([*ids, END], np.int32)).sum())
    return known + ids.count(UNKNOWN) * _unknown_cost(network)


def _encode(tokenizer: Tokenizer, words: Sequence[str]) -> list[list[int]]:
    """Encode the words, each in lower case if the model lacks it as it is written."""
    encoded = tokenizer.pieces(words)
    again = [at for at, word in enumerate(words) if UNKNOWN in encoded[at] and word != word.lower()]
    for at, ids in zip(again, tokenizer.pieces([words[at].lower() for at in again]), strict=True):
        encoded[at] = ids
    return encoded


def _unknown_cost(network: LanguageNetwork) -> float:
    """Spread the unknown word's chance over as many words as are known, or gibberish would seem fluent."""
    return math.log(network.shape.words)


@dataclass(frozen=True)
class _LastTwo:
    model: NGrams
    last: Tensor

    def scores(self, ids: Tensor) -> Tensor:
        last = self.last.numpy()
        return torch.from_numpy(self.model.log_probabilities(last[:, :1], last[:, 1:], ids.numpy()[None]))

    def after(self, parents: Tensor, ids: Tensor) -> Self:
        last, ids = self.last[parents], ids[:, None]
        return replace(self, last=torch.where(ids == NOTHING, last, torch.cat([last[:, 1:], ids], 1)))


@dataclass(frozen=True)
class _Recurrent:
    network: LanguageNetwork
    memory: Memory

    @classmethod
    def start(cls, network: LanguageNetwork) -> Self:
        zeros = torch.zeros(1, 1, network.shape.hidden_size, device=network.device)
        return cls(network, (zeros, zeros)).after(torch.tensor([0]), torch.tensor([END]))

    def scores(self, ids: Tensor) -> Tensor:
        network = self.network
        logits = linear(network.projection(self.memory[0][0]), network.embedding.weight, network.bias)
        return logits.log_softmax(1)[:, ids].cpu() - (ids == UNKNOWN) * _unknown_cost(network)

    def after(self, parents: Tensor, ids: Tensor) -> Self:
        before = self.memory[0][:, parents], self.memory[1][:, parents]
        ids = ids.to(self.network.device)[:, None]
        _, moved = self.network(ids.clamp(min=0), before)
        hidden, cell = (torch.where(ids == NOTHING, old, new) for old, new in zip(before, moved, strict=True))
        return replace(self, memory=(hidden, cell))


@dataclass(frozen=True)
class _Cached:
    """A causal model's context. Texts differ in length, so `ids` has holes that attention skips."""

    causal: CausalModel
    ids: Tensor
    following: Tensor
    cache: Any = None

    @classmethod
    def start(cls, causal: CausalModel) -> Self:
        empty = cls(causal, torch.zeros(1, 0, dtype=torch.long), torch.zeros(1, 1))
        return empty.after(torch.tensor([0]), torch.tensor([causal.start]))

    def scores(self, ids: Tensor) -> Tensor:
        return self.following[:, ids]

    def after(self, parents: Tensor, ids: Tensor) -> Self:
        model, cache = self.causal.model, self.cache
        whole = torch.cat([self.ids[parents], ids[:, None]], 1)
        if whole.shape[1] > self.causal.window:
            whole, cache = whole[:, -min(_KEPT_CONTEXT, self.causal.window // 2) :], None
        if cache is not None:
            cache.reorder_cache(parents.to(model.device))
        real = (whole != NOTHING).to(model.device)
        new = slice(None if cache is None else -1, None)
        output = model(
            whole[:, new].clamp(min=0).to(model.device),
            attention_mask=real.long(),
            position_ids=(real.cumsum(1) - 1).clamp(min=0)[:, new],
            use_cache=True,
            **{self.causal.cache_name: cache},
        )
        fresh = output.logits[:, -1].log_softmax(1).cpu()
        following = torch.where(ids[:, None] == NOTHING, self.following[parents], fresh)
        # A model with a cache of another kind reads its whole text again at each step.
        cache = output.get(self.causal.cache_name)
        return replace(
            self, ids=whole, following=following, cache=cache if hasattr(cache, "reorder_cache") else None
        )
