"""From paired scores to an interval and a verdict, allowing for a search and for multiple comparisons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from unhorse.results import Interval, Record, Verdict
from unhorse.stats.intervals import POWER, UPPER, Groups, Scores, margin, touching_zero
from unhorse.stats.metrics import ACCURACY, Metric

_LEVEL = 2 * (1 - UPPER)


class Contrast(Record):
    """An arm minus vanilla."""

    verdict: Verdict
    difference: Interval
    """Its interval covers seeds, test data, the luck of the search and multiple comparisons."""
    p_value: float
    """The p-value after Holm's correction."""
    winners_difference: Interval
    """Its interval covers only seeds and test data, so it compares two settings and not two methods."""
    withheld: str | None = None
    """Why there is no verdict although one arm leads."""


def verdict_of(difference: Interval, metric: Metric = ACCURACY) -> Verdict:
    if difference.low <= 0 <= difference.high:
        return "undecided"
    return "better" if (difference.high < 0) == metric.lower_is_better else "worse"


def leader_of(difference: Interval, arm: str, base: str, metric: Metric = ACCURACY) -> tuple[str, str] | None:
    """Return the winner and the loser, if the interval for `arm` minus `base` shows one."""
    return {"better": (arm, base), "worse": (base, arm), "undecided": None}[verdict_of(difference, metric)]


@dataclass(frozen=True)
class Gap:
    """The difference between two arms' signed scores, each of which is shaped (seeds, rows)."""

    metric: Metric
    scores: Scores
    base: Scores
    groups: Groups
    luck: float = 0.0
    """The standard deviation that a search adds, since another one would have picked other winners."""
    trials: float = np.inf
    """The number of trials that `luck` was estimated from."""
    folds: Groups | None = None
    """Each row's fold in a cross-validation. A fold's rows share a fit, and so share its luck."""

    @property
    def mean(self) -> float:
        return float((self.scores - self.base).mean())

    def half_width(self, quantile: float) -> float:
        half = max(
            self.metric.margin(self.scores - self.base, self.groups, quantile), self._by_folds(quantile)
        )
        return float(np.hypot(half, stdtrit(max(1, self.trials - 1), quantile) * self.luck))

    def _by_folds(self, quantile: float) -> float:
        """Return the half width with each fold as one draw."""
        return 0.0 if self.folds is None else margin(self.scores - self.base, self.folds, quantile)

    def interval(self, among: int = 1) -> Interval:
        """Return the change in the metric, with Bonferroni's correction for `among` comparisons."""
        half = self.half_width(1 - _LEVEL / among / 2)
        low, high = sorted(self.metric.change(self.mean + side, self.base) for side in (-half, half))
        return Interval(mean=self.metric.change(self.mean, self.base), low=low, high=high)

    def p_value(self) -> float:
        return touching_zero(self.mean, self.half_width)

    def detectable(self) -> float:
        """Return the smallest true gain that a comparison this noisy would show four times in five."""
        by_rows = self.metric.detectable(self.scores - self.base, self.groups)
        return abs(self.metric.change(max(by_rows, self._by_folds(UPPER) + self._by_folds(POWER)), self.base))

    def detectable_among(self, among: int) -> float:
        """Return the same for a study with `among` comparisons."""
        needed = self.half_width(1 - _LEVEL / among / 2) + self.half_width(POWER)
        return abs(self.metric.change(max(needed, self.metric.least_gain(self.groups)), self.base))


def holm_intervals(gaps: Mapping[str, Gap]) -> dict[str, Interval]:
    """Return each interval at the level where Holm's procedure tests it, so that the two agree."""
    intervals, among = {}, len(gaps)
    for name in sorted(gaps, key=lambda name: gaps[name].p_value()):
        intervals[name] = interval = gaps[name].interval(among)
        among -= interval.low > 0 or interval.high < 0
    return {name: intervals[name] for name in gaps}


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values for multiple comparisons (Holm, 1979). They keep their order."""
    adjusted, floor = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted


def contrasts_of(gaps: Mapping[str, Gap]) -> dict[str, Contrast]:
    """Judge a study's arms, each by its gap to the vanilla arm."""
    intervals, p_values = holm_intervals(gaps), holm([gap.p_value() for gap in gaps.values()])
    return {
        name: Contrast(
            verdict=verdict_of(intervals[name], gap.metric),
            difference=intervals[name],
            p_value=p_value,
            winners_difference=replace(gap, luck=0).interval(),
        )
        for (name, gap), p_value in zip(gaps.items(), p_values, strict=True)
    }
