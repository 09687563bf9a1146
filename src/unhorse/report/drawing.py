"""What the charts share: the arms' colours, interval bars and inline SVG."""

import io
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from unhorse.stats.metrics import Metric

Result = TypeVar("Result")

# Colour-blind readers can tell these apart, and they show on light and on dark.
COLOURS = {"vanilla": "#3d8fd1", "adversarial": "#e0661b", "noise": "#1fa67a", "nbsvm": "#c274ad"}
COLOURS["ridge"] = COLOURS["nbsvm"]
MARKERS = {"vanilla": "o", "adversarial": "s", "noise": "^"}
LINES = {"vanilla": "-", "adversarial": "-", "noise": ":"}  # Noise often lies right on top of vanilla.
INK = "#010101"  # It stands for the page's text colour until the SVG is written.
_STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), INK),
    "grid.color": INK,
    "grid.alpha": 0.12,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 10,
    "svg.fonttype": "none",
}


class Bar(NamedTuple):
    mean: float
    low: float
    high: float
    seeds: list[float]


def draw_bar(axes: Axes, row: int, bar: Bar, colour: str) -> None:
    axes.plot([bar.low, bar.high], [row, row], color=colour, linewidth=3, solid_capstyle="round")
    axes.plot(bar.mean, row, "D", color=colour, markersize=8)
    axes.plot(bar.seeds, [row + 0.26] * len(bar.seeds), "o", color=colour, markersize=4, alpha=0.6)
    axes.grid(axis="y", visible=False)


def draw_majority(axes: Axes, accuracy: float | None, *, upright: bool = False) -> None:
    """Mark what predicting the majority class scores. A result from an earlier release has no such figure."""
    if accuracy is not None:
        line = axes.axvline if upright else axes.axhline
        line(accuracy, color=INK, linewidth=1, linestyle=":", label="Majority class")


def as_percent(fraction: float, position: float) -> str:
    return f"{100 * fraction:.4g}%"


def scale_for(metric: Metric, axis: Axis) -> None:
    if metric.is_share:
        axis.set_major_formatter(as_percent)


def draw_differences(axes: Axes, metric: Metric, bars: Mapping[str, tuple[Bar, str]], label: str) -> None:
    """Draw a named bar, with its colour, for each difference in the metric."""
    for row, (bar, colour) in enumerate(bars.values()):
        draw_bar(axes, row, bar, colour)
    axes.axvline(0, color=INK, linewidth=1, linestyle="--")
    axes.set_yticks(range(len(bars)), list(bars))
    axes.set(xlabel=f"{label}, in points" if metric.is_share else label, ylim=(len(bars) - 0.4, -0.5))
    axes.xaxis.set_major_formatter(lambda gap, _: f"{metric.points * gap:.4g}".replace("-", "−"))


def as_svg(name: str, draw: Callable[[Axes, Result], None], result: Result) -> Markup:
    file = io.StringIO()
    with matplotlib.style.context(["default", _STYLE | {"svg.hashsalt": name}]):
        figure = Figure(figsize=(4.0, 2.7), layout="constrained")
        draw(figure.subplots(), result)
        figure.savefig(file, format="svg", transparent=True)
    svg = file.getvalue()
    svg = re.sub(r"<metadata>.*?</metadata>|<style.*?</style>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    # Group ids would repeat from chart to chart, and nothing refers to them.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", svg).replace(INK, "currentColor"))
