"""`loss` against `backward`, whose gradients the formulas check."""

import copy

import pytest
import torch
from passes import closure, gradients, trained
from torch import nn
from torch.utils.checkpoint import checkpoint

from unhorse import AWP, FGM, PGD, SAM, SMART, VAT, Adversary, FreeLB, LazyFGM, UnhorseError, Vanilla

OTHERS = [
    PGD(strength=0.2, alpha=0),
    LazyFGM(strength=0.2),
    AWP(strength=0.1),
    SAM(epsilon=0.3),
    AWP(strength=0.1, embeddings=FreeLB(strength=0.2)),
    SAM(embeddings=SMART(strength=0.2)),
    AWP(strength=0.1, embeddings=FGM(strength=0.2)).as_noise(),
    Vanilla(),
]
CLOSE = {"rtol": 1e-3, "atol": 1e-5}


def by_loss(network, objective, ids, labels, factor=1.0):
    torch.manual_seed(1)
    loss = Adversary(network, objective).loss(closure(network, ids, labels), mask=ids != 0)
    assert not gradients(network)
    (factor * loss).backward()
    return loss, {name: gradient / factor for name, gradient in gradients(network).items()}


def check(network, objective, batch):
    loss, found = by_loss(network, objective, *batch, factor=0.3)
    torch.manual_seed(1)
    value = Adversary(network, objective).backward(closure(network, *batch), mask=batch[0] != 0)
    torch.testing.assert_close(loss.detach(), value)
    torch.testing.assert_close(found, gradients(network), **CLOSE)


def test_an_ordinary_backward_gives_each_objectives_gradient(network, batch, kind):
    check(network, kind(strength=0.2), batch)


@pytest.mark.parametrize("objective", OTHERS, ids=repr)
def test_so_it_does_for_the_other_plans(network, batch, objective):
    check(network, objective, batch)


class Checkpointed(nn.Module):
    def __init__(self, reentrant=None, *, whole=False):
        super().__init__()
        torch.manual_seed(0)
        self.reentrant, self.whole = reentrant, whole
        self.embedding, self.output = nn.Embedding(20, 6), nn.Linear(6, 3)
        self.layers = nn.Sequential(nn.Linear(6, 6), nn.Tanh(), nn.Dropout(0.2), nn.LayerNorm(6))

    def forward(self, ids):
        run, given = (self.layers, self.embedding(ids)) if not self.whole else (self.embedded, ids)
        states = (
            run(given) if self.reentrant is None else checkpoint(run, given, use_reentrant=self.reentrant)
        )
        return self.output(states.mean(1))

    def embedded(self, ids):
        return self.layers(self.embedding(ids))


@pytest.mark.parametrize("objective", [FGM(strength=0.3), VAT(strength=0.3), FreeLB(strength=0.3)], ids=repr)
@pytest.mark.parametrize(
    "options", [{"reentrant": True}, {"reentrant": False}, {"reentrant": False, "whole": True}]
)
def test_a_checkpoint_is_repeated_with_its_perturbation(batch, objective, options):
    expected = trained(Checkpointed(), objective, *batch)
    torch.testing.assert_close(by_loss(Checkpointed(**options), objective, *batch)[1], expected, **CLOSE)


@pytest.mark.parametrize(
    "objective", [AWP(strength=0.2), SAM(epsilon=0.3, embeddings=FGM(strength=0.2))], ids=repr
)
def test_a_checkpoint_is_repeated_with_its_weights(batch, objective):
    expected = trained(Checkpointed(), objective, *batch)
    torch.testing.assert_close(by_loss(Checkpointed(False), objective, *batch)[1], expected, **CLOSE)
    for reentrant in (False, True):
        torch.testing.assert_close(trained(Checkpointed(reentrant), objective, *batch), expected, **CLOSE)
    with pytest.raises(UnhorseError, match="use_reentrant=False"):
        by_loss(Checkpointed(True), objective, *batch)


def test_batch_normalisation_sees_one_pass(batch):
    model = Checkpointed()
    model.layers.append(nn.BatchNorm1d(6))
    plain = copy.deepcopy(model)
    torch.testing.assert_close(
        by_loss(model, FGM(strength=0), *batch)[1], trained(plain, None, *batch), **CLOSE
    )
    torch.testing.assert_close(model.state_dict(), plain.state_dict())


def test_a_parameter_outside_the_model_is_scaled_with_the_rest(network, batch):
    ids, temperature = batch[0], torch.tensor(2.0, requires_grad=True)
    network.eval()

    def run():
        return (network(ids) / temperature).square().mean()

    (expected,) = torch.autograd.grad(run(), temperature)
    (found,) = torch.autograd.grad(
        3 * Adversary(network, AWP(strength=0)).loss(run, mask=ids != 0), temperature
    )
    torch.testing.assert_close(found, 3 * expected)


def test_without_gradients_it_is_the_clean_loss_and_no_step(network, batch):
    adversary, run = Adversary(network.eval()), closure(network, *batch)
    with torch.no_grad():
        assert (adversary.loss(run, mask=batch[0] != 0), adversary.step) == (run()[0], 0)
        assert adversary.clean_loss == run()[0]


@pytest.mark.slow
def test_a_compiled_model_gives_the_same_gradients(batch):
    model, objective = Checkpointed().eval(), FGM(strength=0.3)
    expected = trained(model, objective, *batch)
    model.compile(backend="aot_eager")
    torch.testing.assert_close(by_loss(model, objective, *batch)[1], expected, **CLOSE)


def test_checkpointed_towers_with_one_input_keep_their_own_perturbations(batch):
    def found(reentrant):
        model, ids = Checkpointed(reentrant).eval(), batch[0]
        adversary = Adversary(model, FGM(strength=0.3), embedding="layers.0")
        adversary.backward(lambda: (model(ids)[:, 0] - model(ids)[:, 1]).exp().mean(), mask=[ids != 0] * 2)
        return gradients(model)

    torch.testing.assert_close([found(True), found(False)], [found(None)] * 2, **CLOSE)
