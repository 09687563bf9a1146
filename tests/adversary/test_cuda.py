"""What only a GPU can show: cuDNN's LSTM, its own random state, and float16 under a scaler."""

import copy
from dataclasses import replace

import pytest
import torch
from passes import closure, gradients, trained

from unhorse import AWP, FGM, PGD, SAM, Adversary, LazyFGM

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
OBJECTIVES = [FGM(strength=0.2), PGD(strength=0.2), LazyFGM(strength=0.2), AWP(embeddings=FGM()), SAM()]


def stepped(network, objective, ids, labels, method, scaler=None):
    torch.manual_seed(1)
    adversary, run = Adversary(network, objective), closure(network, ids, labels)
    with torch.autocast("cuda", enabled=scaler is not None):
        options = {"scaler": scaler} if method == "backward" else {}
        value = getattr(adversary, method)(run, mask=ids != 0, **options)
    if method == "loss":
        (scaler.scale(value) if scaler else value).backward()
    return {name: one / (scaler.get_scale() if scaler else 1) for name, one in gradients(network).items()}


@pytest.mark.parametrize("method", ["backward", "loss"])
def test_at_radius_zero_the_passes_share_their_dropout_masks(network, batch, kind, method):
    network, batch = network.cuda(), [one.cuda() for one in batch]
    found = stepped(network, kind(strength=0), *batch, method)
    torch.testing.assert_close(found, trained(network, None, *batch), rtol=1e-2, atol=1e-4)


@pytest.mark.parametrize("method", ["backward", "loss"])
@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("objective", OBJECTIVES, ids=repr)
def test_the_gradients_are_those_of_the_cpu(network, batch, objective, half, method):
    network = type(network)(replace(network.architecture, dropout=0, embedding_dropout=0))
    there, scaler = copy.deepcopy(network).cuda(), torch.amp.GradScaler(init_scale=2.0**10) if half else None
    found = stepped(there, objective, *(one.cuda() for one in batch), method, scaler)
    expected, close = trained(network, objective, *batch), {"rtol": 0.05, "atol": 5e-3, "check_device": False}
    torch.testing.assert_close(found, expected, **close)
    torch.testing.assert_close(there.state_dict(), network.state_dict(), rtol=0, atol=0, check_device=False)
