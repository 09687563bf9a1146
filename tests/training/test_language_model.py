import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from unhorse import FGM, VAT, Adversary, Noise
from unhorse.experiments.language import read_language
from unhorse.models.language.recurrent import LanguageNetwork, Shape, token_losses
from unhorse.models.language.softmax import AdvSoft
from unhorse.settings.commands import LMOptions
from unhorse.training import language_model, loop
from unhorse.training.language_model import LanguageModelTraining
from unhorse.training.loop import train

CPU = torch.device("cpu")
STREAM = np.random.default_rng(0).integers(12, size=120, dtype=np.int32)


@pytest.fixture
def training():
    settings = read_language(LMOptions(corpus=["a b"] * 50, epochs=3, window=7))[2].main.model_copy(
        update={"batch_size": 4}
    )
    return LanguageModelTraining(STREAM, STREAM[:30], Shape(12, 6, 5, dropout=0.2), settings)


def fit(training, objective, *others, **options):
    return train(replace(training, objective=objective), 0, CPU, *others, **options)


def weights(training, objective, **options):
    return fit(training, objective, **options)[0].state_dict()


def test_a_tokens_loss_follows_from_the_earlier_ones_whatever_the_window():
    torch.manual_seed(0)
    network, ids = LanguageNetwork(Shape(12, 6, 5)).eval(), STREAM[:20].tolist()
    network.embedding.weight.data *= 20
    expected = []
    for at, token in enumerate(ids):
        state = network(torch.tensor([[0, *ids[:at]]]))[0][0, -1]
        expected.append(-(network.embedding.weight @ state).log_softmax(0)[token].item())
    for window in (1, 7, 100):
        assert token_losses(network, STREAM[:20], window) == pytest.approx(expected, abs=1e-5)


def test_a_model_that_knows_nothing_scores_the_size_of_its_vocabulary():
    network = LanguageNetwork(Shape(12, 6, 5)).eval()
    network.embedding.weight.data.zero_()
    assert math.exp(token_losses(network, STREAM).mean()) == pytest.approx(12)


def test_an_epoch_reads_each_token_once(training):
    network, read = training.build(), []
    network.embedding.register_forward_pre_hook(lambda module, given: read.append(given[0]))
    count, steps = training.steps(network, 0, np.random.default_rng(0), {})
    for step in steps:
        step.micro_batches[0].forward()
    stream = torch.cat(read, 1).flatten().numpy()
    assert count == len(read) == 5
    assert any((stream == np.roll(STREAM, shift)).all() for shift in range(len(STREAM)))


def test_both_passes_start_from_the_memory_that_the_last_clean_pass_left(training):
    network, calls = training.build(), []
    network.lstm.register_forward_hook(lambda module, given, out: calls.append((given[1], out[1])))
    adversary = Adversary(network, FGM(strength=1))
    for step in training.steps(network, 0, np.random.default_rng(0), {})[1]:
        adversary.backward(step.micro_batches[0].forward, mask=step.micro_batches[0].mask)
    (_, clean), (_, perturbed), (first, _), (second, _) = calls[:4]
    torch.testing.assert_close((first, second), (clean, clean))
    assert not torch.allclose(clean[0], perturbed[0])


def test_all_arms_draw_the_same_words(training):
    sampled = replace(
        training, settings=training.settings.model_copy(update={"sampled_words": 3, "window": 2})
    )
    vanilla = weights(sampled, None)
    torch.testing.assert_close(
        weights(replace(sampled, advsoft=AdvSoft(strength=0).as_noise()), None), vanilla
    )
    exact = replace(sampled, settings=sampled.settings.model_copy(update={"sampled_words": 12}))
    assert not torch.allclose(weights(exact, None)["bias"], vanilla["bias"])


@pytest.mark.parametrize("sampled_words", [3, 12])
def test_every_objective_is_vanilla_at_radius_zero_and_not_beyond(training, kind, sampled_words):
    settings = training.settings.model_copy(update={"sampled_words": sampled_words, "window": 3, "epochs": 1})
    training = replace(training, settings=settings)
    vanilla = weights(training, None)
    torch.testing.assert_close(weights(training, kind(strength=0)), vanilla, atol=1e-4, rtol=0)
    moved = weights(training, kind(strength=3))
    assert max((moved[name] - vanilla[name]).abs().max() for name in vanilla) > 1e-4


def test_so_is_advsoft(training):
    vanilla = weights(training, None)
    torch.testing.assert_close(weights(replace(training, advsoft=AdvSoft(strength=0)), None), vanilla)
    moved = weights(replace(training, advsoft=AdvSoft(strength=0.5)), None)
    assert (moved["projection.weight"] - vanilla["projection.weight"]).abs().max() > 1e-3


def test_rows_taken_a_few_at_a_time_give_the_same_step(training, monkeypatch):
    training = replace(training, shape=replace(training.shape, dropout=0))
    together = weights(training, VAT(strength=0))
    monkeypatch.setattr(language_model, "_MOST_LOGITS", 130)
    _, steps = replace(training, objective=VAT()).steps(training.build(), 0, np.random.default_rng(0), {})
    assert [part.weight for part in next(steps).micro_batches] == [0.5, 0.25, 0.25]
    torch.testing.assert_close(weights(training, VAT(strength=0)), together, atol=1e-4, rtol=0)


def test_an_interrupted_fit_resumes_to_the_same_weights(training, tmp_path):
    def interrupt(epochs):
        if epochs > 1.5:
            raise KeyboardInterrupt

    training, seen = replace(training, advsoft=AdvSoft(strength=0.1).as_noise()), []
    with pytest.raises(KeyboardInterrupt):
        weights(training, None, checkpoint=tmp_path / "c", on_progress=interrupt)
    resumed = weights(training, None, checkpoint=tmp_path / "c", on_progress=seen.append)
    torch.testing.assert_close(resumed, weights(training, None), atol=0, rtol=0)
    assert seen[0] > 1


@pytest.mark.parametrize(
    ("advsoft", "objective"), [(AdvSoft(strength=0.1).as_noise(), None), (None, Noise(strength=1))]
)
def test_a_long_epoch_resumes_from_its_last_checkpoint(training, tmp_path, monkeypatch, advsoft, objective):
    def interrupt(epochs):
        if epochs > 0.5:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_CHECKPOINT_STEPS", 2)
    settings, seen = training.settings.model_copy(update={"sampled_words": 3, "epochs": 1}), []
    training = replace(training, advsoft=advsoft, settings=settings)
    with pytest.raises(KeyboardInterrupt):
        fit(training, objective, tmp_path / "c", interrupt)
    resumed, whole = (
        fit(training, objective, tmp_path / "c", seen.append),
        fit(training, objective),
    )
    torch.testing.assert_close(resumed[0].state_dict(), whole[0].state_dict(), atol=0, rtol=0)
    assert resumed[1] == whole[1]
    assert seen == [0.6, 0.8, 1]
