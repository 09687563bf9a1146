"""The poster's questions, put to public data. Runs are kept in --out, so a command resumes.

poster: the poster's set-up. best: best against best.
swaps: the studies' winners under a far looser attack than their own audit.
imdb: the settings of the short reviews' LSTM winners, on all of IMDB.
"""

import json
import random
import zlib
from functools import partial
from itertools import chain

import numpy as np

import unhorse
from benchmarks.attacks.duel import table_path
from benchmarks.fits import run_on_workers
from benchmarks.harness import add_cache, parser, show
from unhorse.data.duplicates import groups_of
from unhorse.data.reading import Reader
from unhorse.data.splits import split
from unhorse.files import write_atomically
from unhorse.runtime.memory import keep_freed_memory
from unhorse.runtime.processes import cores
from unhorse.stats.metrics import ACCURACY, points
from unhorse.stats.verdict import contrast

SETS = {
    "short": {"data": "imdb/train.parquet", "test": "imdb/test.parquet"},
    "mr": {"data": "mr/all.parquet"},
    "trec": {"data": "trec6/train.parquet", "test": "trec6/test.parquet"},
}
SMALL = {"embedding_size": 64, "hidden_size": 32, "epochs": 20}
# What `best` finds for the LSTM on short reviews. The first trial of each arm won, so the two share a draw.
WINNING = {
    "learning_rate": 0.00784,
    "embedding_learning_rate": 0.00047,
    "dropout": 0.488,
    "embedding_dropout": 0.285,
    "weight_decay": 0.00134,
}
WINNERS = {"adversarial": {"objective": "fgm", "strength": 0.0116}, "vanilla": {"objective": "none"}}


def files(given, name):
    return {role: given.data / path for role, path in SETS[name].items()}


def rows_of(name):
    return {"shorter_than": 100} if name == "short" else {}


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
    out = given.out / f"{name}-{model}"
    return unhorse.study(
        **files(given, name), **rows_of(name), out=out, model=model, workers=given.workers, **SMALL
    )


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


def parts_of(given, name):
    """The studies' rows outside the test part, and those in it."""
    read = {role: Reader().labelled(path).examples for role, path in files(given, name).items()}
    parts = split(read["data"], None, read.get("test"), 0).parts
    train, dev, test = (list(zip(part.texts, part.labels, strict=True)) for part in parts)
    return train + dev, test


def swaps(given):
    rows, attack = [], {"substitutes": table_path(given), "preset": "paper", "limit": 200, "progress": False}
    for name in given.sets:
        _, test = parts_of(given, name)
        for model in given.models:
            study(given, name, model)
            row = {"name": f"{name} {model}"}
            for arm in ("vanilla", "noise", "adversarial"):
                out = given.out / f"{name}-{model}-{arm}-swaps"
                audit = unhorse.attack(given.out / f"{name}-{model}" / arm, test, out, **attack)
                row |= {f"{arm}, clean": 100 * audit.clean_accuracy, arm: 100 * audit.robust_accuracy}
            rows.append(row)
    return rows


def audited(rows):
    return random.Random(0).sample(range(rows), 200)


def on_all_reviews(given, out, settings):
    """Leaves which test reviews the fit gets right, and which of 200 survive the studies' audit."""
    paths = files(given, "short")
    test, scratch = Reader().labelled(paths["test"]).examples, out.with_suffix("")
    rows = list(zip(test.texts, test.labels, strict=True))
    model, quiet = scratch / "model", {"progress": False}
    fitted = unhorse.train(paths["data"], model, test=rows[::1000], **settings, **quiet)
    predicted = [one.label for one in unhorse.predict(model, test.texts).predictions]
    right = np.equal(predicted, test.labels).tolist()
    sample = audited(len(rows))
    audit = unhorse.attack(
        model, [rows[row] for row in sample], scratch / "audit", threat="synonyms", max_queries=500, **quiet
    )
    fooled = {one.original for one in audit.examples}
    survived = [right[row] and test.texts[row] not in fooled for row in sample]
    write_atomically(out, json.dumps({"dev": fitted.dev_accuracy, "right": right, "survived": survived}))


def kept(given, fit, fits):
    """`fits` has each name's settings, by seed. What `fit` left for them, running it where it has not."""
    paths = {
        name: [given.out / f"{name}-{zlib.crc32(repr(one).encode()):x}.json" for one in own]
        for name, own in fits.items()
    }
    calls = {
        path.name: partial(fit, given, path, settings)
        for name in fits
        for path, settings in zip(paths[name], fits[name], strict=True)
        if not path.exists()
    }
    run_on_workers(calls, given.workers)
    return {name: [json.loads(path.read_text()) for path in own] for name, own in paths.items()}


def imdb(given):
    groups = groups_of(Reader().labelled(files(given, "short")["test"]).examples.texts)
    fits = {
        f"imdb-{arm}": [SMALL | WINNING | own | {"epochs": None, "seed": seed} for seed in range(3)]
        for arm, own in WINNERS.items()
    }
    found = kept(given, on_all_reviews, fits)
    for one in chain(*found.values()):
        one["clean"] = np.take(one["right"], audited(len(groups)))
    rows = []
    for part, draws in (("right", groups), ("clean", np.arange(200)), ("survived", np.arange(200))):
        adversarial, vanilla = (np.array([one[part] for one in own], float) for own in found.values())
        gap = spelt(contrast({"vanilla": vanilla, "gain": adversarial}, ACCURACY, draws)["gain"].difference)
        rows.append(
            {
                "name": part,
                "vanilla": 100 * vanilla.mean(),
                "adversarial": 100 * adversarial.mean(),
                "gap": gap,
            }
        )
    return rows


def arguments_for(description):
    arguments = parser(description)
    arguments.add_argument("--models", nargs="+", choices=("lstm", "cnn"), default=["lstm", "cnn"])
    add_cache(arguments, "findings")
    arguments.add_argument("--workers", type=int, default=cores())
    return arguments


if __name__ == "__main__":
    tables = {table.__name__: table for table in (poster, best, swaps, imdb)}
    arguments = arguments_for(__doc__)
    arguments.add_argument("table", choices=tables)
    arguments.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    given = arguments.parse_args()
    keep_freed_memory()
    show(tables[given.table](given), given)
