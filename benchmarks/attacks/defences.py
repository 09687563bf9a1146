"""Defences on IMDB, against the counter-fitted table. Runs are kept in --out, so a command resumes.

accuracy: each model on 1,000 test reviews, or with --dev on dev reviews, which are of other films.
speed: a triplet epoch against a vanilla one, and certifying against predicting.
"""

import random
import time
from functools import partial
from pathlib import Path
from statistics import median

import unhorse
from benchmarks.attacks.duel import held_out, table_path
from benchmarks.fits import CPU, PreparedData
from benchmarks.harness import add_cache, parser, show
from benchmarks.training.unlabelled import parts
from unhorse.runtime.machine import cpu_settings
from unhorse.training import loop

UNSEEN = 200  # Reviews that also meet other substitutes.
MODELS = {
    "cnn": {"model": "cnn"},
    "cnn-triplet": {"model": "cnn", "defence": "triplet"},
    "cnn-certified": {"model": "cnn", "defence": "certified"},
    "lstm": {"model": "lstm"},
    "lstm-triplet": {"model": "lstm", "defence": "triplet"},
}


def settings_of(given, name):
    against = (
        {"substitutes": table_path(given), "attack_preset": "paper"} if "defence" in MODELS[name] else {}
    )
    return MODELS[name] | against | {"objective": "none"}


def trained(given, name):
    imdb = given.data / "imdb"
    train, dev = parts(imdb)
    more = {"unlabelled": imdb / "unsupervised.parquet", "pretraining": "vectors"}
    unhorse.train(
        train, given.out / name, dev=dev, test=imdb / "test.parquet", **more, **settings_of(given, name)
    )
    return given.out / name


def sample(given):
    _, dev = parts(given.data / "imdb")
    return (random.Random(0).sample(dev, len(dev)) if given.dev else held_out(given, "imdb"))[: given.reviews]


def accuracy(given):
    rows, found = sample(given), []

    def attacked(name, source, count):
        out = given.out / f"{name} {Path(source).stem} {'dev' if given.dev else 'test'} {count}"
        return unhorse.attack(given.out / name, rows[:count], out, substitutes=source, preset="paper")

    for name in given.models:
        model = trained(given, name)
        audit = attacked(name, table_path(given), len(rows))
        row = {"name": name, "clean": 100 * audit.clean_accuracy, "under attack": 100 * audit.robust_accuracy}
        for source in ("wordnet", "typos"):
            row[f"unseen {source}"] = 100 * attacked(name, source, min(UNSEEN, len(rows))).robust_accuracy
        if MODELS[name]["model"] == "cnn":
            proof = unhorse.certify(model, rows, substitutes=table_path(given), preset="paper")
            row["certified"] = 100 * proof.certified_accuracy
            row["certified, yet fooled"] = len({one.row for one in audit.examples} & {*proof.certified_rows})
        found.append(row)
    return found


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def speed(given):
    train, dev = parts(given.data / "imdb")

    def epoch(name):
        task = PreparedData(train, dev=dev, test=dev, epochs=1, **settings_of(given, name))
        return partial(loop.train, task.training(task.recipe, None), 0, CPU)

    def ratio(name, slower, faster):
        return {"name": name, "ratio": median(seconds(slower) / seconds(faster) for _ in range(3))}

    model, rows = unhorse.load(trained(given, "cnn-certified"), device="cpu"), sample(given)
    proving = partial(unhorse.certify, model, rows, substitutes=table_path(given), preset="paper")
    with cpu_settings():
        return [
            *(
                ratio(f"{kind} triplet epoch", epoch(f"{kind}-triplet"), epoch(kind))
                for kind in ("lstm", "cnn")
            ),
            ratio("certifying", proving, partial(unhorse.predict, model, rows)),
        ]


if __name__ == "__main__":
    tables = {table.__name__: table for table in (accuracy, speed)}
    arguments = parser(__doc__)
    arguments.add_argument("table", choices=tables)
    arguments.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    arguments.add_argument("--dev", action="store_true", help="dev reviews, for tuning")
    arguments.add_argument("--reviews", type=int, default=1000)
    add_cache(arguments, "defences")
    given = arguments.parse_args()
    show(tables[given.table](given), given)
