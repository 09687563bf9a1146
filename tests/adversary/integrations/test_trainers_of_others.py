"""The trainers of sentence-transformers, SetFit and TRL, each for one step of plain SGD."""

import importlib
import pkgutil

import pytest
import tiny
import torch
import transformers
from stacks import after_sgd, fgm_loss, trained_weights

import unhorse

datasets = pytest.importorskip("datasets", reason="`make test-all` installs it and the trainers")
pytestmark = [pytest.mark.slow, pytest.mark.stacks]
CLOSE = {"atol": 2e-5, "rtol": 1e-3}
ARGUMENTS = {
    "optim": "sgd",
    "learning_rate": 0.1,
    "lr_scheduler_type": "constant",
    "max_grad_norm": 0,
    "max_steps": 1,
    "logging_steps": 1,
    "per_device_train_batch_size": 4,
    "save_strategy": "no",
    "report_to": "none",
    "use_cpu": True,
    "disable_tqdm": True,
}
# Both columns are padded to one length, and their short texts are in different rows.
FIRST = ["a great film", "dull", "a witty plot", "the poor"]
SECOND = ["superb", "a boring story", "fine music", "a lazy script"]
PREFERENCES = {"prompt": FIRST, "chosen": [f" {one}" for one in SECOND], "rejected": [" dull"] * 4}


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in ("bert", "llama")}
    for name, folder in folders.items():
        tiny.save_base(folder, name, FIRST + SECOND)
        words = len(transformers.AutoTokenizer.from_pretrained(folder))
        task = "causal" if name == "llama" else "regression"
        tiny.model(name, task, dropout=False, words=words).save_pretrained(folder)
    return {name: str(folder) for name, folder in folders.items()}


def embedder(bases, out, loss="CosineSimilarityLoss"):
    import sentence_transformers as st
    from sentence_transformers.sentence_transformer import losses

    model = st.SentenceTransformer(bases["bert"], device="cpu")
    rows = datasets.Dataset.from_dict({"one": FIRST, "other": SECOND, "score": [1.0, 0.5, 0.2, 0.0]})
    arguments = st.SentenceTransformerTrainingArguments(out, **ARGUMENTS)
    return st.SentenceTransformerTrainer(model, arguments, rows, loss=getattr(losses, loss)(model))


def ranker(bases, out):
    return embedder(bases, out, "MultipleNegativesRankingLoss")


def cross_encoder(bases, out):
    from sentence_transformers import cross_encoder as ce

    rows = datasets.Dataset.from_dict({"one": FIRST, "other": SECOND[::-1], "label": [1.0, 0.0, 1.0, 0.0]})
    model = ce.CrossEncoder(bases["bert"], device="cpu")
    return ce.CrossEncoderTrainer(model, ce.CrossEncoderTrainingArguments(out, **ARGUMENTS), rows)


def _with_lora(bases, out, name, rows, module="trl", **more):
    import peft

    trl = importlib.import_module(module)
    torch.manual_seed(0)
    arguments = getattr(trl, f"{name}Config")(out, **ARGUMENTS, bf16=False)
    return getattr(trl, f"{name}Trainer")(
        model=bases["llama"],
        args=arguments,
        train_dataset=datasets.Dataset.from_dict(rows),
        peft_config=peft.LoraConfig(r=2, task_type="CAUSAL_LM", init_lora_weights=False),
        **more,
    )


def sft(bases, out):
    return _with_lora(bases, out, "SFT", {"text": FIRST})


def dpo(bases, out):
    return _with_lora(bases, out, "DPO", PREFERENCES)


def kto(bases, out):
    return _with_lora(bases, out, "KTO", PREFERENCES)


def cpo(bases, out, name="CPO"):
    tokenizer = transformers.AutoTokenizer.from_pretrained(bases["llama"])
    module = f"trl.experimental.{name.lower()}"
    return _with_lora(bases, out, name, PREFERENCES, module, processing_class=tokenizer)


def orpo(bases, out):
    return cpo(bases, out, "ORPO")


def reward(bases, out):
    import trl

    torch.manual_seed(0)
    arguments = trl.RewardConfig(out, **ARGUMENTS, bf16=False)
    return trl.RewardTrainer(bases["llama"], arguments, train_dataset=datasets.Dataset.from_dict(PREFERENCES))


def trained(trainer):
    trainer.train()
    return trained_weights(trainer.model), next(log for log in trainer.state.log_history if "loss" in log)


def by_formula(trainer, strength):
    batch, masks = next(iter(trainer.get_train_dataloader())), []
    model = trainer.model.train()
    embedding = next(one for one in model.modules() if isinstance(one, torch.nn.Embedding))

    def run():
        return trainer.compute_loss(model, dict(batch))

    def note_mask(module, inputs):
        masks.extend([inputs[0] != tiny.PAD] * torch.is_grad_enabled())

    with embedding.register_forward_pre_hook(note_mask):
        run()
    return after_sgd(model, fgm_loss(embedding, run, masks, strength))


