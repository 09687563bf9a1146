"""The interface of a classifier's network, and the network that is built around an encoder of words.

`ids` is shaped (texts, tokens) and padded on the right. A network's output is logits.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from unhorse.models.export.parts import Parts, parts_from_ids
from unhorse.models.storage import SIZES, Size, Stored
from unhorse.registry import MODELS
from unhorse.runtime.machine import keeping_random_state, without_cudnn
from unhorse.settings.types import Share
from unhorse.text.batches import PAD, Rows, Sequences, pad, scoring_batches

Module = TypeVar("Module", bound=nn.Module)
Loss = Callable[[Tensor, Tensor], Tensor]
"""Gives the mean loss of logits and labels."""


class MicroBatch(NamedTuple):
    """Rows that go through a network together in training."""

    forward: Callable[[], tuple[Tensor | None, Tensor | None]]
    """Returns their loss, if they have labels, and their logits. The adversary calls it for each pass."""
    mask: Tensor
    """Which of the embeddings that `forward` looks up are real."""
    weight: float = 1.0


class AttackTraits(NamedTuple):
    """What a search should know of a kind of network."""

    default_queries: int
    is_quick: bool
    gradient: Literal["whole", "partial"] | None
    """How much of the network its gradient sees. No search relies on a partial one alone."""


class ClassifierNetwork(nn.Module):
    """Maps `ids` to logits. Neither padding nor the batch's other texts may change a text's."""

    name: str
    """Its kind's name in `MODELS`."""
    architecture: Any
    """The dataclass that it is built from, which is stored with its weights."""
    classes: int
    embedding: Any
    output: Any
    """The linear layer that gives the logits. A network of only one task need not have one."""

    traits: ClassVar[AttackTraits]
    tokens_at_once: ClassVar[int]
    cost_of_a_call: ClassVar[float]
    """On a CPU, how many tokens of padding it takes to make a further batch worth while."""
    certified_against: Literal["edits", "padding", "synonyms"] | None = None
    """Which of the proofs in `certificates` it allows."""
    has_trained_head = False
    """Whether training starts from an output layer that was trained for the same labels."""
    resists_padding = False
    """Whether padding fails against it without being trained on. It is then to be calibrated instead."""

    @property
    def device(self) -> torch.device:
        return torch.device(self.embedding.weight.device)

    def embed(self, ids: Tensor) -> Tensor:
        """Return the embeddings that `classify` takes, shaped (texts, tokens, width)."""
        embeddings: Tensor = self.embedding(ids)
        return embeddings

    def classify(self, embeddings: Tensor, ids: Tensor) -> Tensor:
        """Return the logits for `embeddings` in place of those of `ids`."""
        raise NotImplementedError

    def micro_batch(self, ids: Tensor, labels: Tensor | None, loss: Loss) -> MicroBatch:
        """Prepare a training step on these texts. `loss` is the task's, and a network may have its own."""

        def forward() -> tuple[Tensor | None, Tensor]:
            logits = self(ids)
            return None if labels is None else loss(logits, labels), logits

        return MicroBatch(forward, ids != PAD)

    def calibrate(self, plain: Sequences, padded: Sequences) -> None:
        """Keep the false alarms on harmless texts that are padded near those on as many plain ones."""

    @property
    def candidates(self) -> list[str]:
        """The models that this one fit gives, for a choice among them on held-out rows."""
        return [self.name]

    def candidate(self, name: str) -> "ClassifierNetwork":
        return self

    def word_ids(self, sequences: Sequences) -> Sequences:
        """Return the rows of the embedding matrix that each text uses."""
        return sequences

    def retraining(self, folder: str) -> dict[str, str]:
        """Return the arguments with which `harden` goes on from this model, or trains another of its kind."""
        return {"model": self.name}

    def export_parts(self, tokenizer: Any, max_length: int, *, pairs: bool) -> Parts:
        return parts_from_ids(self, tokenizer.backend, max_length, pairs=pairs)

    def stored(self, tokenizer: Any, config: Mapping[str, Any]) -> Stored:
        """Return the contents of its folder. `config` describes the classifier around it."""
        own = {"model": self.name, "architecture": asdict(self.architecture)}
        return Stored(own | dict(config), arrays_of(self), tokenizer)

    def write(self, folder: Path, tokenizer: Any, config: Mapping[str, Any]) -> None:
        self.stored(tokenizer, config).write(folder)


def arrays_of(network: nn.Module) -> dict[str, Any]:
    return {name: weights.cpu().numpy() for name, weights in network.state_dict().items()}


