"""Makes exclusive classes of a scorer whose probabilities are independent, so that it can be audited."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit, log_expit, logit

from unhorse.audit.scorer import Floats, Scorer
from unhorse.audit.searches.goals import Goal
from unhorse.audit.searches.queries import Query
from unhorse.audit.searches.victim import Margin, ScoreEdits, Victim, victim_for
from unhorse.data.examples import Examples, is_harmless
from unhorse.stats.tasks.multi_label import MultiLabel
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.stats.tasks.task import Task, task_of

FLAGGED = "flagged"
_SUREST = 1e-9
_LOGITS_AT_ONCE = 2**25
_MOST_QUERIES = 2000  # A gradient soon finds the edits that shed every label, if there are any.


@dataclass(frozen=True)
class Sigmoids:
    """A scorer around one with sigmoids, which keeps that one's gradients and fast scoring of edits."""

    scorer: Scorer
    classes: list[str]
    columns: list[int] | None
    """The largest of these is the chance of the second of two classes. With None, each has its share."""
    cuts: Floats | None = None
    """The logits at which those columns count as even odds, if these are not 0."""

    def probabilities(self, texts: Sequence[str]) -> Floats:
        return self.from_sigmoids(self.scorer.probabilities(texts))

    def from_sigmoids(self, scores: Floats) -> Floats:
        if self.columns is None:
            scores = scores.clip(1e-300)
            shares: Floats = scores / scores.sum(1, keepdims=True)
            return shares
        if self.cuts is not None:
            return _flagged(scores[:, self.columns], self.cuts)
        largest = scores[:, self.columns].max(1)
        return np.stack([1 - largest, largest], 1)

    def victim(self) -> Victim:
        inner = victim_for(self.scorer)
        victim = replace(inner, probabilities=self.probabilities, task=SINGLE_LABEL)
        if inner.score_edits:
            victim.score_edits = partial(self._score_edits, inner.score_edits)
        if gradients := inner.gradients:
            victim.gradients = lambda queries, margin: gradients(queries, partial(self._margin, margin))
            victim.default_queries = _MOST_QUERIES
        return victim

    def _leads(self, logits: Floats) -> Floats:
        return logits[..., self.columns] - (0 if self.cuts is None else self.cuts)

    def _class_logits(self, logits: Floats) -> Floats:
        if self.columns is None:
            return np.asarray(log_expit(logits))
        return np.stack([np.zeros(len(logits)), self._leads(logits).max(1)], 1)

    def _score_edits(self, inner: ScoreEdits, queries: Sequence[Query]) -> Floats:
        """Take the queries in parts, since the inner scorer may have thousands of logits for each move."""
        largest = len(self.scorer.classes) * max(len(query.moves) for query in queries)
        size = max(1, _LOGITS_AT_ONCE // largest)
        parts = (inner(queries[first : first + size]) for first in range(0, len(queries), size))
        return np.concatenate(list(map(self._class_logits, parts)))

    def _margin(self, of_classes: Margin, goal: Goal, logits: Floats) -> tuple[float, Floats]:
        """Carry the margin's gradient back from the classes' logits to those of the sigmoids."""
        margin, by_class = of_classes(goal, self._class_logits(logits[None])[0])
        if self.columns is None:
            return margin, by_class * expit(-logits)
        by_sigmoid = np.zeros(len(logits))
        by_sigmoid[self.columns[self._leads(logits).argmax()]] = by_class[1]
        return margin, by_sigmoid


def _flagged(scores: Floats, cuts: Floats) -> Floats:
    """Return the chances that no score passes its cut, and that one does, by the largest lead in logits."""
    lead = (MultiLabel().logits(scores) - cuts).max(1)
    return np.stack([expit(-lead), expit(lead)], 1)


@dataclass(frozen=True)
class Detector:
    """A multi-label model as a filter, which flags a text if it gives it any harmful label.

    Its two classes are the target and flagged. At even odds it decides as the labels' own thresholds do.
    """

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
        return 0 if is_harmless(label, self.target) else 1

    def rows(self, rows: Examples) -> Examples:
        return replace(rows, labels=[self.classes[self.number_of(label)] for label in rows.labels])

    def cuts(self, task: Task) -> Floats:
        """Return the logits at which the harmful labels are given."""
        assert isinstance(task, MultiLabel)
        return task.logits(task.thresholds_for(len(self.labels)))[self.harmful]

    def probabilities(self, task: Task, outputs: Floats) -> Floats:
        return _flagged(outputs[:, self.harmful], self.cuts(task))

    def flagging_from(self, task: Task, threshold: float) -> MultiLabel:
        """Move the harmful labels' thresholds together, so that they flag what reaches this one today."""
        assert isinstance(task, MultiLabel)
        thresholds = task.thresholds_for(len(self.labels))
        thresholds[self.harmful] = expit(self.cuts(task) + logit(np.clip(threshold, _SUREST, 1 - _SUREST)))
        return replace(task, thresholds=thresholds.tolist())

    def of(self, scorer: Scorer) -> Sigmoids:
        """Return the multi-label scorer as one of the two classes."""
        return Sigmoids(scorer, self.classes, self.harmful, self.cuts(task_of(scorer)))
