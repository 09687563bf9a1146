"""What a network needs for each task: its loss, and the step from logits to outputs in tensor operators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from unhorse.models.networks import ClassifierNetwork
from unhorse.registry import CLASSIFICATION, MULTI_LABEL, REGRESSION
from unhorse.stats.tasks.task import Array, Task


@dataclass(frozen=True)
class Head:
    problem_type: str
    """The task's name in a Hugging Face config."""
    row_losses: Callable[[Tensor, Tensor], Tensor]
    """Gives each row's loss from the logits and the `targets_of` the labels."""
    outputs: Callable[[Any, Tensor], Tensor]
    """Does to a tensor of logits what the task's own `outputs` does to an array, for an export."""


HEADS = {
    CLASSIFICATION: Head(
        "single_label_classification",
        lambda logits, targets: cross_entropy(logits, targets, reduction="none"),
        lambda task, logits: logits.softmax(1).float(),
    ),
    MULTI_LABEL: Head(
        "multi_label_classification",
        # A sum over the labels keeps the gradient as large as a classifier's.
        lambda logits, targets: binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(1),
        lambda task, logits: logits.sigmoid().float(),
    ),
    REGRESSION: Head(
        "regression",
        lambda logits, targets: (logits[:, 0] - targets).square(),
        # In float32, a Unix time is off by up to a minute.
        lambda task, logits: logits.double() * task.scale + task.mean,
    ),
}


def targets_of(task: Task, labels: Array) -> Tensor:
    """Return encoded labels as the losses take them."""
    return torch.from_numpy(task.targets(labels))


def row_losses(task: Task, logits: Tensor, targets: Tensor) -> Tensor:
    return HEADS[task.name].row_losses(logits, targets)


def mean_loss(task: Task, logits: Tensor, targets: Tensor) -> Tensor:
    return row_losses(task, logits, targets).mean()


def start_output_layer(network: ClassifierNetwork, task: Task, labels: Array) -> None:
    """Suit the bias of an untrained output layer to the training labels, if the task asks for that."""
    bias = task.starting_bias(labels)
    if bias is not None and network.output.bias is not None:
        network.output.bias.detach().copy_(torch.from_numpy(bias))
