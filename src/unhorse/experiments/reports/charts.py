"""The charts of a comparison and of an audit. They hold none of the user's text."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from unhorse.audit.report.summary import measure_of
from unhorse.audit.results import Audit, Remaining
from unhorse.experiments.reports.summary import ARM_NAMES, Compared, arm_scores
from unhorse.experiments.results.classifiers import Comparison, Robustness
from unhorse.report import drawing
from unhorse.report.drawing import (
    COLOURS,
    INK,
    LINES,
    MARKERS,
    Bar,
    as_percent,
    as_svg,
    draw_bar,
    draw_majority,
    scale_for,
)
from unhorse.stats.catalogue import metric_in
from unhorse.stats.metrics import ACCURACY, Metric


def comparison_charts(result: Compared) -> dict[str, Markup]:
    headline = arm_scores(result)[0]
    drawings: dict[str, Callable[[Axes, Any], None]] = {
        "arms": _arms,
        "differences": _differences,
        "dev_score": partial(
            _curves,
            "dev_accuracy" if headline == ACCURACY else "dev_score",
            f"Dev {headline.label}",
            headline,
        ),
    }
    if isinstance(result, Comparison):
        drawings["dev_loss"] = partial(_curves, "dev_loss", "Dev loss", None)
        drawings |= {"growth": _growth} if result.perturbed_rows else {}
    else:
        drawings["train_loss"] = partial(_curves, "train_loss", "Training loss", None)
    return {name: as_svg(name, draw, result) for name, draw in drawings.items()}


def defence_charts(result: Any, names: Mapping[str, str], colours: Mapping[str, str]) -> dict[str, Markup]:
    if not getattr(result, "robustness", None) or result.settings.defence is None:
        return {}
    return {"defence": as_svg("defence", partial(_nested, names, colours), result.robustness)}


def _nested(names: Mapping[str, str], colours: Mapping[str, str], axes: Axes, robustness: Robustness) -> None:
    layers: dict[str, tuple[dict[str, float], dict[str, Any]]] = {
        "Certified": (
            {arm: share.mean for arm, share in robustness.certified.items()},
            {"height": 0.2, "color": INK},
        ),
        "Under attack": (
            {arm: share.mean for arm, share in robustness.arms.items()},
            {"height": 0.6, "alpha": 1.0},
        ),
        "Clean": (robustness.clean, {"height": 0.6, "alpha": 0.3}),
    }
    rows, keys = list(robustness.arms), list[Patch]()
    for label, (shares, look) in reversed(layers.items()):
        if shares:
            style: dict[str, Any] = {"color": [colours[arm] for arm in shares]} | look
            axes.barh([rows.index(arm) for arm in shares], list(shares.values()), **style)
            keys.insert(0, Patch(color=look.get("color", "#888888"), alpha=style.get("alpha"), label=label))
    draw_majority(axes, robustness.majority_accuracy, upright=True)
    axes.set_yticks(range(len(rows)), [names[arm].replace(" ", "\n") for arm in rows])
    axes.set(xlabel="Accuracy", xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(as_percent)
    axes.grid(axis="y", visible=False)
    axes.legend(
        handles=[*keys, *axes.lines],
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=2,
        fontsize="small",
        columnspacing=1,
    )


def audit_charts(result: Audit) -> dict[str, Markup]:
    return {"edits": as_svg("edits", _by_edits, result), "queries": as_svg("queries", _by_queries, result)}


def _by_edits(axes: Axes, result: Audit) -> None:
    _remaining(axes, result.by_edits, "Edits", result)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _by_queries(axes: Axes, result: Audit) -> None:
    _remaining(axes, result.by_queries[1:], "Queries", result)
    axes.set_xscale("log")
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_formatter=NullFormatter())


def _remaining(axes: Axes, points: list[Remaining], label: str, result: Audit) -> None:
    limits, accuracies = [point.limit for point in points], [point.accuracy for point in points]
    axes.plot(limits, accuracies, ".-", color=COLOURS["adversarial"])
    axes.set(xlabel=label, ylabel=measure_of(result).capitalize(), ylim=(-0.03, 1.03))
    if result.majority_accuracy is not None and result.clean_recall is None:
        draw_majority(axes, result.majority_accuracy)
        axes.legend(fontsize="small")
    axes.yaxis.set_major_formatter(as_percent)


def _seed_scores(result: Compared, metric: Metric) -> dict[str, list[float]]:
    def score(run: object) -> float:
        if (own := getattr(run, "test_score", None)) is not None:
            return float(own)
        return float(getattr(run, metric.field if hasattr(run, metric.field) else f"test_{metric.field}"))

    return {name: list(map(score, arm.runs)) for name, arm in result.arms.items()}


def _arms(axes: Axes, result: Compared) -> None:
    metric, test, _ = arm_scores(result)
    seeds = _seed_scores(result, metric)
    for row, (name, score) in enumerate(test.items()):
        draw_bar(axes, row, Bar(score.mean, score.low, score.high, seeds[name]), COLOURS[name])
    axes.set_yticks(range(len(seeds)), [ARM_NAMES[name] for name in seeds])
    hint = " (lower is better)" if metric.lower_is_better else ""
    axes.set(xlabel=f"Test {metric.label}{hint}", ylim=(len(seeds) - 0.4, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    scale_for(metric, axes.xaxis)


def _differences(axes: Axes, result: Compared) -> None:
    metric = metric_in(result.settings)
    seeds, bars = _seed_scores(result, metric), {}
    for first, second, gap in (
        ("adversarial", "vanilla", result.difference),
        ("noise", "vanilla", result.noise_difference),
        ("adversarial", "noise", result.beyond_noise),
    ):
        single = [a - b for a, b in zip(seeds[first], seeds[second], strict=True)]
        bars[f"{ARM_NAMES[first]}\n− {second}"] = Bar(gap.mean, gap.low, gap.high, single), COLOURS[first]
    drawing.draw_differences(axes, metric, bars, f"Difference in {metric.label}")


def _curves(figure: str, label: str, metric: Metric | None, axes: Axes, result: Compared) -> None:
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
    if metric is not None:
        scale_for(metric, axes.yaxis)


def _growth(axes: Axes, result: Comparison) -> None:
    for name, marker in MARKERS.items():
        curve = result.arms[name].perturbed
        radii, accuracies = [point.radius for point in curve], [point.accuracy for point in curve]
        axes.plot(radii, accuracies, marker + LINES[name], color=COLOURS[name], label=ARM_NAMES[name])
    draw_majority(axes, result.perturbed_majority_accuracy)
    axes.axvline(result.perturbation.radius, color=INK, linewidth=1, linestyle="--")
    axes.set(
        xlabel=f"Perturbation ({result.perturbation.radius_name})", ylabel="Accuracy", ylim=(-0.03, 1.03)
    )
    axes.yaxis.set_major_formatter(as_percent)
    axes.legend()
