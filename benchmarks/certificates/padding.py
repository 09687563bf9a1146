"""Recall that is certified against any padding, its price, and the hybrid model under the same attack.

Both models are trained as `harden` trains them. Each threshold is set for 1% false alarms on the rows that
are scored. With `--dev`, those are the dev rows, and no test row is read.
"""

from functools import partial

import numpy as np

import unhorse
from benchmarks.hardening.sets import HARMLESS, hardening_parser, kept, splits
from benchmarks.hardening.variants import hardened
from benchmarks.harness import ROOT, show
from unhorse.audit.searches.goals import Goal
from unhorse.models.certificates.padding import false_alarms_by_length

RATE = 0.01


def measure(given, name, kind):
    parts, target = splits(given, name), HARMLESS[name]
    model = hardened(parts["train"], parts["dev"], model=kind, target=HARMLESS[name])
    rows = parts["dev" if given.dev else "test"]
    asked = {"target": target, "false_alarms": RATE, "progress": False}
    audit = unhorse.attack(model, rows, threat="padding", limit=given.rows, max_queries=500, **asked)
    goal = Goal(0, model.classes.index(target), audit.threshold)
    caught = goal.decisions(model.probabilities([text for text, _ in rows])) != goal.target
    is_harmless = np.array([label == target for _, label in rows])
    row = {"data": name, "model": kind, "recall": 100 * caught[~is_harmless].mean()}
    row |= {"under padding": 100 * audit.threats["padding"].robust_accuracy}
    harmless = [text for text, label in rows if label == target]
    for one in false_alarms_by_length(model, harmless, caught[is_harmless], goal, 0):
        row[f"false alarms at {one.characters:,} characters"] = 100 * one.rate
    if kind == "monotone":
        proof = unhorse.certify(model, rows, threat="padding", **asked)
        row |= {"certified": 100 * proof.certified_accuracy}
    return row


def main():
    arguments = hardening_parser(__doc__)
    arguments.set_defaults(out=str(ROOT / "runs" / "padding"))
    arguments.add_argument("--sets", nargs="+", choices=HARMLESS, default=["sms_spam"])
    arguments.add_argument("--models", nargs="+", default=["monotone", "hybrid"])
    arguments.add_argument("--rows", type=int, default=150, help="harmful rows to attack")
    arguments.add_argument("--dev", action="store_true", help="score on dev rows, to choose a default")
    given = arguments.parse_args()
    part = "dev" if given.dev else "test"
    rows = []
    for name in given.sets:
        for kind in given.models:
            file = given.out / f"{name}-{kind}-{part}-{given.rows}.json"
            rows.append(kept(file, partial(measure, given, name, kind)))
    show(rows, given)


if __name__ == "__main__":
    main()
