import copy

import pytest
import torch
from passes import backward, closure, gradients
from torch.nn.functional import cross_entropy

from unhorse import AWP, FGM, SAM, Adversary, UnhorseError, Vanilla


def gradient_at(network, batch, steps=None, shift=0):
    """Return the loss's gradients on a copy of the network with these steps added, and at its embeddings."""
    (ids, labels), moved = batch, copy.deepcopy(network).eval()
    moved.zero_grad()
    for name, step in (steps or {}).items():
        moved.get_parameter(name).data += step
    embeddings = moved.embedding(ids) + shift
    embeddings.retain_grad()
    cross_entropy(moved.classify(embeddings, ids), labels).backward()
    return gradients(moved), embeddings.grad


def check(network, batch, objective, first, second, alpha):
    for parameter in network.parameters():
        parameter.grad = torch.ones_like(parameter)  # What has accumulated must not steer the step.
    before = copy.deepcopy(network.state_dict())
    backward(network.eval(), objective, *batch)
    expected = {name: 1 + alpha * first[name] + (1 - alpha) * second[name] for name in first}
    torch.testing.assert_close(gradients(network), expected, rtol=1e-3, atol=1e-5)
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)


def awp_steps(network, slopes, strength):
    weights = {name: one.detach() for name, one in network.named_parameters() if one.ndim > 1}
    return {name: strength * one.norm() * slopes[name] / slopes[name].norm() for name, one in weights.items()}


@pytest.mark.parametrize("clip", [None, 0.05])
def test_awp_steps_each_matrix_along_its_own_gradient(network, batch, clip):
    first, _ = gradient_at(network, batch)
    steps = awp_steps(network, first, 0.1)
    for name, step in steps.items() if clip else ():
        bound = clip * network.get_parameter(name).detach().abs()
        step.clamp_(-bound, bound)
    objective = AWP(strength=0.1, clip=clip, alpha=0.25)
    check(network, batch, objective, first, gradient_at(network, batch, steps)[0], 0.25)


def test_sam_takes_one_step_over_all_weights_and_drops_the_clean_loss(network, batch):
    first, _ = gradient_at(network, batch)
    length = torch.cat([one.flatten() for one in first.values()]).norm()
    steps = {name: 0.05 * slope / length for name, slope in first.items()}
    check(network, batch, SAM(), first, gradient_at(network, batch, steps)[0], 0)


def test_with_fgm_one_pass_has_both_perturbations(network, batch):
    first, slope = gradient_at(network, batch)
    slope = slope * (batch[0] != 0)[:, :, None]
    shift = 0.3 * slope / slope.norm(dim=(1, 2), keepdim=True)
    second, _ = gradient_at(network, batch, awp_steps(network, first, 0.1), shift)
    check(network, batch, AWP(strength=0.1, embeddings=FGM(epsilon=0.3, alpha=0.4)), first, second, 0.4)


def test_the_noise_control_is_as_long_and_points_elsewhere(network, batch):
    weight, seen = network.output.weight, []
    network.output.register_forward_pre_hook(lambda *_: seen.append(weight.detach().clone()))
    for objective in (AWP(strength=0.1), AWP(strength=0.1).as_noise()):
        backward(network.eval(), objective, *batch)
    aimed, random = seen[1] - seen[0], seen[3] - seen[2]
    torch.testing.assert_close([aimed.norm(), random.norm()], [0.1 * seen[0].norm()] * 2)
    assert torch.cosine_similarity(aimed.flatten(), random.flatten(), 0).abs() < 0.7


@pytest.mark.parametrize("method", ["backward", "loss"])
@pytest.mark.parametrize("where", ["forward", "backward"])
@pytest.mark.parametrize("objective", [AWP(strength=0.3), SAM(embeddings=FGM())], ids=repr)
def test_the_weights_are_exactly_as_they_were_after_an_interrupt(network, batch, objective, method, where):
    before, run, passes = copy.deepcopy(network.state_dict()), closure(network, *batch), []

    def interrupt(*_):
        assert not torch.equal(network.output.weight, before["output.weight"])
        raise KeyboardInterrupt

    def failing():
        passes.append(loss := run()[0])
        if len(passes) == 2:
            interrupt() if where == "forward" else loss.register_hook(interrupt)
        return loss

    with pytest.raises(KeyboardInterrupt):
        getattr(Adversary(network, objective), method)(failing, mask=batch[0] != 0).backward()
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)


def test_autocast_does_not_reuse_its_copy_of_the_clean_weights(batch):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Embedding(20, 6), torch.nn.Linear(6, 3))
    model[0].requires_grad_(False)
    adversary = Adversary(model, AWP(strength=0.3))
    with torch.autocast("cpu"):
        adversary.backward(lambda: cross_entropy(model(batch[0]).mean(1), batch[1]), mask=batch[0] != 0)
    assert adversary.adversarial_loss > adversary.clean_loss + 0.01


@pytest.mark.parametrize("inner", [SAM(), Vanilla(), FGM])
def test_only_an_objective_of_embeddings_combines(inner):
    with pytest.raises(UnhorseError, match="embeddings= takes"):
        AWP(embeddings=inner)
