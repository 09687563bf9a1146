"""Adversarial fine-tuning with accumulation: python examples/with_accelerate.py, or accelerate launch."""

from functools import partial

import torch
from accelerate import Accelerator
from sentences import ENCODER, TRAIN, batches
from transformers import AutoModelForSequenceClassification

import unhorse

accelerator = Accelerator(gradient_accumulation_steps=2)
model = AutoModelForSequenceClassification.from_pretrained(ENCODER).train()
model, optimizer, loader = accelerator.prepare(
    model, torch.optim.AdamW(model.parameters(), 2e-4), batches(TRAIN)
)

adversary = unhorse.Adversary(model, unhorse.FGM())
for _ in range(2):
    for batch in loader:
        with accelerator.accumulate(model):
            accelerator.backward(adversary.loss(partial(model, **batch), mask=batch["attention_mask"]))
            optimizer.step()
            optimizer.zero_grad()
    accelerator.print(f"clean loss {adversary.clean_loss:.3f}")
