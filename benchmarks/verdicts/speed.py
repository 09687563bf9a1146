"""How long `unhorse.verdict` takes on two arms of five seeds, its imports included in the first row."""

import time

import numpy as np

import unhorse
from benchmarks.harness import parser, show

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=100_000)
    given = arguments.parse_args()
    random, table = np.random.default_rng(0), []
    labels = random.integers(2, size=given.rows)
    arms = {arm: [labels - 0.5 + random.normal(size=given.rows) for _ in range(5)] for arm in ("old", "new")}
    for metric in ("auc", "average-precision", "recall", "accuracy", "macro-f1", "rmse", "spearman"):
        began = time.perf_counter()
        unhorse.verdict(labels, arms, metric=metric)
        table.append({"metric": metric, "seconds": time.perf_counter() - began})
    show(table, given)
