"""The blocks that scores and verdicts are shown in, whatever was scored."""

from collections.abc import Mapping, Sequence

import numpy as np

from unhorse.report.blocks import Headline, Section
from unhorse.report.charts import Axis, Chart, Estimate, Series, horizontal, interval_chart, vertical
from unhorse.report.tables import Cell, Columns, table_of_columns
from unhorse.results import Interval, Verdict
from unhorse.stats.metrics import Metric, percent
from unhorse.stats.sentences import span

MAJORITY = "Majority class"


def share_axis(title: str) -> Axis:
    """Return an axis from 0% to 100%, with room for the marks at both ends."""
    return Axis(title, "percent", (-0.03, 1.03))


def majority_row(accuracy: float | None) -> list[list[str]]:
    return [] if accuracy is None else [[MAJORITY.lower(), percent(accuracy)]]


def majority_line(accuracy: float | None) -> list[Series]:
    return [] if accuracy is None else [horizontal(accuracy, MAJORITY)]


def score_axis(metric: Metric, title: str, limits: tuple[float, float] | None = None) -> Axis:
    hint = " (lower is better)" if metric.lower_is_better else ""
    return Axis(title + hint, "percent" if metric.is_share else "linear", limits)


def share_cell(share: Interval, *, bar: bool = False) -> Cell:
    return Cell(percent(share.mean), span(share), share.mean if bar else None, strong=True)


def verdict_headline(verdict: Verdict, summary: Sequence[str], details: Sequence[str] = ()) -> Headline:
    return Headline(summary, verdict, f"Verdict: {verdict}", details)


def paired(arm: Estimate, base: Estimate, difference: Interval) -> Estimate:
    """Return one arm minus another, with the differences of their runs. A single run meets every other."""
    runs = np.subtract(arm.runs, base.runs).tolist()
    return Estimate(f"{arm.name} − {base.name}", arm.colour, difference, runs)


def arms_section(metric: Metric, arms: Mapping[str, Estimate], differences: Chart, more: Columns) -> Section:
    """Show the arms' test scores in a chart beside that of their differences, and then in a table."""
    caption = "Each arm's mean and 95% interval. Small dots are single runs."
    chart = interval_chart(caption, score_axis(metric, f"Test {metric.label}"), list(arms.values()))
    names = {key: Cell(arm.name, colour=arm.colour) for key, arm in arms.items()}
    means = {key: Cell(metric.show(arm.interval.mean), strong=True) for key, arm in arms.items()}
    intervals = {key: span(arm.interval, metric) for key, arm in arms.items()}
    columns: Columns = {f"test {metric.label}": means, "95% interval": intervals, **more}
    table = table_of_columns("arm", {**names, MAJORITY: MAJORITY}, columns)
    return Section("arms", "", [chart, differences, table])


def differences_chart(metric: Metric, caption: str, differences: Sequence[Estimate], *more: Series) -> Chart:
    side = "left" if metric.lower_is_better else "right"
    axis = Axis("Difference, in points", "points") if metric.is_share else Axis("Difference")
    caption = f"A gain lies wholly {side} of zero. {caption}"
    return interval_chart(caption, axis, differences, vertical(0), *more)
