"""The charts of a comparison and of an audit. They hold none of the user's text."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from unhorse.report.drawing import (
    COLOURS,
    INK,
    LINES,
    MARKERS,
    Bar,
    as_percent,
    as_svg,
    draw_arms,
    draw_curves,
    draw_differences,
)
from unhorse.report.summary import ARM_NAMES
from unhorse.results import Audit, Comparison, Remaining, Robustness
from unhorse.study_results import Study


def charts(result: Comparison) -> dict[str, Markup]:
    drawings = {
        "arms": _arms,
        "differences": _differences,
        "accuracy": _accuracy,
        "loss": _loss,
        "growth": _growth,
    }
    return {name: as_svg(name, draw, result) for name, draw in drawings.items()} | defence_charts(
        result, ARM_NAMES, COLOURS
    )


def defence_charts(
    result: Comparison | Study, names: Mapping[str, str], colours: Mapping[str, str]
) -> dict[str, Markup]:
    if result.settings.defence is None or result.robustness is None:
        return {}
    return {"defence": as_svg("defence", partial(_nested, names, colours), result.robustness)}


def _nested(names: Mapping[str, str], colours: Mapping[str, str], axes: Axes, found: Robustness) -> None:
    layers: dict[str, tuple[dict[str, float], dict[str, Any]]] = {
        "Certified": ({arm: one.mean for arm, one in found.certified.items()}, {"height": 0.2, "color": INK}),
        "Under attack": ({arm: one.mean for arm, one in found.arms.items()}, {"height": 0.6, "alpha": 1.0}),
        "Clean": (found.clean, {"height": 0.6, "alpha": 0.3}),
    }
    rows, keys = list(found.arms), list[Patch]()
    for label, (shares, look) in reversed(layers.items()):
        if shares:
            style: dict[str, Any] = {"color": [colours[arm] for arm in shares]} | look
            axes.barh([rows.index(arm) for arm in shares], list(shares.values()), **style)
            keys.insert(0, Patch(color=look.get("color", "#888888"), alpha=style.get("alpha"), label=label))
    axes.set_yticks(range(len(rows)), [names[arm].replace(" ", "\n") for arm in rows])
    axes.set(xlabel="Accuracy", xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(as_percent)
    axes.grid(axis="y", visible=False)
    axes.legend(
        handles=keys, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, fontsize="small", columnspacing=1
    )


def audit_charts(result: Audit) -> dict[str, Markup]:
    return {"edits": as_svg("edits", _by_edits, result), "queries": as_svg("queries", _by_queries, result)}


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
    axes.yaxis.set_major_formatter(as_percent)


def _arms(axes: Axes, result: Comparison) -> None:
    bars = {
        name: Bar(arm.accuracy, arm.low, arm.high, [run.test_accuracy for run in arm.runs])
        for name, arm in result.arms.items()
    }
    draw_arms(axes, bars, "Test accuracy")
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(as_percent)


def _differences(axes: Axes, result: Comparison) -> None:
    by_f1 = result.settings.metric == "macro-f1"
    seeds = {
        name: [run.test_macro_f1 if by_f1 else run.test_accuracy for run in arm.runs]
        for name, arm in result.arms.items()
    }
    draw_differences(axes, result, seeds, 100, f"Difference{' in macro-F1' * by_f1}, in points")


def _accuracy(axes: Axes, result: Comparison) -> None:
    draw_curves(axes, result, "dev_accuracy", "Dev accuracy")
    axes.yaxis.set_major_formatter(as_percent)


def _loss(axes: Axes, result: Comparison) -> None:
    draw_curves(axes, result, "dev_loss", "Dev loss")


def _growth(axes: Axes, result: Comparison) -> None:
    for name, marker in MARKERS.items():
        curve = result.arms[name].perturbed
        radii, accuracies = [point.radius for point in curve], [point.accuracy for point in curve]
        axes.plot(radii, accuracies, marker + LINES[name], color=COLOURS[name], label=ARM_NAMES[name])
    axes.axvline(result.perturbation.radius, color=INK, linewidth=1, linestyle="--")
    axes.set(
        xlabel=f"Perturbation ({result.perturbation.radius_name})", ylabel="Accuracy", ylim=(-0.03, 1.03)
    )
    axes.yaxis.set_major_formatter(as_percent)
    axes.legend()
