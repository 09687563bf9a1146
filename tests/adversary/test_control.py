"""When the adversary acts, where, and how hard."""

import warnings
from types import SimpleNamespace

import pytest
import torch
from passes import backward, closure, gradients, trained
from torch import nn

from unhorse import AWP, FGM, VAT, Adversary, FreeLB, LazyFGM, UnhorseError, Vanilla


def sizes_and_passes(network, batch, adversary, steps, method="backward"):
    run, found = closure(network, *batch), []
    for _ in range(steps):
        calls = []
        getattr(adversary, method)(lambda: calls.append(1) or run(), mask=batch[0] != 0)  # noqa: B023
        size = adversary.perturbation_size
        assert (size is None) == (adversary.adversarial_loss is None)
        found.append((size and round(size.item(), 4), len(calls)))
    return found


@pytest.mark.parametrize("method", ["backward", "loss"])
def test_start_every_and_warmup_count_steps(network, batch, method):
    adversary, off = Adversary(network, FGM(strength=0.2), start=2, every=2, warmup=4), (None, 1)
    expected = [off, off, (0.05, 2), off, (0.15, 2), off, (0.2, 2)]
    assert sizes_and_passes(network, batch, adversary, 7, method) == expected
    adversary.step = 4
    assert sizes_and_passes(network, batch, adversary, 1, method) == [(0.15, 2)]


@pytest.mark.parametrize(
    ("radius", "timing", "size"),
    [({}, {}, 0.01), ({}, {"warmup": 0}, 0.02), ({}, {"start": 9}, 0.02), ({"strength": 0.002}, {}, 0.02)],
)
def test_awp_warms_up_unless_a_radius_or_a_schedule_is_given(network, batch, radius, timing, size):
    adversary = Adversary(network, AWP(embeddings=FGM(), **radius), **timing)
    adversary.step = 1499
    assert sizes_and_passes(network, batch, adversary, 1) == [(size, 2)]


def test_switched_off_it_is_plain_training_in_one_pass(network, batch):
    torch.testing.assert_close(
        trained(network, Vanilla(), *batch), trained(network, None, *batch), rtol=0, atol=0
    )
    adversary = Adversary(network)
    adversary.objective = Vanilla()
    assert sizes_and_passes(network, batch, adversary, 1) == [(None, 1)]


def test_a_batch_without_labels_teaches_nothing_before_the_start(network, batch):
    Adversary(network, VAT(), start=1).loss(lambda: network(batch[0]), mask=batch[0] != 0).backward()
    assert not any(gradient.any() for gradient in gradients(network).values())


def test_over_its_period_lazy_fgm_has_the_gradient_of_fgm(network, batch):
    backward(network.eval(), FGM(strength=0.2, alpha=0.3), *batch, weight=4)
    expected, adversary = gradients(network), Adversary(network, LazyFGM(strength=0.2, alpha=0.3, period=4))
    assert sizes_and_passes(network, batch, adversary, 4) == [(0.2, 2), *[(None, 1)] * 3]
    torch.testing.assert_close(gradients(network), expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    "options", [{"start": -1}, {"start": 0.5}, {"every": 0}, {"warmup": 2.5}, {"every": 1.5}]
)
def test_a_schedule_is_in_whole_steps(network, options):
    with pytest.raises(UnhorseError, match=next(iter(options))):
        Adversary(network, **options)


def test_an_absurd_size_is_warned_of_once(network, batch):
    lengths = (network.embedding(batch[0]).norm(dim=2) * (batch[0] != 0)).norm(dim=1)
    with warnings.catch_warnings(record=True, action="always") as caught:
        sizes_and_passes(network, batch, Adversary(network, FGM()), 2)
        sizes_and_passes(network, batch, Adversary(network, FGM(epsilon=9.0)), 4)
    (warning,) = caught
    assert str(warning.message).startswith(f"The perturbation is {(9 / lengths).mean():.0%} as large")


