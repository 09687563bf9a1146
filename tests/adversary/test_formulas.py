"""Each objective's value and parameter gradients, against its formula for one example at a time."""

import pytest
import torch
from passes import backward, closure, gradients, perturbations
from torch.nn.functional import cross_entropy

from unhorse import FGM, FGSM, PGD, SMART, VAT, Adversary, FreeLB, IAdvT, Noise

RADII = pytest.mark.parametrize("radius", [{"epsilon": 0.3}, {"strength": 0.2}])


class Example:
    """One text alone, with no padding and no batch mates."""

    def __init__(self, network, ids, label, noise):
        self.network, self.ids, self.label = network, ids[ids != 0], label
        self.x, self.noise = network.embedding(self.ids), noise[ids != 0]

    def log_p(self, r=0):
        return self.network.classify((self.x + r)[None], self.ids[None])[0].log_softmax(0)

    def loss(self, r=0):
        return -self.log_p(r)[self.label]

    def slope(self, function, at):
        at = (at + torch.zeros_like(self.x)).detach().requires_grad_()
        return torch.autograd.grad(function(at), at)[0]

    def size(self, radius, each_coordinate=False):
        x = self.x.detach()
        return radius.get("epsilon") or radius["strength"] * (
            x.square().mean().sqrt() if each_coordinate else x.norm()
        )

    def climb(self, r, size, share):
        r = r + share * size * unit(self.slope(self.loss, r))
        return r * min(1, size / r.norm())

    def probe(self):
        return 0.01 * self.x.detach().norm() * unit(self.noise)


def unit(vector):
    return vector / vector.norm()


def kl(log_p, log_q):
    return (log_p.exp() * (log_p - log_q)).sum()


def check(network, batch, objective, formula, tolerance=1e-5):
    ids, labels = batch
    noise = torch.randn((*ids.shape, 6), generator=torch.Generator().manual_seed(0))
    network.eval()
    value = sum(formula(Example(network, *parts)) for parts in zip(ids, labels, noise, strict=True)) / len(
        ids
    )
    value.backward()
    expected = gradients(network)
    torch.testing.assert_close(backward(network, objective, ids, labels), value)
    torch.testing.assert_close(gradients(network), expected, rtol=1e-3, atol=tolerance)
    assert all(expected[name].abs().sum() > 0 for name in ("embedding.weight", "output.weight"))


@RADII
@pytest.mark.parametrize("alpha", [0.0, 0.25, 1.0])
@pytest.mark.parametrize("kind", [FGSM, FGM, Noise])
def test_one_step(network, batch, kind, radius, alpha):
    def formula(e):
        g = e.noise if kind is Noise else e.slope(e.loss, 0)
        r = e.size(radius, True) * g.sign() if kind is FGSM else e.size(radius) * unit(g)
        return alpha * e.loss() + (1 - alpha) * e.loss(r)

    check(network, batch, kind(alpha=alpha, **radius), formula)


@RADII
@pytest.mark.parametrize("alpha", [0.0, 0.25])
def test_pgd(network, batch, radius, alpha):
    def formula(e):
        r = 0
        for _ in range(4):
            r = e.climb(r, e.size(radius), 0.4)
        return alpha * e.loss() + (1 - alpha) * e.loss(r)

    check(network, batch, PGD(steps=4, step_size=0.4, alpha=alpha, **radius), formula)


def test_pgd_in_a_box(network, batch):
    def formula(e):
        r = 0
        for _ in range(3):
            r = (r + 0.1 * e.slope(e.loss, r).sign()).clamp(-0.2, 0.2)
        return (e.loss() + e.loss(r)) / 2

    check(network, batch, PGD(epsilon=0.2, norm="sign"), formula)


def test_one_step_of_pgd_is_fgm(network, batch):
    torch.testing.assert_close(
        perturbations(network, PGD(steps=1, strength=0.1), *batch),
        perturbations(network, FGM(strength=0.1), *batch),
    )


