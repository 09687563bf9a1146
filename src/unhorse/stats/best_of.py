"""What the scores of a random search say about the best of n trials. Higher is better."""

from functools import cache

import numpy as np
from scipy.special import betainc, betaincinv

from unhorse.stats.intervals import Scores

BAND_LEVEL = 0.8
_DRAWS = 2000


def expected_best(scores: Scores) -> Scores:
    """Return, for each n, the best of n trials averaged over all choices of them, which is unbiased."""
    ordered, count = np.sort(scores), len(scores)
    ranks = np.arange(count + 1)
    none_above = np.ones(count + 1)  # The chance that no trial drawn so far is above each rank.
    found = []
    for drawn in range(count):
        none_above *= (ranks - drawn).clip(min=0) / (count - drawn)
        found.append(np.diff(none_above) @ ordered)
    return np.array(found)


def median_band(scores: Scores) -> tuple[Scores, Scores]:
    """Bound the median best for every n at once (Lourie, Cho and He, 2024). A missing bound is infinite."""
    lower, upper = _distribution_band(len(scores))
    ordered = np.concatenate([[-np.inf], np.sort(scores), [np.inf]])
    wanted = 0.5 ** (1 / np.arange(1, len(scores) + 1))
    return ordered[np.searchsorted(upper, wanted)], ordered[np.searchsorted(lower, wanted) + 1]


@cache
def _distribution_band(count: int) -> tuple[Scores, Scores]:
    """Bound the share of all settings below the i-th worst trial, which follows Beta(i, count + 1 - i)."""
    ranks = np.arange(1, count + 1)
    uniforms = np.sort(np.random.default_rng(0).random((_DRAWS, count)))
    below = betainc(ranks, ranks[::-1], uniforms)
    tail = np.quantile(np.minimum(below, 1 - below).min(1), 1 - BAND_LEVEL)
    lower, upper = np.array([betaincinv(ranks, ranks[::-1], share) for share in (tail, 1 - tail)])
    return lower, upper


def search_luck(first: Scores, second: Scores) -> float:
    """Return the standard deviation, over repeats of both searches, of the gap between their best scores.

    Trials with one number share their draws, so they are resampled together.
    """
    count, random = max(len(first), len(second)), np.random.default_rng(0)
    drawn = random.integers(count, size=(_DRAWS, count))

    def best(scores: Scores) -> Scores:
        found: Scores = np.pad(scores, (0, count - len(scores)), constant_values=scores.min())[drawn].max(1)
        return found

    return float((best(first) - best(second)).std())
