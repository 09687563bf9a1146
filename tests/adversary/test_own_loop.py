"""The adversary among the other things that a training loop uses."""

import copy
import io
import pickle

import pytest
import torch
from passes import backward, closure, gradients, trained
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint

from unhorse import FGM, PGD, SMART, VAT, Adversary, UnhorseError
from unhorse.adversary.passes.outputs import divergence


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.lookup, self.positions = nn.Embedding(20, 8), nn.Embedding(10, 8)
        self.body = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Dropout(0.3))
        self.head = nn.Linear(8, 3)

    def embed(self, ids):
        x = self.lookup(ids)
        x *= 2
        return x + self.positions.weight[: ids.shape[1]]

    def pool(self, states, ids):
        return self.head((states * (ids != 0)[:, :, None]).sum(1))

    def forward(self, ids):
        return self.pool(self.body(self.embed(ids)), ids)


@pytest.fixture
def model():
    return Plain()


@pytest.mark.parametrize("objective", [FGM(strength=0.2), PGD(strength=0.2)])
def test_accumulated_halves_equal_the_whole_batch(model, objective):
    ids, labels = torch.randint(20, (8, 5)), torch.randint(3, (8,))
    expected = trained(model.eval(), objective, ids, labels)
    for half in (slice(4), slice(4, 8)):
        backward(model, objective, ids[half], labels[half], weight=0.5)
    torch.testing.assert_close(gradients(model), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_and_a_scaler_give_nearly_the_float32_gradient(model, batch, kind, dtype):
    (ids, labels), objective = batch, kind(strength=0.1)
    # Unscaled, so small a loss has no gradient in float16.
    tiny = 2.0**-28 if objective.plan.raises == "loss" else 1
    run, scaler = closure(model.eval(), ids, labels), torch.amp.GradScaler("cpu", init_scale=16 / tiny)

    def faint():
        with torch.autocast("cpu", dtype):
            loss, logits = run()
        return tiny * loss, logits

    expected = trained(model, objective, ids, labels)
    Adversary(model, objective).backward(faint, mask=ids != 0, scaler=scaler)
    found = {name: gradient / 16 for name, gradient in gradients(model).items()}
    error = sum((found[name] - expected[name]).norm() for name in found)
    vanilla = trained(model, None, ids, labels)
    assert error < 0.5 * sum((vanilla[name] - expected[name]).norm() for name in found)


def test_an_overflow_skips_the_step_and_training_goes_on(model, batch, kind):
    (ids, labels), scaler = batch, torch.amp.GradScaler("cpu", init_scale=2.0**24, backoff_factor=2.0**-4)
    adversary, optimizer, moved = Adversary(model, kind()), torch.optim.SGD(model.parameters(), 0.1), []
    for _ in range(5):
        before = model.head.weight.clone()
        with torch.autocast("cpu", torch.float16):
            loss = adversary.backward(closure(model, ids, labels), mask=ids != 0, scaler=scaler)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        moved.append(not torch.equal(model.head.weight, before))
        assert loss.isfinite()
    assert (moved[0], moved[-1]) == (False, True)


@pytest.mark.filterwarnings("ignore:None of the inputs")
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("region", ["reentrant", "body", "embedding too"])
def test_checkpointing_changes_nothing(model, batch, kind, region, frozen):
    model.lookup.requires_grad_(not frozen)
    expected = trained(model, kind(strength=0.2), *batch)

    def forward(ids):
        if region == "embedding too":
            states = checkpoint(lambda: model.body(model.embed(ids + 0)), use_reentrant=False)
        else:
            states = checkpoint(model.body, model.embed(ids), use_reentrant=region == "reentrant")
        return model.pool(states, ids)

    model.forward = forward
    torch.testing.assert_close(trained(model, kind(strength=0.2), *batch), expected)


@pytest.mark.parametrize("kind", [FGM, PGD, SMART])
@pytest.mark.parametrize("called_before", [False, True])
@pytest.mark.slow
def test_a_compiled_model_is_perturbed_and_compiles_only_once(model, batch, kind, called_before):
    torch.compiler.reset()
    (ids, labels), objective = batch, kind(strength=0.2)
    expected, clean = trained(model.eval(), objective, ids, labels), model(ids)
    compiled = torch.compile(model, backend="aot_eager")
    if called_before:
        compiled(ids)
    adversary = Adversary(compiled, objective)
    adversary.backward(closure(compiled, ids, labels), mask=ids != 0)
    torch.testing.assert_close(gradients(model), expected)
    torch.testing.assert_close(compiled(ids), clean)
    with torch.compiler.set_stance("fail_on_recompile"):
        adversary.backward(closure(compiled, ids, labels), mask=ids != 0)
    assert adversary.adversarial_loss != adversary.clean_loss
    torch.testing.assert_close(copy.deepcopy(model)(ids), clean)
    adversary.remove()
    assert b"unhorse" not in pickle.dumps(model.lookup)


@pytest.mark.slow
def test_a_single_graph_is_refused_with_the_fix(model, batch):
    torch.compiler.reset()
    with pytest.raises(Exception, match="compile without fullgraph=True"):
        backward(torch.compile(model, backend="eager", fullgraph=True), FGM(), *batch)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_model_saves_copies_and_exports_as_if_unhorse_were_not_there(batch):
    ids, labels = batch
    model = nn.Sequential(nn.Embedding(20, 4), nn.Flatten(), nn.Linear(24, 3))
    expected, keys, file = model(ids), list(model.state_dict()), io.BytesIO()
    backward(model, FGM(strength=1), ids, labels)
    torch.save(model, file)
    assert b"unhorse" not in file.getvalue()
    assert list(model.state_dict()) == keys
    for other in (copy.deepcopy(model), torch.export.export(model, (ids,)).module(), torch.jit.script(model)):
        assert torch.equal(other(ids), expected)


def test_running_statistics_see_a_batch_once(model, batch, kind):
    model.head = nn.Sequential(nn.BatchNorm1d(8), model.head)
    vanilla = copy.deepcopy(model)
    torch.testing.assert_close(trained(model, kind(strength=0), *batch), trained(vanilla, None, *batch))
    torch.testing.assert_close(model.state_dict(), vanilla.state_dict())


def test_a_model_with_time_first(model, batch, kind):
    (ids, labels), objective = batch, kind(strength=0.2)
    expected = trained(model.eval(), objective, ids, labels)
    model.embed = lambda ids: 2 * model.lookup(ids.T).transpose(0, 1) + model.positions.weight[:6]
    Adversary(model, objective, batch_first=False).backward(closure(model, ids, labels), mask=ids.T != 0)
    torch.testing.assert_close(gradients(model), expected)


def test_a_probing_pass_reaches_no_parameter_outside_the_model(model, batch):
    (ids, labels), sharpness = batch, nn.Parameter(torch.tensor(2.0))
    cross_entropy(sharpness * model.eval()(ids), labels).backward()
    expected, sharpness.grad = sharpness.grad, None
    Adversary(model, PGD(strength=0)).backward(
        lambda: cross_entropy(sharpness * model(ids), labels), mask=ids != 0
    )
    torch.testing.assert_close(sharpness.grad, expected)


def test_predictions_on_padding_do_not_count(model, batch):
    ids, _ = batch

    def value(garbage):
        def tag():
            logits = model.head(model.embed(ids))
            return (
                logits + garbage * logits.sum((1, 2), keepdim=True) * torch.arange(3) * (ids == 0)[:, :, None]
            )

        return Adversary(model, VAT(strength=0.3)).backward(tag, mask=ids != 0)

    assert value(5) == value(0) > 0


def test_outputs_that_are_no_exclusive_classes(model, batch):
    ids, _ = batch

    def value(run, divergence=None, **options):
        return Adversary(model.eval(), VAT(strength=0.3, divergence=divergence)).backward(
            run, mask=ids != 0, **options
        )

    single = value(lambda: model(ids)[:, :1])
    assert value(lambda: model(ids)[:, [0, 0, 0]], "squared").item() == pytest.approx(single.item(), rel=1e-4)
    assert single > 0
    with pytest.raises(UnhorseError, match="classes last"):
        value(lambda: model.head(model.embed(ids)).transpose(1, 2))
    with pytest.raises(UnhorseError, match="logits_mask has shape"):
        value(lambda: model(ids), logits_mask=ids != 0)


def test_divergences_worked_by_hand():
    p, q = torch.tensor([[0.5, 0.5, 0]]).log(), torch.tensor([[0.25, 0.75, 0]]).log()
    assert divergence(p, q, None, symmetric=False, classes=True) == pytest.approx(0.143841, abs=1e-6)
    assert divergence(p, q, None, symmetric=True, classes=True) == pytest.approx(0.274653, abs=1e-6)
    a, b = torch.tensor([[1.0], [2.0]]), torch.tensor([[2.0], [5.0]])
    assert divergence(a, b, None, symmetric=False, classes=True) == 5
    assert divergence(a.T, b.T, None, symmetric=False, classes=False) == 5
