"""Adversarial training for text models, with an honest verdict on whether it helped."""

from importlib import import_module
from typing import TYPE_CHECKING

from unhorse.errors import UnhorseError as UnhorseError

if TYPE_CHECKING:
    from unhorse.adversary.batch import Batch as Batch
    from unhorse.adversary.integrations.trainer import AdversarialTrainer as AdversarialTrainer
    from unhorse.adversary.integrations.trainer import AdversarialTrainerMixin as AdversarialTrainerMixin
    from unhorse.adversary.integrations.trainer import make_adversarial as make_adversarial
    from unhorse.adversary.objectives import *  # noqa: F403
    from unhorse.adversary.seam import Adversary as Adversary
    from unhorse.audit.results import Audit as Audit
    from unhorse.audit.scorer import Classifier as Classifier
    from unhorse.commands.attack import attack as attack
    from unhorse.commands.certify import certify as certify
    from unhorse.commands.compare_function import compare_function as compare_function
    from unhorse.commands.experiments import *  # noqa: F403
    from unhorse.commands.explain import explain as explain
    from unhorse.commands.http.results import Serving as Serving
    from unhorse.commands.inference import export as export
    from unhorse.commands.inference import lm_score as lm_score
    from unhorse.commands.inference import predict as predict
    from unhorse.commands.inspect import inspect as inspect
    from unhorse.commands.results import Inspection as Inspection
    from unhorse.commands.results import Predictions as Predictions
    from unhorse.commands.serve import serve as serve
    from unhorse.commands.shield import shield as shield
    from unhorse.commands.verdict import verdict as verdict
    from unhorse.data.mail import mail_text as mail_text
    from unhorse.estimator import TextClassifier as TextClassifier
    from unhorse.experiments.results.classifiers import Comparison as Comparison
    from unhorse.experiments.results.classifiers import Training as Training
    from unhorse.experiments.results.hardening import Hardening as Hardening
    from unhorse.experiments.results.hardening import Shielding as Shielding
    from unhorse.experiments.results.language import LMComparison as LMComparison
    from unhorse.experiments.results.language import LMScore as LMScore
    from unhorse.experiments.results.language import LMTraining as LMTraining
    from unhorse.experiments.results.study import LMStudy as LMStudy
    from unhorse.experiments.results.study import Searched as Searched
    from unhorse.experiments.results.study import Study as Study
    from unhorse.explanations.results import Explanation as Explanation
    from unhorse.models.certificates.results import Certification as Certification
    from unhorse.models.export.results import Export as Export
    from unhorse.models.opening import load as load
    from unhorse.models.shielding import Shield as Shield
    from unhorse.stats.predictions.results import Judgement as Judgement
else:  # Each name is imported on first use, because torch takes seconds to load.
    _NAMES = {
        "adversary.batch": "Batch",
        "adversary.objectives": "AWP FGM FGSM PGD SAM SMART VAT FreeLB IAdvT LazyFGM Noise Objective Plan "
        "Vanilla",
        "adversary.seam": "Adversary",
        "data.mail": "mail_text",
        "estimator": "TextClassifier",
        "experiments.results.hardening": "Hardening Shielding",
        "commands.compare_function": "compare_function",
        "adversary.integrations.trainer": "AdversarialTrainer AdversarialTrainerMixin make_adversarial",
        "experiments.results.language": "LMComparison LMScore LMTraining",
        "models.opening": "load",
        "models.shielding": "Shield",
        "audit.scorer": "Classifier",
        "audit.results": "Audit",
        "commands.http.results": "Serving",
        "commands.results": "Inspection Predictions",
        "experiments.results.classifiers": "Comparison Training",
        "explanations.results": "Explanation",
        "models.certificates.results": "Certification",
        "models.export.results": "Export",
        "experiments.results.study": "LMStudy Searched Study",
        "stats.predictions.results": "Judgement",
    }
    _HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

    def _commands() -> dict[str, str]:
        from unhorse.commands.command import COMMANDS, function_name

        return {function_name(name): f"commands.{module}" for name, (_, module) in COMMANDS.items()}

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
        names = [name for name, module in _HOMES.items() if "integrations" not in module]
        return [*names, *_commands(), "UnhorseError"]
