"""What IMDB's 50,000 unlabelled reviews add to the LSTM. Runs are kept in --out, so a command resumes.

The file keeps a film's reviews together, so the dev rows are whole runs of it: like the test rows, they are
about other films than the training rows.
"""

import random
import time

import unhorse
from benchmarks.harness import add_cache, parser, show
from unhorse.data.reading import Reader

WAYS = {
    "labels": {},
    "vectors": {"pretraining": "vectors"},
    "vat": {"pretraining": "vectors", "objective": "vat"},
    "lm": {"pretraining": "lm"},
}


def parts(imdb):
    reviews = Reader().labelled(imdb / "train.parquet").examples
    rows = list(enumerate(zip(reviews.texts, reviews.labels, strict=True)))
    return ([row for number, row in rows if (number // 125 % 10 == 5) == dev] for dev in (False, True))


def some(rows, count):
    return rows if count is None else random.Random(0).sample(rows, count)


def row_of(way, given):
    imdb, start = given.data / "imdb", time.process_time()
    train, dev = parts(imdb)
    settings = dict(WAYS[way])
    if settings:
        settings["unlabelled"] = some(Reader().unlabelled(imdb / "unsupervised.parquet")[0], given.unlabelled)
    out = given.out / f"{way}-{given.labelled or 'all'}-{given.unlabelled or 'all'}"
    result = unhorse.train(some(train, given.labelled), out, dev=dev, test=imdb / "test.parquet", **settings)
    row = {"way": way, "dev": 100 * result.dev_accuracy, "core-minutes": (time.process_time() - start) / 60}
    return row | ({"test": 100 * result.test_accuracy} if given.test else {})


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    arguments.add_argument("--labelled", type=int, help="train on this many labelled reviews")
    arguments.add_argument("--unlabelled", type=int, help="and this many unlabelled ones")
    arguments.add_argument("--test", action="store_true", help="show the test scores too")
    add_cache(arguments, "unlabelled")
    given = arguments.parse_args()
    show([row_of(way, given) for way in given.ways], given)
