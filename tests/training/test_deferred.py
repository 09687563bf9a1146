"""Deferred updates of the embedding matrix, against PyTorch's own lookup and AdamW."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from prepared import CPU, classifier_training

from unhorse import AWP, FGM, VAT, IAdvT, Noise
from unhorse.models.kinds import word_models
from unhorse.training import loop


@pytest.fixture(scope="module", params=word_models())
def training(request):
    """Most words are rare, so their rows wait many steps between two readings."""
    random = np.random.default_rng(0)
    texts = [
        [f"w{number}" for number in random.integers(400, size=random.integers(1, 9))] for _ in range(500)
    ]
    rows = [(" ".join([*words, cue]), cue) for words, cue in zip(texts, ["yes", "no"] * 250, strict=True)]
    sizes = {"embedding_size": 8, "hidden_size": 4, "batch_size": 8}
    return classifier_training(rows, model=request.param, epochs=2, **sizes)


@pytest.fixture(autouse=True)
def every_matrix_is_large(monkeypatch):
    monkeypatch.setattr(loop, "_LARGE_MATRIX", 0)


def weights(training, **options):
    return loop.train(training, 0, CPU, **options)[0].state_dict()


@pytest.mark.parametrize(
    ("objective", "decay"), [(None, 0), (None, 0.5), (FGM(), 0), (VAT(), 0), (IAdvT(), 0)]
)
def test_they_give_the_plain_weights(training, objective, decay, monkeypatch):
    settings = training.settings.model_copy(update={"weight_decay": decay})
    training = replace(training, objective=objective, settings=settings)
    deferred = loop.defer_rows(loop.start(training, 0, CPU), training)
    assert (deferred is None) == isinstance(objective, IAdvT)
    quick = weights(training)
    monkeypatch.setattr(loop, "defer_rows", lambda *given: None)
    plain = weights(training)
    moved = plain["embedding.weight"] - training.start.weights["embedding.weight"]
    assert moved.abs().mean() > 0.01
    for name in ("embedding.weight", "output.weight"):
        torch.testing.assert_close(quick[name], plain[name], atol=2e-4, rtol=0)


class ByTheMatrix(Noise):
    def direction(self, gradient, batch):
        return batch.module.weight[batch.ids]


@pytest.mark.parametrize("objective", [AWP(), ByTheMatrix()])
def test_nothing_is_deferred_for_an_objective_that_may_read_the_matrix(training, objective):
    training = replace(training, objective=objective)
    assert loop.defer_rows(loop.start(training, 0, CPU), training) is None


@pytest.mark.slow
def test_a_fit_resumes_inside_an_epoch_to_the_same_weights(training, tmp_path, monkeypatch):
    def interrupt(epochs):
        if epochs > 1.5:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_CHECKPOINT_STEPS", 7)
    with pytest.raises(KeyboardInterrupt):
        weights(training, checkpoint=tmp_path / "c", on_progress=interrupt)
    torch.testing.assert_close(
        weights(training, checkpoint=tmp_path / "c"), weights(training), atol=0, rtol=0
    )
