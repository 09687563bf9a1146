"""Would the studies' best settings make better defaults? Dev rows alone. Run `findings best` first.

A model's candidate is the median of the best quarter of the adversarial trials, over its three studies.
It meets the defaults at the default sizes, on fresh seeds and so on fresh dev rows.
"""

import json
from math import sqrt
from statistics import mean, median

import numpy as np
from scipy.stats import ttest_1samp

import unhorse
from benchmarks.harness import show
from benchmarks.studies.findings import SETS, arguments_for, kept, parts_of, rows_of, study
from unhorse.files import write_atomically

SEEDS = (11, 12, 13)
RATE = "embedding_learning_rate"  # Its default depends on the data, so it is carried over as a multiple.


def candidate(given, model):
    """The settings, and each set's default for RATE."""
    best, rates = [], {}
    for name in SETS:
        result = study(given, name, model)
        span, trials = result.plan.spaces["fgm"][RATE], result.searches["adversarial"].trials
        rates[name] = sqrt(span.low * span.high)
        for trial in sorted(trials, key=lambda one: -(one.score or 0))[: len(trials) // 4]:
            best.append(trial.settings | {RATE: trial.settings[RATE] / rates[name]})
    return {name: float(f"{median(one[name] for one in best):.2g}") for name in best[0]}, rates


def on_dev_rows(given, out, settings):
    name = settings.pop("set")
    rows, _ = parts_of(given, name)
    # The studies' test rows stay out, whatever the seed. The score of these stand-ins is not read.
    fitted = unhorse.train(
        rows, out.with_suffix(""), test=rows[:10], **rows_of(name), progress=False, **settings
    )
    write_atomically(out, fitted.epochs[fitted.best_epoch - 1].model_dump_json())


def compared(given, model):
    settings, rates = candidate(given, model)
    fits = {}
    for name in SETS:
        own = {"default": {}, "candidate": settings | {RATE: settings[RATE] * rates[name]}}
        for side, chosen in own.items():
            fits[f"{side}-{name}-{model}"] = [
                chosen | {"set": name, "model": model, "seed": seed} for seed in SEEDS
            ]
    found = kept(given, on_dev_rows, fits)

    def scores(side, part):
        return np.array([[one[part] for one in found[f"{side}-{name}-{model}"]] for name in SETS])

    gains = 100 * (scores("candidate", "dev_accuracy") - scores("default", "dev_accuracy"))
    low, high = ttest_1samp(gains.ravel(), 0).confidence_interval()
    return (
        {"name": model, "candidate": json.dumps(settings)}
        | dict(zip(SETS, gains.mean(1), strict=True))
        | {"gain": gains.mean(), "low": low, "high": high}
        | {f"{side} loss": mean(scores(side, "dev_loss").ravel()) for side in ("default", "candidate")}
    )


if __name__ == "__main__":
    given = arguments_for(__doc__).parse_args()
    show([compared(given, model) for model in given.models], given)
