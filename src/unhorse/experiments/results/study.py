"""What `study`, `lm study` and `study-report` return, and what a study's database holds."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field

from unhorse.experiments.results.classifiers import Arm, Robustness, RunResult
from unhorse.experiments.results.language import LMArm, LMRunResult
from unhorse.report.blocks import Blocks
from unhorse.report.result import Result, flat
from unhorse.results import Conclusion, Interval, Record, Verdict
from unhorse.settings.space import Space, Value


class Trial(Record):
    number: int
    """Its place in its arm's search."""
    settings: dict[str, Value]
    """The values that it tried."""
    state: Literal["complete", "pruned", "diverged", "crashed"]
    """How it ended."""
    seconds: float
    """The time that it took."""
    score: float | None = None
    """The score on the dev data. A failed trial has none."""
    curve: list[float] = Field(default=[])
    """Each epoch's dev score, never under attack."""
    error: str | None = None
    """Why it failed, if it did."""


class StudyPlan(Record):
    """What a study searches, and for how long."""

    name: str
    """The data's name."""
    metric: str
    """The metric's name."""
    guessing: float
    """The dev score of a model that has learnt nothing."""
    search: Literal["random", "tpe"]
    """How each trial's settings are chosen."""
    unit: Literal["trials", "minutes"]
    """What the budget is counted in."""
    budget: float
    """Each arm's budget."""
    seed: int
    """The seed of its random choices."""
    spaces: dict[str, Space]
    """Each arm's space, under its objective's name. `none` is vanilla."""
    concluded: list[float] = Field(default=[])
    """The smaller budgets at which this study has scored the test data."""
    majority_accuracy: float | None = None
    """Where trials are scored under attack, what predicting the majority class scores on their rows."""
    false_alarms: float | None = None
    """The rate of false alarms, if the metric is a recall."""


class BestOf(Record):
    """The best dev score of that many random trials."""

    trials: int
    """The number of trials."""
    seconds: float
    """The time that so many take on average."""
    expected: float
    """The best dev score to expect of them."""
    low: float | None
    """The lower end of an 80% band for its median, at all budgets at once."""
    high: float | None
    """The upper end of that band. Either is None where the trials set no bound."""


class Search(Record):
    objective: str
    """The objective's name."""
    trials: list[Trial]
    """The trials within the budget."""
    winner: Trial | None
    """The trial with the best dev score, unless all failed."""
    best_of: list[BestOf]
    """This is empty under TPE, whose trials are not independent."""
    importance: dict[str, float]
    """Each setting's share of importance, largest first. It is empty with too few trials."""


class Searched(Result):
    """A study so far. It holds nothing from the test data."""

    main_table: ClassVar[str] = "trials"

    plan: StudyPlan
    """What is searched, and for how long."""
    searches: dict[str, Search]
    """Each arm's search. Of several objectives, the one with the best trial is `adversarial`."""

    def tables(self) -> dict[str, Any]:
        trials = [{"arm": arm, **flat(one)} for arm, search in self.searches.items() for one in search.trials]
        return super().tables() | {"trials": trials}

    def blocks(self, out: Path | None) -> Blocks:
        from unhorse.experiments.reports.study import running_study_blocks

        return running_study_blocks(self)


class StudyContrast(Record):
    """An arm minus vanilla."""

    verdict: Verdict
    """Whether the whole interval of `difference` is a gain, a loss, or neither."""
    difference: Interval
    """Its interval covers seeds, test data, the luck of the search and multiple comparisons."""
    p_value: float
    """The p-value after Holm's correction."""
    winners_difference: Interval
    """Its interval covers only seeds and test data, so it compares two settings and not two methods."""
    withheld: str | None = None
    """Why there is no verdict although one arm leads."""


class Findings(Conclusion, Searched):
    main_table: ClassVar = "arms"
    index_name: ClassVar = "arm"

    contrasts: dict[str, StudyContrast]
    """Every other arm's winner against vanilla's, by the arm's name."""
    beyond_noise: Interval | None
    """Adversarial minus noise. None if every trial of noise failed."""
    best: dict[str, dict[str, Value | list[str]]]
    """All settings of each arm's winner."""
    rebuild: dict[str, str]
    """The command that trains each winner, on the first of its seeds."""


class Study(Findings, RunResult):
    arms: dict[str, Arm]
    """Each arm's figures, by its name."""
    robustness: Robustness | None
    """The winners' accuracy under word swaps, unless there was no audit."""

    def blocks(self, out: Path | None) -> Blocks:
        from unhorse.experiments.reports.study import study_blocks

        return study_blocks(self, out)


class LMStudy(Findings, LMRunResult):
    arms: dict[str, LMArm]
    """Each arm's figures, by its name."""

    def blocks(self, out: Path | None) -> Blocks:
        from unhorse.experiments.reports.study import lm_study_blocks

        return lm_study_blocks(self, out)
