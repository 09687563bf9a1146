from dataclasses import replace

import pytest
import torch
from prepared import CPU, classifier_training

from unhorse import FGM, VAT, Noise
from unhorse.errors import DivergedError
from unhorse.models.kinds import word_models
from unhorse.models.networks import logits_of
from unhorse.training.loop import start, train


@pytest.fixture(scope="module", params=word_models())
def training(request, reviews):
    return classifier_training(
        reviews, model=request.param, epochs=3, embedding_size=8, hidden_size=8, learning_rate=0.02
    )


def changed(training, **settings):
    return replace(training, settings=training.settings.model_copy(update=settings))


def weights(training, objective, seed=0, **options):
    return train(replace(training, objective=objective), seed, CPU, **options)[0].state_dict()


def test_fits_of_one_seed_differ_only_by_their_objective(training):
    vanilla = weights(training, None)
    for objective in (FGM(strength=0), Noise(strength=0)):
        torch.testing.assert_close(weights(training, objective), vanilla, atol=1e-4, rtol=0)
    for other in (weights(training, FGM()), weights(training, Noise()), weights(training, None, seed=1)):
        assert (other["output.weight"] - vanilla["output.weight"]).abs().max() > 2e-4


@pytest.mark.parametrize("objective", [FGM(), Noise(), VAT()])
def test_an_interrupted_fit_resumes_to_the_same_weights(training, tmp_path, objective):
    def interrupt(epochs):
        if epochs > 1.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        weights(training, objective, checkpoint=tmp_path / "c", on_progress=interrupt)
    seen = []
    resumed = weights(training, objective, checkpoint=tmp_path / "c", on_progress=seen.append)
    torch.testing.assert_close(resumed, weights(training, objective), atol=0, rtol=0)
    assert 1 < seen[0] < 1.5


def test_it_stops_early_and_returns_the_best_epochs_network(training):
    network, epochs = train(changed(training, epochs=60, patience=2), 0, CPU)
    lowest = min(epoch.dev_loss for epoch in epochs)
    assert lowest < epochs[-1].dev_loss
    assert len(epochs) < 60
    logits, labels = logits_of(network, training.dev.sequences), torch.tensor(training.dev.labels)
    loss = torch.nn.functional.cross_entropy(logits, labels).item()
    assert loss == pytest.approx(lowest)


def test_a_diverging_loss_names_the_fix(training):
    with pytest.raises(DivergedError, match=r"diverged in epoch 1.*`learning_rate`"):
        weights(changed(training, learning_rate=1e6), FGM())


def test_adadeltas_first_step_is_the_formulas(training):
    state = start(changed(training, optimizer="adadelta", learning_rate=1), 0, CPU)
    bias = state.network.output.bias
    before, bias.grad = bias.detach().clone(), torch.tensor([0.001, -2, 0])
    state.optimizer.step()
    torch.testing.assert_close(before - bias, 1e-3 * bias.grad / (0.05 * bias.grad**2 + 1e-6).sqrt())


def test_weight_decay_shrinks_the_embedding_matrix(training):
    plain, decayed = (weights(changed(training, weight_decay=share), None) for share in (0, 1))
    assert decayed["embedding.weight"].norm() < 0.95 * plain["embedding.weight"].norm()


def test_the_kept_network_has_the_trained_buffers(training, monkeypatch):
    network = training.build()
    network.output = torch.nn.Sequential(torch.nn.BatchNorm1d(network.encoder.width), network.output)
    monkeypatch.setattr(type(training), "build", lambda self: network)
    kept = weights(changed(training, epochs=1), None)
    assert kept["output.0.running_mean"].equal(network.output[0].running_mean)
    assert kept["output.0.num_batches_tracked"] > 0
