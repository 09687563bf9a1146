"""The built-in CNN."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, pad

from unhorse.models.encoders.kind import encoder_kind
from unhorse.models.encoders.pooling import responses_to, strongest
from unhorse.models.networks import Encoder, Network
from unhorse.text.batches import PAD

_FILTER_WIDTHS = (3, 4, 5)
_EDITS_AT_ONCE = 2048


class MaxCNN(Encoder):
    """Each filter's strongest response over the windows that hold a real token (Kim, 2014)."""

    defaults: ClassVar = {"embedding_size": 64, "hidden_size": 100}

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
        """Return the weight and the bias of each width's filters."""
        return [(one.weight, one.bias) for one in self.filters]  # type: ignore[misc]

    def edit_scorer(self, network: Network) -> "CNNEdits":
        return CNNEdits(network, self)

    def bounds(self, boxes: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        centre, radius = (half.contiguous() for half in boxes.chunk(2, 2))
        lows, highs = [], []
        for weight, bias in self.layers():
            middle, spread = responses_to(centre, weight), responses_to(radius, weight.abs())
            lows.append(strongest(middle - spread, boxes, torch.cat([weight, -weight.abs()], 1), mask) + bias)
            highs.append(strongest(middle + spread, boxes, torch.cat([weight, weight.abs()], 1), mask) + bias)
        return torch.cat(lows, 1).relu(), torch.cat(highs, 1).relu()


CNN = encoder_kind(MaxCNN)


class CNNEdits:
    """Only the windows that hold the edit change. The maximum of the others comes from running maxima."""

    @torch.no_grad()
    def __init__(self, network: Network, encoder: MaxCNN) -> None:
        self._output = network.output
        matrix = network.embedding.weight
        self._filters = []
        for weight, bias in encoder.layers():
            # (words, windows, filters): what a word adds to each window that holds it, from the earliest.
            shares = torch.einsum("wd,fdk->wkf", matrix, weight.flip(2)).contiguous()
            shares[PAD] = 0
            self._filters.append((shares, bias))

    @torch.no_grad()
    def unedited(self, ids: Tensor) -> Tensor:
        peaks = [_responses(ids, shares, bias).amax(1) for shares, bias in self._filters]
        logits: Tensor = self._output(torch.cat(peaks, 1).relu_())
        return logits

    @torch.no_grad()
    def __call__(self, ids: Tensor, rows: Tensor, places: Tensor, words: Tensor) -> Tensor:
        tokens = ids.shape[1]
        peaks = []
        # Many edits share a place, and with it everything but the new word's share.
        spots, spot_of = torch.unique(rows * tokens + places, return_inverse=True)
        row, place = spots // tokens, spots % tokens
        for shares, bias in self._filters:
            windows = torch.arange(1, shares.shape[1] + 1, device=ids.device)
            responses = _responses(ids, shares, bias)
            before, after = _running_max(responses), _running_max(responses.flip(1))
            others = torch.maximum(before[row, place], after[row, tokens - 1 - place])
            bare = responses[row[:, None], place[:, None] + windows] - shares[ids[row, place]]
            edited = []
            for first in range(0, len(words), _EDITS_AT_ONCE):
                new, spot = words[first : first + _EDITS_AT_ONCE], spot_of[first : first + _EDITS_AT_ONCE]
                changed = shares.index_select(0, new).add_(bare.index_select(0, spot)).amax(1)
                edited.append(torch.maximum(changed, others.index_select(0, spot)))
            peaks.append(torch.cat(edited))
        logits: Tensor = self._output(torch.cat(peaks, 1).relu_())
        return logits


def _responses(ids: Tensor, shares: Tensor, bias: Tensor) -> Tensor:
    """Return each window's sum of its words' shares, shaped (texts, windows, filters)."""
    width = shares.shape[1]
    # One window more at each end stands for "none", so that the running maxima need no special case.
    windows = pad(ids, (width, width), value=PAD).unfold(1, width, 1).flatten(0, 1)
    places = windows * width + torch.arange(width - 1, -1, -1, device=ids.device)
    responses = embedding_bag(places, shares.flatten(0, 1), mode="sum").add_(bias)
    responses.index_fill_(0, (windows == PAD).all(1).nonzero()[:, 0], -torch.inf)
    return responses.view(len(ids), -1, len(bias))


def _running_max(values: Tensor) -> Tensor:
    """Take the running maximum along the second dimension. `cummax` finds indices too, and is far slower."""
    reach = 1
    values = values.clone()
    while reach < values.shape[1]:
        values[:, reach:] = torch.maximum(values[:, reach:], values[:, :-reach])
        reach *= 2
    return values
