"""Adversarial training for text models, with an honest verdict on whether it helped."""

from importlib import import_module
from typing import TYPE_CHECKING

from unhorse.errors import UnhorseError

if TYPE_CHECKING:
    from unhorse.adversary.objectives import FGM, FGSM, PGD, SMART, VAT, FreeLB, IAdvT, Noise, Objective
    from unhorse.adversary.seam import Adversary

    # Not in __all__, since they need the hf extra.
    from unhorse.integrations.trainer import AdversarialTrainer as AdversarialTrainer
    from unhorse.integrations.trainer import AdversarialTrainerMixin as AdversarialTrainerMixin
    from unhorse.jobs.attack import attack
    from unhorse.jobs.certify import certify
    from unhorse.jobs.compare import compare
    from unhorse.jobs.explain import explain
    from unhorse.jobs.inspect import inspect
    from unhorse.jobs.lm_compare import lm_compare
    from unhorse.jobs.lm_score import lm_score
    from unhorse.jobs.lm_study import lm_study
    from unhorse.jobs.lm_train import lm_train
    from unhorse.jobs.predict import predict
    from unhorse.jobs.study import study
    from unhorse.jobs.study_report import study_report
    from unhorse.jobs.train import train
    from unhorse.models.loading import load

__all__ = [
    "FGM",
    "FGSM",
    "PGD",
    "SMART",
    "VAT",
    "Adversary",
    "FreeLB",
    "IAdvT",
    "Noise",
    "Objective",
    "UnhorseError",
    "attack",
    "certify",
    "compare",
    "explain",
    "inspect",
    "lm_compare",
    "lm_score",
    "lm_study",
    "lm_train",
    "load",
    "predict",
    "study",
    "study_report",
    "train",
]

# Imported on first use, because torch takes seconds to load.
_HOMES = {
    **dict.fromkeys(
        ("FGM", "FGSM", "PGD", "SMART", "VAT", "FreeLB", "IAdvT", "Noise", "Objective"),
        "adversary.objectives",
    ),
    **dict.fromkeys(("AdversarialTrainer", "AdversarialTrainerMixin"), "integrations.trainer"),
    "Adversary": "adversary.seam",
    "load": "models.loading",
    **{
        job: f"jobs.{job}"
        for job in ("attack", "certify", "compare", "explain", "inspect", "predict", "train")
    },
    **{
        job: f"jobs.{job}"
        for job in ("lm_compare", "lm_score", "lm_study", "lm_train", "study", "study_report")
    },
}

if not TYPE_CHECKING:  # Hidden from type checkers, so that they still catch a misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'unhorse' has no attribute {name!r}")
        return getattr(import_module(f"unhorse.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
