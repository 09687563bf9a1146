"""A hybrid of release 0.2 opens behind a shield, and decides as it did.

That release wrote `hybrid-decisions.json`, by running this file.
"""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from messages import made_up_messages

import unhorse

MODEL = Path(__file__).parent / "release-0.2" / "harden" / "model"
DECISIONS = Path(__file__).parent / "hybrid-decisions.json"
UNKNOWN = "prizes claimed winners gardens mothers tomorrow bicycle jackpots dinners 0800123 42 well-known"


def texts():
    draw = random.Random(0)
    return [f"{text.capitalize()}, {draw.choice(UNKNOWN.split())}." for text, _ in made_up_messages(400, 7)]


def flags(model):
    return "".join(one.label[0] for one in unhorse.predict(model, text=texts()).predictions)


@pytest.fixture(scope="module")
def model():
    return unhorse.load(MODEL, device="cpu")


def test_it_decides_as_it_did_on_undisguised_texts(model):
    before = json.loads(DECISIONS.read_text())["labels"]
    assert set(before) == {"h", "s"}
    assert np.mean([then == now for then, now in zip(before, flags(model), strict=True)]) >= 0.99


def test_it_keeps_its_weights_and_its_threshold(model):
    stored, weights = (
        safetensors.numpy.load_file(MODEL / "model.safetensors"),
        model.bare.network.state_dict(),
    )
    assert all(np.array_equal(weight.ravel(), stored[name].ravel()) for name, weight in weights.items())
    assert model.threshold == json.loads((MODEL / "config.json").read_text())["threshold"]


def test_a_shield_now_undoes_its_disguises(model):
    assert model.read("cl4im your p r i z e").text == "claim your prize"


def test_it_is_saved_and_exported_in_todays_form(model, tmp_path):
    model.save(tmp_path / "saved")
    assert flags(tmp_path / "saved") == flags(model)
    assert unhorse.export(tmp_path / "saved", tmp_path / "served").shielded
    assert flags(tmp_path / "served") == flags(model)


if __name__ == "__main__":
    DECISIONS.write_text(json.dumps({"labels": flags(MODEL)}) + "\n")
