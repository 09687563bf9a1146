"""The hybrid network: from character ids to logits, in operators that ONNX has."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, embedding, linear, pad

from unhorse.data.batches import PAD
from unhorse.data.characters import Characters
from unhorse.models.encoders.pooling import responses_to, strongest
from unhorse.models.hybrid.linear import LinearNGrams, character_keys, word_keys
from unhorse.models.hybrid.spelling import Speller, Words
from unhorse.models.storage import Stored

NAME = "hybrid"
FORMAT = 2
_WINDOW = 3
_NETWORK_SHARE, _LINEAR_SHARE = 0.6, 0.6


@dataclass(frozen=True)
class Sizes:
    characters: int
    words: int
    word_slots: int
    ngrams: int
    ngram_slots: int
    classes: int
    embedding_size: int
    hidden_size: int
    dropout: float = 0.0
    embedding_dropout: float = 0.0


class HybridNetwork(nn.Module):
    """A max-pooled convolution over repaired words, and a linear model of n-grams.

    The two learn apart, each from its own loss, and their logits are then added. Trained as one, each would
    learn only what the other had not, and an attacker could remove that.
    """

    tokens_at_once = 16_384
    cost_of_a_call = 2048

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes, self.classes = sizes, sizes.classes
        self.speller = Speller(sizes.characters, sizes.words, sizes.word_slots)
        self.embedding = nn.Embedding(sizes.words, sizes.embedding_size, padding_idx=PAD)
        self.filters = nn.Conv1d(sizes.embedding_size, sizes.hidden_size, _WINDOW)
        self.output = nn.Linear(sizes.hidden_size, sizes.classes)
        self.linear = LinearNGrams(sizes.ngram_slots, sizes.ngrams, sizes.classes)

    @property
    def device(self) -> torch.device:
        return self.embedding.weight.device

    def forward(self, ids: Tensor) -> Tensor:
        words = self.speller(ids)
        return self._logits(self.embedding(words.ids[:, :, 0]), words, ids)

    def embed(self, ids: Tensor) -> Tensor:
        """Return each word's embedding at its last character, and zeros elsewhere."""
        words = self.speller(ids)
        vectors = self.embedding(words.ids[:, :, 0])
        places = words.places[:, :, None].expand_as(vectors)
        spread: Tensor = vectors.new_zeros(*ids.shape, vectors.shape[2]).scatter_add(1, places, vectors)
        return spread

    def classify(self, embeddings: Tensor, ids: Tensor) -> Tensor:
        """Return the logits for `embeddings`, laid out as by `embed`, in place of those of `ids`."""
        words = self.speller(ids)
        places = words.places[:, :, None].expand(-1, -1, embeddings.shape[2])
        return self._logits(embeddings.gather(1, places), words, ids)

    def parts(self, ids: Tensor) -> tuple[Callable[[], Tensor], Tensor, Callable[[Tensor], None]]:
        """Split a training step in two, so that the adversary's passes repeat only what it can change.

        Return a function for the convolution's logits, the mask of its words, and one that trains the linear
        part on given labels.
        """
        words = self.speller(ids)

        def logits() -> Tensor:
            return self._convolved(self.embedding(words.ids[:, :, 0]), words)

        def learn(labels: Tensor) -> None:
            self.linear.learn(self.linear.find(self.keys(ids, words)), labels)

        return logits, _mask(words), learn

    def keys(self, ids: Tensor, words: Words) -> Tensor:
        return torch.cat([word_keys(words.ids), character_keys(self.speller.loose[ids])], 1)

    def _logits(self, vectors: Tensor, words: Words, ids: Tensor) -> Tensor:
        by_ngrams: Tensor = self.linear(self.linear.find(self.keys(ids, words)))
        return _NETWORK_SHARE * self._convolved(vectors, words) + _LINEAR_SHARE * by_ngrams

    def _convolved(self, vectors: Tensor, words: Words) -> Tensor:
        mask, weight = _mask(words), self.filters.weight
        vectors = (vectors + embedding(words.ids[:, :, 1:], self.embedding.weight, PAD).sum(2)) * mask[
            :, :, None
        ]
        if self.training and (share := self.sizes.embedding_dropout):
            vectors = vectors * dropout(vectors.new_ones(len(vectors), 1, vectors.shape[2]), share)
        if torch.is_grad_enabled() and not torch.jit.is_tracing():
            peaks = strongest(responses_to(vectors, weight), vectors, weight, mask)
        else:
            peaks = _peaks(vectors, weight, mask)
        hidden = dropout((peaks + self.filters.bias).relu(), self.sizes.dropout, self.training)
        logits: Tensor = self.output(hidden)
        return logits

    def write(
        self, folder: Path, tokenizer: Any, classes: list[str], ours: Mapping[str, Any], *, replace: bool
    ) -> None:
        config = {"format": FORMAT, "model": NAME, "classes": classes, "architecture": asdict(self.sizes)}
        stored = Stored.of(config | dict(ours), self, tokenizer)
        stored.weights["words"] = np.frombuffer(" ".join(tokenizer.known).encode(), np.uint8)
        stored.write(folder, replace=replace)

    @classmethod
    def restore(cls, stored: Stored, device: torch.device) -> tuple["HybridNetwork", Characters]:
        weights = dict(stored.weights)
        tokenizer = Characters(stored.tokenizer.backend, weights.pop("words").tobytes().decode().split())
        bare = Stored(stored.config, weights, tokenizer)
        return bare.network(lambda sizes: cls(Sizes(**sizes)), device), tokenizer


def _mask(words: Words) -> Tensor:
    """Mark the real words. A text of nothing but spaces has one, so that there is something to pool."""
    return (words.ids[:, :, 0] != PAD) | (torch.arange(words.ids.shape[1], device=words.ids.device) == 0)


def _peaks(vectors: Tensor, weight: Tensor, mask: Tensor) -> Tensor:
    """Return what `strongest` does, by one matrix product and without a gradient of its own."""
    windows = torch.cat([pad(vectors, (0, 0, _WINDOW - 1 - tap, tap)) for tap in range(_WINDOW)], 2)
    padding = pad((mask.to(vectors.dtype) - 1) * 1e30, (_WINDOW - 1, 0))
    return (linear(windows, weight.transpose(1, 2).flatten(1)) + padding[:, :, None]).amax(1)
