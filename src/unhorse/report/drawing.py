"""What the charts share: colours, bars and curves for the arms, and inline SVG."""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from unhorse.lm_results import LMComparison
from unhorse.report.summary import ARM_NAMES
from unhorse.results import Comparison

Result = TypeVar("Result")

# Told apart by colour-blind readers, and visible on light and on dark.
COLOURS = {"vanilla": "#3d8fd1", "adversarial": "#e0661b", "noise": "#1fa67a", "nbsvm": "#c274ad"}
MARKERS = {"vanilla": "o", "adversarial": "s", "noise": "^"}
LINES = {"vanilla": "-", "adversarial": "-", "noise": ":"}  # Noise often lies right on top of vanilla.
INK = "#010101"  # Stands for the page's text colour until the SVG is written.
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


def draw_arms(axes: Axes, bars: Mapping[str, Bar], label: str) -> None:
    for row, (name, bar) in enumerate(bars.items()):
        draw_bar(axes, row, bar, COLOURS[name])
    axes.set_yticks(range(len(bars)), [ARM_NAMES[name] for name in bars])
    axes.set(xlabel=label, ylim=(len(bars) - 0.4, -0.5))


def draw_differences(
    axes: Axes, result: Comparison | LMComparison, seeds: Mapping[str, list[float]], scale: float, label: str
) -> None:
    rows = [
        ("adversarial", "vanilla", result.difference),
        ("noise", "vanilla", result.noise_difference),
        ("adversarial", "noise", result.beyond_noise),
    ]
    for row, (first, second, gap) in enumerate(rows):
        single = [scale * (a - b) for a, b in zip(seeds[first], seeds[second], strict=True)]
        draw_bar(axes, row, Bar(scale * gap.mean, scale * gap.low, scale * gap.high, single), COLOURS[first])
    axes.axvline(0, color=INK, linewidth=1, linestyle="--")
    axes.set_yticks(range(len(rows)), [f"{ARM_NAMES[first]}\n− {second}" for first, second, _ in rows])
    axes.set(xlabel=label, ylim=(len(rows) - 0.4, -0.5))


def draw_bar(axes: Axes, row: int, bar: Bar, colour: str) -> None:
    axes.plot([bar.low, bar.high], [row, row], color=colour, linewidth=3, solid_capstyle="round")
    axes.plot(bar.mean, row, "D", color=colour, markersize=8)
    axes.plot(bar.seeds, [row + 0.26] * len(bar.seeds), "o", color=colour, markersize=4, alpha=0.6)
    axes.grid(axis="y", visible=False)


def draw_curves(axes: Axes, result: Comparison | LMComparison, figure: str, label: str) -> None:
    """That figure of each epoch."""
    for name, marker in MARKERS.items():
        runs: Sequence[Any] = result.arms[name].runs
        for index, run in enumerate(runs):
            values = [getattr(epoch, figure) for epoch in run.epochs]
            axes.plot(
                range(1, len(values) + 1),
                values,
                marker=marker,
                markevery=[run.best_epoch - 1],
                markersize=5,
                linewidth=1.3,
                linestyle=LINES[name],
                alpha=0.8,
                color=COLOURS[name],
                label=None if index else ARM_NAMES[name],
            )
    axes.set(xlabel="Epoch", ylabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()


def as_percent(fraction: float, position: float) -> str:
    return f"{100 * fraction:.4g}%"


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
