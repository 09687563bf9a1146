"""Every objective against vanilla and noise, on paired seeds. Fits are kept in --out, so a command resumes.

dev: the strengths that were tried, scored on dev rows alone. These picked the defaults.
test: each objective at its default, on fresh seeds.
default: the default objective on those sets and two that had no part in choosing, with Holm's correction.
"""

import json
import random
from functools import partial
from statistics import mean

import numpy as np

from benchmarks.fits import CPU, PreparedData, run_on_workers
from benchmarks.harness import add_cache, parser, show
from unhorse.adversary.objectives import OBJECTIVES
from unhorse.data.reading import Reader
from unhorse.files import write_atomically
from unhorse.models.networks import logits_of
from unhorse.runtime.machine import cpu_settings
from unhorse.runtime.processes import cores
from unhorse.settings.training import Settings
from unhorse.stats.metrics import ACCURACY
from unhorse.stats.verdict import contrast, holm
from unhorse.training import loop

ENCODER = "sentence-transformers/paraphrase-MiniLM-L3-v2"
SST = tuple(f"sst2_sentences/{part}" for part in ("train", "dev", "test"))
FILES = {
    "mr": ("mr/all", None, None),
    "sst2": SST,
    "trec": ("trec6/train", None, "trec6/test"),
    "encoder": SST,
    "ag_news": ("ag_news/test", None, None),
    "sms_spam": ("sms_spam/all", None, None),
}
CHOOSING = list(FILES)[:4]
TRIED = {
    "fgm": (0.01, 0.02, 0.05),
    "fgsm": (0.015, 0.03),
    "pgd": (0.01, 0.02),
    "freelb": (0.02, 0.05),
    "vat": (0.02, 0.05),
    "smart": (0.05, 0.12),
    "iadvt": (0.05, 0.12),
}
DEV_SEED, FIRST_TEST_SEED = 0, 2


def prepared(data, name):
    train, dev, test = (part and data / f"{part}.parquet" for part in FILES[name])
    if name == "encoder":
        rows = Reader().labelled(train).examples
        train = random.Random(0).sample(list(zip(rows.texts, rows.labels, strict=True)), 1000)
    return PreparedData(train, dev=dev, test=test, model=ENCODER if name == "encoder" else "lstm")


def run_fit(data, name, kind, strength, seed, path):
    task = prepared(data, name)
    with cpu_settings():
        objective = None if kind == "vanilla" else OBJECTIVES[kind](strength=strength)
        training, test = task.training(task.recipe, objective), task.test
        network, epochs = loop.train(training, seed, CPU)
        kept = epochs[training.best(epochs) - 1].model_dump()
        if seed >= FIRST_TEST_SEED:
            right = logits_of(network, test.sequences).argmax(1).numpy() == test.labels
            kept["right"] = right.astype(int).tolist()
    write_atomically(path, json.dumps(kept))


def outcomes(given, fits):
    """For each (set, objective, strength), its seeds' outcomes. `fits` has those and a seed."""
    paths = {
        one: given.out / f"{'-'.join(map(str, one))}.json" for one in sorted(fits, key=lambda one: one[3])
    }
    calls = {
        path.name: partial(run_fit, given.data, *one, path)
        for one, path in paths.items()
        if not path.exists()
    }
    run_on_workers(calls, given.workers)
    found = {}
    for one, path in paths.items():
        found.setdefault(one[:3], []).append(json.loads(path.read_text()))
    return found


def dev(given):
    names = given.sets or CHOOSING
    arms = [("vanilla", 0), *((kind, strength) for kind in TRIED for strength in TRIED[kind])]
    found = outcomes(given, [(name, *arm, DEV_SEED) for arm in arms for name in names])
    rows = []
    for arm in arms:
        accuracies = {name: 100 * found[name, *arm][0]["dev_accuracy"] for name in names}
        loss = mean(found[name, *arm][0]["dev_loss"] for name in names)
        rows.append(
            {
                "name": arm[0],
                "strength": arm[1],
                **accuracies,
                "mean": mean(accuracies.values()),
                "loss": loss,
            }
        )
    return rows


def correctness(given, names, kinds):
    """For each (set, objective), (seeds, test rows)."""
    arms = [("vanilla", 0), *((kind, OBJECTIVES[kind]().radius) for kind in kinds)]
    seeds = range(FIRST_TEST_SEED, FIRST_TEST_SEED + given.seeds)
    found = outcomes(given, [(name, *arm, seed) for name in names for arm in arms for seed in seeds])
    return {key[:2]: np.array([one["right"] for one in fits], dtype=float) for key, fits in found.items()}


def against_zero(gain, groups):
    return contrast({"zero": 0 * gain, "gain": gain}, ACCURACY, groups, rivals=["gain"])["gain"]


def in_points(gain, groups):
    return "{mean:+.1f} ({low:+.1f} to {high:+.1f})".format(
        **{key: 100 * value for key, value in against_zero(gain, groups).difference}
    )


def test(given):
    names = given.sets or CHOOSING
    right, rows = correctness(given, names, OBJECTIVES), []
    for name in names:
        groups = prepared(given.data, name).tests.groups
        for kind in ("vanilla", *OBJECTIVES):
            others = [other for other in ("vanilla", "noise") if kind not in ("vanilla", other)]
            rows.append(
                {"name": name, "objective": kind, "accuracy": 100 * right[name, kind].mean()}
                | {f"minus {o}": in_points(right[name, kind] - right[name, o], groups) for o in others}
            )
    return rows


def default(given):
    kind, names = Settings().objective, given.sets or list(FILES)
    right = correctness(given, names, [kind])
    gains = {n: (right[n, kind] - right[n, "vanilla"], prepared(given.data, n).tests.groups) for n in names}
    rows = [
        {
            "name": name,
            "vanilla": 100 * right[name, "vanilla"].mean(),
            "gain": in_points(*gains[name]),
            "Holm p": p,
        }
        for name, p in zip(
            names,
            holm([against_zero(gain, groups).p_value for gain, groups in gains.values()]),
            strict=True,
        )
    ]
    return [*rows, {"name": "mean", "gain": f"{100 * mean(gain.mean() for gain, _ in gains.values()):+.2f}"}]


if __name__ == "__main__":
    tables = {"dev": dev, "test": test, "default": default}
    arguments = parser(__doc__)
    arguments.add_argument("table", choices=tables)
    arguments.add_argument("--sets", nargs="+", choices=FILES)
    add_cache(arguments, "objectives")
    arguments.add_argument("--seeds", type=int, default=5, help="for test and default")
    arguments.add_argument("--workers", type=int, default=cores())
    given = arguments.parse_args()
    show(tables[given.table](given), given)
