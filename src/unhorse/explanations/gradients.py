"""The adversary's step against a trained network, and what it does to accuracy."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from unhorse.adversary import norms
from unhorse.adversary.objectives import Objective
from unhorse.data.batches import PAD, Encoded
from unhorse.models.neural import AnyNetwork, padded_batches


def perturb(network: AnyNetwork, objective: Objective, ids: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The embeddings of `ids` and their perturbation, each (texts, tokens, width)."""
    mask = ids != PAD
    embeddings = network.embed(ids).detach().requires_grad_()
    # cuDNN refuses to differentiate an LSTM in evaluation mode.
    with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
        logits = network.classify(embeddings, ids)
        # The log odds against the label. Their gradient is parallel to the loss's, but does not vanish when
        # the model is so sure that the loss rounds to zero.
        own = one_hot(labels, logits.shape[1]).bool()
        odds = logits.masked_fill(own, -torch.inf).logsumexp(1) - logits[own]
        (gradient,) = torch.autograd.grad(odds.sum(), embeddings)
    real = mask.float()
    return embeddings.detach(), norms.step(gradient, objective.size(embeddings, real), real, objective.norm)


@torch.no_grad()
def accuracy_under(
    network: AnyNetwork, objective: Objective, data: Encoded, factors: Sequence[float]
) -> list[float]:
    """Accuracy with the objective's radius multiplied by each factor."""
    right = [0] * len(factors)
    for rows, ids in padded_batches(data.sequences, network):
        labels = torch.from_numpy(data.labels[rows]).to(network.device)
        embeddings, step = perturb(network, objective, ids, labels)
        for index, factor in enumerate(factors):
            logits = network.classify(embeddings + factor * step, ids)
            right[index] += int((logits.argmax(1) == labels).sum())
    return [count / len(data) for count in right]
