"""From intervals to a decision."""

from unhorse.results import Interval, Verdict


def verdict_of(difference: Interval) -> Verdict:
    if difference.low > 0:
        return "better"
    return "worse" if difference.high < 0 else "undecided"
