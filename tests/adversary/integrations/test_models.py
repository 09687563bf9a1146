"""The adversary on Hugging Face models, in the user's own loop."""

import peft
import pytest
import tiny
import torch
import transformers
from passes import gradients
from torch import nn

from unhorse import FGM, PGD, SMART, Adversary, IAdvT, UnhorseError

pytestmark = pytest.mark.hf


def step(model, objective, batch):
    torch.manual_seed(1)
    Adversary(model, objective).backward(lambda: model(**batch), mask=batch["attention_mask"])
    return gradients(model)


def stated(model, batch, strength):
    """FGM by way of `inputs_embeds`, which shares nothing with the hook."""
    ids, mask = batch["input_ids"], batch["attention_mask"][..., None]
    table = (
        model.model.encoder.embed_tokens
        if model.config.model_type == "bart"
        else model.get_input_embeddings()
    )
    x, rest = table(ids), {key: value for key, value in batch.items() if key != "input_ids"}
    (g,) = torch.autograd.grad(model(inputs_embeds=x.clone(), **rest).loss, x)
    norm = lambda v: torch.linalg.vector_norm(v * mask, dim=tuple(range(1, v.ndim)), keepdim=True)  # noqa: E731
    r = strength * norm(x.detach()) * g * mask / norm(g)
    ((model(inputs_embeds=x.clone(), **rest).loss + model(inputs_embeds=x + r, **rest).loss) / 2).backward()
    return gradients(model)


# Without ids, these find their last token or their positions in another way.
BY_IDS = {
    (name, task) for name in ("gpt2", "llama", "t5", "bart") for task in ("classification", "regression")
}


@pytest.mark.parametrize(("name", "task"), [case for case in tiny.CASES if case not in BY_IDS])
def test_fgm_equals_its_formula(name, task):
    model, batch = tiny.model(name, task).eval(), tiny.batch(task)
    torch.testing.assert_close(
        step(model, FGM(strength=0.1), batch), stated(model, batch, 0.1), atol=1e-4, rtol=1e-3
    )


@pytest.mark.parametrize("name", ["gpt2", "llama", "t5", "bart"])
def test_a_decoder_pools_a_padded_text_as_it_does_alone(name):
    model, batch = tiny.model(name).eval(), tiny.batch("classification", rows=4)
    together = step(model, FGM(strength=0.1), batch)
    alone = [
        step(
            model,
            FGM(strength=0.1),
            {key: v[row, None, :length] if v.ndim > 1 else v[row, None] for key, v in batch.items()},
        )
        for row, length in enumerate(batch["attention_mask"].sum(1))
    ]
    expected = {key: sum(one[key] for one in alone) / 4 for key in together}
    torch.testing.assert_close(together, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "task"),
    [
        case if case in tiny.ONE_OF_EACH else pytest.param(*case, marks=pytest.mark.slow)
        for case in tiny.CASES
    ],
)
def test_every_objective_is_vanilla_at_radius_zero_and_more_beyond(name, task, kind):
    model, batch = tiny.model(name, task).train(), tiny.batch(task)
    torch.manual_seed(1)
    model(**batch).loss.backward()
    vanilla = gradients(model)
    torch.testing.assert_close(step(model, kind(strength=0), batch), vanilla, atol=1e-4, rtol=1e-4)
    moved = step(model, kind(strength=0.2), batch)
    assert 1e-3 < sum((moved[key] - vanilla[key]).abs().sum() for key in vanilla) < torch.inf


@pytest.mark.parametrize("objective", [PGD(strength=0.1), SMART(), IAdvT()])
@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize(
    ("name", "task"), [("bert", "classification"), ("llama", "causal"), ("t5", "seq2seq")]
)
def test_lora_with_gradient_checkpointing(name, task, reentrant, objective):
    lora = peft.LoraConfig(r=2, init_lora_weights=False, target_modules="all-linear")
    model, batch = (
        peft.get_peft_model(tiny.model(name, task, use_cache=False), lora).train(),
        tiny.batch(task),
    )
    expected = step(model, objective, batch)
    assert expected
    assert all("lora" in key for key in expected)
    assert not torch.allclose(
        *(next(iter(g.values())) for g in (expected, step(model, objective.scaled(0), batch)))
    )
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    model.enable_input_require_grads()
    torch.testing.assert_close(step(model, objective, batch), expected, atol=1e-4, rtol=1e-4)


def test_lora_on_the_table_itself():
    lora = peft.LoraConfig(r=2, init_lora_weights=False, target_modules=["word_embeddings"])
    model, batch = peft.get_peft_model(tiny.model("bert"), lora).eval(), tiny.batch("classification")
    torch.testing.assert_close(
        step(model, FGM(strength=0.1), batch), stated(model, batch, 0.1), atol=1e-4, rtol=1e-3
    )


def test_xlnet_which_turns_its_input_even_in_a_square_batch():
    model, batch = tiny.model("xlnet").eval(), tiny.batch("classification", rows=6)
    torch.testing.assert_close(
        step(model, FGM(strength=0.1), batch), stated(model, batch, 0.1), atol=1e-4, rtol=1e-3
    )


def test_a_model_in_bfloat16_throughout(kind):
    model, batch = tiny.model("llama", "causal").bfloat16(), tiny.batch("causal")
    assert all(gradient.isfinite().all() for gradient in step(model, kind(), batch).values())


def test_a_backbone_inside_the_users_module_is_found_and_two_are_refused():
    towers = nn.ModuleDict({"query": tiny.model("bert"), "tags": nn.Embedding(3, 3)})
    adversary, batch = Adversary(towers), tiny.batch("classification")
    adversary.backward(lambda: towers.query(**batch, return_dict=False), mask=batch["attention_mask"])
    assert adversary.adversarial_loss > adversary.clean_loss
    towers["passage"] = tiny.model("bert")
    with pytest.raises(UnhorseError, match=r"several text models \(query, passage\)"):
        Adversary(towers)


def test_it_saves_and_generates_as_before(tmp_path):
    model, batch = tiny.model("gpt2", "causal").eval(), tiny.batch("causal")
    expected = model.generate(batch["input_ids"][:1, :2], max_new_tokens=3)
    step(model, FGM(strength=1), batch)
    model.save_pretrained(tmp_path)
    for other in (model, transformers.AutoModelForCausalLM.from_pretrained(tmp_path)):
        assert torch.equal(other.generate(batch["input_ids"][:1, :2], max_new_tokens=3), expected)
