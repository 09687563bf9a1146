"""Adversarial training for text models, with an honest verdict on whether it helped."""

from importlib import import_module
from typing import TYPE_CHECKING

from unhorse.errors import UnhorseError as UnhorseError

if TYPE_CHECKING:
    from unhorse.adversary.batch import Batch as Batch
    from unhorse.adversary.objectives import *  # noqa: F403
    from unhorse.adversary.seam import Adversary as Adversary
    from unhorse.adversary.weights import AWP as AWP
    from unhorse.adversary.weights import SAM as SAM
    from unhorse.api.attack import attack as attack
    from unhorse.api.certify import certify as certify
    from unhorse.api.compare_function import compare_function as compare_function
    from unhorse.api.experiments import *  # noqa: F403
    from unhorse.api.explain import explain as explain
    from unhorse.api.export import export as export
    from unhorse.api.inspect import inspect as inspect
    from unhorse.api.lm_score import lm_score as lm_score
    from unhorse.api.predict import predict as predict
    from unhorse.api.verdict import verdict as verdict
    from unhorse.estimator import TextClassifier as TextClassifier
    from unhorse.hardening_results import Hardening as Hardening
    from unhorse.integrations.trainer import AdversarialTrainer as AdversarialTrainer
    from unhorse.integrations.trainer import AdversarialTrainerMixin as AdversarialTrainerMixin
    from unhorse.integrations.trainer import make_adversarial as make_adversarial
    from unhorse.lm_results import LMComparison as LMComparison
    from unhorse.lm_results import LMScore as LMScore
    from unhorse.lm_results import LMTraining as LMTraining
    from unhorse.models.loading import load as load
    from unhorse.models.storage import Classifier as Classifier
    from unhorse.results import Audit as Audit
    from unhorse.results import Certification as Certification
    from unhorse.results import Comparison as Comparison
    from unhorse.results import Explanation as Explanation
    from unhorse.results import Export as Export
    from unhorse.results import Inspection as Inspection
    from unhorse.results import Predictions as Predictions
    from unhorse.results import Training as Training
    from unhorse.study_results import LMStudy as LMStudy
    from unhorse.study_results import Searched as Searched
    from unhorse.study_results import Study as Study
    from unhorse.verdict_results import Judgement as Judgement
else:  # Each name is imported on first use, because torch takes seconds to load.
    _NAMES = {
        "adversary.batch": "Batch",
        "adversary.objectives": "FGM FGSM PGD SMART VAT FreeLB IAdvT LazyFGM Noise Objective Plan Vanilla",
        "adversary.weights": "AWP SAM",
        "adversary.seam": "Adversary",
        "estimator": "TextClassifier",
        "hardening_results": "Hardening",
        "api.compare_function": "compare_function",
        "integrations.trainer": "AdversarialTrainer AdversarialTrainerMixin make_adversarial",
        "lm_results": "LMComparison LMScore LMTraining",
        "models.loading": "load",
        "models.storage": "Classifier",
        "results": "Audit Certification Comparison Explanation Export Inspection Predictions Training",
        "study_results": "LMStudy Searched Study",
        "verdict_results": "Judgement",
    }
    _HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

    def _commands() -> dict[str, str]:
        from unhorse.settings.commands import COMMANDS, function_name

        return {function_name(name): f"api.{module}" for name, (_, module) in COMMANDS.items()}

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return __dir__()
        try:
            module = _HOMES.get(name) or _commands().get(name)
        except ModuleNotFoundError as error:  # After `pip install --no-deps`, only the adversary is there.
            raise AttributeError(
                f"unhorse.{name} is missing or needs {error.name}. See `pip check`."
            ) from None
        if module:
            from unhorse.runtime.host import keeping_python_random_state

            with keeping_python_random_state():
                return getattr(import_module(f"unhorse.{module}"), name)
        raise AttributeError(f"module 'unhorse' has no attribute {name!r}")

    def __dir__() -> list[str]:
        """List the public names, but for the integrations, which need an extra."""
        names = [name for name, module in _HOMES.items() if not module.startswith("integrations")]
        return [*names, *_commands(), "UnhorseError"]