class Siamese(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embedding, self.layer = nn.Embedding(20, 6), nn.GRU(6, 4, batch_first=True)

    def distance(self, one, other):
        return (self.layer(one)[0].mean(1) - self.layer(other)[0].mean(1)).square().mean()

    def forward(self, one, other):
        return self.distance(self.embedding(one), self.embedding(other))


def fgm_step(gradient, ids, epsilon=0.3):
    gradient = gradient * (ids != 0)[:, :, None]
    return epsilon * gradient / gradient.norm(dim=(1, 2), keepdim=True).clamp(min=1e-30)


@pytest.mark.parametrize("method", ["backward", "loss"])
@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize("width", [6, 4])
def test_every_tower_is_perturbed_under_its_own_mask(batch, width, as_function, method):
    model, texts = Siamese(), (batch[0], batch[0].flip(0)[:, :width])
    clean = [model.embedding(ids) for ids in texts]
    steps = map(fgm_step, torch.autograd.grad(model.distance(*clean), clean), texts)
    ((model.distance(*clean) + model.distance(*map(torch.add, clean, steps))) / 2).backward()
    expected, mask = gradients(model), (lambda ids: ids != 0) if as_function else [ids != 0 for ids in texts]
    value = getattr(Adversary(model, FGM(epsilon=0.3)), method)(lambda: model(*texts), mask=mask)
    if method == "loss":
        value.backward()
    torch.testing.assert_close(gradients(model), expected)


def test_a_teacher_without_gradients_is_left_alone(batch):
    model, ids, seen = Siamese(), batch[0], []

    def distil():
        with torch.no_grad():
            seen.append(model.embedding(ids))
        return model.distance(seen[-1].flip(0), model.embedding(ids))

    adversary = Adversary(model, FreeLB(strength=0.2))
    adversary.backward(distil, mask=lambda ids: ids != 0)
    assert all(torch.equal(one, model.embedding(ids)) for one in seen)
    assert adversary.adversarial_loss > adversary.clean_loss


def test_a_mask_that_fits_no_tower_is_refused(batch):
    model, ids = Siamese(), batch[0]
    with pytest.raises(UnhorseError, match="Only 1 of the closure's calls"):
        Adversary(model).backward(lambda: model(ids, ids), mask=[ids != 0, ids[:, :2] != 0])


@pytest.mark.parametrize("method", ["backward", "loss"])
def test_a_hidden_layer_is_perturbed_even_if_it_returns_a_tuple(batch, method):
    model, ids = Siamese(), batch[0]
    states = model.layer(model.embedding(ids))[0]
    step = fgm_step(torch.autograd.grad(states.exp().mean(), states)[0], ids)
    ((states.exp().mean() + (states + step).exp().mean()) / 2).backward()
    expected, adversary = gradients(model), Adversary(model, FGM(epsilon=0.3), embedding="layer")
    value = getattr(adversary, method)(
        lambda: model.layer(model.embedding(ids))[0].exp().mean(), mask=ids != 0
    )
    if method == "loss":
        value.backward()
    torch.testing.assert_close(gradients(model), expected)


def test_a_clean_weight_that_rounds_to_zero_is_zero():
    assert LazyFGM(alpha=0.8).plan.first == 0


def test_masks_cannot_be_found_from_hidden_states(batch):
    model, ids = Siamese(), batch[0]
    with pytest.raises(UnhorseError, match="not called with ids"):
        Adversary(model, embedding="layer").backward(lambda: model(ids, ids), mask=lambda ids: ids != 0)


@pytest.mark.parametrize(("automatic", "processes"), [(True, 1), (False, 2)])
def test_backward_refuses_where_lightning_would_lose_its_gradients(network, batch, automatic, processes):
    def training_step(self):
        backward(network, FGM(), *batch)

    trainer = SimpleNamespace(world_size=processes)
    with pytest.raises(UnhorseError, match=r"adversary\.loss"):
        training_step(SimpleNamespace(automatic_optimization=automatic, trainer=trainer, _trainer=trainer))
