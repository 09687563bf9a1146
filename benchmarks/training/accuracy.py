"""Test accuracy with the default settings. Runs are kept in --out, so the same command resumes."""

from statistics import mean

import unhorse
from benchmarks.harness import add_cache, parser, show


def imdb(data, out, seeds):
    result = unhorse.compare(
        data / "imdb/train.parquet", out / "imdb", test=data / "imdb/test.parquet", seeds=seeds
    )
    arms = [
        {"name": f"IMDB, {name}", "accuracy": arm.accuracy, "low": arm.low, "high": arm.high}
        for name, arm in result.arms.items()
    ]
    gaps = {"adversarial - vanilla": result.difference, "adversarial - noise": result.beyond_noise}
    return arms + [
        {"name": f"IMDB, {name}", "accuracy": gap.mean, "low": gap.low, "high": gap.high}
        for name, gap in gaps.items()
    ]


def cnn(data, out, seeds):
    """MR has no official split, so each seed holds out its own fifth."""
    sets = {
        "mr": {"data": "all"},
        "sst2_sentences": {"data": "train", "dev": "dev", "test": "test"},
        "trec6": {"data": "train", "test": "test"},
    }
    rows = []
    for name, parts in sets.items():
        files = {role: data / name / f"{part}.parquet" for role, part in parts.items()}
        scores = [
            unhorse.train(
                **files, out=out / f"{name}-{seed}", model="cnn", objective="none", seed=seed
            ).test_accuracy
            for seed in range(seeds)
        ]
        rows.append(
            {
                "name": f"{name}, vanilla CNN",
                "accuracy": mean(scores),
                "worst": min(scores),
                "best": max(scores),
            }
        )
    return rows


if __name__ == "__main__":
    tables = {"imdb": imdb, "cnn": cnn}
    arguments = parser(__doc__)
    arguments.add_argument("table", nargs="?", choices=tables, help="by default, both")
    add_cache(arguments, "accuracy")
    arguments.add_argument("--seeds", type=int, default=5)
    given = arguments.parse_args()
    chosen = [given.table] if given.table else tables
    show([row for name in chosen for row in tables[name](given.data, given.out, given.seeds)], given)
