"""What `study`, `lm study` and `study-report` return, and what a study's database holds."""

from typing import Literal

from pydantic import Field

from unhorse.lm_results import LMArm, LMRunResult
from unhorse.results import Arm, Interval, Record, Robustness, RunResult, Verdict

Metric = Literal["accuracy", "macro-f1", "robust_accuracy", "perplexity"]
Value = int | float | str


def own_name(objective: str) -> str:
    """An arm's name before any is called `adversarial`."""
    return "vanilla" if objective == "none" else objective


class Range(Record):
    """Of whole numbers, if its ends are."""

    low: int | float
    high: int | float
    log: bool = False


Space = dict[str, Range | list[Value]]


class Trial(Record):
    number: int
    settings: dict[str, Value]
    state: Literal["complete", "pruned", "diverged", "crashed"]
    seconds: float
    score: float | None = None
    """On the dev data. A failed trial has none."""
    curve: list[float] = Field(default=[])
    """Each epoch's dev score, never under attack."""
    error: str | None = None


class Plan(Record):
    """What a study searches, and for how long."""

    name: str
    metric: Metric
    guessing: float
    """The dev score of a model that has learnt nothing."""
    search: Literal["random", "tpe"]
    unit: Literal["trials", "minutes"]
    budget: float
    seed: int
    spaces: dict[str, Space]
    """By objective; `none` is vanilla."""
    concluded: list[float] = Field(default=[])
    """The smaller budgets at which this study has scored the test data."""


class BestOf(Record):
    """The best dev score of that many random trials."""

    trials: int
    seconds: float
    expected: float
    low: float | None
    high: float | None
    """An 80% band for its median, at all budgets at once. None where the trials set no bound."""


class Search(Record):
    objective: str
    trials: list[Trial]
    """Those within the budget."""
    winner: Trial | None
    best_of: list[BestOf]
    """Empty under TPE, whose trials are not independent."""
    importance: dict[str, float]
    """Shares, largest first. Empty with too few trials."""


class Searched(Record):
    """A study so far. It holds nothing from the test data."""

    plan: Plan
    searches: dict[str, Search]
    """By arm. Of several objectives, the one with the best trial is `adversarial`."""


class Contrast(Record):
    """An arm minus vanilla."""

    verdict: Verdict
    difference: Interval
    """Over seeds, test data and the luck of the search, and corrected for the number of arms."""
    p_value: float
    """After Holm's correction."""
    winners_difference: Interval
    """Over seeds and test data alone: it speaks of these two settings, not of the methods."""


class Findings(Searched):
    """Differences are in the plan's metric, so for perplexity a negative one is a gain."""

    verdict: Verdict
    summary: list[str]
    difference: Interval
    """Adversarial minus vanilla."""
    detectable_difference: float
    contrasts: dict[str, Contrast]
    beyond_noise: Interval | None
    """Adversarial minus noise. None if every trial of noise failed."""
    best: dict[str, dict[str, Value | list[str]]]
    """All settings of each arm's winner."""
    rebuild: dict[str, str]
    """The command that trains it, on the first of its seeds."""
    best_arm: str
    """The arm whose winner has the best mean dev score."""


class Study(Findings, RunResult):
    arms: dict[str, Arm]
    robustness: Robustness | None


class LMStudy(Findings, LMRunResult):
    arms: dict[str, LMArm]
