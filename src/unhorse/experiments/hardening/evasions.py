"""The audit that models meet before and after hardening: the same rows, threats, queries and harmless texts.

It takes any `Scorer`, however that was made.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import cycle
from pathlib import Path
from typing import Any, Literal

import numpy as np

from unhorse.audit.campaign import audit, scores_of
from unhorse.audit.figures import clean_skill, query_notes
from unhorse.audit.harmless.alarms import alarms_under_threats
from unhorse.audit.results import AdversarialExample
from unhorse.audit.rows import LabelledText, sampled
from unhorse.audit.scheduling.workers import Workers
from unhorse.audit.scorer import Floats, Scorer
from unhorse.audit.searches.goals import Goal
from unhorse.audit.searches.victim import victim_for
from unhorse.audit.sigmoids import Detector
from unhorse.audit.threats import threats_for
from unhorse.data.splits import Splits
from unhorse.errors import UnhorseError, option
from unhorse.experiments.classifiers.scoring import Tested, TestSet, numbered_rows
from unhorse.report.progress import Progress
from unhorse.results import Interval, Noted, Record, Triviality
from unhorse.settings.audit import ALL, AuditSettings
from unhorse.stats.tasks.task import task_of
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.texts import apply_edits
from unhorse.text.threats.catalogue import built_in, trained_by_default
from unhorse.text.threats.own import OwnThreat
from unhorse.text.threats.padding import PASSAGES, passage_of

_HARMLESS_A_ROW = 10  # This many harmless texts are disguised and padded for each text that is attacked.
_FEWEST_HARMLESS = 300
_EXAMPLES_A_THREAT = 8
_READABLE_CHARACTERS = 100


class Flags(Record):
    """Which texts a model flags at its threshold."""

    threshold: float
    test: list[bool]
    changed: dict[str, list[bool]]
    """These are the harmless texts, once disguised and once padded, and any of the user's own."""


class Evaluation(Tested, Noted):
    """What one model made of the clean rows and of the attacked ones."""

    clean: list[bool]
    held: dict[str, list[bool]]
    budgets: dict[str, str]
    tested: list[str]
    """The threats that had something to change."""
    immune: list[str]
    trivial_when_attacked: Triviality | None
    """Why it shows no skill on the attacked and the harmless rows, before any edit."""
    examples: list[AdversarialExample]
    flags: Flags | None
    """A model has these if there is a target, and it met all threats."""
    false_alarms: dict[str, Interval] = {}  # noqa: RUF012 (Pydantic copies defaults.)
    """Such a model also has the share of harmless texts that it flags under each threat."""
    no_robustness: list[str] = []  # noqa: RUF012
    """The threats under which harmless texts share its recall."""


