"""95% intervals that cover both the choice of seeds and the choice of test rows.

`scores` is (seeds, rows). `groups` gives each row a number that repeats of one text share: they are not
independent evidence, so each group counts as one draw.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from unhorse.results import Interval

Scores = NDArray[np.float64]
Groups = NDArray[np.int64]

UPPER = 0.975
POWER = 0.8
# Fewer rows than this cannot pass a two-sided sign test at 5%, even if all of them flip one way.
FEWEST_FLIPS = 6


def detectable_difference(scores: Scores, groups: Groups, widening: float = 1.0) -> float:
    """Return the smallest true difference that an experiment this noisy would show four times in five."""
    needed = corrected_margin(scores, groups, UPPER, widening) + margin(scores, groups, POWER)
    return min(1.0, max(needed, FEWEST_FLIPS / float(groups.max() + 1)))


def accuracy_interval(scores: Scores, groups: Groups) -> Interval:
    """Return Wilson's interval for the rows, widened in quadrature by Student's for the seeds."""
    return _wilson(scores, _independent_rows(groups))


def influence_interval(scores: Scores, groups: Groups, leverage: float) -> Interval:
    """Return the same for a share whose rows weigh unequally, as if from the rows that their spread is worth.

    Where they do not spread, one row is taken to move the share by `leverage` times as much as an accuracy.
    """
    mean, rows = float(scores.mean()), _independent_rows(groups)
    spread = (
        np.mean([(np.bincount(groups, row - row.mean()) ** 2).sum() for row in scores]) / len(groups) ** 2
    )
    is_spread = spread > 1e-15 and mean * (1 - mean) > 1e-12
    return _wilson(scores, min(rows, mean * (1 - mean) / spread) if is_spread else rows / leverage)


def _independent_rows(groups: Groups) -> float:
    return len(groups) ** 2 / float((np.bincount(groups) ** 2).sum())


def _wilson(scores: Scores, rows: float) -> Interval:
    mean, z = float(scores.mean()), float(ndtri(UPPER))
    centre = (mean + z**2 / (2 * rows)) / (1 + z**2 / rows)
    spread = z * np.sqrt(mean * (1 - mean) / rows + (z / (2 * rows)) ** 2) / (1 + z**2 / rows)
    seeds = len(scores)
    by_seed = stdtrit(seeds - 1, UPPER) * scores.mean(1).std(ddof=1) / np.sqrt(seeds) if seeds > 1 else 0.0
    low = mean - np.hypot(mean - (centre - spread), by_seed)
    high = mean + np.hypot(centre + spread - mean, by_seed)
    return Interval(mean=mean, low=max(0.0, float(low)), high=min(1.0, float(high)))


def corrected_margin(scores: Scores, groups: Groups, quantile: float, widening: float = 1.0) -> float:
    draws = int(groups.max()) + 1
    # The continuity correction matters only when a handful of rows carry the whole difference.
    half = widening * margin(scores, groups, quantile) + float(np.abs(scores.mean(0)).max()) / draws
    return max(half, 3 / draws)  # The rule of three: so few rows could have differed unseen.


def half_step(scores: Scores, groups: Groups) -> float:
    """Return a continuity correction on any scale: the least by which a draw moves the mean, if at all."""
    moves = np.abs(np.bincount(groups, scores.mean(0))) / len(groups)
    return float(moves[moves >= 1e-6 * moves.max()].min())


def margin(scores: Scores, groups: Groups, quantile: float) -> float:
    """Return the half width of the interval for the mean, with seeds and rows as crossed random effects.

    Each takes its own t quantile. A bootstrap over five seeds is too narrow: it takes their spread as known.
    With one seed, only the rows are covered. A single draw shows nothing.
    """
    seeds, draws = len(scores), int(groups.max()) + 1
    if draws == 1:
        return np.inf
    centred = np.stack([np.bincount(groups, row) for row in scores - scores.mean()]) * (draws / len(groups))
    seed_means, row_means = centred.mean(1), centred.mean(0)
    if seeds == 1:
        return float(stdtrit(draws - 1, quantile) * np.sqrt(row_means.var(ddof=1) / draws))
    residual = ((centred - seed_means[:, None] - row_means) ** 2).sum() / ((seeds - 1) * (draws - 1))
    seed_part = seed_means.var(ddof=1) / seeds
    # The seed part already holds the residual, so rows add only what they vary beyond it.
    row_part = max(0.0, row_means.var(ddof=1) - residual / seeds) / draws
    squared = stdtrit(seeds - 1, quantile) ** 2 * seed_part + stdtrit(draws - 1, quantile) ** 2 * row_part
    return float(np.sqrt(squared))
