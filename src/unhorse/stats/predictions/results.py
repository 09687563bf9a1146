"""What `verdict` and `compare_function` return, and the predictions that a run stores."""

from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from unhorse.report.blocks import Blocks, Section, Text, Title, notes, repeat_section
from unhorse.report.charts import Estimate, colours_for
from unhorse.report.result import Result, flat
from unhorse.report.tables import Table
from unhorse.results import Interval, Provenance, Record, Verdict
from unhorse.stats.blocks import arms_section, differences_chart, paired, verdict_headline
from unhorse.stats.catalogue import NAMED, own_metric
from unhorse.stats.metrics import Metric
from unhorse.stats.verdict import SearchLuck


class JudgedArm(Interval):
    """An arm's mean score over its runs, with its 95% interval."""

    runs: list[float]
    """Each run's score."""


class ArmContrast(Record):
    """An arm minus the baseline."""

    verdict: Verdict
    """Whether the whole interval of `difference` is a gain, a loss, or neither."""
    difference: Interval
    """The difference in the metric, with its 95% interval."""
    withheld: str | None = None
    """Why there is no verdict: the leading arm is trivial, or a class has too few rows."""


class StrengthTrial(Record):
    strength: float
    """It is an epsilon where the objective was given one."""
    dev_score: float
    """The score that it reached on the dev rows."""


class Judgement(ArmContrast, Provenance, Result):
    """The verdict on `candidate` against `baseline`. In a metric such as RMSE, a gain is negative."""

    main_table: ClassVar = "arms"
    index_name: ClassVar = "arm"

    summary: list[str]
    """The verdict in a sentence, then what qualifies it."""
    detectable_difference: float
    """The smallest true gain that the experiment would have shown four times in five."""
    candidate: str
    """The arm that the verdict is on."""
    baseline: str
    """The arm that it is measured against."""
    metric: str
    """The metric's name."""
    metric_label: str
    """How sentences name the metric."""
    lower_is_better: bool
    """Whether the metric is a loss."""
    rows: int
    """The number of test rows."""
    groups: int
    """The number of independent draws among the rows."""
    folds: int | None
    """The number of folds, in a cross-validation."""
    covers_seeds: bool
    """Whether both arms have several runs, so that the interval covers luck in training."""
    arms: dict[str, JudgedArm]
    """Each arm's figures, by its name."""
    contrasts: dict[str, ArmContrast]
    """Every arm but the baseline, against it."""
    beyond_noise: Interval | None = None
    """Adversarial minus noise, where there are arms of those names."""
    strength: float | None = None
    """The strength or epsilon that `compare_function` trained with."""
    trials: list[StrengthTrial] = []
    """The strengths that it tried on dev."""

    def tables(self) -> dict[str, Any]:
        arms = {name: flat(arm) | flat(self.contrasts.get(name, {})) for name, arm in self.arms.items()}
        return super().tables() | {"arms": arms}

    def blocks(self, out: Path | None) -> Blocks:
        metric = metric_of(self)
        groups = f" in {self.groups:,} groups" if self.groups < self.rows else ""
        folds = f", {self.folds} folds" if self.folds else ""
        scope = f"{self.rows:,} rows{groups}{folds}"
        yield Title(f"{self.verdict} by {metric.label}", [metric.label, scope])
        yield verdict_headline(self.verdict, self.summary)

        colours = colours_for(self.arms)
        arms = {name: Estimate(name, colours[name], arm, arm.runs) for name, arm in self.arms.items()}
        contrasts = self.contrasts.items()
        differences = [
            paired(arms[name], arms[self.baseline], contrast.difference) for name, contrast in contrasts
        ]
        caption = "Arms share their rows, so their own bars can overlap even where one is better."
        columns = {
            "runs": {name: str(len(arm.runs)) for name, arm in arms.items()},
            "difference": {name: _briefly(metric, contrast.difference) for name, contrast in contrasts},
            "verdict": {self.baseline: "baseline"} | {name: contrast.verdict for name, contrast in contrasts},
        }
        yield arms_section(metric, arms, differences_chart(metric, caption, differences), columns)
        yield Text(f"Scored on {scope}.")
        yield from notes(self.notes)
        if self.trials:
            rows = [[f"{trial.strength:g}", metric.show(trial.dev_score)] for trial in self.trials]
            title = f"Strengths tried on dev, of which {self.strength:g} was chosen"
            yield Section("trials", title, [Table(["strength", f"dev {metric.label}"], rows)], detail=True)
        yield repeat_section(self)


def metric_of(result: Judgement) -> Metric:
    """Return a metric that writes figures as the result's own did."""
    own = own_metric(result.metric_label, lower_is_better=result.lower_is_better)
    return replace(NAMED.get(result.metric, own), label=result.metric_label)


def _briefly(metric: Metric, difference: Interval) -> str:
    mean, low, high = (metric.show_size(size, signed=True).removesuffix(" points") for _, size in difference)
    return f"{mean} ({low} to {high})"


class SavedRun(Record):
    seed: int
    predictions: list[Any]
    columns: list[Any] | None = None
    """The names of the columns of `predictions`, where they came as a data frame."""
    probabilities: list[list[float]] | None = None
    """Each row's probabilities in the order of `classes`, where `predictions` names classes."""


class SavedPredictions(Record):
    """What `predictions.json` holds: every fit's prediction for every test row."""

    format: Literal[1] = 1
    metric: str
    """The metric of the run's own verdict."""
    false_alarms: float | None = None
    positive: Any = None
    classes: list[Any] | None = None
    texts: list[str] | None = None
    labels: list[Any]
    columns: list[Any] | None = None
    """The same for `labels`."""
    groups: list[int] | None = None
    folds: list[int] | None = None
    arms: dict[str, list[SavedRun]]
    search: dict[str, SearchLuck] = {}
