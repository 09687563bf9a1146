"""The threshold for a rate of false alarms, and how far that rate can be trusted.

If a threshold lies just above the k-th highest of n harmless scores, the share of new harmless texts that
reach it follows a Beta(k, n + 1 - k) distribution, whatever the model. Its mean is k / (n + 1).
"""

import math

import numpy as np

from unhorse.audit.scorer import Floats
from unhorse.errors import UnhorseError, option
from unhorse.notes import Note
from unhorse.results import Interval
from unhorse.stats.intervals import UPPER
from unhorse.stats.metrics import percent
from unhorse.stats.sentences import span

_EVEN = 0.5
_STEADY_ALARMS = 20
_USUAL_SAMPLE = 5000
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


def checked_threshold(scores: Floats, rate: float, target: str) -> float:
    """Return the same threshold, but refuse a rate that these rows of the class `target` cannot give."""
    check_enough(len(scores), rate, target)
    if (saturated := int((scores >= 1).sum())) >= rank_for(len(scores), rate):
        raise UnhorseError(
            f"No threshold gives {option('false_alarms', f'{rate:g}')}: the model gives its highest score to "
            f"{percent(saturated / len(scores))} of the harmless rows. Ask for a higher rate than that, or "
            "give `--threshold`."
        )
    return threshold_for(scores, rate)


def check_enough(rows: int, rate: float, target: str) -> None:
    if not rank_for(rows, rate):
        higher = f" ask for {math.ceil(1000 / (rows + 1)) / 1000:g} or more," if rows else ""
        raise UnhorseError(
            f"{option('false_alarms', f'{rate:g}')} needs at least {_fewest_rows(rate):,} rows of "
            f"{target!r}, and the data has {rows:,}. Add such rows,{higher} or give `--threshold`."
        )


def rows_wanted(rate: float) -> int:
    """Return how many harmless rows give a rate that is nearly always within half of its aim."""
    return math.ceil(_STEADY_ALARMS / rate)


def sample_size(rate: float | None, total_queries: int | None = None) -> int:
    """Return how many harmless rows to score: plenty for this rate, but only a quarter of limited queries."""
    plenty = max(_USUAL_SAMPLE, rows_wanted(rate or 1))
    return min(plenty, max(total_queries // 4, _fewest_rows(rate or 1))) if total_queries else plenty


def rate_to_expect(rows: int, rate: float) -> Interval:
    """Return the rate on new texts that such a threshold gives, if `rank_for` is above 0."""
    from scipy.special import betaincinv  # An audit starts sooner without it.

    rank = rank_for(rows, rate)
    low, high = (float(betaincinv(rank, rows + 1 - rank, quantile)) for quantile in (1 - UPPER, UPPER))
    return Interval(mean=rank / (rows + 1), low=low, high=high)


def _fewest_rows(rate: float) -> int:
    return max(1, math.ceil(round(1 / rate, 9)) - 1)


def rough_threshold_notes(rows: int, rate: float | None, source: str) -> list[Note]:
    """Say how far the rate may stray, if so few harmless rows set it. `source` could hold more."""
    if rate is None or rows >= rows_wanted(rate):
        return []
    sentence = (
        f"The threshold rests on {rows:,} harmless rows, so on new texts it may give from "
        f"{span(rate_to_expect(rows, rate))} false alarms. {source} with {rows_wanted(rate):,} harmless rows "
        "would make it steadier."
    )
    return [Note("rough_threshold", sentence)]
