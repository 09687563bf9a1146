"""What became of each row under each threat."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from unhorse.audit.results import AdversarialExample, Outcome
from unhorse.audit.rows import LabelledText
from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import Goal
from unhorse.audit.searches.victim import Victim
from unhorse.results import Edit, Prediction, Record
from unhorse.text.threats.threat import Threat

Marks = NDArray[np.bool_]


class Attempt(Record):
    """What became of one text under one threat."""

    SURVIVED: ClassVar = ("robust", "unchangeable")
    FAILED: ClassVar = "the model failed with "
    HARMLESS: ClassVar = "already of the target class"
    UNAFFORDABLE: ClassVar = "the total of queries was spent"

    row: int
    original: str
    label: str
    outcome: Outcome
    reason: str | None = None
    """Why it was skipped."""
    before: Prediction | None = None
    after: Prediction | None = None
    adversarial: str | None = None
    adversarial_pair: list[str] | None = None
    edits: list[Edit] = []  # noqa: RUF012 (Pydantic copies defaults.)
    words: int = 0
    queries: int = 0
    truncated: bool = False
    out_of_queries: bool = False
    threat: str = ""
    leans_on: list[str] = []  # noqa: RUF012
    """The words whose loss brings the model nearest to being fooled."""
    in_sample: bool = True
    """Whether its threat's figures count it. One that is short of time tries only texts that still hold."""

    @classmethod
    def skipping(cls, row: LabelledText, threat: str, reason: str) -> Self:
        label = row.label_name
        return cls(
            row=row.number, original=row.text, label=label, threat=threat, outcome="skipped", reason=reason
        )

    @property
    def survived(self) -> bool:
        return self.outcome in self.SURVIVED

    @property
    def fooled(self) -> bool:
        return self.outcome == "fooled"

    @property
    def failed(self) -> bool:
        return (self.reason or "").startswith(self.FAILED)

    def example(self) -> AdversarialExample:
        return AdversarialExample.model_validate(dict(self))


def characters_changed(success: Attempt | AdversarialExample) -> int:
    return sum(Levenshtein.distance(success.original[one.start : one.end], one.word) for one in success.edits)


def worst_of(attempts: Sequence[Attempt]) -> Attempt:
    """Return one text's lightest success or, if there is none, the attempt that is least sure of it."""
    if successes := [one for one in attempts if one.fooled]:
        return min(successes, key=lambda one: (len(one.edits), characters_changed(one), one.queries))
    order = ("wrong", "skipped", "robust", "unchangeable")
    return min(attempts, key=lambda one: (order.index(one.outcome), not one.out_of_queries, -one.queries))


@dataclass(frozen=True)
class Outcomes:
    """What `audit` found. Each array is shaped (threats, rows), and `figures.py` counts them."""

    victim: Victim
    classes: list[str]
    goal: Goal
    """It has the audit's target and threshold."""
    rows: Sequence[LabelledText]
    threats: Sequence[Threat]
    """The threats as they were fitted. Any combination of them all comes last."""
    attempts: Mapping[str, list[Attempt]]
    """Each threat's attempt on each row, by the threat's name."""
    harmless: Mapping[LabelledText, Floats]
    max_queries: int

    @cached_property
    def table(self) -> NDArray[np.str_]:
        """Each outcome: wrong, fooled, robust, unchangeable or skipped."""
        return np.array([[one.outcome for one in own] for own in self.attempts.values()], str)

    @property
    def held(self) -> Marks:
        """Where the model was right, and stayed so."""
        return np.isin(self.table, Attempt.SURVIVED)

    @property
    def right(self) -> Marks:
        """Where the model was right before any edit."""
        return ~np.isin(self.table, ("wrong", "skipped"))

    @property
    def out_of_queries(self) -> Marks:
        """Where the model held only as long as the queries lasted."""
        return np.array([[one.out_of_queries for one in own] for own in self.attempts.values()], bool)

    @property
    def in_sample(self) -> Marks:
        """Where the threat's own figures count the row. That is everywhere, unless time ran out."""
        return np.array([[one.in_sample for one in own] for own in self.attempts.values()], bool)

    @cached_property
    def worst(self) -> list[Attempt]:
        """Each row's worst case."""
        return [worst_of(own) for own in zip(*self.attempts.values(), strict=True)]

    @property
    def successes(self) -> list[Attempt]:
        """Each success, row by row. Those that the combined threat takes over from another count once."""
        by_row = zip(*self.attempts.values(), strict=True)
        return [one for own in by_row for one in {one.threat: one for one in own if one.fooled}.values()]

    @property
    def tested(self) -> list[str]:
        """The threats that had something to change in a text that the model got right."""
        return [
            name for name, own in zip(self.attempts, self.table, strict=True) if {"fooled", "robust"} & {*own}
        ]

    @cached_property
    def immune(self) -> list[str]:
        """The threats that provably cannot fool the model."""
        proved = self.victim.immunities(self.goal.target)
        return [
            name
            for name, own in self.attempts.items()
            if name in proved and not any(one.fooled for one in own)
        ]
