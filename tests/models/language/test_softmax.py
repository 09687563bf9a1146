import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from unhorse.models.language import softmax
from unhorse.models.language.softmax import AdvSoft, SampledWords, drawing_chances, losses, mean_loss

TARGETS = torch.tensor([3, 3, 0, 6, 2, 3, 1])


@pytest.fixture
def leaves(monkeypatch):
    """States, table and bias, of which the softmax takes three positions at a time."""
    monkeypatch.setattr(softmax, "_FEWEST_POSITIONS", 3)
    monkeypatch.setattr(softmax, "_LOGITS_AT_ONCE", 1)
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((7, 4), (9, 4), (9,))]


def sampled_loss(sample, states, table, bias):
    return mean_loss(states, *sample.output_layer(table, bias), sample.targets, None)


def assert_same_loss_and_gradients(found, expected, leaves):
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(3 * loss, leaves) for loss in (found, expected)))


def test_in_slices_it_is_the_plain_cross_entropy(leaves):
    states, table, bias = leaves
    each = cross_entropy(states @ table.T + bias, TARGETS, reduction="none")
    torch.testing.assert_close(losses(*leaves, TARGETS), each.detach())
    assert_same_loss_and_gradients(mean_loss(*leaves, TARGETS, None), each.mean(), leaves)


@pytest.mark.parametrize("fast", [False, True])
def test_a_large_table_gives_the_gradient_to_half_precision_and_scores_exactly(monkeypatch, fast):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": fast}, raising=False)
    torch.manual_seed(0)
    leaves = states, table, bias = [torch.randn(s, requires_grad=True) for s in ((7, 4), (3000, 4), (3000,))]
    each = cross_entropy(states @ table.T + bias, TARGETS, reduction="none")
    torch.testing.assert_close(losses(*leaves, TARGETS), each.detach())
    gradients = (
        torch.autograd.grad(loss, leaves) for loss in (mean_loss(*leaves, TARGETS, None), each.mean())
    )
    for found, expected in zip(*gradients, strict=True):
        assert (1e-5 if fast else 0) <= (found - expected).norm() / expected.norm() < (0.02 if fast else 1e-5)


@pytest.mark.parametrize("relative", [True, False])
def test_advsoft_moves_each_positions_own_target_vector(leaves, relative):
    states, table, bias = leaves
    expected = 0
    for state, target in zip(states, TARGETS, strict=True):
        delta = torch.zeros_like(table)
        delta[target] = (-0.3 * (table[target].norm() if relative else 1) * state / state.norm()).detach()
        expected += cross_entropy((table + delta) @ state + bias, target) / len(TARGETS)
    shifts = AdvSoft(**{"strength" if relative else "epsilon": 0.3}).shifts(
        states, table, TARGETS, np.random.default_rng(0)
    )
    assert_same_loss_and_gradients(mean_loss(*leaves, TARGETS, shifts), expected, leaves)


def test_a_sample_has_the_whole_softmaxs_denominator_on_average(leaves):
    states, table, bias = (leaf.detach() for leaf in leaves)
    chances, random = drawing_chances(np.arange(1.0, 10) ** 4, 5), np.random.default_rng(0)
    assert (chances.sum(), chances.max()) == pytest.approx((5, 1))
    # One position's loss is the log of the denominator, less the target's logit.
    drawn = [SampledWords.draw(chances, TARGETS[:1], random) for _ in range(3000)]
    found = torch.stack([sampled_loss(one, states[:1] / 4, table, bias) for one in drawn]).exp()
    exact = losses(states[:1] / 4, table, bias, TARGETS[:1]).exp()
    assert found.std() > 0.1 * exact
    assert found.mean().item() == pytest.approx(exact.item(), rel=0.04)


def test_a_sample_that_draws_every_word_is_the_whole_softmax(leaves):
    sample = SampledWords.draw(np.ones(9), TARGETS, np.random.default_rng(0))
    assert_same_loss_and_gradients(sampled_loss(sample, *leaves), mean_loss(*leaves, TARGETS, None), leaves)


def test_no_random_direction_is_worse_and_some_come_close(leaves):
    states, table, _ = leaves
    random, advsoft = np.random.default_rng(0), AdvSoft(strength=0.3)
    worst = advsoft.shifts(states, table, TARGETS, random)
    shares = (
        torch.stack([advsoft.as_noise().shifts(states, table, TARGETS, random) for _ in range(300)]) / worst
    )
    assert 0.98 < shares.max() <= 1
    assert abs(shares.mean()) < 0.05
