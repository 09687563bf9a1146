"""How often `unhorse.verdict` calls two equally good arms different, for every metric and design.

Rows differ in difficulty and may suit one arm, a group's rows share both, and a seed or a fold's fit may be
lucky. With --gain the second arm is really better, and the table shows how often that is found.
"""

import numpy as np
from scipy.stats import binomtest

import unhorse
from benchmarks.harness import parser, show

# Each has the rows in a group, the folds and the seeds.
DESIGNS = {"5 seeds": (1, 1, 5), "groups": (10, 1, 5), "5 folds": (1, 5, 1), "5 folds, 3 seeds": (1, 5, 3)}
SEED_LUCK, FOLD_LUCK = 0.03, 0.05
TAGS = np.array(["O", "B-place", "I-place", "B-person"])


def mean_absolute_error(labels, predictions):
    return np.abs(labels - predictions).mean()


def one_of(shares):
    def task(random, rows):
        labels = random.choice(len(shares), rows, p=shares)
        return labels, 2.0 * np.eye(len(shares))[labels], np.asarray

    return task


def several(random, rows):
    labels = random.random((rows, 4)) < [0.4, 0.2, 0.1, 0.05]
    return labels, 3.0 * labels - 1.5, np.asarray


def number(random, rows):
    labels = random.normal(size=rows)
    return labels, 1.5 * labels, lambda outputs: outputs / 1.5


def tags(random, rows):
    labels = random.choice(4, (rows, 3), p=[0.7, 0.1, 0.1, 0.1])
    return TAGS[labels], 2.5 * np.eye(4)[labels], lambda outputs: TAGS[outputs.argmax(2)]


CASES = {
    "accuracy": ("accuracy", one_of([0.5, 0.3, 0.2])),
    "macro-F1": ("macro-f1", one_of([0.7, 0.2, 0.1])),
    "macro-F1, multi-label": ("macro-f1", several),
    "AUC": ("auc", one_of([0.8, 0.2])),
    "average precision": ("average-precision", one_of([0.9, 0.1])),
    "recall at 1% false alarms": ("recall", one_of([0.8, 0.2])),
    "RMSE": ("rmse", number),
    "Spearman": ("spearman", number),
    "entity F1": ("entity-f1", tags),
    "a function": (mean_absolute_error, number),
}


def verdict_on(random, metric, task, design, rows, gain=0.0):
    size, fold_count, seeds = design
    groups = np.arange(rows) // size
    folds = groups % fold_count
    labels, signal, decide = task(random, groups.max() + 1)
    labels, signal = labels[groups], signal[groups]

    def noise(spread, shared):
        drawn = random.normal(0, spread, signal.shape)
        return drawn[groups] if shared else drawn

    difficulty, arms = noise(0.6, True) + noise(0.4, False), {}
    for arm, lead in (("old", 0), ("new", gain)):
        suits, by_fold = noise(0.3, True), random.normal(0, FOLD_LUCK * (fold_count > 1), fold_count)
        arms[arm] = []
        for _ in range(seeds):
            luck = (by_fold + random.normal(0, SEED_LUCK, fold_count))[folds] + lead
            error = (difficulty + suits + noise(0.4, False)).T * np.exp(-luck)
            arms[arm].append(decide(signal + error.T))
    return unhorse.verdict(
        labels, arms, metric=metric, groups=groups, folds=folds if fold_count > 1 else None
    )


def count_decided(case, design, trials, rows, gain=0.0):
    random = np.random.default_rng([list(CASES).index(case), list(DESIGNS).index(design)])
    found = (verdict_on(random, *CASES[case], DESIGNS[design], rows, gain) for _ in range(trials))
    return sum(result.verdict != "undecided" for result in found)


def row_for(case, trials, rows, gain):
    counts = {design: count_decided(case, design, trials, rows, gain) for design in DESIGNS}
    pooled = binomtest(sum(counts.values()), trials * len(counts))
    low, high = pooled.proportion_ci(method="wilson")
    shares = {design: round(100 * count / trials, 1) for design, count in counts.items()}
    return {
        "metric": case,
        **shares,
        "all": f"{100 * pooled.statistic:.1f} ({100 * low:.1f} to {100 * high:.1f})",
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--trials", type=int, default=2000, help="the comparisons in each cell")
    arguments.add_argument("--rows", type=int, default=1000)
    arguments.add_argument(
        "--gain", type=float, default=0.0, help="the share by which its errors are smaller"
    )
    given = arguments.parse_args()
    show([row_for(case, given.trials, given.rows, given.gain) for case in CASES], given)
