"""The hardened model's accuracy on clean texts of eight sets, beside a quick baseline tuned on dev."""

from functools import partial
from statistics import mean

from benchmarks.hardening import peers, variants
from benchmarks.hardening.sets import hardening_parser, kept, splits
from benchmarks.harness import show

SETS = ["short_imdb", "mr", "sst2", "trec", "ag_news", "offensive", "german", "banking77"]


def accuracies(given, name, label):
    parts = splits(given, name)
    if label == "tfidf":
        return peers.tfidf(parts)
    model = variants.hardened(parts["train"], parts["dev"])

    def accuracy(rows):
        predicted = model.predict([text for text, _ in rows])
        return mean(answer == label for answer, (_, label) in zip(predicted, rows, strict=True))

    return {part: accuracy(parts[part]) for part in ("dev", "test")}


def main():
    arguments = hardening_parser(__doc__)
    arguments.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    arguments.add_argument("--split", choices=["dev", "test"], default="test")
    given, rows = arguments.parse_args(), []
    for label in variants.NAMES:
        scores = {}
        for name in given.sets:
            found = kept(
                given.out / "accuracy" / f"{name}-{label}.json", partial(accuracies, given, name, label)
            )
            scores[name] = 100 * found[given.split]
        rows.append({"model": label, **scores, "mean": mean(scores.values())})
    show(rows, given)


if __name__ == "__main__":
    main()
