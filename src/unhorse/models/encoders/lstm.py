"""The built-in LSTM."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from unhorse.models.encoders.kind import encoder_kind
from unhorse.models.networks import Encoder, Network
from unhorse.text.batches import PAD

_EDITS_AT_ONCE = 2048


class MeanLSTM(Encoder):
    """The mean of an LSTM's states over the real tokens."""

    defaults: ClassVar = {"embedding_size": 128, "hidden_size": 32}
    inherits_lstm = True

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, hidden, batch_first=True)
        self.width = hidden

    def forward(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        # Padding follows the text and so cannot reach a real state. Packing would be several times slower.
        states, _ = self.lstm(embeddings)
        shares = (mask / mask.sum(1, keepdim=True)).to(states.dtype)
        return torch.bmm(shares[:, None], states)[:, 0]

    def edit_scorer(self, network: Network) -> "LSTMEdits":
        return LSTMEdits(network, self)


LSTM = encoder_kind(MeanLSTM)


class LSTMEdits:
    """An edit leaves the states before it as they are, so the LSTM resumes from there."""

    @torch.no_grad()
    def __init__(self, network: Network, encoder: MeanLSTM) -> None:
        weights = dict(encoder.lstm.named_parameters())
        self._width = encoder.width
        # tanh(x) = 2 sigmoid(2x) - 1, so with its gate doubled one sigmoid serves all four.
        doubled = torch.tensor([1.0, 1, 2, 1], device=network.device).repeat_interleave(self._width)
        biases = weights["bias_ih_l0"] + weights["bias_hh_l0"]
        self._inputs = (network.embedding.weight @ weights["weight_ih_l0"].T + biases) * doubled
        self._recurrent = weights["weight_hh_l0"].T * doubled
        self._output = network.output
        self._network = network

    def unedited(self, ids: Tensor) -> Tensor:
        return self._network.forward(ids)

    @torch.no_grad()
    def __call__(self, ids: Tensor, rows: Tensor, places: Tensor, words: Tensor) -> Tensor:
        texts = len(ids)
        lengths = (ids != PAD).sum(1)
        tokens = ids.flatten()
        # (places, texts, width): the state before each place.
        hiddens = self._inputs.new_zeros(int(places.max()) + 1, texts, self._width)
        cells = torch.zeros_like(hiddens)
        for token in range(1, len(hiddens)):
            hiddens[token], cells[token] = hiddens[token - 1], cells[token - 1]
            self._step(ids[:, token - 1], hiddens[token], cells[token])
        totals = hiddens.cumsum(0)[places, rows]

        # With the longest remainders first, the edits still running are always the first ones.
        remaining, order = (lengths[rows] - places).sort(descending=True, stable=True)
        for first in range(0, len(order), _EDITS_AT_ONCE):
            part, left = order[first : first + _EDITS_AT_ONCE], remaining[first : first + _EDITS_AT_ONCE]
            row, place = rows[part], places[part]
            hidden = hiddens[place, row]
            cell = cells[place, row]
            at = row * ids.shape[1] + place
            self._step(words[part], hidden, cell)
            total = hidden.clone()
            running = len(left) - torch.bincount(left).cumsum(0)
            for step, count in enumerate(running[1:-1].tolist(), 1):
                self._step(tokens.index_select(0, at[:count] + step), hidden[:count], cell[:count])
                total[:count] += hidden[:count]
            totals[part] += total
        logits: Tensor = self._output(totals / lengths[rows, None])
        return logits

    def _step(self, words: Tensor, hidden: Tensor, cell: Tensor) -> None:
        gates = self._inputs.index_select(0, words).addmm_(hidden, self._recurrent).sigmoid_()
        let_in, keep, new, let_out = gates.chunk(4, 1)
        cell.mul_(keep).addcmul_(let_in, new, value=2).sub_(let_in)
        torch.mul(let_out, cell.tanh(), out=hidden)
