"""Adversarial fine-tuning in a Lightning module: python examples/with_lightning.py"""

import lightning
import torch
from sentences import ENCODER, TRAIN, batches
from transformers import AutoModelForSequenceClassification

import unhorse


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = AutoModelForSequenceClassification.from_pretrained(ENCODER).train()
        self.adversary = unhorse.Adversary(self.model, unhorse.FGM(), warmup=5)

    def training_step(self, batch):
        self.adversary.step = self.global_step  # The warm-up then survives resuming and accumulation.
        return self.adversary.loss(lambda: self.model(**batch), mask=batch["attention_mask"])

    def on_train_epoch_end(self):
        self.print(f"clean loss {self.adversary.clean_loss:.3f}")

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=2e-4)


trainer = lightning.Trainer(max_epochs=2, devices=1, logger=False, enable_checkpointing=False)
trainer.fit(Classifier(), batches(TRAIN))
