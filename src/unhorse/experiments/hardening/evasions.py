"""The audit that every model of a hardening run meets: the same rows, threats, queries and harmless texts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np

from unhorse.audit.campaign import audit, scores_of
from unhorse.audit.figures import clean_skill, query_notes
from unhorse.audit.results import AdversarialExample
from unhorse.audit.rows import LabelledText, sampled
from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import Goal, harm
from unhorse.audit.searches.victim import victim_for
from unhorse.audit.sigmoids import Detector
from unhorse.audit.threats import threats_for
from unhorse.audit.threshold import threshold_for
from unhorse.data.examples import Examples
from unhorse.data.splits import Splits
from unhorse.errors import UnhorseError, option
from unhorse.experiments.classifiers.robustness import numbered_rows
from unhorse.results import Record, Triviality
from unhorse.settings.audit import ALL, AuditSettings
from unhorse.stats.tasks.task import Task
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.texts import apply_edits
from unhorse.text.threats.catalogue import built_in, trained_by_default
from unhorse.text.threats.padding import PASSAGES, passage_of

_HARMLESS_A_ROW = 10  # This many harmless texts are disguised and padded for each text that is attacked.
_FEWEST_HARMLESS = 300
_EXAMPLES_A_THREAT = 8
_READABLE_CHARACTERS = 100
_EVEN = 0.5


class EvasionOutcomes(Record):
    """What became of the attacked rows."""

    clean: list[bool]
    held: dict[str, list[bool]]
    budgets: dict[str, str]
    tested: list[str]
    """The threats that had something to change."""
    immune: list[str]
    notes: list[str]
    """These are on texts that held only as long as their queries lasted."""
    trivial: Triviality | None
    examples: list[AdversarialExample]


class Flags(Record):
    """Which texts a model flags at its threshold."""

    threshold: float
    test: list[bool]
    changed: dict[str, list[bool]]
    """These are the harmless texts, once disguised and once padded."""


def dev_threshold(outputs: Floats, dev: Examples, classes: list[str], target: str, rate: float) -> float:
    """Return the threshold for a rate of false alarms, given a model's probabilities for the dev rows."""
    return threshold_for(harm(outputs, classes.index(target))[np.equal(dev.labels, target)], rate)


@dataclass(frozen=True)
class EvasionAudit:
    splits: Splits
    """With a `detector`, these have its two classes."""
    target: str | None
    false_alarms: float | None
    """The rate that thresholds are set for, if there is a target."""
    count: int
    """How many rows were asked for."""
    rows: list[LabelledText]
    """The rows to attack."""
    harmless: list[LabelledText]
    """A sample of the harmless test rows. They are also what the attacker pads with."""
    max_queries: int
    seed: int
    detector: Detector | None
    """A multi-label model with a target is judged as a filter, by whether it gives any harmful label."""

    @classmethod
    def of(
        cls,
        splits: Splits,
        task: Task,
        target: str | None,
        rate: float,
        count: int,
        max_queries: int,
        seed: int,
    ) -> "EvasionAudit":
        detector = None if target is None or task.exclusive else Detector(target, splits.classes)
        if detector:
            train, dev, test = map(detector.rows, splits.parts)
            splits = Splits(train, dev, test, detector.classes)
        every = numbered_rows(splits.test, splits.classes)
        rows = sampled([row for row in every if row.label_name != target], count, seed)
        most = max(_FEWEST_HARMLESS, _HARMLESS_A_ROW * count)
        harmless = sampled([row for row in every if row.label_name == target], most, seed)
        if target is not None and not (rows and harmless):
            lacking = "of another class" if harmless else "of that class"
            raise UnhorseError(f"With {option('target', target)}, the test data needs rows {lacking} too.")
        return cls(
            splits,
            target,
            None if target is None else rate,
            count,
            rows,
            harmless,
            max_queries,
            seed,
            detector,
        )

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary([text for part in self.splits.parts for text in part.texts])

    def as_filter(self, model: Any) -> Any:
        """Return the model as it is attacked."""
        return self.detector.of(model) if self.detector else model

    def goal(self, threshold: float | None) -> Goal:
        return Goal(0, None if self.target is None else self.splits.classes.index(self.target), threshold)

    def with_threshold(self, model: Any) -> tuple[Any, float | None]:
        """Set the threshold on the dev rows. A multi-label model comes back with it in its labels' own."""
        if self.target is None or self.false_alarms is None:
            return model, None
        dev, classes = self.splits.dev, self.splits.classes
        outputs = self.as_filter(model).probabilities(dev.texts)
        threshold = dev_threshold(outputs, dev, classes, self.target, self.false_alarms)
        if self.detector:
            return replace(model, task=self.detector.flagging_from(model.task, threshold)), _EVEN
        return model, threshold

    def attack(self, model: Any, threshold: float | None, threats: Sequence[str]) -> EvasionOutcomes:
        victim = victim_for(self.as_filter(model))
        outcomes = audit(
            victim,
            self.splits.classes,
            self.rows,
            threats_for(AuditSettings(threat=list(threats), seed=self.seed), self.vocabulary),
            together=ALL in threats,
            target=self.goal(threshold).target,
            threshold=threshold,
            harmless=scores_of(victim, self.harmless),
            max_queries=self.max_queries,
            seed=self.seed,
        )
        readable = sorted(
            outcomes.successes, key=lambda one: abs(len(one.adversarial or "") - _READABLE_CHARACTERS)
        )
        by_threat = ([one for one in readable if one.threat == name] for name in outcomes.attempts)
        return EvasionOutcomes(
            clean=outcomes.right[0].tolist(),
            held=dict(zip(outcomes.attempts, outcomes.held.tolist(), strict=True)),
            budgets={threat.name: threat.budget for threat in outcomes.threats},
            tested=outcomes.tested,
            immune=outcomes.immune,
            notes=query_notes(outcomes),
            trivial=clean_skill(outcomes).trivial,
            examples=[one.example() for own in by_threat for one in own[:_EXAMPLES_A_THREAT]],
        )

    def flags(self, model: Any, threshold: float, on_test: Floats) -> Flags:
        """`on_test` has the model's own outputs for the test rows."""
        goal = self.goal(threshold)

        def flagged(outputs: Floats) -> list[bool]:
            probabilities = self.detector.probabilities(model.task, outputs) if self.detector else outputs
            return list(map(bool, goal.decisions(probabilities) != goal.target))

        changed = {kind: flagged(model.probabilities(texts)) for kind, texts in self.changed_harmless.items()}
        return Flags(threshold=threshold, test=flagged(on_test), changed=changed)

    @cached_property
    def changed_harmless(self) -> dict[str, list[str]]:
        """The harmless texts, each with one of the disguises in turn, and each between random others."""
        threats = [built_in(name, self.vocabulary) for name in trained_by_default(has_target=False)]
        random = np.random.default_rng(self.seed)
        disguised = [threat.at_random(row.text, random) for threat, row in zip(cycle(threats), self.harmless)]
        passages, padded = [passage_of(row.text) for row in self.harmless], []
        random = np.random.default_rng(self.seed)
        for row in self.harmless:
            drawn = [passages[at] for at in random.integers(len(passages), size=PASSAGES)]
            before, after = " ".join(drawn[: PASSAGES // 2]), " ".join(drawn[PASSAGES // 2 :])
            end = len(row.text)
            padded.append(apply_edits(row.text, [(0, 0, f"{before} "), (end, end, f" {after}")]))
        return {"disguised": disguised, "padded": padded}
