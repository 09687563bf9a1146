"""The clean recall of `harden`'s default model beside TF-IDF, at the same false alarms on the test rows.

Each seed splits the training and dev rows anew, and both models get the same ones.
"""

from functools import partial

import numpy as np
from sklearn.model_selection import train_test_split

from benchmarks.hardening import variants
from benchmarks.hardening.sets import HARMLESS, hardening_parser, kept, splits
from benchmarks.harness import show
from unhorse.audit.threshold import threshold_for

SETS = ["offensive", "abuse_german", "sms_spam", "mail", "injection"]


def figures(given, name, rate, seed):
    parts, target = splits(given, name), HARMLESS[name]
    rows = parts["train"] + parts["dev"]
    labels = [label for _, label in rows]
    train, dev = train_test_split(rows, test_size=len(parts["dev"]), random_state=seed, stratify=labels)
    texts, labels = map(list, zip(*parts["test"], strict=True))
    harmless, found = np.equal(labels, target), {}
    models = {
        "TF-IDF": variants.tfidf(train, dev),
        "hardened": variants.hardened(train, dev, target=target, false_alarms=rate, seed=seed),
    }
    for label, model in models.items():
        harms = 1 - model.probabilities(texts)[:, model.classes.index(target)]
        for equal in (0.01, 0.1):
            caught = harms[~harmless] >= threshold_for(harms[harmless], equal)
            found[f"{label} at {equal:.0%}"] = 100 * caught.mean()
    found[f"false alarms, {rate:.0%} asked"] = 100 * np.mean(harms[harmless] >= model.threshold)
    return found


def main():
    arguments = hardening_parser(__doc__)
    arguments.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    arguments.add_argument("--seeds", type=int, default=5)
    given, rows = arguments.parse_args(), []
    for name in given.sets:
        runs = [
            kept(given.out / "recall" / f"{name}-{seed}.json", partial(figures, given, name, 0.01, seed))
            for seed in range(given.seeds)
        ]
        keys = sorted(runs[0], key=lambda key: (key.startswith("false"), "10%" in key))
        rows.append({"set": name, **{key: float(np.mean([run[key] for run in runs])) for key in keys}})
    show([*rows, {"set": "mean", **{key: float(np.mean([row[key] for row in rows])) for key in keys}}], given)


if __name__ == "__main__":
    main()
