"""Running an adversary on a network, and seeing what it did."""

import torch
from torch.nn.functional import cross_entropy

from unhorse import Adversary


def gradients(network):
    """The parameters' gradients, which are then cleared."""
    found = {name: p.grad.clone() for name, p in network.named_parameters() if p.grad is not None}
    network.zero_grad()
    return found


def closure(network, ids, labels):
    def run():
        logits = network(ids)
        return cross_entropy(logits.float(), labels), logits

    return run


def backward(network, objective, ids, labels, **options):
    return Adversary(network, objective).backward(closure(network, ids, labels), mask=ids != 0, **options)


def trained(network, objective, ids, labels, **options):
    """The gradients of one step from a fixed random state. No objective is vanilla."""
    torch.manual_seed(1)
    if objective is None:
        closure(network, ids, labels)()[0].backward()
    else:
        backward(network, objective, ids, labels, **options)
    return gradients(network)


def perturbations(network, objective, ids, labels):
    """With dropout off, each pass's perturbation; for VAT and SMART, only the final one."""
    seen = []
    with network.encoder.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].detach())):
        backward(network.eval(), objective, ids, labels)
    network.zero_grad()
    trains = seen if objective.plan.raises == "loss" else seen[2:3]
    return [x - network.embedding(ids).detach() for x in trains]
