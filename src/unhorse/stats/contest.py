"""Several tuned arms against vanilla: intervals that allow for the search, and for being several."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.stats import t

from unhorse.results import Interval
from unhorse.stats.intervals import POWER, UPPER, touching_zero

_LEVEL = 2 * (1 - UPPER)


@dataclass(frozen=True)
class Gap:
    """Between two winners. `margin` gives its error over seeds and test data, at a quantile."""

    mean: float
    margin: Callable[[float], float]
    luck: float = 0.0
    """Another search would have picked other winners: the standard deviation that this adds."""
    trials: float = np.inf
    """How many that was estimated from."""

    def half(self, quantile: float) -> float:
        return float(np.hypot(self.margin(quantile), t.ppf(quantile, max(1, self.trials - 1)) * self.luck))

    def interval(self, among: int = 1) -> Interval:
        half = self.half(1 - _LEVEL / among / 2)
        return Interval(mean=self.mean, low=self.mean - half, high=self.mean + half)

    def p_value(self) -> float:
        return touching_zero(self.mean, self.half)

    def detectable(self, among: int) -> float:
        """The smallest true gap that a study this noisy would show four times in five."""
        return self.half(1 - _LEVEL / among / 2) + self.half(POWER)


def holm_intervals(gaps: Mapping[str, Gap]) -> dict[str, Interval]:
    """Each at the level where Holm's procedure tests it, so it excludes zero just when that rejects."""
    found, among = {}, len(gaps)
    for name in sorted(gaps, key=lambda name: gaps[name].p_value()):
        found[name] = interval = gaps[name].interval(among)
        among -= interval.low > 0 or interval.high < 0
    return {name: found[name] for name in gaps}
