"""The poster's two networks. `ids` is (texts, tokens), padded on the right; the output is logits."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from unhorse.data.batches import PAD
from unhorse.models.pooling import responses_to, strongest

_FILTER_WIDTHS = (3, 4, 5)


@dataclass(frozen=True)
class Architecture:
    kind: Literal["lstm", "cnn"]
    words: int
    classes: int
    embedding_size: int
    hidden_size: int
    dropout: float = 0.0
    embedding_dropout: float = 0.0


class MeanLSTM(nn.Module):
    """The mean of an LSTM's states over the real tokens."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, hidden, batch_first=True)
        self.width = hidden

    def forward(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        # Padding follows the text and so cannot reach a real state. Packing would be several times slower.
        states, _ = self.lstm(embeddings)
        shares = (mask / mask.sum(1, keepdim=True)).to(states.dtype)
        return torch.bmm(shares[:, None], states)[:, 0]


class MaxCNN(nn.Module):
    """Each filter's strongest response over the windows that hold a real token (Kim, 2014)."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.filters = nn.ModuleList(nn.Conv1d(inputs, hidden, k, padding=k - 1) for k in _FILTER_WIDTHS)
        self.width = hidden * len(_FILTER_WIDTHS)

    def forward(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        real = embeddings * mask[:, :, None]
        peaks = [
            strongest(responses_to(real, weight), real, weight, mask) + bias for weight, bias in self.layers()
        ]
        return torch.cat(peaks, 1).relu()

    def layers(self) -> list[tuple[Tensor, Tensor]]:
        """The weight and the bias of each width's filters."""
        return [(one.weight, one.bias) for one in self.filters]  # type: ignore[misc]


class Network(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, self.classes = architecture, architecture.classes
        self.embedding = nn.Embedding(architecture.words, architecture.embedding_size, padding_idx=PAD)
        encoder = MeanLSTM if architecture.kind == "lstm" else MaxCNN
        self.encoder = encoder(architecture.embedding_size, architecture.hidden_size)
        self.dropout = nn.Dropout(architecture.dropout)
        self.output = nn.Linear(self.encoder.width, architecture.classes)

    @property
    def device(self) -> torch.device:
        return self.embedding.weight.device

    def forward(self, ids: Tensor) -> Tensor:
        return self.classify(self.embed(ids), ids)

    def embed(self, ids: Tensor) -> Tensor:
        embeddings: Tensor = self.embedding(ids)
        return embeddings

    def classify(self, embeddings: Tensor, ids: Tensor) -> Tensor:
        """Logits from `embeddings`, (texts, tokens, width), in place of those of `ids`."""
        if self.training and (share := self.architecture.embedding_dropout):
            # One mask for a whole text: pooling would average away a fresh mask at each token.
            kept = embeddings.new_ones(len(embeddings), 1, embeddings.shape[2])
            embeddings = embeddings * nn.functional.dropout(kept, share)
        logits: Tensor = self.output(self.dropout(self.encoder(embeddings, ids != PAD)))
        return logits


@dataclass(frozen=True)
class FreshStart:
    """Where a built-in network starts from."""

    architecture: Architecture
    vectors: NDArray[np.float32]
    encoder: dict[str, Tensor] | None = None

    def build(self) -> Network:
        network = Network(self.architecture)
        network.embedding.weight.detach().copy_(torch.from_numpy(self.vectors))
        if self.encoder is not None:
            network.encoder.load_state_dict(self.encoder)
        return network
