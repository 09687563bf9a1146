"""The threshold for a rate of false alarms, and how far that rate can be trusted.

If a threshold lies just above the k-th highest of n harmless scores, the share of new harmless texts that
reach it follows a Beta(k, n + 1 - k) distribution, whatever the model. Its mean is k / (n + 1).
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import betaincinv

from unhorse.audit.searches.queries import Floats
from unhorse.data.duplicates import groups_of
from unhorse.data.examples import Examples, is_harmless
from unhorse.data.splits import Splits
from unhorse.results import Interval
from unhorse.stats.intervals import UPPER

_EVEN = 0.5
_STEADY_ALARMS = 20
_SPARE_SHARE = 0.2
_PLENTY = 2  # Training keeps at least this many harmless rows for each other one.
_SLACK = 1e-4  # A score varies a little with its batch, and with the runtime that serves the model.


def rank_for(rows: int, rate: float) -> int:
    """Return the highest k whose mean rate is at most `rate`. It is 0 if there are too few rows."""
    return min(rows, math.floor(round(rate * (rows + 1), 9)))


def threshold_for(scores: Floats, rate: float) -> float:
    """Return the threshold, given the harm of harmless texts that the model did not train on.

    With too few of them for this rate, it lets them all through, and is at least one half.
    """
    rank = rank_for(len(scores), rate)
    passed = float(np.sort(scores)[-rank]) if rank else float(scores.max(initial=0))
    above = min(1.0, max(math.nextafter(passed, 1), passed + _SLACK * min(passed, 1 - passed)))
    return above if rank else max(_EVEN, above)


def rows_wanted(rate: float) -> int:
    """Return how many harmless rows give a rate that is nearly always within half of its aim."""
    return math.ceil(_STEADY_ALARMS / rate)


def with_more_harmless_dev(splits: Splits, target: str | None, rate: float, seed: int) -> Splits:
    """Move harmless training rows to the dev rows, where they are plenty and the threshold needs them."""
    train = splits.train
    harmless = np.array([is_harmless(label, target) for label in train.labels])
    spare = min(_SPARE_SHARE * harmless.sum(), harmless.sum() - _PLENTY * (~harmless).sum())
    held = sum(is_harmless(label, target) for label in splits.dev.labels)
    if (wanted := min(spare, rows_wanted(rate) - held)) < 1:
        return splits
    groups = groups_of(train.texts, train.labels, train.groups)
    drawn = np.random.default_rng(seed).permutation(np.setdiff1d(groups, groups[~harmless]))
    moved = np.isin(groups, drawn[np.cumsum(np.bincount(groups)[drawn]) <= wanted])
    left, taken = (train.take(np.flatnonzero(rows).tolist()) for rows in (~moved, moved))
    return replace(splits, train=left, dev=Examples.joined([splits.dev, taken]))


def rate_to_expect(rows: int, rate: float) -> Interval:
    """Return the rate on new texts that such a threshold gives, if `rank_for` is above 0."""
    rank = rank_for(rows, rate)
    low, high = (float(betaincinv(rank, rows + 1 - rank, quantile)) for quantile in (1 - UPPER, UPPER))
    return Interval(mean=rank / (rows + 1), low=low, high=high)
