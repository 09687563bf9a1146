"""The monotone model: text that is added before or after a message can only raise its harmful scores.

The harmless class scores zero. Each other class scores a sum, with positive factors, of the largest weights
among the text's windows of characters, and no weight is negative. Windows are taken from views of the text.
A view maps each character by itself to a code or to nothing, and may count a run of one code as one. So a
message's view stays in one piece within that of any longer text, and with it every window. No window knows
where the text starts or ends.

In a sentence pair, text may be added at either end of either half. So there no window holds the separator's
sign, or starts or ends with a space, which could be the separator's.
"""

from collections.abc import Iterator

import torch
from pydantic import StrictBool, StrictInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn
from torch.nn.functional import embedding, pad, softplus

from unhorse.models.networks import Loss, MicroBatch
from unhorse.models.provable.exact import LEVELS, ExactNetwork, Index, logits_from, to_integers
from unhorse.models.storage import SIZES, Size
from unhorse.models.tensors import before, real_or_first
from unhorse.text.batches import PAD

WIDTHS = ((3, 4, 5, 6), (1, 2, 3, 5, 7), (2, 3, 4, 5))
"""The widths of the windows in each view."""
BETWEEN_HALVES, SPACE = 2, 3
"""The codes of the sign between a pair's halves, and of a space."""
_MULTIPLIER, _MODULUS = 1_000_003, 2**42 - 11
# Windows are dealt into buckets, and only the strongest in each counts, however often it occurs.
_BUCKETS = 256
# The factors fall quickly, so that weak signs of harm do not add up in a long harmless text.
_COUNTED, _DECAY = 16, 0.8
BIAS_SCALE = 2.0


@dataclass(frozen=True, config=SIZES)
class Sizes:
    characters: Size
    windows: Size
    classes: Size
    target: StrictInt
    """The harmless class."""
    pairs: StrictBool
    """Whether it reads sentence pairs."""

    def __post_init__(self) -> None:
        if self.target not in range(self.classes):
            raise ValueError(f"there is no class {self.target}")


class Views(nn.Module):
    codes: Tensor
    """Each character's code in each view, or 0 where the view leaves it out. A run of an odd code is one."""

    def __init__(self, characters: int, *, pairs: bool) -> None:
        super().__init__()
        self.pairs = pairs
        self.register_buffer("codes", torch.zeros(len(WIDTHS), characters, dtype=torch.int64))

    def forward(self, ids: Tensor) -> Tensor:
        """Return the keys of the windows, as (texts, characters, kinds of window). 0 stands for none."""
        keys: list[Tensor] = []
        for view in range(len(WIDTHS)):
            keys += self._keys(view, _in_view(self.codes[view][ids]))
        return torch.stack(keys, 2)

    def in_pieces(self, ids: Tensor, size: int) -> Iterator[Tensor]:
        """Yield the keys of one text's windows, for so many characters at a time. Some keys come twice."""
        for view, widths in enumerate(WIDTHS):
            codes = ids[:0]
            for start in range(0, len(ids), size):
                earlier = codes[codes > 0][-max(widths) :]
                piece = ids[start : start + size]
                codes = _in_view(torch.cat([earlier, self.codes[view][piece]])[None])
                yield torch.cat(list(self._keys(view, codes)), 1)

    def _keys(self, view: int, codes: Tensor) -> Iterator[Tensor]:
        """Yield for each of the view's widths the keys of the windows that end at each place."""
        key = torch.zeros_like(codes) + view + 1
        is_whole = self._may_be_outermost(codes)
        for width in range(1, max(WIDTHS[view]) + 1):
            first = before(codes, width - 1) if width > 1 else codes
            key = (key * _MULTIPLIER + first) % _MODULUS
            if self.pairs:
                is_whole = is_whole & (first != BETWEEN_HALVES)
            if width in WIDTHS[view]:
                yield key * (is_whole & self._may_be_outermost(first))

    def _may_be_outermost(self, codes: Tensor) -> Tensor:
        return (codes > 0) & (codes != SPACE) if self.pairs else codes > 0


def _in_view(codes: Tensor) -> Tensor:
    """Take out what a view leaves out, and shorten each run of an odd code to one."""
    codes = _pack(codes)
    return _pack(codes * ((codes != before(codes)) | (codes % 2 == 0)))


def _pack(codes: Tensor) -> Tensor:
    """Move the zeros to the end."""
    kept = (codes > 0).long()
    return pad(torch.zeros_like(codes), (0, 1)).scatter(1, kept.cumsum(1) * kept, codes)[:, 1:]


