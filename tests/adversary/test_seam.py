import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from unhorse import FGM, FGSM, Adversary, Noise, UnhorseError


def gradients(network):
    found = {name: p.grad.clone() for name, p in network.named_parameters() if p.grad is not None}
    network.zero_grad()
    return found


def backward(network, objective, ids, labels):
    adversary = Adversary(network, objective)
    loss = adversary.backward(lambda: cross_entropy(network(ids), labels), mask=ids != 0)
    adversary.remove()
    return loss


def perturbation(network, objective, ids, labels):
    """What the encoder receives in the second pass, less what it receives in the first."""
    seen = []
    hook = network.encoder.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].detach()))
    backward(network.eval(), objective, ids, labels)
    hook.remove()
    clean, perturbed = seen
    return perturbed - clean


@pytest.mark.parametrize("alpha", [0.0, 0.25, 1.0])
@pytest.mark.parametrize("radius", [{"epsilon": 0.3}, {"strength": 0.2}])
@pytest.mark.parametrize("kind", [FGSM, FGM, Noise])
def test_gradients_equal_the_formula(network, batch, kind, radius, alpha):
    ids, labels = batch
    mask = ids != 0
    x = network.eval().embedding(ids)

    def loss(embeddings):
        return cross_entropy(network.classify(embeddings, mask), labels)

    (g,) = torch.autograd.grad(loss(x), x)
    if kind is Noise:
        g = torch.randn(x.shape, generator=torch.Generator().manual_seed(0))
    r = torch.zeros_like(x)
    for row, length in enumerate(mask.sum(1)):
        own, direction = x[row, :length].detach(), g[row, :length]
        scale = own.square().mean().sqrt() if kind is FGSM else own.norm()
        size = radius.get("epsilon") or radius["strength"] * scale
        r[row, :length] = size * (direction.sign() if kind is FGSM else direction / direction.norm())
    expected_loss = alpha * loss(x) + (1 - alpha) * loss(x + r)
    expected_loss.backward()
    expected = gradients(network)

    torch.testing.assert_close(backward(network, kind(alpha=alpha, **radius), ids, labels), expected_loss)
    torch.testing.assert_close(gradients(network), expected)
    assert all(gradient.abs().sum() > 0 for gradient in expected.values())


@pytest.mark.parametrize("kind", [FGSM, FGM, Noise])
def test_radius_zero_is_vanilla_with_dropout_on(network, batch, kind):
    ids, labels = batch
    torch.manual_seed(1)
    cross_entropy(network(ids), labels).backward()
    expected, state = gradients(network), torch.get_rng_state()
    torch.manual_seed(1)
    backward(network, kind(strength=0), ids, labels)
    torch.testing.assert_close(gradients(network), expected)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("kind", [FGSM, FGM, Noise])
def test_padding_is_never_perturbed(network, batch, kind):
    ids, labels = batch
    lengths = perturbation(network, kind(epsilon=0.5), ids, labels).norm(dim=2)
    assert lengths[ids == 0].eq(0).all()
    assert lengths[:, 0].gt(0).any()


@pytest.mark.parametrize("kind", [FGSM, FGM])
def test_a_perturbation_does_not_depend_on_batch_mates(network, batch, kind):
    ids, labels = batch
    alone = perturbation(network, kind(), ids[1:2, :3], labels[1:2])
    torch.testing.assert_close(perturbation(network, kind(), ids, labels)[1:2, :3], alone)


def test_two_uses_of_a_word_are_perturbed_apart(network, batch):
    step = perturbation(network, FGM(), *batch)
    assert not torch.allclose(step[0, 0], step[0, 2], atol=1e-4)


def test_a_frozen_table_is_still_perturbed(network, batch):
    expected = perturbation(network, FGM(), *batch)
    network.embedding.requires_grad_(False)
    torch.testing.assert_close(perturbation(network, FGM(), *batch), expected)


def test_the_model_is_untouched_after_an_exception_and_in_copies(network, batch):
    ids, labels = batch
    expected, weights = network.eval()(ids), copy.deepcopy(network.state_dict())
    adversary, calls = Adversary(network, FGM(strength=1)), []

    def closure():
        calls.append(network(ids))
        if len(calls) == 2:
            raise KeyError("in the second pass")
        return cross_entropy(calls[-1], labels), calls[-1]

    with pytest.raises(KeyError):
        adversary.backward(closure, mask=ids != 0)
    assert torch.equal(network(ids), expected)
    assert torch.equal(copy.deepcopy(network)(ids), expected)
    torch.testing.assert_close(network.state_dict(), weights, rtol=0, atol=0)


def test_what_cannot_work_is_an_error_and_never_plain_training(network, batch):
    ids, labels = batch
    with pytest.raises(UnhorseError, match=r"no nn\.Embedding"):
        Adversary(nn.Linear(2, 2))
    with pytest.raises(UnhorseError, match=r"several embedding tables \(0, 1\)"):
        Adversary(nn.Sequential(nn.Embedding(2, 2), nn.Embedding(2, 2)))
    unused = Adversary(network, embedding=nn.Embedding(2, 2))
    with pytest.raises(UnhorseError, match="nothing could be perturbed"):
        unused.backward(lambda: cross_entropy(network(ids), labels), mask=ids != 0)
    with pytest.raises(UnhorseError, match="must return one loss"):
        Adversary(network).backward(lambda: network(ids), mask=ids != 0)
