"""A text's probabilities depend neither on the other texts in its batch nor on its place among them."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from messages import made_up_messages

import unhorse
from unhorse.registry import MODELS

ROWS = made_up_messages(120)
# These run together into long words that start or end with digits, which a hybrid cuts apart.
PIECES = [
    "prize",
    "claim",
    "pr1ze",
    "yourprizenow",
    "zqxjkvzqxjkv",
    "1",
    "08",
    "0800",
    " ",
    " ",
    "-",
    "!",
    "*",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=9).map("".join) | st.text(max_size=12)
SETTINGS = {
    "hybrid": {"epochs": 1, "defence": "evasions", "target": "ham"},
    "monotone": {"epochs": 1, "target": "ham"},
    "nbsvm": {},
    "ridge": {"task": "regression"},
}


@pytest.fixture(scope="module", params=MODELS)
def model(request, tmp_path_factory):
    name, folder = request.param, tmp_path_factory.mktemp("model")
    rows = [(text, len(text)) for text, _ in ROWS] if name == "ridge" else ROWS
    unhorse.train(rows, folder, model=name, device="cpu", progress=False, **SETTINGS.get(name, {"epochs": 1}))
    return unhorse.load(folder, device="cpu")


@settings(max_examples=40)
@given(st.lists(TEXTS, min_size=2, max_size=5))
@example(["1claimzqxjkvzqxjkv08", "1claimzqxjkvzqxjkv08"])
@example(["zqxjkvzqxjkvprize1", "08zqxjkvzqxjkvprize"])
def test_a_text_scores_in_a_batch_as_it_does_alone(model, texts):
    alone = np.concatenate([model.probabilities([text]) for text in texts])
    np.testing.assert_allclose(model.probabilities(texts), alone, rtol=1e-4)
