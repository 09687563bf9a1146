"""`Adversary.loss` in the libraries that run the backward pass themselves."""

import copy

import pytest
import tiny
import torch
from accelerate import Accelerator
from accelerate.state import GradientState
from stacks import after_sgd, fgm_loss, trained_weights

from unhorse import FGM, Adversary, UnhorseError

pytestmark = pytest.mark.hf
CLOSE = {"atol": 1e-5, "rtol": 1e-3}
BATCH = tiny.batch("classification")
HALVES = [{key: values[rows] for key, values in BATCH.items()} for rows in (slice(4), slice(4, 8))]


def expected_of(model, strength, module=None):
    if not strength:
        return after_sgd(model, model(**BATCH).loss)
    module, masks = module or model.get_input_embeddings(), [BATCH["attention_mask"]]
    return after_sgd(model, fgm_loss(module, lambda: model(**BATCH).loss, masks, strength))


@pytest.mark.parametrize("strength", [0, 0.2])
def test_accelerate_keeps_its_own_accumulation(strength):
    GradientState._reset_state()  # An old Trainer leaves its spent loader there, and then every batch steps.
    model = tiny.model("bert", dropout=False)
    expected, accelerator = expected_of(model, strength), Accelerator(gradient_accumulation_steps=2, cpu=True)
    model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.1))
    adversary = Adversary(model, FGM(strength=strength))
    for batch in HALVES:
        with accelerator.accumulate(model):
            accelerator.backward(adversary.loss(lambda: model(**batch), mask=batch["attention_mask"]))  # noqa: B023
            optimizer.step()
            optimizer.zero_grad()
    torch.testing.assert_close(trained_weights(model), expected, **CLOSE)


@pytest.mark.parametrize("reentrant", [None, False])
def test_a_transformers_hidden_layer(reentrant):
    model, name = (
        tiny.model("bert", dropout=False, num_hidden_layers=2).train(),
        "bert.encoder.layer.0.output",
    )
    expected = expected_of(model, 0.2, model.get_submodule(name))
    if reentrant is not None:
        model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    for module in (name, name.removesuffix(".output")):
        adversary = Adversary(model, FGM(strength=0.2), embedding=module)
        loss = adversary.loss(lambda: model(**BATCH), mask=BATCH["attention_mask"])
        torch.testing.assert_close(after_sgd(model, loss), expected, **CLOSE)


@pytest.fixture
def fit_in_lightning():
    lightning = pytest.importorskip("lightning", reason="`make test-all` installs it")

    class Module(lightning.LightningModule):
        def __init__(self, model, objective, method):
            super().__init__()
            self.model, self.method = model.train(), method
            self.adversary = Adversary(model, objective)

        def training_step(self, batch):
            return getattr(self.adversary, self.method)(
                lambda: self.model(**batch), mask=batch["attention_mask"]
            )

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def fit(model, objective, method="loss"):
        quiet = dict.fromkeys(
            ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
        )
        trainer = lightning.Trainer(accelerator="cpu", max_steps=1, accumulate_grad_batches=2, **quiet)
        trainer.fit(Module(model, objective, method), torch.utils.data.DataLoader(HALVES, batch_size=None))
        return trained_weights(model)

    return fit


@pytest.mark.slow
@pytest.mark.stacks
@pytest.mark.parametrize("strength", [0, 0.2])
def test_lightning_optimises_automatically(fit_in_lightning, strength):
    model = tiny.model("bert", dropout=False)
    found = fit_in_lightning(copy.deepcopy(model), FGM(strength=strength))
    torch.testing.assert_close(found, expected_of(model, strength), **CLOSE)


@pytest.mark.slow
@pytest.mark.stacks
def test_backward_says_that_lightning_would_throw_its_gradients_away(fit_in_lightning):
    with pytest.raises(UnhorseError, match=r"Return adversary\.loss"):
        fit_in_lightning(tiny.model("bert"), FGM(), "backward")
