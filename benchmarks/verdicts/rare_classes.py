"""How often `unhorse.verdict` calls two equally good arms different when a class has few test rows.

With --gain the second arm is really better, and the table shows how often that is found.
"""

import numpy as np
from scipy.stats import rankdata

import unhorse
from benchmarks.harness import parser, show

ROWS, COUNTS = 500, (1, 2, 3, 5, 6, 10, 20, 50)
TAGS = np.array(["O", "B-place"])


def area_under_curve(labels, scores):
    positives = int(labels.sum())
    return (rankdata(scores)[labels == 1].mean() - (positives + 1) / 2) / (len(labels) - positives)


def binary(count):
    labels = (np.arange(ROWS) < count).astype(int)
    return labels, labels - 0.75, np.asarray, None


def few_negatives(count):
    labels = (np.arange(ROWS) >= count).astype(int)
    return labels, labels - 0.25, np.asarray, None


def in_groups(count):
    """The rare class has `count` groups, like all others of five rows that are scored alike."""
    groups = np.arange(ROWS) // 5
    labels = (groups < count).astype(int)
    return labels, labels - 0.75, np.asarray, groups


def of_four(count):
    labels = np.where(np.arange(ROWS) < count, 3, np.arange(ROWS) % 3)
    return labels, np.eye(4)[labels] - [0, 0, 0, 0.5], np.asarray, None


def several_labels(count):
    labels = np.stack([np.arange(ROWS) < count, np.arange(ROWS) % 2, np.arange(ROWS) % 3 == 0], 1).astype(int)
    return labels, labels - [0.85, 0.5, 0.5], np.asarray, None


def entities(count):
    labels, signal, _, _ = binary(count)
    return TAGS[labels][:, None], signal - 0.1, lambda outputs: TAGS[(outputs > 0).astype(int)][:, None], None


CASES = {
    "AUC": ("auc", binary),
    "AUC, in groups": ("auc", in_groups),
    "AUC, one of four classes": ("auc", of_four),
    "average precision": ("average-precision", binary),
    "average precision, multi-label": ("average-precision", several_labels),
    "recall": ("recall", binary),
    "recall, few negative rows": ("recall", few_negatives),
    "macro-F1": ("macro-f1", binary),
    "macro-F1, one of four classes": ("macro-f1", of_four),
    "macro-F1, multi-label": ("macro-f1", several_labels),
    "entity F1": ("entity-f1", entities),
    "AUC as a function": (area_under_curve, binary),
}


def verdict_on(random, case, count, *, seeds=1, noise=0.4, gain=0.0):
    """Each row suits one arm or the other by chance, and an arm's seeds mostly agree."""
    metric, task = CASES[case]
    labels, signal, decide, groups = task(count)

    def errors(spread):
        drawn = random.normal(0, spread, signal.shape)
        return drawn if groups is None else drawn[groups]

    arms = {}
    for arm, spread in (("old", noise), ("new", noise * (1 - gain))):
        suits = errors(spread)
        arms[arm] = [decide(4 * (signal + suits + errors(spread / 4))) for _ in range(seeds)]
    own = {"lower_is_better": False} if callable(metric) else {}
    return unhorse.verdict(labels, arms, metric=metric, groups=groups, **own)


def count_decided(case, count, trials, **design):
    random = np.random.default_rng([list(CASES).index(case), count])
    return sum(verdict_on(random, case, count, **design).verdict != "undecided" for _ in range(trials))


def row_for(case, trials, **design):
    counts = [count for count in COUNTS if count > 1 or not callable(CASES[case][0])]
    shares = {
        str(count): round(100 * count_decided(case, count, trials, **design) / trials, 1) for count in counts
    }
    return {"name": case, **dict.fromkeys(map(str, COUNTS), "refused"), **shares}


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--trials", type=int, default=1000, help="the comparisons in each cell")
    arguments.add_argument("--seeds", type=int, default=1)
    arguments.add_argument("--noise", type=float, default=0.4, help="the spread of an arm's errors")
    arguments.add_argument(
        "--gain", type=float, default=0.0, help="the share by which its errors are smaller"
    )
    given = arguments.parse_args()
    design = {"seeds": given.seeds, "noise": given.noise, "gain": given.gain}
    show([row_for(case, given.trials, **design) for case in CASES], given)
