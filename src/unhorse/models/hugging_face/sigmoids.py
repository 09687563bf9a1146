"""A Hugging Face classifier with one logit or several independent ones, made to give class logits."""

from typing import Any

import torch
from torch import Tensor

from unhorse.models.hugging_face.network import PretrainedNetwork


def gives_sigmoids(config: Any) -> bool:
    """Return whether each of the model's logits is meant for a sigmoid. A regression's output is not."""
    problem = config.problem_type
    return bool(
        problem == "multi_label_classification" or (config.num_labels == 1 and problem != "regression")
    )


class SigmoidNetwork(PretrainedNetwork):
    """Its softmax is the largest sigmoid of `columns` and its complement or, with None, each one's share."""

    def __init__(self, model: Any, columns: list[int] | None) -> None:
        super().__init__(model)
        self.columns = columns
        if columns is not None:
            self.classes = 2

    def forward(self, ids: Tensor) -> Tensor:
        logits = super().forward(ids)
        if self.columns is None:
            return torch.nn.functional.logsigmoid(logits)
        largest = logits[:, self.columns].amax(1)
        return torch.stack([torch.zeros_like(largest), largest], 1)
