import random

import pytest
import torch
from filters import by_words, hams, spams

import unhorse
from unhorse.adversary.objectives import FGM
from unhorse.models.networks import Architecture, Network
from unhorse.models.neural import NeuralClassifier, describe
from unhorse.text.tokenizer import Tokenizer


@pytest.fixture
def audit():
    def run(model=by_words, data=None, out=None, **settings):
        return unhorse.attack(model, data or spams(9) + hams(8), out, progress=False, **settings)

    return run


WORDS = [f"w{letter}" for letter in "abcdefghijklmnopqr"]


@pytest.fixture(params=["lstm", "cnn"])
def model(request):
    """Random weights, large enough that words interact."""
    torch.manual_seed(0)
    network = Network(Architecture(request.param, len(WORDS) + 2, 3, 6, 8)).eval()
    for weights in network.parameters():
        weights.detach().mul_(2)
    return NeuralClassifier(network, Tokenizer.of(WORDS), ["0", "1", "2"], 50, describe(FGM()), ["text"])


@pytest.fixture
def table():
    draw = random.Random(0)
    return {
        word: draw.sample([other for other in WORDS if other != word], 2)
        for word in WORDS[:14]
        if word != "we"
    }


@pytest.fixture
def texts():
    draw = random.Random(1)
    return [" ".join(draw.choices(WORDS, k=draw.randint(2, 8))) for _ in range(60)]
