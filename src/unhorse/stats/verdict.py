"""The one way from each arm's scores to an interval and a verdict."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from unhorse.results import Interval, Record, Triviality, Verdict
from unhorse.stats.intervals import POWER, UPPER, Groups, Scores, margin, t_quantile
from unhorse.stats.metrics import ACCURACY, Metric
from unhorse.stats.trivial import TRIVIALITIES

_SMALLEST_P = 1e-9


class SearchLuck(Record):
    """How far another search of a study would have moved an arm's gap to vanilla."""

    deviation: float
    trials: int
    """The number of trials that the deviation was estimated from."""


class Contrast(NamedTuple):
    """An arm minus the base arm. Differences are in the metric, so in a loss a gain is negative."""

    verdict: Verdict
    difference: Interval
    withheld: str | None
    """Why there is no verdict: the leading arm is trivial, or a class has too few rows."""
    detectable: float
    """The smallest true gain that a comparison this noisy would show four times in five."""
    uncorrected: Interval
    """The difference with no allowance for a search or for rivals."""
    p_value: float | None
    """The p-value after Holm's correction. Only rivals have one."""


def contrast(
    scores: Mapping[str, ArrayLike],
    metric: Metric,
    groups: Groups,
    *,
    base: str | None = None,
    folds: Groups | None = None,
    trivial: Callable[[str], Triviality | None] = lambda arm: None,
    blind: float | None = None,
    rivals: Collection[str] = (),
    luck: Mapping[str, SearchLuck] = {},
) -> dict[str, Contrast]:
    """Contrast each arm with the `base` arm, which by default is the first.

    Parameters
    ----------
    scores
        Each arm's signed score for each row, shaped (seeds, rows), or (rows,) for a single run.
    groups, folds
        A number for each row, counted from 0. Rows of one group are one draw, and a fold's rows share a fit.
    trivial
        Says why an arm shows no skill, if it shows none. Such an arm cannot win.
    blind
        On clean texts, the signed score of ignoring them. A trivial arm does beat one that scores this much,
        since being trivial cannot have been its advantage. Leave it out for scores under attack.
    rivals
        The arms of which any may be declared the winner. Their intervals get Holm's correction.
    luck
        What a search for its settings adds to an arm's uncertainty.
    """
    arms = {name: np.atleast_2d(np.asarray(rows, np.float64)) for name, rows in scores.items()}
    base = next(iter(arms)) if base is None else base
    gaps = {
        name: _Gap(metric, rows, arms[base], groups, folds, luck.get(name))
        for name, rows in arms.items()
        if name != base
    }
    p_values = {name: gaps[name].p_value() for name in rivals}
    corrected = _holm_intervals({name: gaps[name] for name in sorted(rivals, key=p_values.__getitem__)})
    adjusted = dict(zip(p_values, holm(list(p_values.values())), strict=True))

    def objection(arm: str, difference: Interval) -> str | None:
        verdict = verdict_of(difference, metric)
        if verdict == "undecided":
            return metric.too_few_rows(difference)
        if metric.reads == "scores":  # Scores may rank the rows well although they all lead to one decision.
            return None
        winner, loser = (arm, base) if verdict == "better" else (base, arm)
        if blind is not None and arms[loser].mean() > blind - 1e-12:
            return None
        fault = trivial(winner)
        return f"the {winner} arm leads with a model that {TRIVIALITIES[fault]}" if fault else None

    contrasts = {}
    for name, gap in gaps.items():
        uncorrected = replace(gap, luck=None).interval()
        difference = corrected.get(name) or (gap.interval() if gap.luck else uncorrected)
        withheld = objection(name, uncorrected)
        contrasts[name] = Contrast(
            verdict="undecided" if withheld else verdict_of(difference, metric),
            difference=difference,
            withheld=withheld,
            detectable=gap.detectable(among=len(rivals) if name in rivals else 1),
            uncorrected=uncorrected,
            p_value=adjusted.get(name),
        )
    return contrasts


def verdict_of(difference: Interval, metric: Metric = ACCURACY) -> Verdict:
    """Say whether an interval is wholly a gain, wholly a loss, or holds zero."""
    if difference.low <= 0 <= difference.high:
        return "undecided"
    return "better" if (difference.high < 0) == metric.lower_is_better else "worse"


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values for multiple comparisons (Holm, 1979). They keep their order."""
    adjusted = list(p_values)
    floor = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = floor
    return adjusted


@dataclass(frozen=True)
class _Gap:
    """The difference between two arms' signed scores."""

    metric: Metric
    scores: Scores
    base: Scores
    groups: Groups
    folds: Groups | None
    luck: SearchLuck | None

    @property
    def paired(self) -> Scores:
        return self.scores - self.base

    def half_width(self, quantile: float) -> float:
        half = max(self.metric.margin(self.paired, self.groups, quantile), self._by_folds(quantile))
        if self.luck is None:
            return half
        by_search = t_quantile(max(1, self.luck.trials - 1), quantile) * self.luck.deviation
        return float(np.hypot(half, by_search))

    def _by_folds(self, quantile: float) -> float:
        """Return the half width with each fold as one draw."""
        return 0.0 if self.folds is None else margin(self.paired, self.folds, quantile)

    def interval(self, among: int = 1) -> Interval:
        """Return the change in the metric, with Bonferroni's correction for `among` comparisons."""
        mean = float(self.paired.mean())
        half = self.half_width(1 - (1 - UPPER) / among)
        low, high = sorted(self.metric.change(mean + side, self.base) for side in (-half, half))
        return Interval(mean=self.metric.change(mean, self.base), low=low, high=high)

    def p_value(self) -> float:
        """Return the level at which the interval just touches zero."""
        from scipy.optimize import brentq  # It is slow to import, and most verdicts need no p-value.

        size = abs(self.paired.mean())

        def slack(p: float) -> float:
            return float(self.half_width(1 - p / 2) - size)

        if slack(1) >= 0:
            return 1.0
        return _SMALLEST_P if slack(_SMALLEST_P) <= 0 else float(brentq(slack, _SMALLEST_P, 1))

    def detectable(self, among: int) -> float:
        if among == 1 and self.luck is None:
            by_folds = self._by_folds(UPPER) + self._by_folds(POWER)
            needed = max(self.metric.detectable(self.paired, self.groups), by_folds)
        else:
            by_width = self.half_width(1 - (1 - UPPER) / among) + self.half_width(POWER)
            needed = max(by_width, self.metric.least_gain(self.groups))
        return abs(self.metric.change(needed, self.base))


def _holm_intervals(by_p_value: Mapping[str, _Gap]) -> dict[str, Interval]:
    """Return each interval at the level where Holm's procedure tests it, so that the two agree."""
    intervals = {}
    remaining = len(by_p_value)
    for name, gap in by_p_value.items():
        intervals[name] = gap.interval(remaining)
        if verdict_of(intervals[name]) != "undecided":
            remaining -= 1
    return intervals
