"""The interface of a task, which is what `--task` names."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from unhorse.errors import UnhorseError, option
from unhorse.registry import CLASSIFICATION, TASKS
from unhorse.results import Prediction, Triviality
from unhorse.stats.intervals import Scores
from unhorse.stats.metrics import Metric
from unhorse.stats.trivial import leads

Array = NDArray[Any]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Task(ABC):
    """Knows a task's labels as numbers, and how a model's logits become outputs and decisions.

    `outputs` are what a user gets, shaped (texts, classes): probabilities, or the predicted number.
    `decisions` have the shape of the encoded labels. The fields are stored with a model.
    """

    name: ClassVar[str]
    answers: ClassVar[str]
    """How a sentence names what is predicted, given the number of outputs."""
    metrics: ClassVar[Sequence[str]]
    """The names that `--metric` may have. The first is the default."""
    reported: ClassVar[Sequence[Metric]]
    """The metrics that every result has."""
    exclusive: ClassVar[bool] = False
    """Whether the outputs are the probabilities of classes that exclude each other."""
    output_name: ClassVar[str] = "probabilities"
    usual_model: ClassVar[str | None] = None
    """The model that is trained when none is named, if it is not the usual LSTM."""
    linear_model: ClassVar[str] = "nbsvm"
    """The name of a comparison's linear arm."""

    @abstractmethod
    def encode(self, labels: Sequence[str], classes: Sequence[str]) -> Array: ...

    @abstractmethod
    def decode(self, encoded: Array, classes: Sequence[str]) -> list[Any]:
        """Return labels or decisions as JSON values."""

    @abstractmethod
    def outputs(self, logits: Floats) -> Floats: ...

    @abstractmethod
    def logits(self, outputs: Floats) -> Floats:
        """Undo `outputs`."""

    @abstractmethod
    def decisions(self, outputs: Floats) -> Array: ...

    @abstractmethod
    def prediction(self, outputs: Floats, classes: Sequence[str]) -> Prediction:
        """Describe the answer for one text."""

    @abstractmethod
    def constants(self, labels: Array, classes: int) -> list[Floats]:
        """Return the outputs that serve best if they are given for every text."""

    def targets(self, labels: Array) -> Array:
        """Return encoded labels as a model learns them."""
        return labels

    def starting_bias(self, labels: Array) -> Floats | None:
        """Return the logits that an untrained model should give, or None if any will do."""
        return None

    def fitted(self, labels: Array) -> Self:
        """Return the task with whatever it learns from the training labels."""
        return self

    def tuned(self, outputs: Floats, labels: Array, metric: Metric) -> Self:
        """Return the task with whatever it learns from a model's outputs on the dev rows."""
        return self

    def right_between(self, label: Array) -> tuple[Floats, Floats]:
        """Return the outputs between which the answer for a text is right. An attacker wants one outside.

        Exclusive classes have no such bounds, since each one's probability is weighed against the others.
        """
        raise NotImplementedError

    def target_in(self, target: str, classes: Sequence[str]) -> int:
        """Return the number of the harmless class."""
        if target not in classes:
            raise UnhorseError(f"{option('target', target)} is none of the classes, {list(classes[:20])}.")
        return classes.index(target)

    def constant_accuracy(self, labels: Array) -> float:
        """Return the largest share of these rows that one answer for all gets right."""
        return float(np.unique(labels, axis=0, return_counts=True)[1].max() / len(labels))

    def row_scores(self, metric: Metric, labels: Array, outputs: Floats) -> Scores:
        return metric.row_scores(labels, outputs if metric.reads == "scores" else self.decisions(outputs))

    def score(self, metric: Metric, labels: Array, outputs: Floats) -> float:
        return metric.unsigned(float(self.row_scores(metric, labels, outputs).mean()))

    def blind_scores(self, metric: Metric, labels: Array, classes: int) -> Scores:
        """Return the row scores of the best model that ignores the text."""
        given = (np.tile(outputs, (len(labels), 1)) for outputs in self.constants(labels, classes))
        return max((self.row_scores(metric, labels, outputs) for outputs in given), key=np.mean)

    def triviality(self, labels: Array, decisions: Array, metric: Metric | None = None) -> Triviality | None:
        """Say why these decisions show no skill, or return None if they show some."""
        if (decisions == decisions[0]).all():
            return "constant"
        own = self.reported[0]
        blind = self.blind_scores(own, labels, labels[0].size)
        return None if leads(own.row_scores(labels, decisions) - blind) else "no better"

    def stored(self) -> dict[str, Any]:
        """Return the keys of a model's config."""
        return {"task": {"name": self.name, **asdict(self)}}


def task_in(config: Mapping[str, Any]) -> Task:
    """Undo `Task.stored`."""
    fields = dict(config.get("task") or {"name": CLASSIFICATION})
    return TASKS[fields.pop("name")](**fields)


def task_of(model: object) -> Task:
    """Return a model's task. One that names none gives each text one class."""
    task = getattr(model, "task", None)  # A transformers pipeline has a string by that name.
    return task if isinstance(task, Task) else TASKS[CLASSIFICATION]()


def check_support(part: object, given: str, task: str) -> None:
    """Refuse a model kind or a defence that does not name the task among its `tasks`."""
    if task not in getattr(part, "tasks", (CLASSIFICATION,)):
        raise UnhorseError(f"{given} cannot do {option('task', task)}. Give another, or leave it out.")


def needs_classes(model: object, command: str) -> None:
    if not (task := task_of(model)).exclusive:
        raise UnhorseError(
            f"`unhorse {command}` takes a model that gives each text one class, and this is a {task.name} "
            "model. `unhorse attack` takes it."
        )