@pytest.mark.parametrize("build", [embedder, ranker, cross_encoder, sft, dpo, kto, cpo, orpo, reward])
def test_a_step_is_the_plain_one_at_radius_zero_and_otherwise_the_formulas(bases, tmp_path, build):
    def adversarial(strength):
        return trained(unhorse.make_adversarial(build(bases, tmp_path), unhorse.FGM(strength=strength)))

    (plain, log), (at_zero, _), (weights, ours) = trained(build(bases, tmp_path)), *map(adversarial, (0, 0.2))
    torch.testing.assert_close(at_zero, plain, **CLOSE)
    torch.testing.assert_close(weights, by_formula(build(bases, tmp_path), 0.2), **CLOSE)
    assert any(not torch.allclose(weights[name], plain[name], **CLOSE) for name in plain)
    own = log.keys() - {"loss", "grad_norm"}  # These are such as num_tokens and rewards/margins.
    assert {key: ours[key] for key in own} == pytest.approx({key: log[key] for key in own}, abs=1e-5)
    assert [ours["clean_loss"], ours["perturbation_size"]] == pytest.approx([log["loss"], 0.2], abs=1e-3)


@pytest.mark.parametrize(
    ("build", "lack"), [(embedder, "no logits"), (sft, "no gradient"), (dpo, "no gradient")]
)
def test_vat_is_refused_for_its_true_reason(bases, tmp_path, build, lack):
    with pytest.raises(unhorse.UnhorseError, match=lack):
        unhorse.make_adversarial(build(bases, tmp_path), unhorse.VAT()).train()


@pytest.mark.parametrize("name", ["GRPO", "RLOO"])
def test_a_trainer_that_generates_is_refused_and_left_as_it_was(bases, tmp_path, name):
    import trl

    arguments = getattr(trl, f"{name}Config")(
        tmp_path, **ARGUMENTS, bf16=False, num_generations=2, max_completion_length=3
    )
    trainer = getattr(trl, f"{name}Trainer")(
        bases["llama"],
        lambda completions, **_: [float(len(one)) for one in completions],
        arguments,
        datasets.Dataset.from_dict({"prompt": FIRST}),
    )
    with pytest.raises(unhorse.UnhorseError, match=f"TRL's {name}Trainer generates"):
        unhorse.make_adversarial(trainer)
    assert trainer.train().global_step == 1


@pytest.mark.parametrize(
    "path",
    [
        "trl.DistillationTrainer",
        "trl.experimental.gmpo.GMPOTrainer",
        "trl.experimental.gold.GOLDTrainer",
        "trl.experimental.iw_opd.IWOPDTrainer",
        "trl.experimental.online_dpo.OnlineDPOTrainer",
        "trl.experimental.sdft.SDFTTrainer",
        "trl.experimental.sdpo.SDPOTrainer",
    ],
)
def test_the_mixin_refuses_the_others_that_generate(path):
    with pytest.raises(unhorse.UnhorseError, match="generates its own"):
        type("Mine", (unhorse.AdversarialTrainerMixin, pkgutil.resolve_name(path)), {})


def test_a_cached_loss_is_refused(bases, tmp_path):
    with pytest.raises(unhorse.UnhorseError, match="Cached losses"):
        unhorse.make_adversarial(embedder(bases, tmp_path, "CachedMultipleNegativesRankingLoss")).train()


def test_setfit_trains_its_body_adversarially(bases, tmp_path):
    import setfit

    def body(objective):
        rows = datasets.Dataset.from_dict({"text": FIRST, "label": [1, 0, 1, 0]})
        arguments = setfit.TrainingArguments(str(tmp_path), max_steps=1, batch_size=4, report_to="none")
        trainer = setfit.Trainer(
            setfit.SetFitModel.from_pretrained(bases["bert"], device="cpu"), arguments, rows
        )
        inner, batches = trainer.st_trainer, []
        inner.optimizer = torch.optim.SGD(inner.model.parameters(), 0.1)
        inner.lr_scheduler, inner.args.max_grad_norm = (
            torch.optim.lr_scheduler.ConstantLR(inner.optimizer, 1),
            0,
        )
        collate = inner.collect_features
        inner.collect_features = lambda batch: batches.append(dict(batch)) or collate(batch)
        if objective:
            with pytest.raises(unhorse.UnhorseError, match="st_trainer"):
                unhorse.make_adversarial(trainer)
            unhorse.make_adversarial(inner, objective)
        start = {name: one.clone() for name, one in inner.model.state_dict().items()}
        trainer.train()
        weights = {name: one.clone() for name, one in trained_weights(inner.model).items()}
        inner.model.load_state_dict(start)
        inner.get_train_dataloader = lambda: batches
        return weights, inner

    plain, inner = body(None)
    torch.testing.assert_close(body(unhorse.FGM(strength=0))[0], plain, **CLOSE)
    torch.testing.assert_close(body(unhorse.FGM(strength=0.2))[0], by_formula(inner, 0.2), **CLOSE)
