"""A comparison: vanilla, adversarial and noise arms that share their seeds, and the verdict on them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from statistics import mean
from typing import Any

from unhorse.adversary.objectives import FGM
from unhorse.errors import UnhorseError
from unhorse.experiments.fits import ArmSpec, FittedArm
from unhorse.experiments.recipes import Recipes
from unhorse.results import PairedConclusion
from unhorse.stats.metrics import Metric
from unhorse.stats.sentences import summarise
from unhorse.stats.verdict import Contrast

Contrasts = Callable[..., dict[str, Contrast]]
"""This is `contrast`, with a run's scores, metric and rows given already."""


def paired_arms(recipes: Recipes, seeds: int) -> dict[str, ArmSpec]:
    """Return the three arms. With one seed, they have the same first weights and batches."""
    name, undefended = recipes.main.objective, recipes.asked.undefended()
    if name == "noise" or (name == "none" and undefended == recipes.asked):
        raise UnhorseError(
            "A comparison trains the vanilla and noise arms by itself. Give another `--objective`, "
            "such as fgm, or for a classifier a `--defence`."
        )
    adversarial = recipes.arm(recipes.main, seeds)
    vanilla = replace(adversarial, recipe=recipes.fill(undefended), objective=None)
    noise = replace(vanilla, objective=(adversarial.objective or FGM()).as_noise())
    return {"vanilla": vanilla, "adversarial": adversarial, "noise": noise}


def paired_conclusion(
    contrasts: Contrasts, metric: Metric, arms: Mapping[str, FittedArm[Any]]
) -> PairedConclusion:
    against_vanilla = contrasts(base="vanilla")
    gain, by_noise = against_vanilla["adversarial"], against_vanilla["noise"]
    beyond_noise = contrasts(base="noise")["adversarial"].difference
    conclusion = PairedConclusion(
        verdict=gain.verdict,
        withheld=gain.withheld,
        summary=[],
        difference=gain.difference,
        detectable_difference=gain.detectable,
        noise_difference=by_noise.difference,
        beyond_noise=beyond_noise,
        best_arm=best_on_dev(metric, arms),
    )
    summary = summarise(metric, conclusion, None if by_noise.withheld else by_noise.difference, beyond_noise)
    return conclusion.model_copy(update={"summary": summary})


def best_on_dev(metric: Metric, arms: Mapping[str, FittedArm[Any]]) -> str:
    return max(arms, key=lambda arm: mean(metric.signed(fit.dev_score) for fit in arms[arm].outcomes))
