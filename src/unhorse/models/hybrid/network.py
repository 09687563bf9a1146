"""The hybrid network: from character ids to logits, in operators that ONNX has."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from pydantic.dataclasses import dataclass
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import dropout, linear, pad

from unhorse.models.encoders.pooling import responses_to, strongest
from unhorse.models.hybrid.linear import LinearNGrams
from unhorse.models.hybrid.spelling import Speller, Words
from unhorse.models.hybrid.stretches import POWER, Stretches, least_power
from unhorse.models.networks import (
    AttackTraits,
    ClassifierNetwork,
    Loss,
    MicroBatch,
    drop_coordinates,
    logits_of,
    restore_network,
)
from unhorse.models.storage import SIZES, Size, Stored
from unhorse.models.tensors import real_or_first
from unhorse.settings.types import Share
from unhorse.stats.tasks.task import task_in
from unhorse.text.batches import PAD, Sequences
from unhorse.text.characters import Characters

_WINDOW = 3
_NETWORK_SHARE, _LINEAR_SHARE = 0.5, 0.7


@dataclass(frozen=True, config=SIZES)
class Sizes:
    characters: Size
    words: Size
    word_slots: Size
    pairs: Size
    pair_slots: Size
    classes: Size
    embedding_size: Size
    hidden_size: Size
    dropout: Share = 0.0
    embedding_dropout: Share = 0.0
    stretches: Stretches | None = None
    """Without these, the text is scored only as a whole."""

    def __post_init__(self) -> None:
        if (stretches := self.stretches) is not None:
            # Where a text may have several labels, the number after the last stands for having none.
            targets = self.classes if stretches.exclusive else self.classes + 1
            if stretches.target not in range(targets):
                raise ValueError(f"there is no class {stretches.target}")


class HybridNetwork(ClassifierNetwork):
    """A max-pooled convolution over repaired words, and a linear model of n-grams.

    The two learn apart, each from its own loss, and their logits are then added. Trained as one, each would
    learn only what the other had not, and an attacker could remove that.
    """

    name = "hybrid"
    traits = AttackTraits(5000, is_quick=True, gradient="partial")  # It sees no repair and no n-gram.
    tokens_at_once = 16_384
    cost_of_a_call = 2048
    repairs_words = True

    architecture: Sizes
    embedding: nn.Embedding
    power: Tensor
    """How steeply the stretches of a long text are discounted."""

    def __init__(self, sizes: Sizes, features: csr_array | None = None) -> None:
        """Only a network that is to be trained needs the `features` of its linear part."""
        super().__init__()
        self.architecture = sizes
        self.classes = sizes.classes
        self.stretches = sizes.stretches
        self.resists_padding = sizes.stretches is not None
        self.register_buffer("power", torch.tensor(POWER))
        self.speller = Speller(sizes.characters, sizes.words, sizes.word_slots)
        self.embedding = nn.Embedding(sizes.words, sizes.embedding_size, padding_idx=PAD)
        self.filters = nn.Conv1d(sizes.embedding_size, sizes.hidden_size, _WINDOW)
        self.output = nn.Linear(sizes.hidden_size, sizes.classes)
        self.linear = LinearNGrams(sizes.words, sizes.pair_slots, sizes.pairs, sizes.classes)
        self.linear.features = features

    def forward(self, ids: Tensor) -> Tensor:
        words = self.speller(ids)
        # Looking up each word once for each window is quicker than copying its vector into them.
        return self._logits(self.embedding(_windows(words.ids[:, :, None])).flatten(2), words)

    def embed(self, ids: Tensor) -> Tensor:
        """Return each word's embedding at its last character, and zeros elsewhere."""
        words = self.speller(ids)
        vectors = self.embedding(words.ids)
        places = words.places[:, :, None].expand_as(vectors)
        spread: Tensor = vectors.new_zeros(*ids.shape, vectors.shape[2]).scatter_add(1, places, vectors)
        return spread

    def classify(self, embeddings: Tensor, ids: Tensor) -> Tensor:
        """Return the logits for `embeddings`, laid out as by `embed`, in place of those of `ids`."""
        words = self.speller(ids)
        places = words.places[:, :, None].expand(-1, -1, embeddings.shape[2])
        vectors = embeddings.gather(1, places) * (words.ids != PAD)[:, :, None]
        return self._logits(_windows(vectors), words)

    def micro_batch(self, ids: Tensor, labels: Tensor | None, loss: Loss) -> MicroBatch:
        """Leave the linear part out of the passes, so that the adversary repeats only what it can change."""
        words = self.speller(ids)
        mask = real_or_first(words.ids)

        def forward() -> tuple[Tensor | None, Tensor]:
            vectors = self.embedding(words.ids) * mask[:, :, None]
            weight = self.filters.weight
            if self.training:
                vectors = drop_coordinates(vectors, self.architecture.embedding_dropout)
            logits = self._output(strongest(responses_to(vectors, weight), vectors, weight, mask))
            return None if labels is None else loss(logits, labels), logits

        learn = None if labels is None else partial(self.linear.learn, words.ids, labels)
        return MicroBatch(forward, mask, learn=learn)

    def calibrate(self, plain: Sequences, padded: Sequences) -> None:
        """Set how steeply a long text's stretches are discounted."""
        assert self.stretches is not None
        harms = []
        for power in (0, 1):
            self.power.fill_(power)
            harms.append(self.stretches.harm(logits_of(self, plain + padded)).numpy())
        self.power.fill_(least_power(*np.split(np.stack(harms), 2, axis=1)))

    def word_ids(self, sequences: Sequences) -> Sequences:
        return self.speller.word_ids(sequences)

    def retraining(self, folder: str) -> dict[str, str]:
        return {"init": folder}

    def _logits(self, windows: Tensor, words: Words) -> Tensor:
        mask = real_or_first(words.ids)
        terms = self.linear.terms(words.ids)
        responses = _responses(windows, self.filters.weight, mask)
        peaks = responses.amax(1)
        if (stretches := self.stretches) is None:
            return self._blended(peaks, terms.sum(1))
        # The last windows reach past a text's end, whether or not its batch is wider.
        terms, real = pad(terms, (0, 0, 0, _WINDOW - 1)), pad(mask.to(terms.dtype), (0, _WINDOW - 1))
        logits = self._blended(stretches.maxima(responses, peaks), stretches.sums(terms))
        return stretches.worst(logits, real, self.power)

    def _blended(self, peaks: Tensor, sums: Tensor) -> Tensor:
        logits: Tensor = _NETWORK_SHARE * self._output(peaks) + _LINEAR_SHARE * self.linear(sums)
        return logits

    def _output(self, peaks: Tensor) -> Tensor:
        assert self.filters.bias is not None
        features = dropout((peaks + self.filters.bias).relu(), self.architecture.dropout, self.training)
        logits: Tensor = self.output(features)
        return logits

    def stored(self, tokenizer: Any, config: Mapping[str, Any]) -> Stored:
        """Add the tokenizer's known words and its folding, for which tokenizer.json has no place."""
        stored = super().stored(tokenizer, config)
        stored.weights["words"] = np.frombuffer(" ".join(tokenizer.known).encode(), np.uint8)
        stored.weights["plain"] = np.array(tokenizer.plain, np.int32)
        return stored

    @classmethod
    def restore(cls, stored: Stored, device: torch.device) -> tuple["HybridNetwork", Characters]:
        weights = dict(stored.weights)
        plain, known = weights.pop("plain").tolist(), weights.pop("words").tobytes().decode().split()
        network = restore_network(replace(stored, weights=weights), cls, Sizes, device)
        stretches = stored.config["architecture"]["stretches"] and network.stretches
        if stretches and stretches.exclusive != task_in(stored.config).exclusive:
            raise ValueError("its stretches are those of another task")
        return network, Characters(stored.tokenizer.backend, plain, known)


def _windows(values: Tensor) -> Tensor:
    """Put the rows of the words in each window side by side. Windows reach past both ends of a text."""
    wide = pad(values, (0, 0, _WINDOW - 1, _WINDOW - 1))
    count = values.shape[1] + _WINDOW - 1
    return torch.cat([wide[:, tap : tap + count] for tap in range(_WINDOW)], 2)


def _responses(windows: Tensor, weight: Tensor, mask: Tensor) -> Tensor:
    """Convolve by one matrix product, giving (texts, windows, filters). A window of padding loses to all."""
    padding = pad((mask.to(windows.dtype) - 1) * 1e30, (_WINDOW - 1, 0))
    return linear(windows, weight.transpose(1, 2).flatten(1)) + padding[:, :, None]