def _strongest(weights: Tensor, rows: Tensor) -> Tensor:
    """Return the largest weights in falling order, one a bucket at most, as (texts, ranks, classes)."""
    start = weights.new_zeros((weights.shape[0], _BUCKETS, weights.shape[2]))
    peaks = start.scatter_reduce(1, (rows % _BUCKETS)[:, :, None].expand_as(weights), weights, "amax")
    return peaks.topk(_COUNTED, 1).values


def _factors() -> Tensor:
    return _DECAY ** torch.arange(_COUNTED, device="cpu")[:, None]


class Weights(nn.Module):
    """The weights as whole numbers. It predicts."""

    weights: Tensor
    factors: Tensor
    bias: Tensor

    def __init__(self, views: Views, index: Index, weights: Tensor, factors: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.views = views
        self.index = index
        for name, numbers in (("weights", weights), ("factors", factors), ("bias", bias)):
            self.register_buffer(name, numbers)

    def forward(self, ids: Tensor) -> Tensor:
        return self._logits(self.index(self.views(ids).flatten(1)))

    def of_long_text(self, ids: Tensor, size: int) -> Tensor:
        """Return one text's logits from so many characters at a time. Only which windows it holds matters."""
        held = torch.zeros(len(self.weights), dtype=torch.bool, device=ids.device)
        for keys in self.views.in_pieces(ids, size):
            held[self.index(keys)] = True
        return self._logits(torch.arange(len(held), device=ids.device)[None] * held)

    def _logits(self, rows: Tensor) -> Tensor:
        # A float holds each weight exactly, and every device can take the maximum of floats.
        strongest = _strongest(embedding(rows, self.weights), rows).long()
        return logits_from((strongest * self.factors).sum(1) + self.bias, LEVELS**-2)


class MonotoneNetwork(ExactNetwork[Weights]):
    name = "monotone"
    certified_against = "padding"
    architecture: Sizes
    harmful: Tensor
    factors: Tensor

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.views = Views(sizes.characters, pairs=sizes.pairs)
        self.index = Index(sizes.windows)
        self.embedding = nn.Embedding(sizes.windows + 1, sizes.classes, padding_idx=PAD)
        self.bias = nn.Parameter(torch.zeros(sizes.classes))
        self.register_buffer("harmful", torch.arange(sizes.classes) != sizes.target, persistent=False)
        self.register_buffer("factors", _factors(), persistent=False)

    @property
    def harmless(self) -> int:
        """The class into which no added text can take a text."""
        return self.architecture.target

    def tabulate(self) -> Weights:
        harmful = self.harmful.cpu()
        weights = softplus(self.embedding.weight.cpu().double()) * harmful
        weights[0] = 0
        bias = self.bias.cpu().double() * BIAS_SCALE * LEVELS * harmful
        numbers = to_integers(weights).float(), to_integers(_factors()), to_integers(bias)
        return Weights(self.views, self.index, *(one.to(self.device) for one in numbers))

    def forward(self, ids: Tensor) -> Tensor:
        if ids.shape[1] <= self.tokens_at_once:
            return super().forward(ids)
        return torch.cat([self.table.of_long_text(text, self.tokens_at_once) for text in ids])

    def embed(self, ids: Tensor) -> Tensor:
        """Return the embeddings of the windows that end at each place of the views, side by side."""
        embeddings: Tensor = self.embedding(self.index(self.views(ids))).flatten(2)
        return embeddings

    def classify(self, embeddings: Tensor, ids: Tensor) -> Tensor:
        rows = self.index(self.views(ids).flatten(1))
        return self._logits(embeddings.reshape(len(ids), -1, self.classes), rows)

    def micro_batch(self, ids: Tensor, labels: Tensor | None, loss: Loss) -> MicroBatch:
        rows = _pack(self.index(self.views(ids).flatten(1)))
        rows = rows[:, : max(1, int((rows > 0).sum(1).max()))]

        def forward() -> tuple[Tensor | None, Tensor]:
            logits = self._logits(self.embedding(rows), rows)
            return None if labels is None else loss(logits, labels), logits

        return MicroBatch(forward, real_or_first(rows))

    def _logits(self, embeddings: Tensor, rows: Tensor) -> Tensor:
        strongest = _strongest(softplus(embeddings) * (rows > 0)[:, :, None], rows)
        return ((strongest * self.factors).sum(1) + BIAS_SCALE * self.bias) * self.harmful
