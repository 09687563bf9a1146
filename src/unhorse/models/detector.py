"""A multi-label model as a filter, which flags a text if it gives it any harmful label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unhorse.data.examples import Examples, names_in
from unhorse.errors import UnhorseError, option
from unhorse.models.nbsvm import NBSVM
from unhorse.models.neural import AnyNetwork, NeuralClassifier
from unhorse.problems.multi_label import MultiLabel
from unhorse.problems.problem import Floats
from unhorse.problems.single_label import SINGLE_LABEL

NO_LABEL, FLAGGED = "none", "flagged"


@dataclass(frozen=True)
class Detector:
    """Has two classes: the target, and flagged. At even odds it decides as the labels' own thresholds do."""

    target: str
    """A label that is harmless, or `NO_LABEL`. A text without labels is harmless either way."""
    labels: Sequence[str]

    def __post_init__(self) -> None:
        if self.target not in (*self.labels, NO_LABEL) or not self.harmful:
            raise UnhorseError(
                f"{option('target', self.target)} must be {NO_LABEL}, for texts without a label, or the one "
                f"harmless label among {list(self.labels[:20])}."
            )

    @property
    def classes(self) -> list[str]:
        return [self.target, f"not {FLAGGED}" if self.target == FLAGGED else FLAGGED]

    @property
    def harmful(self) -> list[int]:
        return [column for column, name in enumerate(self.labels) if name != self.target]

    def class_of(self, label: str) -> str:
        return self.classes[bool(set(names_in(label)) - {self.target})]

    def rows(self, rows: Examples) -> Examples:
        return replace(rows, labels=list(map(self.class_of, rows.labels)))

    def cuts(self, problem: MultiLabel) -> Floats:
        """Return the logits at which the harmful labels are given."""
        return problem.logits(problem.thresholds_for(len(self.labels)))[self.harmful]

    def probabilities(self, problem: MultiLabel, outputs: Floats) -> Floats:
        lead = (problem.logits(outputs)[:, self.harmful] - self.cuts(problem)).max(1)
        return torch.from_numpy(np.stack([np.zeros_like(lead), lead], 1)).softmax(1).numpy()

    def of(self, model: NeuralClassifier | NBSVM) -> "NeuralClassifier | LinearDetector":
        assert isinstance(model.problem, MultiLabel)
        if isinstance(model, NBSVM):
            return LinearDetector(self, model.problem, model.probabilities)
        network: Any = DetectorNetwork(model.network, self.harmful, self.cuts(model.problem))
        return replace(model, network=network, classes=self.classes, problem=SINGLE_LABEL)


@dataclass(frozen=True)
class LinearDetector:
    detector: Detector
    problem_of_labels: MultiLabel
    outputs: Callable[[Sequence[str]], Floats]

    def probabilities(self, texts: Sequence[str]) -> Floats:
        return self.detector.probabilities(self.problem_of_labels, self.outputs(texts))


class DetectorNetwork(nn.Module):
    """Its second logit is the largest lead of a harmful label over its threshold, and its first is 0."""

    classes = 2
    cuts: Tensor

    def __init__(self, network: AnyNetwork, columns: list[int], cuts: Floats) -> None:
        super().__init__()
        self.network, self.columns = network, columns
        self.tokens_at_once, self.cost_of_a_call = network.tokens_at_once, network.cost_of_a_call
        self.register_buffer("cuts", torch.from_numpy(cuts).float().to(network.device))

    @property
    def device(self) -> torch.device:
        return self.network.device

    @property
    def embedding(self) -> Any:
        return self.network.embedding

    def forward(self, ids: Tensor) -> Tensor:
        return self._flagging(self.network(ids))

    def embed(self, ids: Tensor) -> Tensor:
        return self.network.embed(ids)

    def classify(self, embeddings: Tensor, ids: Tensor) -> Tensor:
        return self._flagging(self.network.classify(embeddings, ids))

    def _flagging(self, logits: Tensor) -> Tensor:
        lead = (logits[:, self.columns] - self.cuts).amax(1)
        return torch.stack([torch.zeros_like(lead), lead], 1)
