import pytest
import torch
from torch.nn.functional import pad

from unhorse.models.encoders.cnn import MaxCNN
from unhorse.models.encoders.lstm import MeanLSTM


def test_a_prediction_depends_on_neither_batch_nor_padding(network, batch):
    ids, _ = batch
    together = network.eval()(pad(ids, (0, 7)))
    for row, logits in zip(ids, together, strict=True):
        torch.testing.assert_close(network(row[row != 0][None])[0], logits)


def test_the_lstm_takes_the_mean_of_its_real_states():
    torch.manual_seed(0)
    encoder, x = MeanLSTM(4, 3), torch.randn(1, 5, 4)
    expected = encoder.lstm(x[:, :2])[0].mean(1)
    torch.testing.assert_close(encoder(x, torch.tensor([[True, True, False, False, False]])), expected)


def test_a_window_of_pure_padding_never_wins():
    encoder = MaxCNN(1, 1)
    for convolution in encoder.filters:
        convolution.weight.data.fill_(-1)
        convolution.bias.data.fill_(5)
    mask = torch.arange(12)[None] < 1
    assert encoder(torch.full((1, 12, 1), 2.0), mask)[0].tolist() == pytest.approx([3, 3, 3])
