"""How often vanilla is called different from vanilla on other seeds, with real fits.

A pool of small networks is fitted once, and each comparison draws two disjoint sets of five from it. The
comparisons therefore share fits and test rows, and are not independent.
"""

import numpy as np

import unhorse
from benchmarks.fits import PreparedData
from benchmarks.harness import add_cache, parser, show
from unhorse.models.networks import logits_of
from unhorse.training.fit import fit

SMALL = {"model": "cnn", "objective": "none", "embedding_size": 32, "hidden_size": 32, "epochs": 3}
METRICS = ("accuracy", "macro-f1", "auc", "average-precision", "recall")


def fitted(data, count, folder):
    """Return the test labels, their groups and each fit's logits. Fits that are in the folder are reused."""
    task = PreparedData(data, **SMALL)
    test, runs = task.test, []
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(count):
        if not (file := folder / f"{seed}.npy").exists():
            network = fit(task.recipe, task.rows, task.prepared, seed=seed).model.network
            np.save(file, logits_of(network, test.sequences).numpy())
        runs.append(np.load(file))
    return test.labels, task.tests.groups, np.array(runs)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--fits", type=int, default=100, help="with 1000, no two comparisons share a fit")
    add_cache(arguments, "real-fits")
    given = arguments.parse_args()
    labels, groups, runs = fitted(given.data / "mr/all.parquet", given.fits, given.out)
    random, usable = np.random.default_rng(0), len(runs) // 10 * 10
    draws = np.concatenate([random.permutation(len(runs))[:usable] for _ in range(100)])[:1000].reshape(
        100, 2, 5
    )
    table = []
    for metric in METRICS:
        found = [
            unhorse.verdict(labels, {"one": runs[one], "other": runs[other]}, metric=metric, groups=groups)
            for one, other in draws
        ]
        score = float(np.mean([result.arms["one"].mean for result in found]))
        wrong = sum(result.verdict != "undecided" for result in found)
        table.append({"name": metric, "mean score": score, "false verdicts of 100": wrong})
    show(table, given)
