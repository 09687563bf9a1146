"""The hybrid network: from the tokenizer's rows to logits, in operators that ONNX has."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeFloat, StrictBool
from pydantic.dataclasses import dataclass
from torch import Tensor, nn
from torch.nn.functional import dropout, embedding, linear, pad

from unhorse.models.encoders.pooling import responses_to, strongest
from unhorse.models.export.parts import Parts, parts_from_ids
from unhorse.models.hybrid.linear import LinearNGrams, distinct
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
from unhorse.settings.types import Share
from unhorse.stats.tasks.task import task_in
from unhorse.text.batches import PAD, Sequences
from unhorse.text.pieces import Pieces, with_vectors
from unhorse.text.tokenizer import UNKNOWN

_WINDOW = 3
MIXES = {"blend": (0.35, 0.75), "hybrid": (0.7, 0.5), "linear": (0.0, 1.0)}
"""The factors on the convolution's and on the linear part's logits. The blend is the mean of the others."""


@dataclass(frozen=True, config=SIZES)
class Sizes:
    words: Size
    tokens: Size
    """The number of the tokenizer's rows. The first are the `words`, which have a vector."""
    pairs: Size
    pair_slots: Size
    classes: Size
    embedding_size: Size
    hidden_size: Size
    dropout: Share = 0.0
    embedding_dropout: Share = 0.0
    stretches: Stretches | None = None
    """Without these, the text is scored only as a whole."""
    mix: tuple[NonNegativeFloat, NonNegativeFloat] = MIXES["hybrid"]
    counts_repeats: StrictBool = False
    """Otherwise the linear part counts a token of a whole text once."""

    def __post_init__(self) -> None:
        if (stretches := self.stretches) is not None:
            # Where a text may have several labels, the number after the last stands for having none.
            targets = self.classes if stretches.exclusive else self.classes + 1
            if stretches.target not in range(targets):
                raise ValueError(f"there is no class {stretches.target}")


