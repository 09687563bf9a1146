"""Language models on the Penn Treebank. Fits are kept in --out, so a command resumes.

dev: objectives, strengths and dropouts, on the dev text alone.
test: each arm at its best, on fresh seeds.
"""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from harness import ROOT, parser, show

from unhorse.data.reading import Reader
from unhorse.jobs.lm_fits import LMFit
from unhorse.jobs.lm_inputs import lm_objective, read_corpus
from unhorse.jobs.workers import cores, run_tasks
from unhorse.lm_settings import LMSettings
from unhorse.runtime.memory import keep_freed_memory
from unhorse.stats.perplexity import perplexity_gap, perplexity_interval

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
        inputs = read_corpus("lm train", sources, Reader(), LMSettings(**settings))
        name = "-".join(f"{key}={value}" for key, value in sorted(settings.items()))
        ready.append(LMFit(inputs, lm_objective(inputs.settings), seed, given.out / f"{name}-{seed}"))
    tasks = {one.folder.name: partial(one.run, torch.device("cpu")) for one in ready if not one.done()}
    run_tasks(tasks, given.workers, lambda name, done: None, lambda name: None)
    return [one.outcome() for one in ready]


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
    return [*rows, {"name": "difference", **dict(perplexity_gap(losses["adversarial"], losses["vanilla"]))}]


if __name__ == "__main__":
    tables = {table.__name__: table for table in (dev, test)}
    arguments = parser(__doc__)
    arguments.add_argument("table", choices=tables)
    arguments.add_argument("--out", type=Path, default=ROOT / "runs/language")
    arguments.add_argument("--workers", type=int, default=cores())
    given = arguments.parse_args()
    keep_freed_memory()
    show(tables[given.table](given), given.json)
