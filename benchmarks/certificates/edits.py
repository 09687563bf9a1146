"""Clean and certified accuracy of the votes model.

With `--dev`, no test row is read: IMDB is scored on the last 2,000 training reviews of each class, which are
of other films than the rest, and the others on their dev rows.
"""

import tempfile
import time
from pathlib import Path

import unhorse
from benchmarks.harness import parser, show
from unhorse.data.reading import Reader
from unhorse.experiments.classifiers.data import read_dataset
from unhorse.settings.commands import TrainOptions
from unhorse.settings.training import Settings

SETS = ("imdb", "ag_news", "sst2_sentences")


def pairs(examples):
    return list(zip(examples.texts, examples.labels, strict=True))


def splits(data, name, on_dev):
    """Return the arguments that give training its rows, and the rows to certify."""

    def read(part):
        return pairs(Reader().labelled(data / name / f"{part}.parquet").examples)

    if name == "ag_news":  # Only its test file is at hand, so this is the split that `train` makes of that.
        options = TrainOptions(data=data / name / "test.parquet", out="unused")
        train, dev, test = map(pairs, read_dataset(options, Settings()).splits[0].parts)
        return {"data": train, "dev": dev}, dev if on_dev else test
    if name == "sst2_sentences":
        return {"data": read("train"), "dev": read("dev")}, read("dev" if on_dev else "test")
    train = read("train")
    if not on_dev:
        return {"data": train}, read("test")
    return {"data": train[:10_500] + train[12_500:23_000]}, train[10_500:12_500] + train[23_000:]


def seconds(function):
    start = time.process_time()
    return function(), time.process_time() - start


def measure(data, name, folder, given):
    training, rows = splits(data, name, given.dev)
    settings = {"model": "votes", "objective": given.objective, "edits": given.edits, "progress": False}
    trained, fitting = seconds(lambda: unhorse.train(**training, test=rows[::50], out=folder, **settings))
    model = unhorse.load(folder)
    result = unhorse.certify(model, rows, edits=1, progress=False)
    row = {"data": name, "trained for": trained.settings.edits, "CPU s to train": round(fitting)}
    row |= {"clean": 100 * result.clean_accuracy}
    row |= {f"certified {k}": 100 * result.by_edits[k].certified_accuracy for k in (1, 3, 5, 10)}
    row |= {"median radius": result.median_radius, "majority": 100 * result.majority_accuracy}
    if not given.dev:
        attacked = unhorse.certify(model, rows, edits=1, limit=2000, out=folder / "report", progress=False)
        gap = max(one.attacked_accuracy - one.certified_accuracy for one in attacked.by_edits)
        row |= {"widest gap to the attack": 100 * gap}
    return row


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    arguments.add_argument("--dev", action="store_true", help="score on dev rows, for tuning")
    arguments.add_argument("--objective", default="fgm")
    arguments.add_argument("--edits", type=int, help="the number of edits to train for")
    given = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        show([measure(given.data, name, Path(folder, name), given) for name in given.sets], given)


if __name__ == "__main__":
    main()
