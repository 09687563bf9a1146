import copy
import os
import subprocess
import sys
import warnings
from unittest.mock import patch

import pytest
import tiny
import torch
import transformers
from torch.nn.functional import cross_entropy
from transformers import AutoTokenizer, Seq2SeqTrainer, Seq2SeqTrainingArguments, Trainer, TrainingArguments

from unhorse import (
    AWP,
    FGM,
    PGD,
    SAM,
    SMART,
    VAT,
    AdversarialTrainer,
    AdversarialTrainerMixin,
    Adversary,
    IAdvT,
    LazyFGM,
    UnhorseError,
    make_adversarial,
)
from unhorse.adversary.batch import Batch
from unhorse.runtime.host import is_at_least

pytestmark = [
    pytest.mark.hf,
    pytest.mark.filterwarnings("ignore:Without processing_class", "ignore:Trainer expects"),
]
CLOSE = {"atol": 1e-4, "rtol": 1e-3}
ARGUMENTS = {
    "optim": "sgd",
    "learning_rate": 0.1,
    "lr_scheduler_type": "constant",
    "max_grad_norm": 0,
    "max_steps": 1,
    "logging_steps": 1,
    "save_strategy": "no",
    "report_to": "none",
    "use_cpu": True,
    "disable_tqdm": True,
}

QUICK_AND_SLOW = [
    pytest.param(*case, marks=[pytest.mark.slow] * (case not in tiny.ONE_OF_EACH)) for case in tiny.CASES
]


@pytest.fixture(autouse=True)
def own_environment():
    """Transformers 4 keeps a choice of precision in the environment, where the next Trainer would find it."""
    with patch.dict(os.environ):
        yield


