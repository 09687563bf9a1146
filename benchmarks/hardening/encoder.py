"""A small encoder as `harden` hands it out, shielded and in int8: its accuracy, size and speed."""

import time
from statistics import median

import numpy as np

import unhorse
from benchmarks.hardening import peers
from benchmarks.hardening.sets import HARMLESS, hardening_parser, kept, splits
from benchmarks.harness import show

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def exported(given, name):
    parts, folder = splits(given, name), given.out / "encoders" / name

    def fit():
        began = time.process_time()
        settings = {"objective": given.objective} if given.objective else None
        model = unhorse.TextClassifier(model=ENCODER, target=HARMLESS.get(name), settings=settings)
        model.fit(*zip(*parts["train"], strict=True)).save(folder / "model")
        return time.process_time() - began

    seconds = kept(folder / "seconds.json", fit)
    texts = {"text": [text for text, _ in parts["dev"]]}
    return (
        unhorse.export(folder / "model", folder / "served", int8=True, data=texts),
        folder / "served",
        seconds,
    )


def milliseconds(models, texts):
    """Return each model's median time for one text. They take turns."""
    times = [[] for _ in models]
    for text in texts:
        for own, model in zip(times, models, strict=True):
            began = time.process_time()
            model.probabilities([text])
            own.append(1000 * (time.process_time() - began))
    return list(map(median, times))


def measured(given, name):
    export, folder, seconds = exported(given, name)
    shield, parts = unhorse.load(folder), splits(given, name)
    texts, labels = map(list, zip(*parts["test"], strict=True))
    shielded, bare = milliseconds([shield, shield.bare], texts[:300])
    return {
        "set": name,
        "TF-IDF": 100 * peers.tfidf(parts)["test"],
        "encoder": 100 * np.mean(np.array(shield.classes)[shield.probabilities(texts).argmax(1)] == labels),
        "core-minutes to fit": seconds / 60,
        "MB": export.size / 1e6,
        "ms for one text": shielded,
        "times the bare model": shielded / bare,
    }


if __name__ == "__main__":
    arguments = hardening_parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=["trec", "sst2", "offensive"])
    arguments.add_argument("--objective", help="by default, that of `unhorse harden`")
    given = arguments.parse_args()
    show([measured(given, name) for name in given.sets], given)
