"""Exact logits after a one-word edit, without running a built-in network afresh.

`ids` is (texts, tokens), padded on the right. Edit `e` puts the id `words[e]` at `places[e]` of text
`rows[e]`. Both scorers look up each word's first projection in a table that is computed once.
"""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from unhorse.data.batches import PAD
from unhorse.models.networks import MaxCNN, MeanLSTM, Network

_EDITS_AT_ONCE = 2048


class CNNEdits:
    """Only the windows that hold the edit change. The maximum of the others comes from running maxima."""

    @torch.no_grad()
    def __init__(self, network: Network, encoder: MaxCNN) -> None:
        self._output, table = network.output, network.embedding.weight
        self._filters = []
        for weight, bias in encoder.layers():
            # (words, windows, filters): what a word adds to each window that holds it, from the earliest.
            shares = torch.einsum("wd,fdk->wkf", table, weight.flip(2)).contiguous()
            shares[PAD] = 0
            self._filters.append((shares, bias))

    @torch.no_grad()
    def unedited(self, ids: Tensor) -> Tensor:
        peaks = [_responses(ids, shares, bias).amax(1) for shares, bias in self._filters]
        logits: Tensor = self._output(torch.cat(peaks, 1).relu_())
        return logits

    @torch.no_grad()
    def __call__(self, ids: Tensor, rows: Tensor, places: Tensor, words: Tensor) -> Tensor:
        tokens, peaks = ids.shape[1], []
        # Many edits share a place, and with it everything but the new word's share.
        spots, spot_of = torch.unique(rows * tokens + places, return_inverse=True)
        row, place = spots // tokens, spots % tokens
        for shares, bias in self._filters:
            windows = torch.arange(1, shares.shape[1] + 1, device=ids.device)
            responses = _responses(ids, shares, bias)
            before, after = _running_max(responses), _running_max(responses.flip(1))
            others = torch.maximum(before[row, place], after[row, tokens - 1 - place])
            bare = responses[row[:, None], place[:, None] + windows] - shares[ids[row, place]]
            peaks.append(
                torch.cat(
                    [
                        torch.maximum(
                            shares.index_select(0, new).add_(bare.index_select(0, spot)).amax(1),
                            others.index_select(0, spot),
                        )
                        for new, spot in zip(
                            torch.split(words, _EDITS_AT_ONCE),
                            torch.split(spot_of, _EDITS_AT_ONCE),
                            strict=True,
                        )
                    ]
                )
            )
        logits: Tensor = self._output(torch.cat(peaks, 1).relu_())
        return logits


def _responses(ids: Tensor, shares: Tensor, bias: Tensor) -> Tensor:
    """(texts, windows, filters): each window's sum of its words' shares."""
    width = shares.shape[1]
    # One window more at each end stands for "none", so that the running maxima need no special case.
    windows = pad(ids, (width, width), value=PAD).unfold(1, width, 1).flatten(0, 1)
    places = windows * width + torch.arange(width - 1, -1, -1, device=ids.device)
    responses = embedding_bag(places, shares.flatten(0, 1), mode="sum").add_(bias)
    responses.index_fill_(0, (windows == PAD).all(1).nonzero()[:, 0], -torch.inf)
    return responses.view(len(ids), -1, len(bias))


def _running_max(values: Tensor) -> Tensor:
    """Along the second dimension, by doubling: `cummax` also finds indices, and is several times slower."""
    reach = 1
    values = values.clone()
    while reach < values.shape[1]:
        values[:, reach:] = torch.maximum(values[:, reach:], values[:, :-reach])
        reach *= 2
    return values


class LSTMEdits:
    """The states before the edit stand, so each edit resumes from there."""

    @torch.no_grad()
    def __init__(self, network: Network, encoder: MeanLSTM) -> None:
        weights, self._width = dict(encoder.lstm.named_parameters()), encoder.width
        # tanh(x) = 2 sigmoid(2x) - 1, so with its gate doubled one sigmoid serves all four.
        doubled = torch.ones(4, self._width, device=network.device)
        doubled[2] = 2
        inputs = (
            network.embedding.weight @ weights["weight_ih_l0"].T
            + weights["bias_ih_l0"]
            + weights["bias_hh_l0"]
        )
        self._inputs, self._recurrent = (
            inputs * doubled.flatten(),
            weights["weight_hh_l0"].T * doubled.flatten(),
        )
        self._output = network.output
        self.unedited = network.forward

    @torch.no_grad()
    def __call__(self, ids: Tensor, rows: Tensor, places: Tensor, words: Tensor) -> Tensor:
        texts, lengths = len(ids), (ids != PAD).sum(1)
        # (places, texts, width): the state before each place.
        hiddens = self._inputs.new_zeros(int(places.max()) + 1, texts, self._width)
        cells = torch.zeros_like(hiddens)
        for token in range(1, len(hiddens)):
            hiddens[token], cells[token] = hiddens[token - 1], cells[token - 1]
            self._step(ids[:, token - 1], hiddens[token], cells[token])
        totals = hiddens.cumsum(0)[places, rows]

        # With the longest remainders first, the edits still running are always the first ones.
        remaining, order = (lengths[rows] - places).sort(descending=True, stable=True)
        for part, left in zip(
            torch.split(order, _EDITS_AT_ONCE), torch.split(remaining, _EDITS_AT_ONCE), strict=True
        ):
            row, place = rows[part], places[part]
            hidden, cell, at = hiddens[place, row], cells[place, row], row * ids.shape[1] + place
            self._step(words[part], hidden, cell)
            total = hidden.clone()
            running = len(left) - torch.bincount(left).cumsum(0)
            for step, count in enumerate(running[1:-1].tolist(), 1):
                self._step(ids.take(at[:count] + step), hidden[:count], cell[:count])
                total[:count] += hidden[:count]
            totals[part] += total
        logits: Tensor = self._output(totals / lengths[rows, None])
        return logits

    def _step(self, words: Tensor, hidden: Tensor, cell: Tensor) -> None:
        gates = self._inputs.index_select(0, words).addmm_(hidden, self._recurrent).sigmoid_()
        let_in, keep, new, let_out = gates.chunk(4, 1)
        cell.mul_(keep).addcmul_(let_in, new, value=2).sub_(let_in)
        torch.mul(let_out, cell.tanh(), out=hidden)


def edit_scorer(network: Network) -> CNNEdits | LSTMEdits:
    encoder = network.encoder
    return CNNEdits(network, encoder) if isinstance(encoder, MaxCNN) else LSTMEdits(network, encoder)
