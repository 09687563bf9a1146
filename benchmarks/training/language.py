"""Language models on the Penn Treebank. Fits are kept in --out, so a command resumes.

dev: objectives, strengths and dropouts, on the dev text alone.
test: each arm at its best, on fresh seeds.
"""

from functools import partial

import numpy as np

from benchmarks.fits import CPU, run_on_workers
from benchmarks.harness import add_cache, parser, show
from unhorse.experiments.language.task import LanguageModelling
from unhorse.experiments.task import ArmSpec, Fit, FitFolder
from unhorse.runtime.memory import keep_freed_memory
from unhorse.runtime.processes import cores
from unhorse.settings.commands import LMOptions
from unhorse.stats.metrics import PERPLEXITY
from unhorse.stats.perplexity import perplexity_interval
from unhorse.stats.verdict import contrast

TRIED = [
    *({"objective": "none", "dropout": dropout} for dropout in (0.0, 0.1, 0.2)),
    *({"objective": "advsoft", "strength": strength, "dropout": 0.2} for strength in (0.005, 0.05)),
    *({"objective": "fgm", "strength": 0.05, "dropout": dropout} for dropout in (0.0, 0.1)),
]


def outcomes(given, fits):
    """`fits` are pairs of settings and a seed."""
    files = {"corpus": "train", "dev": "valid", "test": "test"}
    sources = {role: given.data / f"ptb/{name}.txt" for role, name in files.items()}
    ready = []
    for settings, seed in fits:
        task = LanguageModelling(LMOptions(**sources, **settings))
        name = "-".join([*(f"{key}={value}" for key, value in sorted(settings.items())), str(seed)])
        arm = ArmSpec(task.recipe, task.objectives.build(task.recipe))
        ready.append((task, Fit(name, arm, seed, FitFolder(given.out / name))))
    calls = {
        fit.name: partial(task.fit, fit, CPU, lambda epochs: None)
        for task, fit in ready
        if not fit.folder.outcome.exists()
    }
    run_on_workers(calls, given.workers)
    return [task.outcome(fit.folder) for task, fit in ready]


def dev(given):
    found = outcomes(given, [(settings, 0) for settings in TRIED])
    return [settings | {"dev": one.run.dev_perplexity} for settings, one in zip(TRIED, found, strict=True)]


def test(given):
    best = {}
    for row in sorted(dev(given), key=lambda row: row["dev"]):
        del row["dev"]
        best.setdefault("vanilla" if row["objective"] == "none" else "adversarial", row)
    found = outcomes(given, [(row, seed) for row in best.values() for seed in (1, 2, 3)])
    losses = dict(zip(best, np.split(np.array([one.blocks for one in found]), len(best)), strict=True))
    rows = [{"name": arm, **best[arm], **dict(perplexity_interval(losses[arm]))} for arm in best]
    gap = contrast(
        {arm: -losses[arm] for arm in best}, PERPLEXITY, np.arange(len(found[0].blocks)), base="vanilla"
    )
    return [*rows, {"name": "difference", **dict(gap["adversarial"].difference)}]


if __name__ == "__main__":
    tables = {table.__name__: table for table in (dev, test)}
    arguments = parser(__doc__)
    arguments.add_argument("table", choices=tables)
    add_cache(arguments, "language")
    arguments.add_argument("--workers", type=int, default=cores())
    given = arguments.parse_args()
    keep_freed_memory()
    show(tables[given.table](given), given)