@pytest.fixture
def run(tmp_path):
    """Train on 8 rows in `parts` accumulated batches. Gives the weights, and the last step's log."""

    def train(model, task, objective=None, parts=1, trainer=None, resume=None, **options):
        batch = tiny.batch(task)
        rows = [{key: values[row] for key, values in batch.items()} for row in range(8)]
        sizes = {"per_device_train_batch_size": -(-8 // parts), "gradient_accumulation_steps": parts}
        arguments = Seq2SeqTrainingArguments(str(tmp_path), **ARGUMENTS | sizes | options)
        extra = {} if objective is None else {"objective": objective}
        trainer = trainer or (AdversarialTrainer if extra else Trainer)
        made = trainer(copy.deepcopy(model), arguments, train_dataset=rows, **extra)
        made.train(resume_from_checkpoint=resume)
        return made.model.state_dict(), [log for log in made.state.log_history if "loss" in log][-1]

    return train


@pytest.mark.parametrize("parts", [pytest.param(1, marks=pytest.mark.slow), 3])
@pytest.mark.parametrize(("name", "task"), QUICK_AND_SLOW)
def test_at_radius_zero_it_is_trainer(run, name, task, parts):
    model = tiny.model(name, task)
    expected, log = run(model, task, parts=parts)
    assert any(not torch.equal(expected[key], value) for key, value in model.state_dict().items())
    for objective in (FGM(strength=0), SMART(strength=0)):
        weights, ours = run(model, task, objective, parts)
        torch.testing.assert_close(weights, expected, **CLOSE)
        assert [ours[key] for key in ("loss", "clean_loss", "adversarial_loss")] == pytest.approx(
            [log["loss"]] * 3, abs=1e-3
        )


def test_every_objective_at_radius_zero_over_several_steps(run, kind):
    model, options = tiny.model("gpt2", "causal"), {"parts": 2, "max_steps": 3, "logging_steps": 3}
    (expected, log), (weights, ours) = (run(model, "causal", o, **options) for o in (None, kind(strength=0)))
    torch.testing.assert_close(weights, expected, **CLOSE)
    assert ours["clean_loss"] == pytest.approx(log["loss"], abs=1e-3)


@pytest.fixture
def same_noise_in_any_batch(monkeypatch):
    monkeypatch.setattr(Batch, "noise", lambda batch: (batch.embeddings.float() * 1000).sin())


@pytest.mark.usefixtures("same_noise_in_any_batch")
@pytest.mark.parametrize(("name", "task"), tiny.ONE_OF_EACH)
def test_it_takes_the_step_of_the_own_loop(run, name, task, kind):
    model, batch = tiny.model(name, task, dropout=False), tiny.batch(task)
    objective = kind(strength=0.05)
    weights, log = run(model, task, objective)
    adversary = Adversary(model, objective)
    real = (
        batch["labels"] != tiny.IGNORED
        if task in ("seq2seq", "tagging") and model.config.is_encoder_decoder
        else None
    )
    value = adversary.backward(lambda: model(**batch), mask=batch["attention_mask"], logits_mask=real)
    torch.optim.SGD(model.parameters(), 0.1).step()
    torch.testing.assert_close(weights, model.state_dict(), **CLOSE)
    expected = [loss.item() for loss in (value, adversary.clean_loss, adversary.adversarial_loss)]
    assert [log["loss"], log["clean_loss"], log["adversarial_loss"]] == pytest.approx(expected, abs=1e-3)


@pytest.mark.usefixtures("same_noise_in_any_batch")
@pytest.mark.parametrize(("name", "task"), [("bert", "classification"), ("llama", "causal")])
@pytest.mark.slow
def test_a_batch_of_8_equals_2_accumulated_4_times(run, name, task, kind):
    model = tiny.model(name, task, dropout=False)
    model.accepts_loss_kwargs = task == "causal"  # The next test shows why.
    (expected, whole), (weights, parts) = (run(model, task, kind(strength=0.1), n) for n in (1, 4))
    torch.testing.assert_close(weights, expected, **CLOSE)
    assert parts == pytest.approx(whole, abs=1e-3)


def test_the_logged_size_is_the_mean_over_the_accumulated_batches(run):
    model, batch = tiny.model("bert"), tiny.batch("classification")
    model.accepts_loss_kwargs = False
    embeddings = model.get_input_embeddings()(batch["input_ids"]) * batch["attention_mask"][:, :, None]
    _, log = run(model, "classification", FGM(epsilon=0.5), parts=4)
    assert log["perturbation_size"] == pytest.approx((0.5 / embeddings.norm(dim=(1, 2))).mean().item())


def test_a_step_that_skips_compute_loss_is_refused(run):
    class Direct(Trainer):
        def training_step(self, model, inputs, num_items_in_batch=None):
            self.accelerator.backward(loss := model(**inputs).loss)
            return loss.detach()

    class Mine(AdversarialTrainerMixin, Direct):
        pass

    with pytest.raises(UnhorseError, match="Mine never calls compute_loss"):
        run(tiny.model("bert"), "classification", FGM(), trainer=Mine)


@pytest.mark.parametrize("objective", [FGM(strength=0), SMART(strength=0)])
@pytest.mark.parametrize(
    ("name", "task"), [("bert", "classification"), ("bert", "tagging"), ("llama", "causal")]
)
def test_it_warns_just_when_trainer_fails_to_average_and_the_cure_works(run, name, task, objective):
    class Cured(AdversarialTrainer):
        def train(self, **options):
            self.model_accepts_loss_kwargs = False
            super().train(**options)

    def loss_and_warnings(*given):
        with warnings.catch_warnings(record=True, action="always") as caught:
            loss = run(model, task, *given, max_steps=2, learning_rate=0.0)[1]["loss"]
        return loss, sum("Trainer expects this loss" in str(one.message) for one in caught)

    model = tiny.model(name, task, dropout=False)
    whole, plain = (loss_and_warnings(None, parts)[0] for parts in (1, 4))
    assert loss_and_warnings(objective, 4) == (pytest.approx(plain, abs=1e-3), int(plain > 3 * whole))
    assert loss_and_warnings(objective, 1) == (pytest.approx(whole, abs=1e-3), 0)
    if plain > 3 * whole and is_at_least(transformers.__version__, 4, 48):
        assert loss_and_warnings(objective, 4, Cured) == (pytest.approx(plain / 4, abs=1e-3), 0)


def test_a_model_that_a_device_map_spreads_is_no_data_parallel(tmp_path):
    model, arguments = tiny.model("bert"), TrainingArguments(str(tmp_path), **ARGUMENTS)
    model.hf_device_map, arguments._n_gpu = {"bert": 0, "classifier": 1}, 2
    assert AdversarialTrainer(model, arguments).is_model_parallel


@pytest.mark.parametrize("objective", [PGD(strength=0), VAT(strength=0)])
@pytest.mark.parametrize("options", [{"label_smoothing_factor": 0.2}, {"gradient_checkpointing": True}])
def test_trainers_own_options_still_apply(run, objective, options):
    model = tiny.model("bert")
    expected, found = (run(model, "classification", o, 2, **options)[0] for o in (None, objective))
    torch.testing.assert_close(found, expected, **CLOSE)


@pytest.mark.parametrize("options", [{"bf16": True}, {"torch_compile_backend": "aot_eager"}])
@pytest.mark.slow
def test_mixed_precision_and_compiling(run, options):
    model = tiny.model("bert", dropout=False)
    plain, other = (run(model, "classification", PGD(strength=0.1), **o)[1] for o in ({}, options))
    assert other["adversarial_loss"] == pytest.approx(plain["adversarial_loss"], rel=0.03)
    assert other["adversarial_loss"] > 1.1 * other["clean_loss"]


@pytest.mark.parametrize("objective", [FGM, SMART])
def test_a_subclass_with_its_own_loss_is_still_adversarial(run, objective):
    class Weighted:
        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            labels = inputs.pop("labels")
            outputs = model(**inputs)
            loss = cross_entropy(outputs.logits, labels, torch.tensor([1.0, 5.0, 2.0]))
            return (loss, outputs) if return_outputs else loss

    model, plain = tiny.model("bert"), type("Plain", (Weighted, Trainer), {})
    expected, _ = run(model, "classification", trainer=plain)
    for bases in ((Weighted, AdversarialTrainer), (AdversarialTrainerMixin, plain)):
        ours = type("Ours", bases, {})
        torch.testing.assert_close(
            run(model, "classification", objective(strength=0), trainer=ours)[0], expected, **CLOSE
        )
        log = run(model, "classification", objective(strength=0.2), trainer=ours)[1]
        assert log["loss"] > log["clean_loss"] + 0.01


def test_the_mixin_on_seq2seq_trainer_leaves_evaluation_clean(tmp_path):
    batch = tiny.batch("seq2seq")
    rows = [{key: values[row] for key, values in batch.items()} for row in range(8)]
    arguments = Seq2SeqTrainingArguments(str(tmp_path), **ARGUMENTS, predict_with_generate=True)
    ours = type("Ours", (AdversarialTrainerMixin, Seq2SeqTrainer), {})
    trainer = ours(model_init=lambda: tiny.model("bart", "seq2seq"), args=arguments, train_dataset=rows)
    trainer.train()
    assert trainer.state.log_history[0]["adversarial_loss"] > trainer.state.log_history[0]["clean_loss"]
    assert trainer.evaluate(rows)["eval_loss"] == pytest.approx(trainer.model(**batch).loss.item(), abs=1e-4)


def test_a_resumed_run_draws_the_same_noise(run, tmp_path):
    model, options = tiny.model("bert"), {"max_steps": 2, "save_strategy": "steps", "save_steps": 1}
    expected, _ = run(model, "classification", SMART(strength=0.3), **options)
    resumed, _ = run(
        model, "classification", SMART(strength=0.3), resume=str(tmp_path / "checkpoint-1"), **options
    )
    torch.testing.assert_close(resumed, expected)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("deepspeed", "ds.json", "DeepSpeed"),
        ("fsdp", ["full_shard"], "FSDP"),
        ("_n_gpu", 2, "torchrun"),
        ("optim", "lomo", "lomo"),
    ],
)
def test_what_cannot_work_is_refused_by_name(tmp_path, name, value, message):
    arguments = TrainingArguments(str(tmp_path), **ARGUMENTS)
    setattr(arguments, name, value)
    with pytest.raises(UnhorseError, match=message):
        AdversarialTrainer(tiny.model("bert"), arguments)


