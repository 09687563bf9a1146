"""Classification with the defence against evasions, in which every fit meets the whole audit."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from unhorse.adversary.objectives import Objective
from unhorse.audit.searches.victim import victim_for
from unhorse.data.readers.tables import as_path
from unhorse.errors import UnhorseError, option
from unhorse.experiments.classifiers.classification import Classification
from unhorse.experiments.classifiers.data import ClassifierRows, read_rows
from unhorse.experiments.classifiers.robustness import Audited
from unhorse.experiments.classifiers.scores import ClassifierOutcome
from unhorse.experiments.hardening.evaluation import Attacked, Caught, Evaluation, affordable_rows
from unhorse.experiments.hardening.rows import Pooling, examples_file, sources_in
from unhorse.experiments.results.hardening import HARDENED
from unhorse.experiments.task import Fit, FittedArm, Origin, Workplace
from unhorse.files import write_atomically
from unhorse.models.hugging_face.hub import open_config
from unhorse.models.loading import load
from unhorse.models.neural import AnyNetwork, NeuralClassifier, weights_of
from unhorse.models.training_rows import read_splits, write_splits
from unhorse.registry import LINEAR_MODELS, REGRESSION
from unhorse.results import Epoch, Provenance
from unhorse.runtime.machine import cpu_settings
from unhorse.runtime.pools import Report
from unhorse.settings.audit import ALL
from unhorse.settings.commands import ClassifierOptions, HardenOptions
from unhorse.settings.training import Recipe, Settings
from unhorse.stats.metrics import ACCURACY
from unhorse.training.classifier import ClassifierTraining

NBSVM, TFIDF, EARLIER, UNDEFENDED = "nbsvm", "tfidf", "earlier", "undefended"
_ROWS, _QUERIES = 100, 500
_EVEN = 0.5
_FINE_TUNING_ROWS, _FINE_TUNING_QUERIES = 40, 150


class HardenedOutcome(ClassifierOutcome):
    audited: Audited = Audited(attacked=[], unseen={}, certified=None)
    attacked: Attacked
    caught: Caught | None


def hardening_settings(options: HardenOptions) -> dict[str, object]:
    """Return the settings that hardening implies, over any defences that the user adds."""
    if options.target is None and options.false_alarms is not None:
        raise UnhorseError("`--false-alarms` needs `--target`, the class of the harmless texts.")
    if options.task == REGRESSION:
        raise UnhorseError("Hardening is for classes and labels, and not for `--task regression`.")
    if options.model in LINEAR_MODELS:
        raise UnhorseError(
            f"{option('model', options.model)} cannot be hardened, and is one of the baselines. Leave it out."
        )
    return {"model": options.model, "defence": "+".join(filter(None, [options.defence, "evasions"]))}


class Hardener(Classification):
    outcome_type = HardenedOutcome

    def __init__(self, options: HardenOptions) -> None:
        implied, self._sources = hardening_settings(options), sources_in(options.data)
        audits = [examples_file(source) for source in self._sources]
        labelled = [source for source, audit in zip(self._sources, audits, strict=True) if audit is None]
        if not labelled:
            raise UnhorseError(
                "An audit's examples are not enough to train on. Name a file of labelled texts before them."
            )
        start = options.init or (options.model if options.pretrained else None)
        earlier = read_splits(start)
        self._pooling = Pooling(
            labelled[1:], list(filter(None, audits)), earlier, options.target, options.rate
        )
        own = options.model_copy(update={"data": labelled[0], **implied})
        super().__init__(own, alone=not options.pretrained)

        splits, target = self.rows.splits, self.recipe.target
        if target is not None:
            self.rows.problem.target_in(target, splits.classes)
        if self.metric.reads != "classes":
            raise UnhorseError(
                f"{option('metric', self.recipe.metric)} is not for hardening, which takes accuracy or "
                "macro-f1. With `--target` it reports the recall at `--false-alarms` anyway."
            )
        self.continues = self.recipe.init is not None and not self.kind.reads_words
        """Whether it starts from an earlier classifier, which is then the model to beat."""
        if self.continues and not earlier and options.test is None:
            self.origin.notes.append(
                "The --init model may have trained on some of these test rows, which would flatter both "
                "models. Give rows that it never met as --test."
            )
        self.baselines = (NBSVM, TFIDF, *([EARLIER] if self.continues else []))
        rows, queries = (_FINE_TUNING_ROWS, _FINE_TUNING_QUERIES) if self.large else (_ROWS, _QUERIES)
        rows, queries = (
            options.audit_rows or affordable_rows(splits.test.texts, rows),
            options.max_queries or queries,
        )
        self.evaluation = Evaluation.of(
            splits, target, options.rate, rows, queries, self.recipe.seed, self.rows.problem
        )
        self.protocol = {
            "audit_rows": rows,
            "max_queries": queries,
            "false_alarms": options.rate if target is not None else None,
            "group_column": options.group_column,
        }

    @property
    def has_met_threats(self) -> bool:
        """Whether its start or its rows may hold any threat, so that no fit could be held out from one."""
        start = getattr(open_config(self.recipe.model), "unhorse", {}) if self.large else {}
        return bool(self.continues or "evasions" in str(start.get("defence")) or self._pooling.audits)

    def _read(self, options: ClassifierOptions, semi: bool) -> tuple[ClassifierRows, Origin]:
        rows, origin = read_rows(options, self.asked, semi, self._pooling)
        if not self._pooling.names:
            return rows, origin
        paths, name = list(map(as_path, self._sources)), " + ".join([origin.name, *self._pooling.names])
        return replace(rows, summary=rows.summary.model_copy(update={"name": name})), replace(
            origin,
            name=name,
            description=name + origin.description.removeprefix(origin.name),
            sources=origin.sources | {"data": list(map(str, paths)) if all(paths) else ...},
            hashes=origin.hashes | {"data": "+".join([str(origin.hashes["data"]), *self._pooling.digests])},
        )

    def prepare(self, workplace: Workplace) -> None:
        super().prepare(workplace)
        self._earlier = load(str(self.recipe.init), device="cpu") if self.continues else None

    def training(self, recipe: Recipe, objective: Objective | None) -> ClassifierTraining:
        """Give each fit defences of its own, since the held-out fits train on fewer threats."""
        training = super().training(recipe, objective)
        defences = [type(one)(replace(one.setup, settings=recipe)) for one in training.defences]
        return replace(training, defences=defences)

    def fit(self, fit: Fit, device: torch.device, report: Report) -> None:
        if not fit.arm.baseline:
            super().fit(fit, device, report)
            return
        with cpu_settings():
            model = self._earlier if fit.name == EARLIER else self._fitted_linear(tfidf=fit.name == TFIDF)
            fit.folder.finish(self._outcome(model, [ALL]))

    def test(self, fit: Fit, network: AnyNetwork, epochs: list[Epoch], best: int) -> HardenedOutcome:
        recipe = fit.arm.recipe
        if fit.name == HARDENED:
            write_atomically(fit.folder.weights, safetensors.torch.save(weights_of(network)))
        outcome = self._outcome(self._tuned(recipe, network), self.held_out_from(recipe) or [ALL])
        return outcome.model_copy(update={"epochs": epochs, "best_epoch": best})

    def held_out_from(self, recipe: Settings) -> list[str]:
        """Return the hardened model's threats that a defended fit of this recipe goes without."""
        own = recipe.defend_against if recipe.defence else self.recipe.defend_against
        return [name for name in self.recipe.defend_against or () if name not in (own or ())]

    def _outcome(self, model: Any, threats: Sequence[str]) -> HardenedOutcome:
        splits, evaluation, problem = self.rows.splits, self.evaluation, model.problem
        on_dev, on_test = (model.probabilities(part.texts) for part in (splits.dev, splits.test))
        if detector := evaluation.detector:
            # The rate of false alarms goes into the labels' own thresholds, so that no other is needed.
            threshold = evaluation.threshold(detector.probabilities(problem, on_dev))
            problem, threshold = detector.flagging_from(problem, threshold or _EVEN), _EVEN
            model, judged = replace(model, problem=problem), detector.probabilities(problem, on_test)
        else:
            threshold, judged = evaluation.threshold(on_dev), on_test
        victim, labels = victim_for(evaluation.judged(model)), self.rows.encoded(splits.dev)
        return HardenedOutcome(
            dev_accuracy=problem.score(ACCURACY, labels, on_dev),
            dev_score=problem.score(self._dev_metric, labels, on_dev),
            predicted=problem.decisions(on_test).tolist(),
            problem=problem.stored(),
            attacked=evaluation.attack(victim, threshold, threats),
            caught=evaluation.caught(victim.probabilities, threshold, judged)
            if threshold is not None and ALL in threats
            else None,
        )

    def hardened(self, arm: FittedArm) -> NeuralClassifier:
        model, caught = self._best_model(arm), arm.outcomes[0].caught
        if self.recipe.target is not None:
            model = replace(model, false_alarms=self.evaluation.false_alarms)
        if self.evaluation.detector:
            return model
        return replace(model, threshold=caught and caught.threshold, target=self.recipe.target)

    def keep(self, arm: FittedArm, destination: Path) -> None:
        self.hardened(arm).write(destination, replace=True)
        write_splits(destination, self.rows.splits, self._pooling.earlier)

    def record(self, run: Provenance, arm: FittedArm) -> dict[str, object]:
        """Return the data, the settings and the notes, given the hardened arm."""
        return self._record(run, self._cautions("The hardened model", arm))
