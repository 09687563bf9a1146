"""A multi-label model as a filter, which flags a text if it gives it any harmful label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor, nn

from unhorse.data.examples import Examples, is_harmless
from unhorse.models.neural import AnyNetwork, NeuralClassifier
from unhorse.stats.tasks.multi_label import MultiLabel
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.stats.tasks.task import Floats, Problem

FLAGGED = "flagged"
_SUREST = 1e-9


@dataclass(frozen=True)
class Detector:
    """Has two classes: the target, and flagged. At even odds it decides as the labels' own thresholds do."""

    target: str
    """A label that is harmless, or `NO_LABEL`. A text without labels is harmless either way."""
    labels: Sequence[str]

    def __post_init__(self) -> None:
        MultiLabel().target_in(self.target, self.labels)

    @property
    def classes(self) -> list[str]:
        return [self.target, f"not {FLAGGED}" if self.target == FLAGGED else FLAGGED]

    @property
    def harmful(self) -> list[int]:
        return [column for column, name in enumerate(self.labels) if name != self.target]

    def number_of(self, label: str) -> int:
        return int(not is_harmless(label, self.target))

    def rows(self, rows: Examples) -> Examples:
        return replace(rows, labels=[self.classes[self.number_of(label)] for label in rows.labels])

    def cuts(self, problem: Problem) -> Floats:
        """Return the logits at which the harmful labels are given."""
        assert isinstance(problem, MultiLabel)
        return problem.logits(problem.thresholds_for(len(self.labels)))[self.harmful]

    def probabilities(self, problem: Problem, outputs: Floats) -> Floats:
        lead = (problem.logits(outputs)[:, self.harmful] - self.cuts(problem)).max(1)
        return np.stack([expit(-lead), expit(lead)], 1)

    def flagging_from(self, problem: Problem, threshold: float) -> MultiLabel:
        """Move the harmful labels' thresholds together, so that they flag what reaches this one today."""
        assert isinstance(problem, MultiLabel)
        thresholds = problem.thresholds_for(len(self.labels))
        thresholds[self.harmful] = expit(self.cuts(problem) + logit(np.clip(threshold, _SUREST, 1 - _SUREST)))
        return replace(problem, thresholds=thresholds.tolist())

    def of(self, model: Any) -> Any:
        """Return the model as one of two classes. It may be any that has `probabilities` and a `problem`."""
        if not isinstance(model, NeuralClassifier):
            return _Detecting(self, model)
        network: Any = DetectorNetwork(model.network, self.harmful, self.cuts(model.problem))
        return replace(model, network=network, classes=self.classes, problem=SINGLE_LABEL)


@dataclass(frozen=True)
class _Detecting:
    detector: Detector
    model: Any

    def probabilities(self, texts: Sequence[str]) -> Floats:
        return self.detector.probabilities(self.model.problem, self.model.probabilities(texts))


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
