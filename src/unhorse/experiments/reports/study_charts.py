"""The charts of a study."""

from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from unhorse.experiments.reports.study import arm_names
from unhorse.experiments.results.study import Findings, Searched, Trial
from unhorse.report.drawing import (
    COLOURS,
    Bar,
    as_percent,
    as_svg,
    draw_differences,
    draw_majority,
    scale_for,
)
from unhorse.settings.training import RADII
from unhorse.stats.catalogue import metric_in

_FURTHER_COLOURS = ("#b8962e", "#8d6fd1", "#d1506b", "#7f8b99", "#35b0c4", "#9a6b4a", "#86a830")
_MARKERS = "os^Dvp<>hX"


def colours_of(result: Searched) -> dict[str, str]:
    return COLOURS | dict(
        zip((arm for arm in result.searches if arm not in COLOURS), cycle(_FURTHER_COLOURS))
    )


def study_charts(result: Searched) -> dict[str, Markup]:
    """Draw the charts that the study has something for."""
    searches = result.searches.values()
    drawings: dict[str, Callable[[Axes, Any], None]] = {}
    if isinstance(result, Findings):
        drawings["differences"] = _differences
    if any(search.best_of for search in searches):
        drawings |= {by: partial(_best_of, by) for by in ("trials", "seconds")}
    tried = {name for trial in _scored_trials(result) for name in trial.settings}
    drawings |= {radius: partial(_by_radius, radius) for radius in RADII if radius in tried}
    if any(search.importance for search in searches):
        drawings["importance"] = _importance
    return {name: as_svg(name, draw, result) for name, draw in drawings.items()}


def _differences(axes: Axes, result: Findings) -> None:
    names, colours, bars = arm_names(result), colours_of(result), {}
    for row, (arm, contrast) in enumerate(result.contrasts.items()):
        gap, winners = contrast.difference, contrast.winners_difference
        bars[names[arm].replace(" ", "\n")] = Bar(gap.mean, gap.low, gap.high, []), colours[arm]
        axes.plot([winners.low, winners.high], [row + 0.22] * 2, color=colours[arm], linewidth=1)
    draw_differences(axes, metric_in(result.plan), bars, "Minus vanilla")


def _best_of(by: str, axes: Axes, result: Searched) -> None:
    bottom, top = _score_axis(axes, result, "Expected best dev")
    for arm, search in result.searches.items():
        if curve := search.best_of:
            spent, colour = [getattr(point, by) for point in curve], colours_of(result)[arm]
            low = [bottom if point.low is None else point.low for point in curve]
            high = [top if point.high is None else point.high for point in curve]
            axes.fill_between(spent, low, high, color=colour, alpha=0.1, linewidth=0)
            axes.plot(
                spent,
                [point.expected for point in curve],
                ".-",
                markevery=[-1],
                color=colour,
                label=arm_names(result)[arm],
            )
    axes.set_xlabel("Trials" if by == "trials" else "Seconds of fitting")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=by == "trials", min_n_ticks=1))
    axes.legend(fontsize="small")


def _by_radius(radius: str, axes: Axes, result: Searched) -> None:
    bottom, top = _score_axis(axes, result, "Dev")
    sizes = []
    for (arm, search), marker in zip(result.searches.items(), cycle(_MARKERS)):
        colour, name = colours_of(result)[arm], arm_names(result)[arm]
        if tried := [trial for trial in search.trials if radius in trial.settings]:
            own = [float(trial.settings[radius]) for trial in tried]
            scores = np.clip(
                [result.plan.guessing if trial.score is None else trial.score for trial in tried], bottom, top
            )
            axes.plot(own, scores, marker, color=colour, markersize=4, alpha=0.8, label=name, clip_on=False)
            sizes += own
        elif arm == "vanilla" and search.winner is not None and search.winner.score is not None:
            axes.axhline(search.winner.score, color=colour, linewidth=1, linestyle="--", label="Best vanilla")
    if min(sizes) > 0 and max(sizes) > 10 * min(sizes):
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    axes.set_xlabel(f"Perturbation ({radius})")
    axes.figure.legend(
        loc="outside upper center", ncols=3, fontsize="x-small", columnspacing=1, handletextpad=0.3
    )


def _importance(axes: Axes, result: Searched) -> None:
    shares = {arm: search.importance for arm, search in result.searches.items() if search.importance}
    settings = sorted({name for own in shares.values() for name in own})
    settings.sort(key=lambda name: -max(own.get(name, 0) for own in shares.values()))
    height = 0.8 / len(shares)
    for index, (arm, own) in enumerate(shares.items()):
        rows = np.arange(len(settings)) - 0.4 + height * (index + 0.5)
        axes.barh(rows, [own.get(name, 0) for name in settings], height, color=colours_of(result)[arm])
    axes.set_yticks(range(len(settings)), [name.replace("_", " ") for name in settings], fontsize="small")
    axes.set(xlabel="Share of importance", ylim=(len(settings) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(as_percent)
    axes.grid(axis="y", visible=False)


def _scored_trials(result: Searched) -> list[Trial]:
    return [
        trial for search in result.searches.values() for trial in search.trials if trial.score is not None
    ]


def _score_axis(axes: Axes, result: Searched, label: str) -> tuple[float, float]:
    """Set up the axis of scores, without the worst tenth of the trials, which would flatten the rest."""
    metric = metric_in(result.plan)
    scores = [trial.score or 0.0 for trial in _scored_trials(result)]
    bottom, top = np.quantile(scores, (0, 0.9) if metric.lower_is_better else (0.1, 1))
    if (majority := result.plan.majority_accuracy) is not None:
        bottom, top = min(bottom, majority), max(top, majority)
        draw_majority(axes, majority)
    room = max(0.15 * (top - bottom), 0.003 * top, 1e-3)
    label = f"{label} {metric.label}".replace(" under", "\nunder")
    axes.set(ylabel=label, ylim=(bottom - room, top + room))
    scale_for(metric, axes.yaxis)
    return bottom - room, top + room
