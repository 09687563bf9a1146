"""The LSTM language model, whose output matrix is its embedding matrix (Press and Wolf, 2017)."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pydantic
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from unhorse.data.streams import END, Ids, Stream, unknown_words
from unhorse.errors import UnhorseError
from unhorse.models.language import softmax
from unhorse.models.networks import arrays_of, restore_network
from unhorse.models.storage import LANGUAGE_MODEL, SIZES, Size, Stored, reading_model
from unhorse.notes import Note
from unhorse.text.tokenizer import Tokenizer

Memory = tuple[Tensor, Tensor]
"""The LSTM's hidden and cell states, each (1, rows, hidden)."""

_SCORING_WINDOW = 2048


@dataclass
class CorpusLoss:
    """A language model's summed loss on a corpus. Its `tokens` and its `words` include each line's end."""

    loss: float = 0.0
    tokens: int = 0
    words: int = 0
    lines: int = 0
    unknown: int = 0


@pydantic.dataclasses.dataclass(frozen=True, config=SIZES)
class Shape:
    words: Size
    embedding_size: Size
    hidden_size: Size
    dropout: float = 0.0


class LanguageNetwork(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        width = shape.embedding_size
        self.embedding = nn.Embedding(shape.words, width)
        nn.init.uniform_(self.embedding.weight, -0.1, 0.1)
        self.lstm = nn.LSTM(width, shape.hidden_size, batch_first=True)
        self.projection = nn.Linear(shape.hidden_size, width, bias=False)
        self.dropout = nn.Dropout(shape.dropout)
        self.bias = nn.Parameter(torch.zeros(shape.words))

    @property
    def device(self) -> torch.device:
        return self.bias.device

    def forward(self, ids: Tensor, memory: Memory | None = None) -> tuple[Tensor, Memory]:
        """Return states, (rows, tokens, width), whose product with the embedding matrix is the logits."""
        states, after = self.lstm(self.dropout(self.embedding(ids)), memory)
        return self.projection(self.dropout(states)), after


@dataclass(frozen=True)
class LanguageModel:
    network: LanguageNetwork
    tokenizer: Tokenizer

    def measure(self, name: str, lines: Iterator[str], notes: list[Note]) -> CorpusLoss:
        """Score the lines of the corpus of that `name` as one stream."""
        stream = Stream.of(name, lines, self.tokenizer)
        ids = stream.read_by(self.tokenizer)
        return CorpusLoss(
            loss=float(token_losses(self.network, ids).sum(dtype=np.float64)),
            tokens=len(ids),
            words=len(ids),
            lines=int((ids == END).sum()),
            unknown=unknown_words(stream, ids, notes),
        )

    def write(self, folder: Path) -> None:
        config = {"model": LANGUAGE_MODEL, "architecture": asdict(self.network.shape)}
        Stored(config, arrays_of(self.network), self.tokenizer).write(folder)

    @classmethod
    def read(cls, folder: Path, device: torch.device) -> "LanguageModel":
        stored = Stored.read(folder)
        with reading_model(folder):
            if stored.config["model"] != LANGUAGE_MODEL:
                raise UnhorseError(
                    f"{folder} holds a classifier. Name a folder that `unhorse lm train` wrote."
                )
            network = restore_network(stored, LanguageNetwork, Shape, device)
            if len(stored.tokenizer.words) != network.shape.words:
                raise ValueError("its tokenizer belongs to another model")
        return cls(network, stored.tokenizer)


@torch.no_grad()
def token_losses(network: LanguageNetwork, stream: Ids, window: int = _SCORING_WINDOW) -> NDArray[np.float32]:
    """Return each token's negative log-probability, given all before it. The first follows a line's end."""
    found = np.empty(len(stream), np.float32)
    memory = None
    previous = END
    for start in range(0, len(stream), window):
        ids = torch.from_numpy(np.append(previous, stream[start : start + window])).long().to(network.device)
        states, memory = network(ids[None, :-1], memory)
        losses = softmax.losses(states[0], network.embedding.weight, network.bias, ids[1:])
        found[start : start + window] = losses.cpu()
        previous = int(ids[-1])
    return found
