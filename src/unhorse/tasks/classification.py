"""The task of giving each text one label."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from unhorse.data.tokenizer import Tokenizer
from unhorse.defences.defence import check_defences, defence_defaults
from unhorse.errors import UnhorseError
from unhorse.explanations.gradients import accuracy_under
from unhorse.files import digest_of, user_path, write_atomically
from unhorse.models.kinds import kind_of
from unhorse.models.nbsvm import fit_nbsvm
from unhorse.models.neural import NeuralClassifier, describe, logits_of, weights_of
from unhorse.models.ngrams import NGrams
from unhorse.models.storage import Stored
from unhorse.report.summary import summarise_baseline
from unhorse.results import (
    Arm,
    Attempt,
    Comparison,
    Epoch,
    PairedConclusion,
    Provenance,
    Robustness,
    RunResult,
    Training,
)
from unhorse.runtime.machine import cpu_settings
from unhorse.runtime.pools import Report
from unhorse.settings.commands import ClassifierOptions
from unhorse.settings.resolving import validated, with_preset
from unhorse.settings.training import Recipe, Settings
from unhorse.stats.intervals import Groups, Scores, accuracy_interval
from unhorse.stats.metrics import ACCURACY, FRACTIONS, MACRO_F1, UNDER_ATTACK, Metric
from unhorse.stats.verdict import Gap
from unhorse.study_results import Findings, Space, Study, log_range
from unhorse.tasks.classifier_data import read_rows
from unhorse.tasks.classifier_scores import RADIUS_FACTORS, ClassifierOutcome, Scorer
from unhorse.tasks.objectives import Objectives, idle_notes, shared_settings
from unhorse.tasks.preparation import prepare, pretrained_lm
from unhorse.tasks.robustness import ArmAudit
from unhorse.tasks.task import ArmSpec, FitFolder, FittedArm, GiveUp, Workplace, composed
from unhorse.training.loop import fit
from unhorse.training.stopping import cut_short

Fitted = FittedArm[Recipe, ClassifierOutcome]

_PERTURBED_ROWS = 500
_USUAL_BEST_EPOCH = 6


class Classification:
    """Implements `Task`. Each fit is attacked on `audit_rows` rows, and that decides if `select` is robust.

    A task that is trained `alone` has no other arm to be contrasted with.
    """

    baselines: Sequence[str] = ("nbsvm",)

    def __init__(
        self,
        options: ClassifierOptions,
        audit_rows: int | None = 0,
        select: str = "accuracy",
        *,
        alone: bool = False,
    ) -> None:
        self.objectives = Objectives.of(options.own_objectives)
        self.asked = asked = self.settings_from(with_preset(shared_settings(options, Settings)))
        self.kind, self._alone = kind_of(asked.model), alone
        self.large = self.kind.pretrained
        self._audit_rows = (50 if self.large else 200) if audit_rows is None else audit_rows
        self.protocol: dict[str, object] = {"select": select, "audit_rows": self._audit_rows}
        self._fraction = FRACTIONS[asked.metric]
        self.metric: Metric = UNDER_ATTACK if select == "robust" else self._fraction
        if not self.metric.tracked and self._audit_rows < 2:
            raise UnhorseError("`--select robust` needs rows to attack. Raise `--audit-rows`.")
        names = getattr(options, "objectives", None) or [asked.objective]
        idle = options.unlabelled is not None and not any(map(self.objectives.uses_logits, names))
        if idle and self.kind.pretrained:
            raise UnhorseError(
                "A model that is pretrained already learns from `--unlabelled` texts only with vat or smart. "
                "Give one as `--objective`."
            )
        self.rows, self.origin = read_rows(options, asked, [] if asked.preset else idle_notes(asked))
        if idle and (asked.init or asked.embeddings):
            self.origin.notes.append(
                "From a pretrained start, --unlabelled only adds to the vocabulary. Try vat or smart."
            )
        if not alone and self.rows.test_groups.max() < 1:
            raise UnhorseError(
                "`--test` holds only one text, and an interval needs more. Add rows, or leave it out."
            )
        self.origin.hashes.update(_file_hashes(asked))
        self.recipe, classes = self.recipe_for(asked), len(self.rows.splits.classes)
        self.chance = self._fraction.chance(self.rows.majority, classes) if self.metric.tracked else 0.0

    def settings_from(self, values: Mapping[str, object]) -> Settings:
        self.objectives.check(settings := validated(Settings, values))
        check_defences(settings)
        kind_of(settings.model).check(settings)
        return settings

    def recipe_for(self, settings: Settings) -> Recipe:
        defaults = self.kind.defaults(settings, self.rows.splits.train.texts, self.rows.unlabelled)
        defaults |= defence_defaults(settings) | self.objectives.defaults(settings)
        if settings.optimizer == "adadelta":
            defaults |= {"learning_rate": 1.0, "embedding_learning_rate": 1.0}
        return Recipe.model_validate(defaults | settings.model_dump(exclude_none=True))

    def sources_for(self, recipe: Recipe) -> Mapping[str, object]:
        idle = self.kind.pretrained and not self.objectives.uses_logits(recipe.objective)
        return {
            name: source for name, source in self.origin.sources.items() if not idle or name != "unlabelled"
        }

    def search_space(self, recipe: Recipe) -> Space:
        space: Space = {
            "learning_rate": log_range(recipe.learning_rate, 3, 3),
            **self.kind.search_space(recipe),
        }
        if recipe.defence_weight is not None:
            space["defence_weight"] = log_range(recipe.defence_weight, 10, 10)
        return space

    def fixed_settings(self) -> Collection[str]:
        return [*self.kind.inherited_sizes(self.recipe), *(["embedding_size"] if self.recipe.defence else [])]

    def expected_epochs(self, recipe: Recipe) -> tuple[int, int]:
        return min(recipe.epochs, _USUAL_BEST_EPOCH + recipe.patience), recipe.epochs

    def prepare(self, workplace: Workplace) -> None:
        rows, recipe, splits = self.rows, self.recipe, self.rows.splits
        lm = pretrained_lm(rows, recipe, workplace)
        with cpu_settings(workplace.device, threads=self.large):
            start = self.kind.start(
                recipe, splits.train.texts + rows.unlabelled, splits.classes, lm, self.origin.notes
            )
            start = start if workplace.shares_disk else start.portable()
            self.prepared = {recipe.defence: prepare(rows, recipe, start)}
            if (
                recipe.defence and not self._alone
            ):  # Defences widen the vocabulary, so the other arms need their own.
                self.prepared[None] = prepare(rows, self.recipe_for(self.asked.undefended()), start)
        self.audit = ArmAudit.of(recipe, splits.classes, splits.test, self._audit_rows)
        self._dev_audit = (
            None if self.metric.tracked else ArmAudit.of(recipe, splits.classes, splits.dev, self._audit_rows)
        )

    def trial(
        self, recipe: Recipe, seed: int, device: torch.device, report: Report, give_up: GiveUp
    ) -> tuple[float, list[float]]:
        def curve(epochs: list[Epoch]) -> list[float]:
            return [epoch.dev_score for epoch in epochs]

        prepared = self.prepared[recipe.defence]
        with cpu_settings(device, threads=self.large):
            training = prepared.training_for(recipe, self.objectives.build(recipe))
            network, epochs = fit(training, seed, device, None, report, lambda so_far: give_up(curve(so_far)))
            kept = epochs[training.best(epochs) - 1]
            if self._dev_audit is None:
                return kept.dev_score, curve(epochs)
            if kept.dev_accuracy <= training.majority:
                return 0.0, curve(epochs)  # Nothing fools a model that reads nothing.
            attempts = self._dev_audit.attempts(prepared.classifier(network))
            return float(np.mean([attempt.survived for attempt in attempts])), curve(epochs)

    def fit(
        self, arm: ArmSpec[Recipe], seed: int, folder: FitFolder, device: torch.device, report: Report
    ) -> None:
        if arm.baseline:
            folder.finish(self._fit_baseline(folder))
            return
        prepared = self.prepared[arm.recipe.defence]
        with cpu_settings(device, threads=self.large):
            training, test = prepared.training_for(arm.recipe, arm.objective), prepared.test
            network, epochs = fit(training, seed, device, folder.checkpoint, report)
            sample = test.take(
                np.random.default_rng(self.recipe.seed).permutation(len(test))[:_PERTURBED_ROWS]
            )
            best = training.best(epochs)
            outcome = ClassifierOutcome(
                dev_accuracy=epochs[best - 1].dev_accuracy,
                dev_score=epochs[best - 1].dev_score,
                predicted=logits_of(network, test.sequences).argmax(1).tolist(),
                epochs=epochs,
                perturbed=accuracy_under(network, arm.probe, sample, RADIUS_FACTORS) if arm.probe else [],
                audited=self.audit.evaluate(prepared.classifier(network)),
                best_epoch=best,
            )
        write_atomically(folder.weights, safetensors.torch.save(weights_of(network)))
        folder.finish(outcome)

    def _fit_baseline(self, folder: FitFolder) -> ClassifierOutcome:
        splits = self.rows.splits
        tokenizer = Tokenizer.fit(splits.train.texts)
        train, dev, test = self.rows.labelled([tokenizer.encode(part.texts) for part in splits.parts])
        model = fit_nbsvm(tokenizer, splits.classes, train, dev, self.rows.text_columns)
        model.stored().write(folder.path, replace=True)
        on_dev = model.scores(dev.sequences).argmax(1)
        return ClassifierOutcome(
            dev_accuracy=(on_dev == dev.labels).mean(),
            dev_score=self._fraction.row_scores(dev.labels, on_dev).mean(),
            predicted=model.scores(test.sequences).argmax(1).tolist(),
            epochs=[],
            perturbed=[],
            audited=self.audit.evaluate(model),
            best_epoch=0,
        )

    def outcome(self, folder: FitFolder) -> ClassifierOutcome:
        return folder.read(ClassifierOutcome)

    def keep(self, arm: Fitted, destination: Path) -> None:
        model = Stored.read(arm.best.path) if arm.spec.baseline else self._best_model(arm)
        model.write(destination, replace=True)

    def _best_model(self, arm: Fitted) -> NeuralClassifier:
        recipe, prepared = arm.spec.recipe, self.prepared[arm.spec.recipe.defence]
        network = prepared.training_for(recipe, None).build()
        network.load_state_dict(safetensors.torch.load_file(arm.best.weights))
        perturbation = describe(self.objectives.build(recipe))
        return replace(prepared.classifier(network.eval()), perturbation=perturbation, ngrams=self._ngrams)

    @cached_property
    def _ngrams(self) -> NGrams:
        return NGrams.fit(self.rows.splits.train.texts + self.rows.unlabelled)

    @property
    def _scorer(self) -> Scorer:
        return Scorer(
            self.rows.splits.classes, self.prepared[self.recipe.defence].test, self.rows.test_groups
        )

    def scores(self, outcomes: list[ClassifierOutcome]) -> tuple[Scores, Groups]:
        if self.metric.tracked:
            return self._scorer.scores(outcomes, self._fraction), self.rows.test_groups
        survived = np.isin([outcome.audited.attacked for outcome in outcomes], Attempt.SURVIVED)
        return survived.astype(float), self.audit.groups

    def trained(self, run: Provenance, arm: Fitted) -> Training:
        interval = accuracy_interval(self._scorer.scores(arm.outcomes, ACCURACY), self.rows.test_groups)
        return composed(
            Training,
            self._record(run, self._cautions("The model", arm)),
            arm.outcomes[0],
            test_accuracy=interval.mean,
            test_interval=interval,
            test_macro_f1=self._scorer.scores(arm.outcomes, MACRO_F1).mean(),
        )

    def compared(
        self, run: Provenance, arms: Mapping[str, Fitted], conclusion: PairedConclusion
    ) -> Comparison:
        adversarial, figures, robustness = arms["adversarial"], self._figures(arms), self._robustness(arms)
        notes = [note for name in sorted(arms) for note in self._cautions(f"The {name} arm", arms[name])]
        if self.rows.unlabelled and self.objectives.uses_logits(self.recipe.objective):
            shared = "" if self.kind.pretrained else " All networks are pretrained on them."
            count = len(self.rows.unlabelled)
            notes.append(f"Only the adversarial arm also trains on the {count:,} unlabelled texts.{shared}")
        if robustness is None and self.audit.rows:
            notes.append("There is no verdict on robustness: too few texts have an English word to swap.")
        scores = {name: self.scores(arm.outcomes)[0] for name, arm in arms.items()}
        linear = Gap(self.metric, scores["nbsvm"], scores["adversarial"], self.rows.test_groups).interval()
        model = self._best_model(adversarial)
        return composed(
            Comparison,
            self._record(run, notes),
            conclusion,
            summary=conclusion.summary + summarise_baseline(self.metric, figures, linear),
            linear_difference=linear,
            arms=figures,
            robustness=robustness,
            perturbation=model.perturbation,
            perturbed_rows=min(_PERTURBED_ROWS, len(self.rows.splits.test)),
            examples=self._scorer.examples(
                model, self.outcome(adversarial.best), self.rows.splits.test.texts
            ),
        )

    def studied(self, run: Provenance, arms: Mapping[str, Fitted], findings: Findings) -> Study:
        notes = [note for name, arm in arms.items() for note in self._cautions(f"The {name} winner", arm)]
        record = self._record(run, notes)
        return composed(Study, record, findings, arms=self._figures(arms), robustness=self._robustness(arms))

    def _figures(self, arms: Mapping[str, Fitted]) -> dict[str, Arm]:
        return {
            name: self._scorer.arm(arm.outcomes, self.recipe.seed, describe(arm.spec.probe).radius)
            for name, arm in arms.items()
        }

    def _robustness(self, arms: Mapping[str, Fitted]) -> Robustness | None:
        return self.audit.conclude(
            {name: [fit.audited for fit in arm.outcomes] for name, arm in arms.items()}
        )

    def _cautions(self, subject: str, arm: Fitted) -> list[str]:
        """Return a note if one of the arm's fits learnt nothing, or if most were cut short."""
        fits: Sequence[ClassifierOutcome] = [] if arm.spec.baseline else arm.outcomes
        if any(fit.dev_accuracy <= self.rows.majority for fit in fits):
            return [
                f"{subject} had a fit that did no better on dev than predicting the majority class. "
                "More rows, more --epochs or a smaller perturbation may help."
            ]
        if 2 * sum(cut_short(fit.epochs, self.recipe.epochs) for fit in fits) > len(fits):
            return [f"{subject} was still improving in the last epoch. More --epochs may help it."]
        return []

    def _record(self, run: Provenance, cautions: list[str]) -> RunResult:
        notes, truncated = (
            self.origin.notes + cautions + run.notes,
            self.prepared[self.recipe.defence].truncated,
        )
        if truncated:
            notes.append(
                f"Texts cut after {self.recipe.max_length:,} tokens: {truncated:,}. "
                "A larger --max-length reads more of them."
            )
        data = self.rows.summary.model_copy(update={"truncated": truncated})
        return composed(RunResult, run, data=data, settings=self.recipe, notes=notes)


def _file_hashes(settings: Settings) -> dict[str, str | None]:
    """Hash the local files that training starts from, so that a resumed run notices a change in them."""
    files = {
        "model": settings.model if settings.pretrained else None,
        "embeddings": settings.embeddings,
        "init": settings.init,
    }
    synonyms = "".join(digest_of(user_path(name)) or "" for name in settings.substitutes or ())
    return {name: file and digest_of(user_path(file)) for name, file in files.items()} | {
        "substitutes": synonyms or None
    }
