"""From intervals to a decision."""

from collections.abc import Sequence

from unhorse.results import Interval, Verdict


def verdict_of(difference: Interval) -> Verdict:
    if difference.low > 0:
        return "better"
    return "worse" if difference.high < 0 else "undecided"


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted for being several (Holm, 1979), in the order given."""
    adjusted, floor = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted
