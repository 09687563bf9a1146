"""What the harmless rows give an audit: its threshold, its false alarms, and text to pad with."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import logit

from unhorse.audit.searches.queries import Floats, Goal, harm
from unhorse.audit.searches.runner import LabelledText
from unhorse.errors import UnhorseError, option
from unhorse.stats.metrics import percent
from unhorse.text.threats.padding import passages_from

_USUAL_ROWS, _ALARMS = 5000, 20
_SLACK = 1e-6  # A score varies by about this much with the batch that it is computed in.


def rows_wanted(rate: float | None, total_queries: int | None) -> int:
    """Return how many harmless rows to score: plenty for this rate, but only a quarter of limited queries."""
    plenty = max(_USUAL_ROWS, math.ceil(_ALARMS / rate) if rate else 0)
    return min(plenty, max(total_queries // 4, math.ceil(1 / (rate or 1)))) if total_queries else plenty


def check_enough(rows: int, rate: float, target: str) -> None:
    if rows < (needed := math.ceil(round(1 / rate, 9))):
        higher = f" ask for {math.ceil(1000 / rows) / 1000:g} or more," if rows > 1 else ""
        raise UnhorseError(
            f"{option('false_alarms', f'{rate:g}')} needs at least {needed:,} rows of {target!r}, and the "
            f"data has {rows:,}. Add such rows,{higher} or give `--threshold`."
        )


def threshold_at(scores: Floats, rate: float) -> float:
    """Return the lowest threshold that at most this share of the harmless texts' scores reach."""
    falling = np.sort(scores)[::-1]
    passed = float(falling[math.floor(round(rate * len(scores), 9))])
    if passed >= 1:
        raise UnhorseError(
            f"No threshold gives {option('false_alarms', f'{rate:g}')}: the model gives its highest score to "
            f"{percent(float((scores >= 1).mean()))} of the harmless rows. Ask for that rate or more, or "
            "give `--threshold`."
        )
    above = float(falling[falling > passed].min(initial=1))
    return max(math.nextafter(passed, 1), min(passed * (1 + _SLACK), (passed + above) / 2))


def passages(scored: Mapping[LabelledText, Floats], goal: Goal) -> list[str]:
    """Choose the padding among the harmless rows that the model lets through."""
    if goal.target is None or not scored:
        return []
    rows: Sequence[LabelledText] = list(scored)
    probabilities = np.stack(list(scored.values()))
    odds = logit(harm(probabilities, goal.target).clip(1e-12, 1 - 1e-12))
    passed = goal.decisions(probabilities) == goal.target
    # Harmlessness counts from the worst score that passes, so that it is positive whatever the threshold.
    leads = np.where(passed, odds[passed].max(initial=-np.inf) - odds + _SLACK, 0)
    return passages_from([row.text for row in rows], leads.tolist())