def test_a_batch_without_labels_leaves_the_logs_finite(tmp_path):
    batch = tiny.batch("classification")
    batch["labels"][1:] = tiny.IGNORED
    rows = [{key: values[row] for key, values in batch.items()} for row in range(8)]
    arguments = TrainingArguments(
        str(tmp_path), **ARGUMENTS, per_device_train_batch_size=2, gradient_accumulation_steps=4
    )
    trainer = AdversarialTrainer(tiny.model("bert"), arguments, train_dataset=rows, objective=VAT(strength=0))
    trainer.train()
    log = trainer.state.log_history[0]
    assert log["clean_loss"] == pytest.approx(log["loss"], abs=1e-3)
    assert log["loss"] > 0


def test_iadvt_is_kept_from_special_tokens_fragments_and_spare_rows(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(tiny.save_base(tmp_path, "bert", ["dull film"]))
    model, arguments = tiny.model("bert", words=64), TrainingArguments(str(tmp_path), **ARGUMENTS)
    excluded = AdversarialTrainer(
        model, arguments, processing_class=tokenizer, objective=IAdvT()
    ).objective.exclude
    left = tokenizer.convert_ids_to_tokens(sorted(set(range(64)) - set(excluded)))
    assert {"dull", "film"} <= set(left)
    assert all(token.isalpha() for token in left)


def test_a_mixin_that_trainer_would_hide_is_refused():
    with pytest.raises(UnhorseError, match="first among the bases"):
        type("Backwards", (Trainer, AdversarialTrainerMixin), {})


@pytest.mark.slow
def test_without_the_extra_the_message_says_how_to_install_it():
    code = "import sys, unhorse; sys.modules['transformers'] = None; unhorse.AdversarialTrainer"
    assert (
        "pip install '.[hf]'"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def test_the_schedule_counts_the_optimizers_steps_and_may_be_in_shares(tmp_path):
    model, batch = tiny.model("bert", dropout=False), tiny.batch("classification")
    rows = [{key: values[row] for key, values in batch.items()} for row in range(8)]
    sizes = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2, "max_steps": 8}
    trainer = Trainer(model, TrainingArguments(str(tmp_path), **ARGUMENTS | sizes), train_dataset=rows)
    assert make_adversarial(trainer, FGM(strength=0.1), start=0.25, every=2, warmup=4) is trainer
    trainer.train()
    logs = [log for log in trainer.state.log_history if "loss" in log]
    assert [round(log.get("perturbation_size", 0), 3) for log in logs] == [0, 0, 0.025, 0, 0.075, 0, 0.1, 0]
    assert ["adversarial_loss" in log for log in logs] == [False, False, *[True, False] * 3]
    assert logs[0]["clean_loss"] == pytest.approx(logs[0]["loss"], abs=1e-3)


def test_awp_warms_up_by_default(run):
    _, log = run(tiny.model("bert"), "classification", AWP(embeddings=FGM()), max_steps=3)
    assert log["perturbation_size"] == pytest.approx(0.02 * 3 / 3000)


@pytest.mark.parametrize(
    "objective", [AWP(strength=0.1, embeddings=FGM(strength=0.1)), SAM(), LazyFGM()], ids=repr
)
def test_the_other_plans_take_the_step_of_the_own_loop(run, objective):
    model, batch = tiny.model("bert", dropout=False), tiny.batch("classification")
    weights, _ = run(model, "classification", objective)
    Adversary(model, objective).backward(lambda: model(**batch), mask=batch["attention_mask"])
    torch.optim.SGD(model.parameters(), 0.1).step()
    torch.testing.assert_close(weights, model.state_dict(), **CLOSE)


@pytest.mark.slow
def test_a_search_of_hyperparameters_keeps_the_objective(tmp_path):
    batch, build = tiny.batch("classification"), lambda: tiny.model("bert")
    rows = [{key: values[row] for key, values in batch.items()} for row in range(8)]
    arguments, data = (
        TrainingArguments(str(tmp_path), **ARGUMENTS),
        {"train_dataset": rows, "eval_dataset": rows},
    )
    trainer = AdversarialTrainer(model_init=build, args=arguments, objective=FGM(strength=0.1), **data)
    best = trainer.hyperparameter_search(lambda trial: {}, n_trials=2, backend="optuna")
    assert best.objective == pytest.approx(trainer.state.log_history[-1]["eval_loss"])
    assert trainer.state.log_history[0]["perturbation_size"] == pytest.approx(0.1)
