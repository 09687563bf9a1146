"""Adversarial fine-tuning with Trainer: python examples/hf_trainer.py [MODEL]"""

import sys

from sentences import ENCODER, TEST, TRAIN
from transformers import AutoModelForSequenceClassification, AutoTokenizer, TrainingArguments, set_seed

import unhorse

name = sys.argv[1] if len(sys.argv) > 1 else ENCODER
set_seed(0)
tokenizer = AutoTokenizer.from_pretrained(name)


def encode(rows):
    return [{**tokenizer(text), "labels": label} for text, label in rows]


trainer = unhorse.AdversarialTrainer(
    model=AutoModelForSequenceClassification.from_pretrained(name, num_labels=2),
    args=TrainingArguments(
        "runs/trainer", learning_rate=2e-4, logging_strategy="epoch", save_strategy="no", report_to="none"
    ),
    train_dataset=encode(TRAIN),
    processing_class=tokenizer,
    objective=unhorse.FGM(),
)
trainer.train()

scored = trainer.predict(encode(TEST))
print(f"test accuracy {(scored.predictions.argmax(1) == scored.label_ids).mean():.2f}")
