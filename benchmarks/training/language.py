"""Language models on the Penn Treebank. Fits are kept in --out, so a command resumes.

dev: objectives, strengths and dropouts, on the dev text alone.
test: each arm at its best, on fresh seeds.
"""

from functools import partial

import numpy as np

from benchmarks.fits import language_outcome, run_on_workers
from benchmarks.harness import add_cache, parser, show
from unhorse.experiments.language import LMOutcome
from unhorse.files import write_atomically
from unhorse.runtime.memory import keep_freed_memory
from unhorse.runtime.processes import cores
from unhorse.stats.metrics import PERPLEXITY
from unhorse.stats.verdict import contrast

TRIED = [
    *({"objective": "none", "dropout": dropout} for dropout in (0.0, 0.1, 0.2)),
    *({"objective": "advsoft", "strength": strength, "dropout": 0.2} for strength in (0.005, 0.05)),
    *({"objective": "fgm", "strength": 0.05, "dropout": dropout} for dropout in (0.0, 0.1)),
]


def store_outcome(path, seed, options):
    write_atomically(path, language_outcome(seed, **options).model_dump_json())


def outcomes(given, fits):
    """`fits` are pairs of settings and a seed."""
    files = {"corpus": "train", "dev": "valid", "test": "test"}
    sources = {role: given.data / f"ptb/{name}.txt" for role, name in files.items()}
    paths, calls = [], {}
    for settings, seed in fits:
        name = "-".join([*(f"{key}={value}" for key, value in sorted(settings.items())), str(seed)])
        paths.append(given.out / f"{name}.json")
        if not paths[-1].exists():
            calls[name] = partial(store_outcome, paths[-1], seed, sources | settings)
    run_on_workers(calls, given.workers)
    return [LMOutcome.model_validate_json(path.read_text()) for path in paths]


def dev(given):
    found = outcomes(given, [(settings, 0) for settings in TRIED])
    return [settings | {"dev": one.dev_score} for settings, one in zip(TRIED, found, strict=True)]


def test(given):
    best = {}
    for row in sorted(dev(given), key=lambda row: row["dev"]):
        del row["dev"]
        best.setdefault("vanilla" if row["objective"] == "none" else "adversarial", row)
    found = outcomes(given, [(row, seed) for row in best.values() for seed in (1, 2, 3)])
    losses = dict(zip(best, np.split(np.array([one.blocks for one in found]), len(best)), strict=True))
    blocks = np.arange(len(found[0].blocks))
    rows = [{"name": arm, **best[arm], **dict(PERPLEXITY.interval(-losses[arm], blocks))} for arm in best]
    gap = contrast({arm: -losses[arm] for arm in best}, PERPLEXITY, blocks, base="vanilla")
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
