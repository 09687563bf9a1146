"""Adversarial fine-tuning in your own loop: python examples/own_loop.py [MODEL]"""

import sys

import torch
from sentences import ENCODER, TEST, TRAIN
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import unhorse

name = sys.argv[1] if len(sys.argv) > 1 else ENCODER
torch.manual_seed(0)
tokenizer = AutoTokenizer.from_pretrained(name)
model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=2)
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-4)


def collate(rows):
    texts, labels = zip(*rows, strict=True)
    return {**tokenizer(list(texts), padding=True, return_tensors="pt"), "labels": torch.tensor(labels)}


adversary = unhorse.Adversary(model, unhorse.FGM())
model.train()
for epoch in (1, 2, 3):
    for batch in torch.utils.data.DataLoader(TRAIN, batch_size=8, shuffle=True, collate_fn=collate):
        adversary.backward(lambda: model(**batch), mask=batch["attention_mask"])  # noqa: B023 (It is called at once.)
        optimizer.step()
        optimizer.zero_grad()
    print(
        f"epoch {epoch}: clean loss {adversary.clean_loss:.3f}, adversarial {adversary.adversarial_loss:.3f}"
    )

test = collate(TEST)
right = model.eval()(**test).logits.argmax(1) == test["labels"]
print(f"test accuracy {right.float().mean():.2f}")
