"""What every objective must do, a user's own included."""

import copy
import math
import runpy
from pathlib import Path

import pytest
import torch
from passes import backward, closure, perturbations, trained
from torch.nn.functional import cross_entropy, kl_div

from unhorse import Adversary
from unhorse.adversary.batch import Batch
from unhorse.adversary.objectives import OBJECTIVES

OWN = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "own_objective.py"))["TopWords"]

pytestmark = pytest.mark.parametrize("kind", [*OBJECTIVES.values(), OWN])


@pytest.mark.parametrize("radius", [{"epsilon": 0.3}, {"strength": 0.2}])
def test_it_stays_within_the_radius_and_off_padding(network, batch, kind, radius):
    objective, (ids, _) = kind(**radius), batch
    steps = perturbations(network, objective, *batch)
    for row, length in enumerate((ids != 0).sum(1)):
        x = network.embedding(ids[row, :length]).detach()
        scale = x.norm() if objective.norm == "l2" else x.square().mean().sqrt()
        limit = radius.get("epsilon") or radius["strength"] * scale
        sizes = [step[row].norm() if objective.norm == "l2" else step[row].abs().max() for step in steps]
        assert 0.5 * limit < sizes[-1] <= max(sizes) <= 1.0001 * limit
        assert all(step[row, length:].eq(0).all() for step in steps)


def test_a_texts_step_depends_on_neither_its_padding_nor_the_other_texts(network, batch, kind, monkeypatch):
    monkeypatch.setattr(Batch, "noise", lambda self: (37 * self.embeddings).sin())
    ids, labels = batch
    together = perturbations(network.double(), kind(strength=0.2), ids, labels)[-1]
    alone = perturbations(network, kind(strength=0.2), ids[1:2, :3], labels[1:2])[-1]
    torch.testing.assert_close(together[1:2, :3], alone, rtol=0, atol=1e-4)


def test_at_full_size_from_a_fresh_models_first_step_the_loss_stays_finite_and_falls(network, batch, kind):
    optimizer, losses = torch.optim.Adam(network.parameters(), 0.05), []
    for _ in range(20):
        losses.append(float(backward(network, kind(), *batch)))
        optimizer.step()
        optimizer.zero_grad()
    assert all(map(math.isfinite, losses))
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("half", [False, True])
def test_it_raises_its_loss_or_divergence_more_than_noise(network, kind, half, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # Its bfloat16 LSTM needs AVX-512.
    objective = kind(strength=0.2)
    if not objective.follows_gradient:
        pytest.skip("noise is the yardstick")
    ids, labels = torch.randint(1, 20, (64, 9)), torch.randint(3, (64,))

    def rise(objective_used):
        with torch.autocast("cpu", enabled=half):
            step = perturbations(network, objective_used, ids, labels)[-1]
        clean, moved = network(ids), network.classify(network.embedding(ids) + step, ids)
        if objective.plan.raises == "loss":
            return cross_entropy(moved, labels) - cross_entropy(clean, labels)
        return kl_div(moved.log_softmax(1), clean.softmax(1), reduction="batchmean")

    assert rise(objective) > 3 * rise(objective.as_noise()).abs()


def test_radius_zero_is_vanilla_with_dropout_on_and_the_next_batch_draws_anew(network, batch, kind):
    expected, state = trained(network, None, *batch), torch.get_rng_state()
    torch.testing.assert_close(trained(network, kind(strength=0), *batch), expected)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("training", [True, False])
def test_weights_and_mode_are_as_found_whichever_pass_fails(network, batch, kind, training):
    ids, labels = batch
    expected, weights = network.eval()(ids), copy.deepcopy(network.state_dict())
    adversary, run = Adversary(network.train(training), kind(strength=1)), closure(network, ids, labels)
    for failing in range(adversary.objective.plan.passes):
        calls = iter(range(99))

        def fail(calls=calls, failing=failing):
            output = run()
            if next(calls) == failing:
                raise KeyError("midway")
            return output

        with pytest.raises(KeyError):
            adversary.backward(fail, mask=ids != 0)
    adversary.backward(run, mask=ids != 0)
    assert all(module.training == training for module in network.modules())
    assert all(parameter.requires_grad for parameter in network.parameters())
    torch.testing.assert_close(network.state_dict(), weights, rtol=0, atol=0)
    assert torch.equal(network.eval()(ids), expected)


def test_it_runs_as_many_passes_as_it_says(network, batch, kind):
    calls = []
    network.register_forward_hook(lambda *_: calls.append(1))
    backward(network, kind(), *batch)
    assert (
        len(calls)
        == kind().plan.passes
        == {"PGD": 4, "FreeLB": 3, "VAT": 3, "SMART": 4}.get(kind.__name__, 2)
    )


def test_a_frozen_table_is_perturbed_all_the_same(network, batch, kind):
    expected = trained(network, kind(strength=0.3), *batch)
    del expected["embedding.weight"]
    network.embedding.requires_grad_(False)
    torch.testing.assert_close(trained(network, kind(strength=0.3), *batch), expected)


def test_a_gradient_of_zero_gives_no_nan(network, batch, kind):
    torch.nn.init.zeros_(network.output.weight)
    assert all(gradient.isfinite().all() for gradient in trained(network, kind(), *batch).values())
