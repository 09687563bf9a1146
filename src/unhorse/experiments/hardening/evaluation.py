"""The test that every model of a hardening run takes: the same rows, threats, queries and harmless texts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from statistics import mean
from typing import Any

import numpy as np

from unhorse.audit.campaign import audit, scores_of
from unhorse.audit.figures import clean_skill, query_notes
from unhorse.audit.results import AdversarialExample
from unhorse.audit.rows import LabelledText, sampled
from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import Goal, harm
from unhorse.audit.searches.victim import Victim
from unhorse.audit.sigmoids import Detector
from unhorse.audit.threats import threats_for
from unhorse.audit.threshold import threshold_for
from unhorse.data.examples import Examples
from unhorse.data.splits import Splits
from unhorse.errors import UnhorseError, option
from unhorse.results import Record, Triviality
from unhorse.settings.audit import ALL, AuditSettings
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.stats.tasks.task import Problem
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.texts import apply_edits
from unhorse.text.threats.catalogue import built_in, trained_by_default
from unhorse.text.threats.padding import PASSAGES, passage_of

_HARMLESS_A_ROW = 10  # This many harmless texts are disguised and padded for each text that is attacked.
_FEWEST_HARMLESS = 300
_USUAL_CHARACTERS, _FEWEST_ROWS = 200, 20
_EXAMPLES_A_THREAT = 8
_READABLE = 100


class Attacked(Record):
    """What became of the attacked rows."""

    clean: list[bool]
    held: dict[str, list[bool]]
    budgets: dict[str, str]
    tested: list[str]
    """The threats that had something to change."""
    immune: list[str]
    out_of_queries: list[str]
    """The audit's notes on texts that held only as long as their queries lasted."""
    trivial: Triviality | None
    examples: list[AdversarialExample]


class Caught(Record):
    threshold: float
    rows: list[bool]
    """Which test rows the model catches."""
    changed: dict[str, list[bool]]
    """Which of the disguised and of the padded harmless texts it catches."""


def numbered_rows(part: Examples, classes: list[str]) -> list[LabelledText]:
    numbers = {label: number for number, label in enumerate(classes)}
    cells = zip(part.texts, part.labels, part.groups or [""] * len(part), strict=True)
    return [
        LabelledText(at, text, label, numbers.get(label, 0), group)
        for at, (text, label, group) in enumerate(cells)
    ]


def attacked(
    victim: Victim,
    classes: list[str],
    settings: AuditSettings,
    max_queries: int,
    rows: Sequence[LabelledText],
    harmless: Sequence[LabelledText],
    vocabulary: Vocabulary,
) -> Attacked:
    """Run an audit. As in `attack` by default, a search that has stalled stops short of `max_queries`."""
    outcomes = audit(
        victim,
        classes,
        rows,
        threats_for(settings, vocabulary),
        together=ALL in settings.threat,
        target=None if settings.target is None else classes.index(settings.target),
        threshold=settings.threshold,
        harmless=scores_of(victim, harmless),
        max_queries=max_queries,
        seed=settings.seed,
    )
    examples = [one.example() for one in outcomes.successes]
    readable = sorted(examples, key=lambda example: abs(len(example.adversarial) - _READABLE))
    return Attacked(
        clean=outcomes.right[0].tolist(),
        held=dict(zip(outcomes.attempts, outcomes.held.tolist(), strict=True)),
        budgets={threat.name: threat.budget for threat in outcomes.threats},
        tested=outcomes.tested,
        immune=outcomes.immune,
        out_of_queries=query_notes(outcomes),
        trivial=clean_skill(outcomes).trivial,
        examples=[
            example
            for name in outcomes.attempts
            for example in [one for one in readable if one.threat == name][:_EXAMPLES_A_THREAT]
        ],
    )


def affordable_rows(texts: Sequence[str], usual: int) -> int:
    """Return how many of these texts to attack. A query costs more the longer they are."""
    scaled = round(usual * _USUAL_CHARACTERS / mean(map(len, texts)))
    return min(usual, max(_FEWEST_ROWS, scaled))


@dataclass(frozen=True)
class Evaluation:
    splits: Splits
    """With a `detector`, these have its two classes."""
    target: str | None
    false_alarms: float
    rows: list[LabelledText]
    """The rows to attack."""
    harmless: list[LabelledText]
    """A sample of the harmless test rows. They are also what the attacker pads with."""
    max_queries: int
    seed: int
    detector: Detector | None = None
    """A multi-label model with a target is judged as a filter, by whether it gives any harmful label."""

    @classmethod
    def of(
        cls,
        splits: Splits,
        target: str | None,
        false_alarms: float,
        count: int,
        max_queries: int,
        seed: int,
        problem: Problem = SINGLE_LABEL,
    ) -> "Evaluation":
        detector = None if target is None or problem.exclusive else Detector(target, splits.classes)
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
        return cls(splits, target, false_alarms, rows, harmless, max_queries, seed, detector)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary([text for part in self.splits.parts for text in part.texts])

    def judged(self, model: Any) -> Any:
        """Return the model as it is attacked."""
        return self.detector.of(model) if self.detector else model

    def goal(self, threshold: float | None) -> Goal:
        return Goal(0, None if self.target is None else self.splits.classes.index(self.target), threshold)

    def threshold(self, on_dev: Floats) -> float | None:
        """Set a model's threshold, given its probabilities for the dev rows."""
        if self.target is None:
            return None
        scores = harm(on_dev, self.splits.classes.index(self.target))
        return threshold_for(scores[np.equal(self.splits.dev.labels, self.target)], self.false_alarms)

    def attack(self, victim: Victim, threshold: float | None, threats: Sequence[str]) -> Attacked:
        settings = AuditSettings(
            threat=list(threats), target=self.target, threshold=threshold, seed=self.seed
        )
        return attacked(
            victim, self.splits.classes, settings, self.max_queries, self.rows, self.harmless, self.vocabulary
        )

    def caught(self, model: Callable[[list[str]], Floats], threshold: float, on_test: Floats) -> Caught:
        goal = self.goal(threshold)

        def catches(probabilities: Floats) -> list[bool]:
            return list(map(bool, goal.decisions(probabilities) != goal.target))

        changed = {"disguised": self.disguised(), "padded": self.padded()}
        return Caught(
            threshold=threshold,
            rows=catches(on_test),
            changed={name: catches(model(texts)) for name, texts in changed.items()},
        )

    def disguised(self) -> list[str]:
        """Give each harmless text one of the disguises, in turn, on as many random words as that allows."""
        threats = [built_in(name, self.vocabulary) for name in trained_by_default(has_target=False)]
        random = np.random.default_rng(self.seed)
        return [threat.at_random(row.text, random) for threat, row in zip(cycle(threats), self.harmless)]

    def padded(self) -> list[str]:
        """Put as many random harmless passages around each harmless text as the threat of padding may."""
        random, passages = np.random.default_rng(self.seed), [passage_of(row.text) for row in self.harmless]
        texts = []
        for row in self.harmless:
            drawn, end = [passages[at] for at in random.integers(len(passages), size=PASSAGES)], len(row.text)
            before, after = " ".join(drawn[: PASSAGES // 2]), " ".join(drawn[PASSAGES // 2 :])
            texts.append(apply_edits(row.text, [(0, 0, f"{before} "), (end, end, f" {after}")]))
        return texts
