"""What each objective gains over vanilla, on paired seeds. Fits are kept in --out, so a command resumes.

poster: FGM, lazy FGM and noise on the poster's two tasks, at their full size.
objectives: every objective of embeddings with the LSTM, on 1,600 short reviews.
weights: AWP and SAM beside FGM and noise, fine-tuning a small encoder on 2,000 rows.
With --dev, the fits are scored on rows that no table is, which is how the defaults were picked.
"""

import json
import random
import time
from functools import cache, partial
from statistics import mean

import numpy as np
import torch

from benchmarks.fits import PreparedData, language_outcome, run_on_workers
from benchmarks.harness import add_cache, parser, show
from unhorse.adversary.objectives import NAMED_OBJECTIVES
from unhorse.data.reading import Reader
from unhorse.files import write_atomically
from unhorse.models.linear.fits import fit_linear
from unhorse.models.networks import logits_of
from unhorse.runtime.machine import cpu_settings
from unhorse.runtime.processes import cores
from unhorse.stats.metrics import ACCURACY, PERPLEXITY
from unhorse.stats.verdict import contrast
from unhorse.training import loop

TABLES = {
    "poster": (["imdb", "ptb"], ["noise", "fgm", "lazyfgm"]),
    "objectives": (
        ["short_reviews"],
        ["noise", "fgm", "lazyfgm", "fgsm", "pgd", "freelb", "vat", "smart", "iadvt"],
    ),
    "weights": (["mr", "ag_news", "offensive"], ["noise", "fgm", "awp", "sam", "fgm+awp"]),
}
POOLS = {"mr": "mr/all", "ag_news": "ag_news/test", "offensive": "offensive/train"}
SHORT, DEMO_ROWS, ENCODER_ROWS, TUNING_ROWS = 100, 1600, 2000, 1500


def rows_in(data, name):
    examples = Reader().labelled(data / f"{name}.parquet").examples
    rows = list(zip(examples.texts, examples.labels, strict=True))
    return random.Random(0).sample(rows, len(rows))


@cache
def classification(data, name, model, dev):
    """Small training sets leave many rows to test on, which a gain of half a point needs."""
    if name == "imdb":
        return PreparedData(data / "imdb/train.parquet", test=None if dev else data / "imdb/test.parquet")
    if name == "short_reviews":
        train, test = (
            [row for row in rows_in(data, f"imdb/{part}") if len(row[0].split()) <= SHORT]
            for part in ("train", "test")
        )
        return PreparedData(train[:DEMO_ROWS], test=train[DEMO_ROWS:] if dev else test)
    rows, count = rows_in(data, POOLS[name]), ENCODER_ROWS
    held_out = rows[count : count + TUNING_ROWS] if dev else rows[count + TUNING_ROWS :]
    return PreparedData(rows[:count], test=held_out, model=model)


def settings_of(arm):
    objective, *others = arm.split(",")
    return {"objective": objective} | {
        key: json.loads(value) for key, value in (one.split("=") for one in others)
    }


def run_fit(given, name, arm, seed, path):
    """Store the signed score of each test row, or for a language model of each block of text."""
    device, settings = torch.device(given.device), settings_of(arm)
    began = time.process_time()
    if name == "ptb":
        files = {"corpus": "train", "dev": "valid", "test": "valid" if given.dev else "test"}
        sources = {role: given.data / f"ptb/{part}.txt" for role, part in files.items()}
        scores = [-loss for loss in language_outcome(seed, given.device, **sources, **settings).blocks]
    elif arm == "nbsvm":
        task = classification(given.data, name, "lstm", given.dev)
        began = time.process_time()
        linear = fit_linear(task.rows.train, task.rows.dev, task.rows.classes)
        scores = (linear.probabilities(task.tests.rows.texts).argmax(1) == task.tests.labels).tolist()
    else:
        task = classification(
            given.data, name, given.encoder if given.table == "weights" else "lstm", given.dev
        )
        recipe = task.recipes.fill(task.recipes.asked.model_copy(update=settings))
        began = time.process_time()
        with cpu_settings():
            network, _ = loop.train(task.training(recipe, task.objectives.build(recipe)), seed, device)
            test = task.test
            scores = (
                (logits_of(network, test.sequences).argmax(1).numpy() == test.labels).astype(int).tolist()
            )
    write_atomically(path, json.dumps({"scores": scores, "seconds": time.process_time() - began}))


def _briefly(change):
    return change.replace(" points", "").replace("95% interval ", "")


def rows_for(name, fits):
    """`fits` has what each arm stored for each seed."""
    metric = PERPLEXITY if name == "ptb" else ACCURACY
    scores = {arm: np.array([fit["scores"] for fit in own], float) for arm, own in fits.items()}
    groups, rows = np.arange(scores["none"].shape[1]), []
    heading = f"{name}, {len(groups):,} test {'blocks' if name == 'ptb' else 'rows'}"
    for arm, own in scores.items():
        row = {"data": "" if rows else heading, "arm": _named(arm)}
        row["score"] = metric.show(metric.interval(own, groups).mean)
        row["core-minutes a fit"] = round(mean(fit["seconds"] for fit in fits[arm]) / 60, 1)
        for base in ("none", "noise"):
            if base in scores and arm not in ("none", base):
                gain = contrast({base: scores[base], arm: own}, metric, groups)[arm]
                row[f"minus {_named(base)}"] = _briefly(metric.show_change(gain.difference))
        rows.append(row)
    return rows


def _named(arm):
    return "vanilla" if arm == "none" else arm


def main():
    arguments = parser(__doc__)
    arguments.add_argument("table", choices=TABLES)
    arguments.add_argument("--sets", nargs="+")
    arguments.add_argument(
        "--arms", nargs="+", help=f"nbsvm, or one of {list(NAMED_OBJECTIVES)}, as in awp,strength=0.01"
    )
    arguments.add_argument("--dev", action="store_true")
    arguments.add_argument("--encoder", default="google/bert_uncased_L-2_H-128_A-2")
    arguments.add_argument("--seeds", type=int, default=5)
    arguments.add_argument("--device", default="cpu")
    arguments.add_argument("--workers", type=int, default=cores())
    add_cache(arguments, "gains")
    given = arguments.parse_args()
    names, arms = given.sets or TABLES[given.table][0], ["none", *(given.arms or TABLES[given.table][1])]
    folder, seeds = given.out / f"{given.table}-{'dev' if given.dev else 'test'}", range(given.seeds)
    paths = {
        (name, arm, seed): folder / f"{name}-{arm.replace('.', '_')}-{seed}.json"
        for name in names
        for seed in seeds
        for arm in arms
    }
    calls = {
        path.name: partial(run_fit, given, *fit, path) for fit, path in paths.items() if not path.exists()
    }
    run_on_workers(calls, given.workers)
    table = []
    for name in names:
        fits = {arm: [json.loads(paths[name, arm, seed].read_text()) for seed in seeds] for arm in arms}
        table += rows_for(name, fits)
    show(table, given)


if __name__ == "__main__":
    from benchmarks.training import (
        gains,
    )  # Workers can keep a prepared task only in a module that they import.

    gains.main()
