"""The charts of a verdict on predictions. Arms have the user's names, which must stay plain text."""

import textwrap
import warnings
from itertools import cycle

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from unhorse.report.drawing import COLOURS, Bar, as_svg, draw_bar, draw_differences, scale_for
from unhorse.report.plain import plain
from unhorse.stats.predictions.report import metric_of
from unhorse.stats.predictions.results import Judgement

_LONGEST_NAME = 28


def arm_colours(result: Judgement) -> dict[str, str]:
    free = cycle([colour for name, colour in COLOURS.items() if name not in result.arms] + ["#8a8f98"])
    return {name: COLOURS.get(name) or next(free) for name in result.arms}


def judgement_charts(result: Judgement) -> dict[str, Markup]:
    with warnings.catch_warnings():  # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return {
            name: as_svg(name, draw, result)
            for name, draw in (("arms", _arms), ("differences", _differences))
        }


def _label(name: str) -> str:
    short = name if len(name) <= _LONGEST_NAME else f"{name[:13]}…{name[-14:]}"
    return textwrap.fill(plain(short).plain, _LONGEST_NAME // 2).replace("$", r"\$")


def _arms(axes: Axes, result: Judgement) -> None:
    metric, colours = metric_of(result), arm_colours(result)
    for row, (name, arm) in enumerate(result.arms.items()):
        draw_bar(axes, row, Bar(arm.mean, arm.low, arm.high, arm.runs), colours[name])
    axes.set_yticks(range(len(result.arms)), list(map(_label, result.arms)))
    hint = " (lower is better)" if metric.lower_is_better else ""
    axes.set(xlabel=f"{metric.label[0].upper()}{metric.label[1:]}{hint}", ylim=(len(result.arms) - 0.4, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    scale_for(metric, axes.xaxis)


def _differences(axes: Axes, result: Judgement) -> None:
    metric, colours, bars = metric_of(result), arm_colours(result), {}
    for name, contrast in result.contrasts.items():
        gap, single = (
            contrast.difference,
            np.subtract(result.arms[name].runs, result.arms[result.baseline].runs),
        )
        bars[name] = Bar(gap.mean, gap.low, gap.high, single.tolist()), colours[name]
    draw_differences(axes, metric, bars, "Difference")
    axes.set_yticks(range(len(bars)), [f"{_label(name)}\n− {_label(result.baseline)}" for name in bars])
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    if not metric.is_share:
        axes.set_xlabel("Difference")
