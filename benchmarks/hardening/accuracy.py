"""The hardened model's accuracy on clean texts of eight sets, beside quick baselines tuned on dev."""

from functools import partial
from statistics import mean

from benchmarks.hardening import peers
from benchmarks.hardening.sets import FILES, hardened, hardening_parser, kept, splits, trained
from benchmarks.hardening.variants import SETTINGS
from benchmarks.harness import show

BASELINES = ["nbsvm", "tfidf", "fasttext"]


def ours(given, name, label, settings):
    result, _ = trained(given, name, label, **settings)
    return {"dev": result.dev_accuracy, "test": result.test_accuracy}


def contenders(given, name):
    return {
        "nbsvm": partial(ours, given, name, "nbsvm", {"model": "nbsvm"}),
        "tfidf": lambda: peers.tfidf(splits(given, name)),
        "fasttext": lambda: peers.fasttext(splits(given, name)),
        **{
            label: partial(ours, given, name, label, hardened(name, **SETTINGS[label]))
            for label in ("hardened", "no-adversary", "vectors")
        },
    }


def main():
    arguments, sets = hardening_parser(__doc__), [name for name in FILES if name != "sms_spam"]
    arguments.add_argument("--sets", nargs="+", choices=sets, default=sets)
    arguments.add_argument("--models", nargs="*", choices=list(contenders(None, "")), default=["hardened"])
    arguments.add_argument("--split", choices=["dev", "test"], default="test")
    given, rows = arguments.parse_args(), []
    for model in dict.fromkeys([*BASELINES, *given.models]):
        scores = {
            name: 100 * kept(given.out / "accuracy" / f"{name}-{model}.json", measure)[given.split]
            for name in given.sets
            for measure in [contenders(given, name)[model]]
        }
        rows.append({"model": model, **scores, "mean": mean(scores.values())})
    best = {name: max(row[name] for row in rows[: len(BASELINES)]) for name in given.sets}
    rows.insert(len(BASELINES), {"model": "each set's best", **best, "mean": mean(best.values())})
    show(rows, given)


if __name__ == "__main__":
    main()
