"""What the built-in networks share: an embedding matrix, an encoder and an output layer.

`ids` is shaped (texts, tokens) and padded on the right. A network's output is logits.
"""

import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import torch
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from unhorse.models.config import SIZES, Size
from unhorse.models.storage import Stored
from unhorse.registry import MODELS
from unhorse.settings.types import Share
from unhorse.text.batches import PAD


@dataclass(frozen=True, config=SIZES)
class Architecture:
    kind: str
    """The encoder's name in `MODELS`."""
    words: Size
    classes: Size
    embedding_size: Size
    hidden_size: Size
    dropout: Share = 0.0
    embedding_dropout: Share = 0.0


class AttackTraits(NamedTuple):
    """What a search should know of a kind of network."""

    default_queries: int
    is_quick: bool
    gradient: Literal["whole", "partial"] | None
    """How much of the network its gradient sees. No search relies on a partial one alone."""


class EditScorer(Protocol):
    """Gives the exact logits after a change of one token, faster than the network itself would."""

    def unedited(self, ids: Tensor) -> Tensor:
        """Return the logits of the texts as they are."""

    def __call__(self, ids: Tensor, rows: Tensor, places: Tensor, words: Tensor) -> Tensor:
        """Return each edit's logits. Edit `e` puts the id `words[e]` at `places[e]` of text `rows[e]`."""


class Encoder(nn.Module):
    """The part in which built-in models differ. It is built from the embedding size and the hidden size.

    `forward` takes embeddings, (texts, tokens, embedding size), and a mask of the real tokens, (texts,
    tokens). It returns one vector a text, (texts, `width`), which must not depend on the padding.
    """

    width: int
    defaults: ClassVar[Mapping[str, object]] = {}
    """The model's own defaults for any training settings but the objective's."""
    inherits_lstm: ClassVar[bool] = False
    """Whether it has an `lstm` that can start from a language model's."""
    time_major: ClassVar[bool] = False
    """Whether it is quicker on embeddings that lie token by token in memory. Their shape is the same."""

    def edit_scorer(self, network: "Network") -> EditScorer | None:
        """Return a fast scorer of edits. Without one, attacks run the network on every candidate."""
        return None

    def bounds(self, boxes: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return a lower and an upper bound on the output. An encoder that has them can be certified.

        `boxes` has each token's centre and then its radius along the last dimension, and is zero on padding.
        """
        raise NotImplementedError

    @classmethod
    def has_bounds(cls) -> bool:
        return cls.bounds is not Encoder.bounds


class Network(nn.Module):
    traits = AttackTraits(20_000, is_quick=True, gradient="whole")
    tokens_at_once = 8192
    cost_of_a_call = math.inf
    """On a CPU, how many tokens of padding it takes to make a further batch worth while."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, self.classes = architecture, architecture.classes
        self.embedding = nn.Embedding(architecture.words, architecture.embedding_size, padding_idx=PAD)
        self.encoder = MODELS[architecture.kind](architecture.embedding_size, architecture.hidden_size)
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
        """Return the logits for `embeddings`, shaped (texts, tokens, width), in place of those of `ids`."""
        if self.training and (share := self.architecture.embedding_dropout):
            # One mask for a whole text: pooling would average away a fresh mask at each token.
            kept = embeddings.new_ones(len(embeddings), 1, embeddings.shape[2])
            embeddings = embeddings * nn.functional.dropout(kept, share)
        logits: Tensor = self.output(self.dropout(self.encoder(embeddings, ids != PAD)))
        return logits

    def edit_scorer(self) -> EditScorer | None:
        return self.encoder.edit_scorer(self)

    def write(
        self, folder: Path, tokenizer: Any, classes: list[str], ours: Mapping[str, Any], *, replace: bool
    ) -> None:
        config = {
            "model": self.architecture.kind,
            "classes": classes,
            "architecture": asdict(self.architecture),
        }
        Stored.of(config | dict(ours), self, tokenizer).write(folder, replace=replace)