class HybridNetwork(ClassifierNetwork):
    """A max-pooled convolution over words, and a linear model of n-grams.

    The two learn apart, each from its own loss, and their logits are then added. Trained as one, each would
    learn only what the other had not, and an attacker could remove that.
    """

    name = "hybrid"
    traits = AttackTraits(5000, is_quick=True, gradient="partial")  # It sees no n-gram.
    tokens_at_once = 8192
    cost_of_a_call = 1024

    architecture: Sizes
    embedding: nn.Embedding
    power: Tensor
    """How steeply the stretches of a long text are discounted."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.architecture = sizes
        self.classes = sizes.classes
        self.stretches = sizes.stretches
        self.resists_padding = sizes.stretches is not None
        self.register_buffer("power", torch.tensor(POWER))
        self.embedding = nn.Embedding(sizes.words, sizes.embedding_size, padding_idx=PAD)
        self.filters = nn.Conv1d(sizes.embedding_size, sizes.hidden_size, _WINDOW)
        self.output = nn.Linear(sizes.hidden_size, sizes.classes)
        self.linear = LinearNGrams(sizes.tokens, sizes.pair_slots, sizes.pairs, sizes.classes)

    def forward(self, ids: Tensor) -> Tensor:
        if not self.architecture.mix[0]:
            return self._logits(None, ids)
        # Looking up each word once for each window is quicker than copying its vector into them.
        return self._logits(self.embedding(_windows(self._words(ids)[:, :, None])).flatten(2), ids)

    def embed(self, ids: Tensor) -> Tensor:
        return super().embed(self._words(ids))

    def classify(self, embeddings: Tensor, ids: Tensor) -> Tensor:
        return self._logits(_windows(embeddings * (ids != PAD)[:, :, None]), ids)

    def micro_batch(self, ids: Tensor, labels: Tensor | None, loss: Loss) -> MicroBatch:
        """Leave out the linear part, which is fitted already."""
        mask = ids != PAD

        def forward() -> tuple[Tensor | None, Tensor]:
            vectors = self.embed(ids) * mask[:, :, None]
            weight = self.filters.weight
            if self.training:
                vectors = drop_coordinates(vectors, self.architecture.embedding_dropout)
            logits = self._output(strongest(responses_to(vectors, weight), vectors, weight, mask))
            return None if labels is None else loss(logits, labels), logits

        return MicroBatch(forward, mask)

    def calibrate(self, plain: Sequences, padded: Sequences) -> None:
        """Set how steeply a long text's stretches are discounted."""
        assert self.stretches is not None
        harms = []
        for power in (0, 1):
            self.power.fill_(power)
            harms.append(self.stretches.harm(logits_of(self, plain + padded)).numpy())
        self.power.fill_(least_power(*np.split(np.stack(harms), 2, axis=1)))

    @property
    def candidates(self) -> list[str]:
        return list(MIXES)

    def candidate(self, name: str) -> ClassifierNetwork:
        network = deepcopy(self)
        network.architecture = replace(self.architecture, mix=MIXES[name])
        return network

    def word_ids(self, sequences: Sequences) -> Sequences:
        return with_vectors(sequences, self.architecture.words)

    def retraining(self, folder: str) -> dict[str, str]:
        return {"init": folder}

    def _words(self, ids: Tensor) -> Tensor:
        return ids.masked_fill(ids >= self.architecture.words, UNKNOWN)

    def _logits(self, windows: Tensor | None, ids: Tensor) -> Tensor:
        mask, stretches, pair_rows = ids != PAD, self.stretches, self.linear.pair_rows(ids)
        counted = (ids, pair_rows) if self.architecture.counts_repeats else map(distinct, (ids, pair_rows))
        sums = self.linear.terms(*counted).sum(1)
        if stretches is not None:
            # The last windows reach past a text's end, whether or not its batch is wider.
            terms = pad(self.linear.terms(ids, pair_rows), (0, 0, 0, _WINDOW - 1))
            sums = stretches.sums(terms, sums)
        logits: Tensor = self.architecture.mix[1] * self.linear(sums)
        if windows is not None:
            responses = _responses(windows, self.filters.weight, mask)
            peaks = responses.amax(1)
            peaks = peaks if stretches is None else stretches.maxima(responses, peaks)
            logits = logits + self.architecture.mix[0] * self._output(peaks)
        if stretches is None:
            return logits
        return stretches.worst(logits, pad(mask.to(logits.dtype), (0, _WINDOW - 1)), self.power)

    def _output(self, peaks: Tensor) -> Tensor:
        assert self.filters.bias is not None
        features = dropout((peaks + self.filters.bias).relu(), self.architecture.dropout, self.training)
        logits: Tensor = self.output(features)
        return logits

    def export_parts(self, tokenizer: Any, max_length: int, *, pairs: bool) -> Parts:
        return parts_from_ids(
            nn.Sequential(_Rows(tokenizer), self), tokenizer.backend, max_length, pairs=pairs
        )

    def stored(self, tokenizer: Any, config: Mapping[str, Any]) -> Stored:
        """Add the tokenizer's rows, for which tokenizer.json has no place."""
        stored = super().stored(tokenizer, {"format": 3, **config})
        stored.weights["rows"] = tokenizer.rows
        return stored

    @classmethod
    def restore(cls, stored: Stored, device: torch.device) -> tuple["HybridNetwork", Pieces]:
        weights = dict(stored.weights)
        rows = weights.pop("rows")
        network = restore_network(replace(stored, weights=weights), cls, Sizes, device)
        stretches = stored.config["architecture"]["stretches"] and network.stretches
        if stretches and stretches.exclusive != task_in(stored.config).exclusive:
            raise ValueError("its stretches are those of another task")
        return network, Pieces(stored.tokenizer.backend, rows, network.architecture.words)


class _Rows(nn.Module):
    """Does in an export what `Pieces.encode` does to the library's ids."""

    def __init__(self, tokenizer: Pieces) -> None:
        super().__init__()
        self.rows = torch.from_numpy(tokenizer.rows).long().reshape(-1, 1)
        self.offsets = torch.from_numpy(tokenizer.continues).long()[:, None] * tokenizer.rows.shape[1]

    def forward(self, ids: Tensor) -> Tensor:
        following = pad(ids[:, 1:], (0, 1))
        return embedding(ids + embedding(following, self.offsets)[:, :, 0], self.rows)[:, :, 0]


def _windows(values: Tensor) -> Tensor:
    """Put the rows of the words in each window side by side. Windows reach past both ends of a text."""
    wide = pad(values, (0, 0, _WINDOW - 1, _WINDOW - 1))
    count = values.shape[1] + _WINDOW - 1
    return torch.cat([wide[:, tap : tap + count] for tap in range(_WINDOW)], 2)


def _responses(windows: Tensor, weight: Tensor, mask: Tensor) -> Tensor:
    """Convolve by one matrix product, giving (texts, windows, filters). A window of padding loses to all."""
    padding = pad((mask.to(windows.dtype) - 1) * 1e30, (_WINDOW - 1, 0))
    return linear(windows, weight.transpose(1, 2).flatten(1)) + padding[:, :, None]
