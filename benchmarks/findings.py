"""The poster's questions, put to public data. Runs are kept in --out, so a command resumes.

poster: the poster's set-up. best: best against best.
imdb: the settings of the short reviews' LSTM winners, on all of IMDB.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
from harness import ROOT, parser, show

import unhorse
from unhorse.data.reading import Reader
from unhorse.data.splits import split
from unhorse.jobs.tally import groups_of
from unhorse.jobs.workers import cores
from unhorse.memory import keep_freed_memory
from unhorse.report.summary import points
from unhorse.stats.intervals import difference_interval

SETS = {
    "short": {"data": "imdb/train.parquet", "test": "imdb/test.parquet"},
    "mr": {"data": "mr/all.parquet"},
    "trec": {"data": "trec6/train.parquet", "test": "trec6/test.parquet"},
}
SMALL = {"embedding_size": 64, "hidden_size": 32, "epochs": 20}


def files(given, name):
    return {role: given.data / path for role, path in SETS[name].items()}


def spelt(gap):
    return f"{points(gap.mean)} ({points(gap.low)} to {points(gap.high)})"


def scores(result):
    row = {arm: 100 * one.accuracy for arm, one in result.arms.items()}
    row |= {f"{arm}, attacked": 100 * one.mean for arm, one in result.robustness.arms.items()}
    return row | {"adversarial − vanilla, attacked": spelt(result.robustness.difference)}


def poster(given):
    result = unhorse.compare(
        **files(given, "short"), out=given.out / "poster", preset="poster", seeds=5, workers=given.workers
    )
    gaps = {"adversarial − vanilla": result.difference, "noise − vanilla": result.noise_difference}
    return [{"name": "poster"} | scores(result) | {name: spelt(gap) for name, gap in gaps.items()}]


def study(given, name, model):
    short = {"shorter_than": 100} if name == "short" else {}
    out = given.out / f"{name}-{model}"
    return unhorse.study(**files(given, name), out=out, model=model, workers=given.workers, **SMALL, **short)


def best(given):
    rows = []
    for name in given.sets:
        for model in given.models:
            result = study(given, name, model)
            row = {"name": f"{name} {model}", "strength": result.best["adversarial"]["strength"]}
            row |= {f"{arm} − vanilla": spelt(one.difference) for arm, one in result.contrasts.items()}
            row["winners alone"] = spelt(result.contrasts["adversarial"].winners_difference)
            rows.append(row | scores(result))
    return rows


def imdb(given):
    data, test = (Reader().labelled(path).examples for path in files(given, "short").values())
    splits, rows = split(data, None, test, 0), list(zip(test.texts, test.labels, strict=True))
    train, dev = ((part.texts, part.labels) for part in (splits.train, splits.dev))
    right, attacked = defaultdict(list), defaultdict(list)
    for arm, settings in study(given, "short", "lstm").best.items():
        for seed in range(3):
            out = given.out / f"imdb-{arm}-{seed}"
            unhorse.train(train, out, dev=dev, test=rows, **settings | {"shorter_than": None, "seed": seed})
            right[arm].append(
                np.equal([one.label for one in unhorse.predict(out, test.texts).predictions], test.labels)
                * 1.0
            )
            attacked[arm].append(
                unhorse.attack(out, rows, f"{out}-audit", limit=200, max_queries=500).robust_accuracy
            )
    return [
        {"name": arm, "accuracy": 100 * np.mean(own), "attacked": 100 * np.mean(attacked[arm])}
        | {
            "minus vanilla": spelt(
                difference_interval(np.subtract(own, right["vanilla"]), groups_of(test.texts))
            )
        }
        for arm, own in right.items()
    ]


if __name__ == "__main__":
    tables = {table.__name__: table for table in (poster, best, imdb)}
    arguments = parser(__doc__)
    arguments.add_argument("table", choices=tables)
    arguments.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    arguments.add_argument("--models", nargs="+", choices=("lstm", "cnn"), default=["lstm", "cnn"])
    arguments.add_argument("--out", type=Path, default=ROOT / "runs/findings")
    arguments.add_argument("--workers", type=int, default=cores())
    given = arguments.parse_args()
    keep_freed_memory()
    show(tables[given.table](given), given.json)
