"""The chart block: series of points between two axes. `svg.py` draws it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from math import inf
from typing import Literal, NamedTuple

from unhorse.results import Interval

# Colour-blind readers can tell the first four apart, and all show on light and on dark.
BLUE, ORANGE, GREEN, PINK = "#3d8fd1", "#e0661b", "#1fa67a", "#c274ad"
_PALETTE = (BLUE, ORANGE, GREEN, PINK, "#b8962e", "#8d6fd1", "#d1506b", "#7f8b99", "#35b0c4", "#9a6b4a")
INK = "currentColor"

Line = Literal["none", "solid", "thin", "dashed", "dotted", "thick", "bar", "pale-bar", "band"]


class Axis(NamedTuple):
    title: str
    scale: Literal["linear", "count", "percent", "points", "log"] = "linear"
    limits: tuple[float, float] | None = None
    """By default the axis spans the finite values. A point beyond the limits is drawn on the edge."""


class Series(NamedTuple):
    points: Sequence[tuple[float, float]]
    colour: str
    label: str = ""
    """Its name in the legend, if it is to be there."""
    line: Line = "solid"
    mark: Literal["none", "speck", "dot", "ring"] = "none"


@dataclass(frozen=True)
class Chart:
    caption: str
    x: Axis
    y: Axis | list[str]
    """An axis, or the names of rows, which are then numbered from 0 at the top."""
    series: Sequence[Series]


class Estimate(NamedTuple):
    """A row of a chart of intervals, with the single runs that it is the mean of."""

    name: str
    colour: str
    interval: Interval
    runs: Sequence[float] = ()


def colours_for(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(names), cycle(_PALETTE)))


def horizontal(y: float, label: str = "", line: Line = "dotted", colour: str = INK) -> Series:
    return Series([(-inf, y), (inf, y)], colour, label, line)


def vertical(x: float, label: str = "", line: Line = "dashed") -> Series:
    return Series([(x, -inf), (x, inf)], INK, label, line)


def interval_chart(caption: str, axis: Axis, estimates: Sequence[Estimate], *more: Series) -> Chart:
    series = list(more)
    for row, (_, colour, interval, runs) in enumerate(estimates):
        series += [
            Series([(interval.low, row), (interval.high, row)], colour, line="thick"),
            Series([(interval.mean, row)], colour, mark="dot"),
            Series([(run, row + 0.22) for run in runs], colour, line="none", mark="speck"),
        ]
    return Chart(caption, axis, [estimate.name for estimate in estimates], series)
