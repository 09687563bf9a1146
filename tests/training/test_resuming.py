"""A fit that is resumed from any checkpoint and with nothing else in memory ends as the unbroken one does."""

import copy

import pytest
import torch
from messages import made_up_messages
from prepared import PreparedData

from unhorse.runtime.machine import CPU, cpu_settings
from unhorse.training import loop

ROWS = made_up_messages(80)
TINY = {"embedding_size": 4, "hidden_size": 2}
FILTER = {"defence": "evasions", "target": "ham"}
SWAPS = {"substitutes": "typos", "attack_preset": "paper"}
SLOW = [
    TINY | {"model": "hybrid"},
    TINY | FILTER | SWAPS | {"model": "hybrid", "defence": "augment+evasions"},
    TINY | FILTER | {"model": "lstm", "objective": "lazyfgm"},
    TINY | FILTER | SWAPS | {"model": "cnn", "defence": "augment+triplet+certified+evasions"},
    FILTER | {"model": "votes"},
    FILTER | {"model": "monotone"},
    FILTER | SWAPS | {"model": "bert", "defence": "augment+evasions", "objective": "fgm+awp"},
    *(TINY | {"model": "cnn", "objective": name} for name in ("freelb", "smart", "iadvt", "sam", "noise")),
    TINY | {"model": "cnn", "objective": "vat", "unlabelled": [text for text, _ in made_up_messages(40, 1)]},
    TINY | {"model": "cnn", "start": 0.3, "every": 2, "optimizer": "adadelta"},
]


def name_of(settings):
    return "-".join(settings[key] for key in ("model", "defence", "objective") if key in settings)


@pytest.mark.parametrize(
    "settings",
    [TINY | FILTER | {"model": "hybrid"}, *(pytest.param(one, marks=pytest.mark.slow) for one in SLOW)],
    ids=name_of,
)
def test_every_checkpoint_leads_to_the_unbroken_fit(settings, tmp_path, monkeypatch):
    if settings["model"] == "bert":
        tiny = pytest.importorskip("tiny")
        settings = settings | {"model": tiny.save_base(tmp_path / "base", "bert", [text for text, _ in ROWS])}
    monkeypatch.setattr(loop, "_CHECKPOINT_STEPS", 2)
    task = PreparedData(ROWS, epochs=2, batch_size=16, **settings)
    training = task.training(task.recipe, task.objectives.build(task.recipe))
    checkpoint, saved = tmp_path / "checkpoint", set()

    def keep(epochs):
        if checkpoint.exists():
            saved.add(checkpoint.read_bytes())

    def fit(on_progress=lambda epochs: None):
        with cpu_settings():
            network, epochs = loop.train(copy.deepcopy(training), 0, CPU, checkpoint, on_progress)
        return network.state_dict(), epochs

    weights, epochs = fit(keep)
    assert len(saved) >= 3
    for content in saved:
        checkpoint.write_bytes(content)
        resumed_weights, resumed_epochs = fit()
        assert resumed_epochs == epochs
        torch.testing.assert_close(resumed_weights, weights, rtol=0, atol=0)
