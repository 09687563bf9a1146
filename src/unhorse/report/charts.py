"""The report's charts, as inline SVG. They hold none of the user's text."""

import io
import re
from collections.abc import Callable
from typing import TypeVar

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from unhorse.report.summary import ARM_NAMES
from unhorse.results import Audit, Comparison, Remaining

Result = TypeVar("Result")

# Told apart by colour-blind readers, and visible on light and on dark.
COLOURS = {"vanilla": "#3d8fd1", "adversarial": "#e0661b", "noise": "#1fa67a", "nbsvm": "#c274ad"}
_MARKERS = {"vanilla": "o", "adversarial": "s", "noise": "^"}
_LINES = {"vanilla": "-", "adversarial": "-", "noise": ":"}  # Noise often lies right on top of vanilla.
_INK = "#010101"  # Stands for the page's text colour until the SVG is written.
_STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), _INK),
    "grid.color": _INK,
    "grid.alpha": 0.12,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 10,
    "svg.fonttype": "none",
}


def charts(result: Comparison) -> dict[str, Markup]:
    drawings = {
        "arms": _arms,
        "differences": _differences,
        "accuracy": _accuracy,
        "loss": _loss,
        "growth": _growth,
    }
    return {name: _svg(name, draw, result) for name, draw in drawings.items()}


def audit_charts(result: Audit) -> dict[str, Markup]:
    return {"edits": _svg("edits", _by_edits, result), "queries": _svg("queries", _by_queries, result)}


def _by_edits(axes: Axes, result: Audit) -> None:
    _remaining(axes, result.by_edits, "Words changed")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _by_queries(axes: Axes, result: Audit) -> None:
    _remaining(axes, result.by_queries[1:], "Queries")
    axes.set_xscale("log")
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_formatter=NullFormatter())


def _remaining(axes: Axes, points: list[Remaining], label: str) -> None:
    limits, accuracies = [point.limit for point in points], [point.accuracy for point in points]
    axes.plot(limits, accuracies, ".-", color=COLOURS["adversarial"])
    axes.set(xlabel=label, ylabel="Accuracy", ylim=(-0.03, 1.03))
    axes.yaxis.set_major_formatter(_as_percent)


def _arms(axes: Axes, result: Comparison) -> None:
    for row, (name, arm) in enumerate(result.arms.items()):
        _bar(
            axes, row, arm.accuracy, arm.low, arm.high, COLOURS[name], [run.test_accuracy for run in arm.runs]
        )
    axes.set_yticks(range(len(result.arms)), [ARM_NAMES[name] for name in result.arms])
    axes.set(xlabel="Test accuracy", ylim=(len(result.arms) - 0.4, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(_as_percent)


def _differences(axes: Axes, result: Comparison) -> None:
    rows = [
        ("adversarial", "vanilla", result.difference),
        ("noise", "vanilla", result.noise_difference),
        ("adversarial", "noise", result.beyond_noise),
    ]
    for row, (first, second, gap) in enumerate(rows):
        pairs = zip(result.arms[first].runs, result.arms[second].runs, strict=True)
        seeds = [100 * (a.test_accuracy - b.test_accuracy) for a, b in pairs]
        _bar(axes, row, 100 * gap.mean, 100 * gap.low, 100 * gap.high, COLOURS[first], seeds)
    axes.axvline(0, color=_INK, linewidth=1, linestyle="--")
    axes.set_yticks(range(len(rows)), [f"{ARM_NAMES[first]}\n− {second}" for first, second, _ in rows])
    axes.set(xlabel="Difference, in points", ylim=(len(rows) - 0.4, -0.5))


def _bar(axes: Axes, row: int, mean: float, low: float, high: float, colour: str, seeds: list[float]) -> None:
    axes.plot([low, high], [row, row], color=colour, linewidth=3, solid_capstyle="round")
    axes.plot(mean, row, "D", color=colour, markersize=8)
    axes.plot(seeds, [row + 0.26] * len(seeds), "o", color=colour, markersize=4, alpha=0.6)
    axes.grid(axis="y", visible=False)


def _accuracy(axes: Axes, result: Comparison) -> None:
    _curves(axes, result, "dev_accuracy")
    axes.set_ylabel("Dev accuracy")
    axes.yaxis.set_major_formatter(_as_percent)


def _loss(axes: Axes, result: Comparison) -> None:
    _curves(axes, result, "dev_loss")
    axes.set_ylabel("Dev loss")


def _curves(axes: Axes, result: Comparison, figure: str) -> None:
    for name, marker in _MARKERS.items():
        for index, run in enumerate(result.arms[name].runs):
            values = [getattr(epoch, figure) for epoch in run.epochs]
            axes.plot(
                range(1, len(values) + 1),
                values,
                marker=marker,
                markevery=[run.best_epoch - 1],
                markersize=5,
                linewidth=1.3,
                linestyle=_LINES[name],
                alpha=0.8,
                color=COLOURS[name],
                label=None if index else ARM_NAMES[name],
            )
    axes.set_xlabel("Epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()


def _growth(axes: Axes, result: Comparison) -> None:
    for name, marker in _MARKERS.items():
        curve = result.arms[name].perturbed
        radii, accuracies = [point.radius for point in curve], [point.accuracy for point in curve]
        axes.plot(radii, accuracies, marker + _LINES[name], color=COLOURS[name], label=ARM_NAMES[name])
    axes.axvline(result.perturbation.radius, color=_INK, linewidth=1, linestyle="--")
    axes.set(
        xlabel=f"Perturbation ({result.perturbation.radius_name})", ylabel="Accuracy", ylim=(-0.03, 1.03)
    )
    axes.yaxis.set_major_formatter(_as_percent)
    axes.legend()


def _as_percent(fraction: float, position: float) -> str:
    return f"{100 * fraction:.4g}%"


def _svg(name: str, draw: Callable[[Axes, Result], None], result: Result) -> Markup:
    file = io.StringIO()
    with matplotlib.style.context(["default", _STYLE | {"svg.hashsalt": name}]):
        figure = Figure(figsize=(4.0, 2.7), layout="constrained")
        draw(figure.subplots(), result)
        figure.savefig(file, format="svg", transparent=True)
    svg = file.getvalue()
    svg = re.sub(r"<metadata>.*?</metadata>|<style.*?</style>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    # Group ids would repeat from chart to chart, and nothing refers to them.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", svg).replace(_INK, "currentColor"))
