"""How often two equally good arms are called different, in simulated comparisons with five seeds."""

import numpy as np

from benchmarks.harness import parser, show
from unhorse.stats.metrics import ACCURACY
from unhorse.stats.verdict import contrast

TRIALS = 4000
WORLDS = {"nothing": (0, 0), "lucky seeds": (0.5, 0), "rows that suit one arm": (0, 0.7), "both": (0.15, 0.5)}


def simulate(random, rows, seed_spread, row_spread, gain=0.0, seeds=5):
    """Paired differences in correctness of two arms that are equally good, but for `gain`.

    A row has a difficulty, and may suit one arm; a seed may be lucky for one arm.
    """
    ease = random.normal(2, 2, rows)
    suits = random.normal(0, row_spread, rows)
    first, second = (
        ease + side * suits + random.normal(0, seed_spread, (seeds, 1)) + random.normal(0, 0.7, (seeds, rows))
        for side in (1, -1)
    )
    return (first + gain > 0) * 1.0 - (second > 0)


def judged(gains, groups, **options):
    """Contrast two arms that differ by these gains in correctness."""
    return contrast({"base": 0 * gains, "arm": gains}, ACCURACY, groups, **options)["arm"]


def share_decided(trials, rows, seed_spread, row_spread, gain=0.0):
    random, groups = np.random.default_rng(0), np.arange(rows)
    worlds = (simulate(random, rows, seed_spread, row_spread, gain) for _ in range(trials))
    return float(np.mean([judged(world, groups).verdict != "undecided" for world in worlds]))


if __name__ == "__main__":
    given = parser(__doc__).parse_args()
    table = [
        {"besides chance, the arms differ by": name}
        | {f"{rows:,} rows": 100 * share_decided(TRIALS, rows, *spreads) for rows in (50, 500, 5000)}
        for name, spreads in WORLDS.items()
    ]
    show(table, given)