@dataclass(frozen=True)
class EvasionAudit:
    tests: TestSet
    target: str | None
    false_alarms: float | None
    """The rate that thresholds are set for, if there is a target."""
    count: int
    """The most rows to attack."""
    max_queries: int
    seed: int
    reader: Literal["person", "model"] = "person"
    own_threats: Sequence[OwnThreat] = ()
    own_harmless: Mapping[str, list[str]] = field(default_factory=dict)
    """Further harmless texts on which false alarms are counted, by the name of their kind."""
    thorough: bool = False
    """Whether a search that has stalled still spends its queries, as when the user gave their number."""
    threats: Sequence[str] = (ALL,)
    """The built-in threats of a whole scorecard."""

    def __post_init__(self) -> None:
        if self.target is not None and not (self.rows and self.harmless):
            lacking = "of another class" if self.harmless else "of that class"
            raise UnhorseError(
                f"With {option('target', self.target)}, the test data needs rows {lacking} too."
            )

    @cached_property
    def detector(self) -> Detector | None:
        """A multi-label model with a target is judged as a filter, by whether it gives any harmful label."""
        if self.target is None or self.tests.task.exclusive:
            return None
        return Detector(self.target, self.tests.classes)

    @cached_property
    def splits(self) -> Splits:
        """With a `detector`, these have its two classes."""
        if self.detector is None:
            return self.tests.splits[0]
        train, dev, test = map(self.detector.rows, self.tests.splits[0].parts)
        return Splits(train, dev, test, self.detector.classes)

    @cached_property
    def rows(self) -> list[LabelledText]:
        """The rows to attack."""
        every = numbered_rows(self.splits.test, self.splits.classes)
        return sampled([row for row in every if row.label_name != self.target], self.count, self.seed)

    @cached_property
    def harmless(self) -> list[LabelledText]:
        """A sample of the harmless test rows. They are also what the attacker pads with."""
        every = numbered_rows(self.splits.test, self.splits.classes)
        most = max(_FEWEST_HARMLESS, _HARMLESS_A_ROW * self.count)
        return sampled([row for row in every if row.label_name == self.target], most, self.seed)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary([text for part in self.splits.parts for text in part.texts])

    def as_filter(self, model: Scorer) -> Scorer:
        """Return the model as it is attacked."""
        return self.detector.of(model) if self.detector else model

    def goal(self, threshold: float | None) -> Goal:
        return Goal(0, None if self.target is None else self.splits.classes.index(self.target), threshold)

    def evaluate(
        self, model: Scorer, threshold: float | None, only: Sequence[str] | None = None, **running: Any
    ) -> Evaluation:
        """Test and attack a model. A multi-label one has its threshold in its labels' own.

        With `only`, it meets those threats alone, and no false alarms are counted.
        `running` has those arguments of `audit` that do not change its outcomes: work, workers and report.
        """
        on_test = model.probabilities(self.splits.test.texts)
        victim, is_whole = victim_for(self.as_filter(model)), only is None
        outcomes = audit(
            victim,
            self.splits.classes,
            self.rows,
            threats_for(
                AuditSettings(threat=list(only or self.threats), seed=self.seed, reader=self.reader),
                self.vocabulary,
                own=self.own_threats if is_whole else (),
            ),
            together=is_whole,
            target=self.goal(threshold).target,
            threshold=threshold,
            harmless=scores_of(victim, self.harmless),
            max_queries=self.max_queries,
            thorough=self.thorough,
            seed=self.seed,
            **running,
        )
        alarms = alarms_under_threats(outcomes, seed=self.seed) if is_whole else {}
        recalls = dict(zip(outcomes.attempts, outcomes.held.mean(1).tolist(), strict=True))
        readable = sorted(
            outcomes.successes, key=lambda one: abs(len(one.adversarial or "") - _READABLE_CHARACTERS)
        )
        by_threat = ([one for one in readable if one.threat == name] for name in outcomes.attempts)
        return Evaluation(
            **dict(self.tests.record(model, on_test)),
            clean=outcomes.right[0].tolist(),
            held=dict(zip(outcomes.attempts, outcomes.held.tolist(), strict=True)),
            budgets={threat.name: threat.budget for threat in outcomes.threats},
            tested=outcomes.tested,
            immune=outcomes.immune,
            notes=query_notes(outcomes),
            trivial_when_attacked=clean_skill(outcomes).trivial,
            examples=[one.example() for own in by_threat for one in own[:_EXAMPLES_A_THREAT]],
            flags=self._flags(model, threshold, on_test) if threshold is not None and is_whole else None,
            false_alarms={name: one.share for name, one in alarms.items() if one.share},
            no_robustness=[name for name, one in alarms.items() if one.explain(recalls[name])],
        )

    def evaluate_in(
        self,
        work: Path,
        progress: Progress,
        name: str,
        model: Scorer,
        threshold: float | None,
        workers: Workers | None = None,
    ) -> Evaluation:
        """Evaluate a model under a bar of this `name`. After an interruption, its finished texts are kept."""
        progress.expect({name: 1}, len(self.rows), len(self.rows), unit="text")
        report = partial(progress.advance, name)
        return self.evaluate(model, threshold, work=work / f"attack-{name}", workers=workers, report=report)

    def _flags(self, model: Scorer, threshold: float, on_test: Floats) -> Flags:
        """`on_test` has the model's own outputs for the test rows."""
        goal = self.goal(threshold)

        def flagged(outputs: Floats) -> list[bool]:
            if self.detector:
                outputs = self.detector.probabilities(task_of(model), outputs)
            return list(map(bool, goal.decisions(outputs) != goal.target))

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
        return {"disguised": disguised, "padded": padded, **self.own_harmless}
