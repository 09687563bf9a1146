import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from unhorse import FGM, VAT, Adversary, Noise
from unhorse.lm_settings import LMSettings
from unhorse.models.language.recurrent import LanguageNetwork, Shape, token_losses
from unhorse.models.language.softmax import AdvSoft
from unhorse.training import loop, modelling
from unhorse.training.loop import fit
from unhorse.training.modelling import LanguageModelTraining

CPU = torch.device("cpu")
STREAM = np.random.default_rng(0).integers(12, size=120, dtype=np.int32)


@pytest.fixture
def problem():
    settings = LMSettings(epochs=3, batch_size=4, window=7).recipe(len(STREAM))
    return LanguageModelTraining(STREAM, STREAM[:30], Shape(12, 6, 5, dropout=0.2), settings)


def weights(problem, objective, **options):
    return fit(problem, objective, 0, CPU, **options)[0].state_dict()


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


def test_an_epoch_reads_each_token_once(problem):
    network, read = problem.build(), []
    network.embedding.register_forward_pre_hook(lambda module, given: read.append(given[0]))
    count, lessons = problem.lessons(network, np.random.default_rng(0), {}, compares=False)
    for lesson in lessons:
        lesson.parts[0].forward()
    stream = torch.cat(read, 1).flatten().numpy()
    assert count == len(read) == 5
    assert any((stream == np.roll(STREAM, shift)).all() for shift in range(len(STREAM)))


def test_both_passes_start_from_the_memory_that_the_last_clean_pass_left(problem):
    network, calls = problem.build(), []
    network.lstm.register_forward_hook(lambda module, given, out: calls.append((given[1], out[1])))
    adversary = Adversary(network, FGM(strength=1))
    for lesson in problem.lessons(network, np.random.default_rng(0), {}, compares=False)[1]:
        adversary.backward(lesson.parts[0].forward, mask=lesson.parts[0].mask)
    (_, clean), (_, perturbed), (first, _), (second, _) = calls[:4]
    torch.testing.assert_close((first, second), (clean, clean))
    assert not torch.allclose(clean[0], perturbed[0])


def test_all_arms_draw_the_same_words(problem):
    sampled = replace(problem, settings=problem.settings.model_copy(update={"sampled_words": 3, "window": 2}))
    vanilla = weights(sampled, None)
    torch.testing.assert_close(weights(replace(sampled, advsoft=AdvSoft(0).as_noise()), None), vanilla)
    exact = replace(sampled, settings=sampled.settings.model_copy(update={"sampled_words": 12}))
    assert not torch.allclose(weights(exact, None)["bias"], vanilla["bias"])


@pytest.mark.parametrize("sampled_words", [3, 12])
def test_every_objective_is_vanilla_at_radius_zero_and_not_beyond(problem, kind, sampled_words):
    settings = problem.settings.model_copy(update={"sampled_words": sampled_words, "window": 3, "epochs": 1})
    problem = replace(problem, settings=settings)
    vanilla = weights(problem, None)
    torch.testing.assert_close(weights(problem, kind(strength=0)), vanilla, atol=1e-4, rtol=0)
    moved = weights(problem, kind(strength=3))
    assert max((moved[name] - vanilla[name]).abs().max() for name in vanilla) > 1e-4


def test_so_is_advsoft(problem):
    vanilla = weights(problem, None)
    torch.testing.assert_close(weights(replace(problem, advsoft=AdvSoft(0)), None), vanilla)
    moved = weights(replace(problem, advsoft=AdvSoft(0.5)), None)
    assert (moved["projection.weight"] - vanilla["projection.weight"]).abs().max() > 1e-3


def test_rows_taken_a_few_at_a_time_give_the_same_step(problem, monkeypatch):
    problem = replace(problem, shape=replace(problem.shape, dropout=0))
    together = weights(problem, VAT(strength=0))
    monkeypatch.setattr(modelling, "_MOST_LOGITS", 130)
    _, lessons = problem.lessons(problem.build(), np.random.default_rng(0), {}, compares=True)
    assert [part.weight for part in next(lessons).parts] == [0.5, 0.25, 0.25]
    torch.testing.assert_close(weights(problem, VAT(strength=0)), together, atol=1e-4, rtol=0)


def test_an_interrupted_fit_resumes_to_the_same_weights(problem, tmp_path):
    def interrupt(epochs):
        if epochs > 1.5:
            raise KeyboardInterrupt

    problem, seen = replace(problem, advsoft=AdvSoft(0.1).as_noise()), []
    with pytest.raises(KeyboardInterrupt):
        weights(problem, None, checkpoint=tmp_path / "c", on_progress=interrupt)
    resumed = weights(problem, None, checkpoint=tmp_path / "c", on_progress=seen.append)
    torch.testing.assert_close(resumed, weights(problem, None), atol=0, rtol=0)
    assert seen[0] > 1


@pytest.mark.parametrize(
    ("advsoft", "objective"), [(AdvSoft(0.1).as_noise(), None), (None, Noise(strength=1))]
)
def test_a_long_epoch_resumes_from_its_last_leg(problem, tmp_path, monkeypatch, advsoft, objective):
    def interrupt(epochs):
        if epochs > 0.5:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_CHECKPOINT_STEPS", 2)
    settings, seen = problem.settings.model_copy(update={"sampled_words": 3, "epochs": 1}), []
    problem = replace(problem, advsoft=advsoft, settings=settings)
    with pytest.raises(KeyboardInterrupt):
        fit(problem, objective, 0, CPU, tmp_path / "c", interrupt)
    resumed, whole = (
        fit(problem, objective, 0, CPU, tmp_path / "c", seen.append),
        fit(problem, objective, 0, CPU),
    )
    torch.testing.assert_close(resumed[0].state_dict(), whole[0].state_dict(), atol=0, rtol=0)
    assert resumed[1] == whole[1]
    assert seen == [0.6, 0.8, 1]
