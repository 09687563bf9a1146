"""Draws a chart as inline SVG. The page's style sheet gives each kind of line and mark its look."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from unhorse.report.charts import Axis, Chart, Series

_WIDTH, _HEIGHT, _ROW_HEIGHT = 380, 240, 46
_TOP, _RIGHT, _BOTTOM = 26, 22, 42
_DIGIT_WIDTH = 8
_LONGEST_NAME = 48
_MOST_STEPS = 6
_RADII = {"speck": 2.5, "dot": 4.5, "ring": 7}
_TEXT = Markup('<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>')
_END = Markup("</svg>")


@dataclass(frozen=True)
class _Scale:
    """Maps the values from `low` to `high` onto the pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float
    log: bool = False

    def __call__(self, value: float) -> float:
        values = [self.low, min(max(value, self.low), self.high), self.high]
        low, value, high = map(math.log, values) if self.log else values
        return self.start + (self.end - self.start) * (value - low) / (high - low)


def draw(chart: Chart) -> Markup:
    points = [point for series in chart.series for point in series.points]
    if isinstance(chart.y, Axis):
        y_limits = _limits(chart.y, [y for _, y in points])
        y_ticks = _ticks(chart.y, *y_limits)
        left = 10 + _DIGIT_WIDTH * max(map(len, y_ticks.values()), default=0)
        y = _Scale(*y_limits, _HEIGHT - _BOTTOM, _TOP, chart.y.scale == "log")
        labels = [_TEXT.format(0, 14, "start", chart.y.title)]
        labels += [_TEXT.format(left - 6, y(tick) + 4, "end", label) for tick, label in y_ticks.items()]
    else:
        y_ticks, left = {}, _RIGHT
        y = _Scale(-0.7, len(chart.y) - 0.5, 0, _ROW_HEIGHT * (len(chart.y) + 0.2))
        labels = [_TEXT.format(left, y(row) - 12, "start", _cut(name)) for row, name in enumerate(chart.y)]

    x_limits = _limits(chart.x, [x for x, _ in points])
    x_ticks = _ticks(chart.x, *x_limits)
    x = _Scale(*x_limits, left, _WIDTH - _RIGHT, chart.x.scale == "log")
    top, bottom = sorted((y.start, y.end))
    labels += [_TEXT.format(x(tick), bottom + 16, "middle", label) for tick, label in x_ticks.items()]
    labels.append(_TEXT.format((x.start + x.end) / 2, bottom + 36, "middle", _cut(chart.x.title)))

    grid = [f"M{x(tick):.1f} {top}V{bottom:.1f}" for tick in x_ticks]
    grid += [f"M{left} {y(tick):.1f}H{x.end}" for tick in y_ticks]
    parts = [Markup('<path class="grid" d="{}M{} {:.1f}H{}"/>').format("".join(grid), left, bottom, x.end)]
    for series in chart.series:
        parts += _shapes(series, [(x(across), y(up)) for across, up in series.points])
    opening = Markup('<svg viewBox="0 0 {} {:.0f}" role="img" aria-label="{}">')
    return Markup().join([opening.format(_WIDTH, bottom + _BOTTOM, chart.caption), *parts, *labels, _END])


def draw_key(series: Series) -> Markup:
    """Draw the sample of a series that stands beside its name in the legend."""
    line = _shapes(series._replace(mark="none"), [(0, 8), (24, 8)])
    return Markup().join([Markup('<svg viewBox="0 0 24 16">'), *line, *_shapes(series, [(12, 8)]), _END])


def _shapes(series: Series, pixels: Sequence[tuple[float, float]]) -> Iterator[Markup]:
    if series.line != "none" and len(pixels) > 1:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in pixels)
        yield Markup('<polyline class="{}" color="{}" points="{}"/>').format(series.line, series.colour, path)
    if series.mark != "none":
        circle = Markup('<circle class="{}" color="{}" r="{}" cx="{:.1f}" cy="{:.1f}"/>')
        yield from (circle.format(series.mark, series.colour, _RADII[series.mark], *at) for at in pixels)


def _limits(axis: Axis, values: Sequence[float]) -> tuple[float, float]:
    if axis.limits:
        return axis.limits
    if axis.scale == "log":
        positive = [value for value in values if 0 < value < math.inf] or [1]
        return min(positive) / 1.2, max(positive) * 1.2
    finite = [value for value in values if math.isfinite(value)] or [0]
    low, high = min(finite), max(finite)
    margin = 0.05 * (high - low) or 0.01 * abs(high) or 0.01
    return low - margin, high + margin


def _ticks(axis: Axis, low: float, high: float) -> dict[float, str]:
    """Return a few round values between the limits, with their labels."""
    ticks: list[float] = []
    if axis.scale == "log":
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        digits = (1,) if high > 100 * low else (1, 2, 5)
        ticks = [
            digit * 10**power for power in powers for digit in digits if low <= digit * 10**power <= high
        ]
    if len(ticks) < 2:
        least = (high - low) / _MOST_STEPS
        if axis.scale == "count":
            least = max(least, 1)
        unit = 10 ** math.floor(math.log10(least))
        step = next(digit * unit for digit in (1, 2, 5, 10) if digit * unit >= least)
        ticks = [number * step for number in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return {tick: _label(axis, tick).replace("-", "−") for tick in ticks}


def _label(axis: Axis, value: float) -> str:
    if axis.scale == "percent":
        return f"{100 * value:.4g}%"
    return f"{100 * value:.4g}" if axis.scale == "points" else f"{value:,.6g}"


def _cut(name: str) -> str:
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}"
