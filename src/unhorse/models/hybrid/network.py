"""The hybrid network: from character ids to logits, in operators that ONNX has."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic.dataclasses import dataclass
from torch import Tensor, nn
from torch.nn.functional import dropout, linear, pad

from unhorse.models.config import SIZES, Size
from unhorse.models.encoders.pooling import responses_to, strongest
from unhorse.models.hybrid.linear import LinearNGrams
from unhorse.models.hybrid.spelling import Speller, Words
from unhorse.models.hybrid.stretches import POWER, Stretches
from unhorse.models.networks import AttackTraits
from unhorse.models.storage import Stored
from unhorse.settings.types import Share
from unhorse.stats.tasks.task import problem_in
from unhorse.text.batches import PAD
from unhorse.text.characters import RESERVED, Characters
from unhorse.text.tokenizer import UNKNOWN

NAME = "hybrid"
FORMAT = 1
_WINDOW = 3
_DROPPED = 0.4  # A filter trains with up to this share of a text's words unknown, as an attacker makes them.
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
        # Where a text may have several labels, the number after the last stands for having none.
        if self.stretches and self.stretches.target not in range(
            self.classes + (not self.stretches.exclusive)
        ):
            raise ValueError(f"there is no class {self.stretches.target}")


class HybridNetwork(nn.Module):
    """A max-pooled convolution over repaired words, and a linear model of n-grams.

    The two learn apart, each from its own loss, and their logits are then added. Trained as one, each would
    learn only what the other had not, and an attacker could remove that.
    """

    traits = AttackTraits(5000, is_quick=True, gradient="partial")  # It sees no repair and no n-gram.
    tokens_at_once = 16_384
    cost_of_a_call = 2048
    has_trained_head = False
    """Whether training starts from an earlier model's output layer."""

    power: Tensor
    """How steeply the stretches of a long text are discounted."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes, self.classes = sizes, sizes.classes
        self.stretches = sizes.stretches
        self.register_buffer("power", torch.tensor(POWER))
        self.speller = Speller(sizes.characters, sizes.words, sizes.word_slots)
        self.embedding = nn.Embedding(sizes.words, sizes.embedding_size, padding_idx=PAD)
        self.filters = nn.Conv1d(sizes.embedding_size, sizes.hidden_size, _WINDOW)
        self.output = nn.Linear(sizes.hidden_size, sizes.classes)
        self.linear = LinearNGrams(sizes.words, sizes.pair_slots, sizes.pairs, sizes.classes)

    @property
    def device(self) -> torch.device:
        return self.embedding.weight.device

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

    def parts(self, ids: Tensor) -> tuple[Callable[[], Tensor], Tensor, Callable[[Tensor], None]]:
        """Split a training step in two, so that the adversary's passes repeat only what it can change.

        Return a function for the convolution's logits, the mask of its words, and one that trains the linear
        part on given labels.
        """
        words = self.speller(ids)
        if self.training and self.stretches is not None:
            shares = _DROPPED * torch.rand(len(ids), 1, device=ids.device)
            is_lost = (torch.rand(words.ids.shape, device=ids.device) < shares) & (words.ids >= RESERVED)
            words = words._replace(ids=words.ids.masked_fill(is_lost, UNKNOWN))

        def logits() -> Tensor:
            vectors, weight = self.embedding(words.ids) * _mask(words)[:, :, None], self.filters.weight
            if self.training and (share := self.sizes.embedding_dropout):
                vectors = vectors * dropout(vectors.new_ones(len(vectors), 1, vectors.shape[2]), share)
            return self._output(strongest(responses_to(vectors, weight), vectors, weight, _mask(words)))

        return logits, _mask(words), partial(self.linear.learn, words.ids)

    def _logits(self, windows: Tensor, words: Words) -> Tensor:
        mask, terms, stretches = _mask(words), self.linear.terms(words.ids), self.stretches
        responses = _responses(windows, self.filters.weight, mask)
        peaks = responses.amax(1)
        if stretches is None:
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
        features = dropout((peaks + self.filters.bias).relu(), self.sizes.dropout, self.training)
        logits: Tensor = self.output(features)
        return logits

    def write(
        self, folder: Path, tokenizer: Any, classes: list[str], ours: Mapping[str, Any], *, replace: bool
    ) -> None:
        config = {"format": FORMAT, "model": NAME, "classes": classes, "architecture": asdict(self.sizes)}
        stored = Stored.of(config | dict(ours), self, tokenizer)
        stored.weights["words"] = np.frombuffer(" ".join(tokenizer.known).encode(), np.uint8)
        stored.weights["plain"] = np.array(tokenizer.plain, np.int32)
        stored.write(folder, replace=replace)

    @classmethod
    def restore(cls, stored: Stored, device: torch.device) -> tuple["HybridNetwork", Characters]:
        weights = dict(stored.weights)
        plain, known = weights.pop("plain").tolist(), weights.pop("words").tobytes().decode().split()
        tokenizer = Characters(stored.tokenizer.backend, plain, known)
        bare = Stored(stored.config, weights, tokenizer)
        network = bare.network(lambda sizes: cls(Sizes(**sizes)), device)
        stretches = stored.config["architecture"]["stretches"] and network.stretches
        if stretches and stretches.exclusive != problem_in(stored.config).exclusive:
            raise ValueError("its stretches are those of another task")
        return network, tokenizer


def _mask(words: Words) -> Tensor:
    """Mark the real words. A text of nothing but spaces has one, so that there is something to pool."""
    return (words.ids != PAD) | (torch.arange(words.ids.shape[1], device=words.ids.device) == 0)


def _windows(values: Tensor) -> Tensor:
    """Put the rows of the words in each window side by side. Windows reach past both ends of a text."""
    wide, count = pad(values, (0, 0, _WINDOW - 1, _WINDOW - 1)), values.shape[1] + _WINDOW - 1
    return torch.cat([wide[:, tap : tap + count] for tap in range(_WINDOW)], 2)


def _responses(windows: Tensor, weight: Tensor, mask: Tensor) -> Tensor:
    """Convolve by one matrix product, giving (texts, windows, filters). A window of padding loses to all."""
    padding = pad((mask.to(windows.dtype) - 1) * 1e30, (_WINDOW - 1, 0))
    return linear(windows, weight.transpose(1, 2).flatten(1)) + padding[:, :, None]
