"""How often a whole study calls an arm better than an equally good vanilla, on simulated scores.

In every arm, a setting's true quality is drawn from one distribution. So the winners really differ, though
the methods do not. Each study has 30 trials an arm, a noise arm, and five fresh seeds.
"""

import numpy as np

from benchmarks.harness import parser, show
from unhorse.stats.best_of import search_luck
from unhorse.stats.metrics import ACCURACY
from unhorse.stats.verdict import SearchLuck, contrast

ARMS = ("vanilla", "adversarial", "noise")
# How much of a setting's quality is the arm's own, rather than the same in every arm.
WORLDS = {"the same in all arms": 0.0, "partly each arm's own": 0.3, "each arm's own": 1.0}
SIZES = ((250, 500), (250, 5000), (2500, 5000))


def right(random, ease, quality):
    """(fits, rows). Fits with equal settings and seeds still disagree on about a twelfth of the rows."""
    lucky = quality + random.normal(0, 0.04, len(quality))
    return (ease + lucky[:, None] + random.normal(0, 0.5, (len(quality), len(ease))) > 0) * 1.0


def simulate(random, own, dev_rows, test_rows, gain=0.0, trials=30, seeds=5):
    """A tenth of quality is worth about 1.3 points of accuracy."""
    dev, test = random.normal(1.8, 2, dev_rows), random.normal(1.8, 2, test_rows)
    shared, tried, scores = random.normal(size=trials), {}, {}
    for arm in ARMS:
        place = np.sqrt(1 - own) * shared + np.sqrt(own) * random.normal(size=trials)
        quality = gain * (arm == "adversarial") - 0.2 * np.exp(0.8 * place)
        tried[arm] = right(random, dev, quality).mean(1)
        scores[arm] = right(random, test, np.full(seeds, quality[tried[arm].argmax()]))

    luck = {
        arm: SearchLuck(deviation=search_luck(tried[arm], tried["vanilla"]), trials=trials)
        for arm in ARMS[1:]
    }
    return contrast(scores, ACCURACY, np.arange(test_rows), rivals=ARMS[1:], luck=luck)


def shares_better(studies, own, dev_rows, test_rows, gain=0.0):
    """For the adversarial arm, for any arm, and for the adversarial winner taken alone."""
    random = np.random.default_rng(0)
    found = [simulate(random, own, dev_rows, test_rows, gain) for _ in range(studies)]
    return {
        "adversarial": np.mean([one["adversarial"].verdict == "better" for one in found]),
        "any arm": np.mean([any(arm.verdict == "better" for arm in one.values()) for one in found]),
        "winners alone": np.mean([one["adversarial"].uncorrected.low > 0 for one in found]),
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--studies", type=int, default=1000)
    arguments.add_argument(
        "--gain", type=float, default=0.0, help="a true gain, to see how often it is found"
    )
    given = arguments.parse_args()

    def cell(own, dev, test):
        shares = shares_better(given.studies, own, dev, test, given.gain)
        return f"{100 * shares['any arm']:.1f} ({100 * shares['winners alone']:.1f})"

    table = [
        {"a setting's quality is": name}
        | {f"{dev:,} dev and {test:,} test rows": cell(own, dev, test) for dev, test in SIZES}
        for name, own in WORLDS.items()
    ]
    show(table, given)