def restore_network(
    stored: Stored, network: Callable[[Any], Module], architecture: type, device: torch.device
) -> Module:
    """Build a network from its stored architecture, and give it the stored weights."""
    with keeping_random_state():
        built = network(architecture(**stored.config["architecture"]))
    built.load_state_dict({name: torch.tensor(array) for name, array in stored.weights.items()})
    return built.to(device).eval()


@dataclass(frozen=True, config=SIZES)
class Architecture:
    kind: str
    """The name in `MODELS` that gives the encoder."""
    words: Size
    classes: Size
    embedding_size: Size
    hidden_size: Size
    dropout: Share = 0.0
    embedding_dropout: Share = 0.0


class EditScorer(Protocol):
    """Gives the exact logits after a change of one token, faster than the network itself would."""

    def unedited(self, ids: Tensor) -> Tensor:
        """Return the logits of the texts as they are."""

    def __call__(self, ids: Tensor, rows: Tensor, places: Tensor, words: Tensor) -> Tensor:
        """Return each edit's logits. Edit `e` puts the id `words[e]` at `places[e]` of text `rows[e]`."""


class Encoder(nn.Module):
    """The part in which the networks of words differ. It is built from the embedding and the hidden size.

    `forward` takes embeddings, (texts, tokens, embedding size), and a mask of the real tokens, (texts,
    tokens). It returns one vector a text, (texts, `width`), which must not depend on the padding.
    """

    width: int
    defaults: ClassVar[Mapping[str, object]] = {}
    """The model's own defaults for any training settings but the objective's."""
    inherits_lstm: ClassVar[bool] = False
    """Whether it has an `lstm` that can start from a language model's."""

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


class Network(ClassifierNetwork):
    architecture: Architecture
    embedding: nn.Embedding
    output: nn.Linear

    traits = AttackTraits(20_000, is_quick=True, gradient="whole")
    tokens_at_once = 8192
    cost_of_a_call = math.inf

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        encoder = MODELS[architecture.kind].encoder
        assert encoder is not None, f"{architecture.kind} has no encoder"
        self.name = architecture.kind
        self.architecture = architecture
        self.classes = architecture.classes
        self.embedding = nn.Embedding(architecture.words, architecture.embedding_size, padding_idx=PAD)
        self.encoder = encoder(architecture.embedding_size, architecture.hidden_size)
        self.certified_against = "synonyms" if encoder.has_bounds() else None
        self.dropout = nn.Dropout(architecture.dropout)
        self.output = nn.Linear(self.encoder.width, architecture.classes)

    def forward(self, ids: Tensor) -> Tensor:
        return self.classify(self.embed(ids), ids)

    def classify(self, embeddings: Tensor, ids: Tensor) -> Tensor:
        if self.training:
            embeddings = drop_coordinates(embeddings, self.architecture.embedding_dropout)
        logits: Tensor = self.output(self.dropout(self.encoder(embeddings, ids != PAD)))
        return logits

    def edit_scorer(self) -> EditScorer | None:
        return self.encoder.edit_scorer(self)


def drop_coordinates(embeddings: Tensor, share: float) -> Tensor:
    """Apply dropout with one mask for a whole text. Pooling would average away a fresh mask at each token."""
    if not share:
        return embeddings
    kept = embeddings.new_ones(len(embeddings), 1, embeddings.shape[2])
    return embeddings * nn.functional.dropout(kept, share)


def padded_batches(sequences: Sequences, network: ClassifierNetwork) -> Iterator[tuple[Rows, Tensor]]:
    padding = network.cost_of_a_call if network.device.type == "cpu" else np.inf
    for rows in scoring_batches(sequences, network.tokens_at_once, padding):
        yield rows, torch.from_numpy(pad(sequences, rows)).to(network.device)


@torch.no_grad()
def logits_of(
    network: ClassifierNetwork, sequences: Sequences, forward: Callable[[Tensor], Tensor] | None = None
) -> Tensor:
    """Return the texts' logits on the CPU, in order. `forward` may be a faster equal of the network's."""
    logits = torch.empty(len(sequences), network.classes)
    forward = forward or network
    for rows, ids in padded_batches(sequences, network):
        logits[rows] = forward(ids).float().cpu()
    return logits


def embedding_gradient(
    network: ClassifierNetwork, ids: Tensor, score: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """Return the embeddings of `ids`, and the gradient there of the summed `score` of the logits."""
    embeddings = network.embed(ids).detach().requires_grad_()
    # cuDNN refuses to differentiate an LSTM in evaluation mode.
    with torch.enable_grad(), without_cudnn():
        (gradient,) = torch.autograd.grad(score(network.classify(embeddings, ids)).sum(), embeddings)
    return embeddings.detach(), gradient