@RADII
@pytest.mark.parametrize("steps", [1, 3])
def test_freelb(network, batch, radius, steps):
    def formula(e):
        uniform = 2 * torch.distributions.Normal(0, 1).cdf(e.noise) - 1
        points = [e.size(radius) * uniform / uniform.numel() ** 0.5]
        while len(points) < steps:
            points.append(e.climb(points[-1], e.size(radius), 0.7))
        return sum(map(e.loss, points)) / steps

    check(network, batch, FreeLB(steps=steps, step_size=0.7, **radius), formula)


@RADII
def test_vat(network, batch, radius):
    def formula(e):
        fixed = e.log_p().detach()
        r = e.size(radius) * unit(e.slope(lambda r: kl(fixed, e.log_p(r)), e.probe()))
        return e.loss() + 3 * kl(fixed, e.log_p(r))

    check(network, batch, VAT(consistency=3, **radius), formula, tolerance=5e-5)


@RADII
def test_smart(network, batch, radius):
    def formula(e):
        def both_ways(r):
            return kl(e.log_p(), e.log_p(r)) + kl(e.log_p(r), e.log_p())

        g = e.slope(both_ways, e.probe())
        r = e.size(radius, True) * g / g.abs().amax(1, keepdim=True).clamp_min(1e-30)
        return e.loss() + 3 * both_ways(r)

    check(network, batch, SMART(consistency=3, **radius), formula, tolerance=5e-5)


@RADII
@pytest.mark.parametrize("count", [3, 50])
def test_iadvt(network, batch, radius, count):
    table = network.embedding.weight.detach()

    def formula(e):
        r = []
        for word, g in zip(e.ids, e.slope(e.loss, 0), strict=True):
            others = [table[other] - table[word] for other in range(20) if other not in (0, 4, 13, word)]
            r.append(sum(unit(line) * (g @ unit(line)) for line in sorted(others, key=torch.norm)[:count]))
        return (e.loss() + e.loss(e.size(radius) * unit(torch.stack(r)))) / 2

    check(network, batch, IAdvT(neighbours=count, exclude=[4, 13], **radius), formula)


def test_two_uses_of_a_word_are_perturbed_apart(network, batch):
    step = perturbations(network, FGM(), *batch)[-1]
    assert not torch.allclose(step[0, 0], step[0, 2], atol=1e-4)


def test_vat_finds_the_same_direction_in_single_and_double_precision(network, batch):
    single = perturbations(network, VAT(epsilon=1), *batch)[0]
    double = perturbations(network.double(), VAT(epsilon=1), *batch)[0]
    assert (single * double).sum((1, 2)).min() > 0.999


@pytest.mark.parametrize("kind", [VAT, SMART])
def test_rows_without_labels_feed_the_divergence_alone(network, batch, kind):
    (ids, labels), objective = batch, kind(strength=0.3)
    whole = backward(network.eval(), objective, ids, labels)
    expected = gradients(network)
    cross_entropy(network(ids), labels).backward()
    for name, supervised in gradients(network).items():
        expected[name] -= supervised
    ignored = closure(network, ids, torch.full_like(labels, -100))
    for run in (lambda: network(ids), lambda: (None, network(ids)), ignored):
        value = Adversary(network, objective).backward(run, mask=ids != 0)
        torch.testing.assert_close(value, whole - cross_entropy(network(ids), labels))
        torch.testing.assert_close(gradients(network), expected)


def test_the_clean_and_the_adversarial_loss_are_exposed(network, batch, kind):
    (ids, labels), objective = batch, kind(strength=0.3)
    steps = perturbations(network, objective, ids, labels)
    adversary = Adversary(network, objective)
    adversary.backward(closure(network, ids, labels), mask=ids != 0, weight=0.25)
    x = network.embedding(ids)
    start = x + steps[0] if kind is FreeLB else x
    expected = [cross_entropy(network.classify(point, ids), labels) for point in (start, x + steps[-1])]
    torch.testing.assert_close([adversary.clean_loss, adversary.adversarial_loss], expected)
    assert not adversary.clean_loss.requires_grad
