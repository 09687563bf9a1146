"""The blocks that scores and verdicts are shown in, whatever was scored."""

from collections.abc import Sequence

from unhorse.report.charts import Axis, Chart, Estimate, Series, horizontal, interval_chart, vertical
from unhorse.stats.metrics import Metric, percent

MAJORITY = "Majority class"
SHARES = (-0.03, 1.03)
"""The limits of an axis of shares, with room for the marks at both ends."""


def majority_row(accuracy: float | None) -> list[list[str]]:
    return [] if accuracy is None else [[MAJORITY.lower(), percent(accuracy)]]


def majority_line(accuracy: float | None) -> list[Series]:
    return [] if accuracy is None else [horizontal(accuracy, MAJORITY)]


def score_axis(metric: Metric, title: str, limits: tuple[float, float] | None = None) -> Axis:
    hint = " (lower is better)" if metric.lower_is_better else ""
    return Axis(title + hint, "percent" if metric.is_share else "linear", limits)


def scores_chart(metric: Metric, arms: Sequence[Estimate]) -> Chart:
    caption = "Each arm's mean and 95% interval. Small dots are single runs."
    return interval_chart(caption, score_axis(metric, f"Test {metric.label}"), arms)


def differences_chart(metric: Metric, caption: str, differences: Sequence[Estimate], *more: Series) -> Chart:
    side = "left" if metric.lower_is_better else "right"
    axis = Axis("Difference, in points", "points") if metric.is_share else Axis("Difference")
    caption = f"A gain lies wholly {side} of zero. {caption}"
    return interval_chart(caption, axis, differences, vertical(0), *more)
