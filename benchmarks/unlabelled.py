"""What IMDB's 50,000 unlabelled reviews add to the LSTM. Runs are kept in --out, so a command resumes.

The file keeps a film's reviews together, so the dev rows are whole runs of it: like the test rows, they are
about other films than the training rows.
"""

from pathlib import Path

from harness import ROOT, parser, show

import unhorse
from unhorse.data.examples import key_of
from unhorse.data.reading import Reader

LANGUAGE_MODEL = {"objective": "none", "dropout": 0.0, "batch_size": 64}


def parts(imdb):
    reviews = Reader().labelled(imdb / "train.parquet").examples
    rows = list(enumerate(zip(reviews.texts, reviews.labels, strict=True)))
    return ([row for number, row in rows if (number // 125 % 10 == 5) == dev] for dev in (False, True))


def language_model(imdb, train, dev, out):
    held_out = {*Reader().labelled(imdb / "test.parquet").examples.keys, *(key_of(text) for text, _ in dev)}
    texts = [text for text, _ in train] + Reader().unlabelled(imdb / "unsupervised.parquet")[0]
    corpus = [text for text in texts if key_of(text) not in held_out]
    unhorse.lm_train(corpus[400:], out, dev=corpus[:200], test=corpus[200:400], **LANGUAGE_MODEL)
    return str(out)


def row_of(way, given):
    imdb = given.data / "imdb"
    train, dev = parts(imdb)
    settings = {"objective": "vat"} if way == "vat" else {}
    if way in ("vectors", "vat"):
        settings["unlabelled"] = imdb / "unsupervised.parquet"
    if way == "init":
        settings["init"] = language_model(imdb, train, dev, given.out / "lm")
    result = unhorse.train(train, given.out / way, dev=dev, test=imdb / "test.parquet", **settings)
    row = {"name": way, "dev": 100 * result.dev_accuracy}
    return row | ({"test": 100 * result.test_accuracy} if given.test else {})


if __name__ == "__main__":
    ways = ("labels", "vectors", "vat", "init")
    arguments = parser(__doc__)
    arguments.add_argument("--ways", nargs="+", choices=ways, default=ways)
    arguments.add_argument("--test", action="store_true", help="show the test scores too")
    arguments.add_argument("--out", type=Path, default=ROOT / "runs/unlabelled")
    given = arguments.parse_args()
    show([row_of(way, given) for way in given.ways], given.json)
