"""The adversary's perturbation of a trained network's embeddings, and what it does to accuracy."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from unhorse.adversary import norms
from unhorse.adversary.objectives import Objective
from unhorse.models.networks import ClassifierNetwork, embedding_gradient, padded_batches
from unhorse.text.batches import PAD, Encoded


def perturb(
    network: ClassifierNetwork, objective: Objective, ids: Tensor, labels: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the embeddings of `ids` and their perturbation, each (texts, tokens, width)."""

    def log_odds_against(logits: Tensor) -> Tensor:
        # Its gradient is parallel to the loss's, but does not vanish when the loss rounds to zero.
        is_label = one_hot(labels, logits.shape[1]).bool()
        return logits.masked_fill(is_label, -torch.inf).logsumexp(1) - logits[is_label]

    embeddings, gradient = embedding_gradient(network, ids, log_odds_against)
    real = (ids != PAD).float()
    return embeddings, norms.step(gradient, objective.size(embeddings, real), real, objective.norm)


@torch.no_grad()
def accuracy_under(
    network: ClassifierNetwork, objective: Objective, data: Encoded, factors: Sequence[float]
) -> list[float]:
    """Return the accuracy with the objective's radius multiplied by each factor."""
    correct = [0] * len(factors)
    for rows, ids in padded_batches(data.sequences, network):
        labels = torch.from_numpy(data.labels[rows]).to(network.device)
        embeddings, perturbation = perturb(network, objective, ids, labels)
        for index, factor in enumerate(factors):
            logits = network.classify(embeddings + factor * perturbation, ids)
            correct[index] += int((logits.argmax(1) == labels).sum())
    return [count / len(data) for count in correct]
