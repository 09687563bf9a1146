"""What the provable networks share: whole-number scores, an exact index of keys, and their files.

Each network learns real weights, but predicts with a table of whole numbers that is made from them. Sums of
those are exact in any order, in any batch and on any device, so rounding cannot break a proof.
"""

from collections.abc import Mapping
from typing import Any, Generic, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from unhorse.models.export.parts import Parts, parts_from_ids
from unhorse.models.networks import AttackTraits, ClassifierNetwork
from unhorse.models.storage import Stored
from unhorse.models.tensors import prime_from

LEVELS = 256
"""A weight of 1 is this whole number."""
_SLOTS_A_KEY = 8

Table = TypeVar("Table", bound=nn.Module)


def to_integers(weights: Tensor) -> Tensor:
    return (weights * LEVELS).round().long()


def logits_from(scores: Tensor, unit: float) -> Tensor:
    """Turn whole numbers into logits. The highest is subtracted first, so rounding makes no tie with it."""
    return (scores - scores.amax(1, keepdim=True)).float() * unit


class Index(nn.Module):
    """A hash table from positive keys to their rows, counted from 1. Any other key has the row 0."""

    keys: Tensor
    rows: Tensor

    def __init__(self, keys: int) -> None:
        super().__init__()
        self.slots = prime_from(_SLOTS_A_KEY * keys + 101)
        self.register_buffer("keys", torch.zeros(keys + 1, dtype=torch.int64))
        self.register_buffer("rows", torch.zeros(self.slots, dtype=torch.int32))

    @classmethod
    def of(cls, keys: NDArray[np.int64]) -> Self:
        """Index distinct keys. Where two share a slot, which is rare, only the earlier can be found."""
        index = cls(len(keys))
        slots, first = np.unique(keys % index.slots, return_index=True)
        index.keys[1:] = torch.from_numpy(keys)
        index.rows[torch.from_numpy(slots)] = torch.from_numpy(first + 1).int()
        return index

    def forward(self, keys: Tensor) -> Tensor:
        rows = self.rows[keys % self.slots].long()
        return rows * (self.keys[rows] == keys)


class ExactNetwork(ClassifierNetwork, Generic[Table]):
    traits = AttackTraits(5000, is_quick=True, gradient=None)
    tokens_at_once = 32_768
    cost_of_a_call = 2048

    embedding: nn.Embedding

    def __init__(self, sizes: Any) -> None:
        super().__init__()
        self.architecture = sizes
        self.classes = sizes.classes
        self._tables: dict[tuple[tuple[int, int], ...], Table] = {}

    def tabulate(self) -> Table:
        """Make the module that predicts. Its numbers are rounded on the CPU, to be alike on every device."""
        raise NotImplementedError

    @property
    def table(self) -> Table:
        """The module that predicts, for the weights as they are now."""
        state = tuple((id(weight), weight._version) for weight in self.parameters())
        if self.training or state not in self._tables:
            with torch.no_grad():
                self._tables = {state: self.tabulate()}
        return self._tables[state]

    def train(self, mode: bool = True) -> Self:
        self._tables = {}  # A fused optimiser changes weights without counting their versions.
        return super().train(mode)

    def _apply(self, *given: Any, **more: Any) -> Any:
        self._tables = {}  # The network is moving to another device.
        return super()._apply(*given, **more)  # type: ignore[no-untyped-call]

    def forward(self, ids: Tensor) -> Tensor:
        logits: Tensor = self.table(ids)
        return logits

    def export_parts(self, tokenizer: Any, max_length: int, *, pairs: bool) -> Parts:
        """Export the whole numbers themselves, and cut no text short."""
        return parts_from_ids(self.table, tokenizer.backend, None, pairs=pairs)

    def stored(self, tokenizer: Any, config: Mapping[str, Any]) -> Stored:
        return super().stored(tokenizer, {"format": 2, **config})
