"""A user's own model and training step, in a module that pickles can name."""

import torch
from torch import nn

IDS = torch.tensor([[2, 3, 2, 5], [8, 9, 0, 0]])
LABELS = torch.tensor([0, 2])


class OwnModel(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embedding, self.head = nn.Embedding(30, 4), nn.Linear(4, 3)

    def forward(self, ids, labels):
        logits = self.head(self.embedding(ids).tanh().mean(1))
        return nn.functional.cross_entropy(logits, labels), logits


def adversarial_step(model, adversary):
    """Return the loss and the gradients of one batch."""
    model.zero_grad()
    loss = adversary.backward(lambda: model(IDS, LABELS), mask=IDS != 0)
    return {"loss": loss.item()} | {name: weight.grad.tolist() for name, weight in model.named_parameters()}
