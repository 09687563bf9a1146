"""Adversarial SFT and DPO with LoRA: python examples/with_trl.py"""

import trl
from datasets import Dataset
from peft import LoraConfig
from sentences import QUIET, TRAIN

import unhorse

MODEL, ARGUMENTS = "distilbert/distilgpt2", QUIET | {"max_steps": 3, "bf16": False}
bad, good = ([f" {text}" for text, label in TRAIN if label == wanted] for wanted in (0, 1))
rows = {"prompt": ["My review:"] * len(good), "chosen": good, "rejected": bad}

for kind, arguments, columns in (
    (trl.SFTTrainer, trl.SFTConfig("runs/sft", **ARGUMENTS), {"text": good}),
    (trl.DPOTrainer, trl.DPOConfig("runs/dpo", **ARGUMENTS), rows),
):
    lora = LoraConfig(task_type="CAUSAL_LM", fan_in_fan_out=True)
    trainer = kind(MODEL, args=arguments, train_dataset=Dataset.from_dict(columns), peft_config=lora)
    unhorse.make_adversarial(trainer, unhorse.FGM()).train()
