"""The task of predicting something of each text: its class, its labels or a number."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from unhorse.adversary.objectives import AWP, SMART, VAT, Objective
from unhorse.adversary.seam import size_warning
from unhorse.errors import UnhorseError, option
from unhorse.experiments.classifiers.data import ClassifierRows, read_rows
from unhorse.experiments.classifiers.metrics import metric_for, metric_notes
from unhorse.experiments.classifiers.preparation import prepare, pretrained_lm
from unhorse.experiments.classifiers.robustness import ArmAudit, Audited, audited_rows, under_disguise
from unhorse.experiments.classifiers.scores import FACTORS, ClassifierOutcome, Scorer, answers
from unhorse.experiments.designs import contrasts_in
from unhorse.experiments.objectives import Objectives, shared_settings
from unhorse.experiments.reports.summary import summarise_baseline
from unhorse.experiments.results.classifiers import Arm, Comparison, Robustness, Training
from unhorse.experiments.results.study import Findings, Study
from unhorse.experiments.task import (
    ArmSpec,
    Fit,
    FittedArm,
    FittedArms,
    Origin,
    Task,
    Workplace,
    composed,
)
from unhorse.explanations.gradients import accuracy_under
from unhorse.files import write_atomically
from unhorse.models.kinds import ModelKind, check_model, kind_of
from unhorse.models.language.ngrams import NGrams
from unhorse.models.linear.fits import fit_linear
from unhorse.models.linear.model import Linear
from unhorse.models.networks import logits_of
from unhorse.models.neural import AnyNetwork, NeuralClassifier, describe, weights_of
from unhorse.models.starts import TrainingTexts
from unhorse.models.storage import Stored
from unhorse.models.training_rows import read_splits, write_splits
from unhorse.registry import DEFENCES, LINEAR_MODELS
from unhorse.results import Epoch, PairedConclusion, Provenance, Triviality
from unhorse.runtime.machine import cpu_settings
from unhorse.runtime.pools import Report
from unhorse.settings.commands import ClassifierOptions
from unhorse.settings.experiment import FoldSettings, HardenSettings, SelectionSettings, StudySettings
from unhorse.settings.resolving import validated, with_preset
from unhorse.settings.space import Space, log_range
from unhorse.settings.training import Recipe, Settings
from unhorse.stats.catalogue import on_rows
from unhorse.stats.intervals import Groups, Scores
from unhorse.stats.metrics import ACCURACY, MACRO_F1, UNDER_ATTACK
from unhorse.stats.predictions.results import SavedPredictions
from unhorse.stats.tasks.task import Floats, check_support, problem_in
from unhorse.stats.trivial import TRIVIALITIES, majority_score, shows_skill
from unhorse.text.batches import Encoded, Rows
from unhorse.training.classifier import ClassifierTraining
from unhorse.training.defences.defence import check_defences, defence_defaults
from unhorse.training.stopping import cut_short

_PERTURBED_ROWS = 500
_USUAL_BEST_EPOCH = 6
_CHOOSE_LSTM = ("preset", "init", "pretraining", "defence")
_LEAST_REAL_SCORE = 1e-9  # A real model that is always fooled must still beat a trivial one, which scores 0.
_LATE_START = {"start": 1 / 3, "warmup": 2 / 3}  # Any earlier, AWP can hold a new head at the majority class.
_NOTHING_TO_SWAP = "too few texts that a model got right have an English word to swap"


class Classification(Task[Recipe, ClassifierOutcome]):
    """Each fit is attacked on some test rows, unless it runs `alone`, with no other arm to contrast."""

    settings_type = Settings
    outcome_type: type[ClassifierOutcome] = ClassifierOutcome
    baselines: Sequence[str] = ("nbsvm",)
    _implied: Mapping[str, object] = {}
    """The settings that follow from the data's task."""

    def __init__(self, options: ClassifierOptions, *, alone: bool = False) -> None:
        self.objectives, audit = Objectives.of(options.own_objectives), options.part(SelectionSettings)
        self.asked = asked = self._asked_in(options)
        self._alone, self._truncated = alone, 0
        if (
            options.false_alarms is not None
            and asked.metric != "recall"
            and not isinstance(options, HardenSettings)
        ):
            raise UnhorseError("`--false-alarms` is for `--metric recall`. Give that too, or leave it out.")
        self.large = self.threads = asked.pretrained
        usual_rows = 0 if alone else 50 if self.large else 200
        self._audit_rows = usual_rows if audit.audit_rows is None else audit.audit_rows
        self.protocol = {
            "select": audit.select,
            "audit_rows": self._audit_rows,
            "group_column": options.group_column,
            **options.part(FoldSettings).model_dump(),
        }
        if audit.select == "robust" and self._audit_rows < 2:
            raise UnhorseError("`--select robust` needs rows to attack. Raise `--audit-rows`.")
        objectives = options.part(StudySettings).objectives or [asked.objective]
        self.rows, self.origin = self._read(options, any(map(self.objectives.uses_logits, objectives)))
        if not alone and self.rows.test_groups.max() < 1:
            raise UnhorseError(
                "The test rows hold only one text or group, and an interval needs more. Add some."
            )
        if usual := self.rows.problem.usual_model:
            if "model" not in asked.model_fields_set and not any(
                getattr(asked, name) for name in _CHOOSE_LSTM
            ):
                self._implied = {"model": usual}
                self.asked = asked = self._asked_in(options)
            self.origin.sources["model"] = asked.model  # The command that repeats the run must name it.
        self.recipe, self.baselines = self.recipe_for(asked), (self.rows.problem.baseline,)
        self._dev_metric = metric_for(self.recipe, self.rows)
        self.origin.notes.extend(metric_notes(self.recipe, self.rows))
        self.metric = UNDER_ATTACK if audit.select == "robust" else self._dev_metric
        self.chance = self.rows.majority_score(self.metric) if self.metric.tracked else 0.0
        dev, test = self.rows.splits.dev, self.rows.splits.test
        if not self.metric.tracked:
            attacked = dev.take(audited_rows(dev, self.recipe.seed, self._audit_rows))
            self.majority_accuracy = self.rows.problem.constant_accuracy(self.rows.encoded(attacked))
        self.metric = on_rows(self.metric, self.rows.encoded(test), self.rows.test_groups)

    def _read(self, options: ClassifierOptions, semi: bool) -> tuple[ClassifierRows, Origin]:
        return read_rows(options, self.asked, semi)

    def _asked_in(self, options: ClassifierOptions) -> Settings:
        if options.model in LINEAR_MODELS:
            raise UnhorseError(
                f"{option('model', options.model)} has no embeddings to perturb, and is an arm of every "
                "comparison and study anyway. Give a network such as lstm or cnn, or train it alone with "
                "`unhorse train`."
            )
        return self.settings_from(with_preset(shared_settings(options, Settings)))

    @property
    def kind(self) -> ModelKind:
        return kind_of(self.asked.model)

    def settings_from(self, values: Mapping[str, object]) -> Settings:
        settings: Settings = super().settings_from({**self._implied, **values})
        check_defences(settings)
        check_model(settings)
        return settings

    def _task_and_metric(self, settings: Settings) -> dict[str, object]:
        return {"task": self.rows.task, "metric": settings.metric or self.rows.problem.metrics[0]}

    def recipe_for(self, settings: Settings) -> Recipe:
        check_support(self.kind, option("model", settings.model), self.rows.task)
        for name in settings.defence.split("+") if settings.defence else ():
            check_support(DEFENCES[name], option("defence", name), self.rows.task)
        settings = settings.model_copy(update=self._task_and_metric(settings))
        defaults = self.kind.defaults(settings, self.rows.splits.train.texts, self.rows.unlabelled)
        defaults |= defence_defaults(settings) | self.objectives.defaults(settings)
        defaults = settings.model_dump(exclude_none=True) | defaults
        given = settings.model_dump(exclude_none=True, exclude_unset=True)
        if (defaults | given)["optimizer"] == "adadelta":
            defaults |= {"learning_rate": 1.0, "embedding_learning_rate": 1.0}
        return validated(Recipe, defaults | given)

    def sources_for(self, recipe: Recipe) -> Mapping[str, object]:
        idle = self.kind.pretrained and not self.objectives.uses_logits(recipe.objective)
        return self.origin.sources | {"unlabelled": None} if idle else self.origin.sources

    def search_space(self, recipe: Recipe) -> Space:
        space, weight = self.kind.search_space(recipe), recipe.defence_weight
        return space if weight is None else space | {"defence_weight": log_range(weight, 10, 10)}

    def fixed_settings(self) -> Collection[str]:
        return [*self.kind.inherited_sizes(self.recipe), *(["embedding_size"] if self.recipe.defence else [])]

    def usual_epochs(self, recipe: Recipe) -> int:
        return min(recipe.epochs, _USUAL_BEST_EPOCH + recipe.patience)

    def prepare(self, workplace: Workplace) -> None:
        rows, recipe, splits = self.rows, self.recipe, self.rows.splits
        lm = pretrained_lm(rows, recipe, workplace)
        with cpu_settings(threads=self.threads):
            texts, notes = rows.texts_to_learn_from, self.origin.notes
            start = self.kind.start(
                recipe, TrainingTexts(texts, splits.train.labels, splits.classes, lm, notes)
            )
            start = start if workplace.shares_disk else start.portable()
            self.prepared = {recipe.defence: (prepared := prepare(rows, recipe, start, self._dev_metric))}
            if recipe.defence and not self._alone:  # The other arms keep the narrower vocabulary.
                self.prepared[None] = prepare(
                    rows, self.recipe_for(self.asked.undefended()), start, self._dev_metric
                )
        self._scorer = self._new_scorer()
        self._truncated = prepared.truncated
        self.origin.notes.extend(prepared.notes)
        workplace.progress.say(*(f"Note: {note}" for note in prepared.notes))
        audit_of = partial(ArmAudit.of, recipe, splits.classes, count=self._audit_rows, problem=rows.problem)
        self.audit = audit_of(splits.test)
        self._dev_audit = None if self.metric.tracked else audit_of(splits.dev)

    def _new_scorer(self) -> Scorer:
        rows, labels = self.rows, self.rows.encoded(self.rows.splits.test)
        return Scorer(
            rows.problem, rows.splits.classes, labels, rows.test_groups, self._dev_metric, self.folds
        )

    @property
    def _kept(self) -> "Classification":
        """The task whose models are kept, and which knows the test rows that those never met."""
        return self

    def training(self, recipe: Recipe, objective: Objective | None) -> ClassifierTraining:
        base = self.prepared[recipe.defence].training
        start = base.start.for_recipe(recipe, base.train.sequences + base.unlabelled)
        if not base.problem.exclusive and isinstance(objective, VAT | SMART) and objective.divergence is None:
            objective = replace(objective, divergence="squared")
        is_awp = isinstance(self.objectives.known.get(recipe.objective), AWP)
        if is_awp and self.kind.pretrained and recipe.start is None and recipe.warmup is None:
            recipe = recipe.model_copy(update=_LATE_START)
        return replace(base, start=start, settings=recipe, objective=objective)

    def trial_score(self, arm: ArmSpec, network: AnyNetwork, kept: Epoch) -> float:
        if self._dev_audit is None:
            return kept.dev_score
        prepared = self.prepared[arm.recipe.defence]
        dev, train, model = prepared.training.dev, prepared.training.train, self._tuned(arm.recipe, network)
        rows = (
            dev if (dev.labels != dev.labels[0]).any() else train
        )  # One class cannot show that a model is constant.
        decisions = model.problem.decisions(_outputs(model, rows))
        if model.problem.triviality(rows.labels, decisions, self._dev_metric):
            return 0.0  # Nothing fools a model that reads nothing.
        return max(_LEAST_REAL_SCORE, self._dev_audit.accuracy(model))

    def _tuned(self, recipe: Recipe, network: AnyNetwork) -> NeuralClassifier:
        """Return the classifier, with any thresholds chosen on the dev rows."""
        prepared = self.prepared[recipe.defence]
        model, dev = prepared.classifier(network), prepared.training.dev
        if model.problem.exclusive:
            return model
        return replace(model, problem=model.problem.tuned(_outputs(model, dev), dev.labels, self._dev_metric))

    def _perturbed_rows(self) -> Rows:
        count = _PERTURBED_ROWS if self.rows.problem.exclusive else 0
        return np.array(audited_rows(self.rows.splits.test, self.recipe.seed, count), np.int64)

    def test(self, fit: Fit, network: AnyNetwork, epochs: list[Epoch], best: int) -> ClassifierOutcome:
        prepared, probe = self.prepared[fit.arm.recipe.defence], fit.arm.probe
        write_atomically(fit.folder.weights, safetensors.torch.save(weights_of(network)))
        sample, model = prepared.test.take(self._perturbed_rows()), self._tuned(fit.arm.recipe, network)
        return ClassifierOutcome(
            dev_accuracy=epochs[best - 1].dev_accuracy,
            dev_score=epochs[best - 1].dev_score,
            **answers(model.problem, self._dev_metric, _outputs(model, prepared.test)),
            epochs=epochs,
            perturbed=accuracy_under(network, probe, sample, FACTORS) if probe and len(sample) else [],
            audited=self.audit.evaluate(model),
            best_epoch=best,
        )

    def fit(self, fit: Fit, device: torch.device, report: Report) -> None:
        if fit.arm.baseline:
            fit.folder.finish(self._fit_baseline(fit.folder.path))
        else:
            super().fit(fit, device, report)

    def _fitted_linear(self, *, tfidf: bool = False) -> Linear:
        rows, splits = self.rows, self.rows.splits
        data = splits.train, splits.dev, splits.classes
        return fit_linear(*data, rows.problem, self._dev_metric, tfidf=tfidf, text_columns=rows.text_columns)

    def _fit_baseline(self, folder: Path) -> ClassifierOutcome:
        model, (_, dev, test) = self._fitted_linear(), self.rows.splits.parts
        model.write(folder)
        problem, metric = model.problem, self._dev_metric
        on_dev, on_test = (model.probabilities(part.texts) for part in (dev, test))
        labels = self.rows.encoded(dev)
        return ClassifierOutcome(
            dev_accuracy=problem.score(ACCURACY, labels, on_dev) if ACCURACY in problem.reported else None,
            dev_score=problem.score(metric, labels, on_dev),
            **answers(problem, metric, on_test),
            audited=self.audit.evaluate(model),
        )

    def keep(self, arm: FittedArm, destination: Path) -> None:
        model = Stored.read(arm.best.path) if arm.spec.baseline else self._best_model(arm)
        model.write(destination, replace=True)
        start = self.recipe.init or (self.recipe.model if self.large else None)
        write_splits(destination, self._kept.rows.splits, {} if arm.spec.baseline else read_splits(start))

    def _best_model(self, arm: FittedArm) -> NeuralClassifier:
        recipe, prepared = arm.spec.recipe, self.prepared[arm.spec.recipe.defence]
        network = self.training(recipe, None).build()
        network.load_state_dict(safetensors.torch.load_file(arm.best.weights))
        perturbation = describe(self.objectives.build(recipe))
        model = replace(prepared.classifier(network.eval()), perturbation=perturbation, ngrams=self._ngrams)
        if model.problem.exclusive:
            return model
        return replace(model, problem=problem_in(self.outcome(arm.best).problem))

    @cached_property
    def _ngrams(self) -> NGrams:
        return NGrams.fit(self.rows.texts_to_learn_from)

    def scores(self, arms: FittedArms) -> tuple[dict[str, Scores], Groups]:
        if not self.metric.tracked:
            return self.audit.scores(_audits(arms))
        scores = {name: self._scorer.scores(arm.outcomes, self.metric) for name, arm in arms.items()}
        return scores, self.rows.test_groups

    def predictions(self, arms: FittedArms) -> SavedPredictions:
        test = self.rows.splits.test
        return SavedPredictions(
            metric=self.metric.name,
            false_alarms=self.recipe.false_alarms,
            positive=self.recipe.positive,
            classes=self.rows.summary.classes or None,
            folds=None if self.folds is None else self.folds.tolist(),
            texts=list(map(str, test.texts)),
            labels=self.rows.problem.decode(self._scorer.labels, self._scorer.classes),
            groups=self.rows.test_groups.tolist(),
            arms={name: self._scorer.saved(arm.outcomes, self.recipe.seed) for name, arm in arms.items()},
        )

    def untested(self, arms: FittedArms) -> str | None:
        return _NOTHING_TO_SWAP if not self.metric.tracked and self._robustness(arms) is None else None

    def blind_score(self) -> float | None:
        scorer = self._scorer
        if not self.metric.tracked:
            return None
        return float(scorer.problem.blind_scores(self.metric, scorer.labels, len(scorer.classes)).mean())

    def triviality(self, arm: FittedArm) -> Triviality | None:
        """Say why one of the arm's fits shows no skill. Test rows of one class leave that to the dev rows."""
        labels, problem = self._scorer.labels, self.rows.problem
        if problem.exclusive and len(set(labels)) == 1:
            counts, worst = (
                self.rows.splits.dev.class_counts().values(),
                min(fit.dev_score for fit in arm.outcomes),
            )
            trivial: Triviality = "no better" if self.rows.majority < 1 else "one class"
            return None if shows_skill(worst, counts, self._dev_metric) else trivial
        found = (
            problem.triviality(labels, np.array(fit.predicted), self._dev_metric) for fit in arm.outcomes
        )
        return next(filter(None, found), None)

    def trained(self, run: Provenance, arm: FittedArm) -> Training:
        scorer, by_f1 = self._scorer, self._dev_metric == MACRO_F1
        accuracy, own = scorer.accuracy(arm.outcomes), scorer.interval(arm.outcomes, self._dev_metric)
        scores = {name: score for name, (score,) in scorer.by_seed(arm.outcomes).items()}
        return composed(
            Training,
            arm.outcomes[0],
            run,
            **self._record(run, self._cautions("The model", arm)),
            test_macro_f1_interval=own if by_f1 else None,
            dev_macro_f1=arm.outcomes[0].dev_score if by_f1 else None,
            test_accuracy=accuracy and accuracy.mean,
            test_interval=accuracy,
            test_macro_f1=scores.get(MACRO_F1.name),
            test_score=own,
            test_scores=scores,
        )

    def compared(self, run: Provenance, arms: FittedArms, conclusion: PairedConclusion) -> Comparison:
        adversarial, figures, robustness = arms["adversarial"], self._figures(arms), self._robustness(arms)
        notes = [note for name in sorted(arms) for note in self._cautions(f"The {name} arm", arms[name])]
        if self.rows.unlabelled and self.objectives.uses_logits(self.recipe.objective):
            shared = "" if self.kind.pretrained else " All networks are pretrained on them."
            count = len(self.rows.unlabelled)
            notes.append(f"Only the adversarial arm also trains on the {count:,} unlabelled texts.{shared}")
        notes += self._untested(robustness)
        (baseline,), kept, perturbed = self.baselines, self._kept, self._perturbed_rows()
        lead = contrasts_in(self, arms, "adversarial")[baseline]
        linear = lead.difference
        by_baseline = [] if lead.withheld else summarise_baseline(self.metric, figures, baseline, linear)
        model, vanilla = self._best_model(adversarial), arms["vanilla"]
        return composed(
            Comparison,
            run,
            conclusion,
            **self._record(run, notes),
            summary=conclusion.summary + by_baseline,
            linear_difference=linear,
            linear_under_disguise=under_disguise(
                Linear.restore(Stored.read(arms[baseline].best.path)), kept.audit
            )
            if conclusion.best_arm == baseline
            else None,
            arms=figures,
            robustness=robustness,
            perturbation=model.perturbation,
            perturbed_rows=len(perturbed),
            perturbed_majority_accuracy=majority_score(self._scorer.labels[perturbed])
            if len(perturbed)
            else None,
            fooling=kept.audit.fooling(self._best_model(vanilla), self.outcome(vanilla.best).audited, model),
            examples=kept._scorer.examples(
                model,
                self.outcome(adversarial.best),
                kept.rows.splits.test.texts,
                kept.prepared[self.recipe.defence].test.sequences,
            ),
        )

    def studied(self, run: Provenance, arms: FittedArms, findings: Findings) -> Study:
        notes = [note for name, arm in arms.items() for note in self._cautions(f"The {name} winner", arm)]
        robustness = self._robustness(arms)
        record = self._record(run, notes + self._untested(robustness))
        return composed(Study, run, findings, **record, arms=self._figures(arms), robustness=robustness)

    def _figures(self, arms: FittedArms) -> dict[str, Arm]:
        return {
            name: self._scorer.arm(arm.outcomes, self.recipe.seed, describe(arm.spec.probe).radius)
            for name, arm in arms.items()
        }

    def _robustness(self, arms: FittedArms) -> Robustness | None:
        trivial = {name: found for name, arm in arms.items() if (found := self.triviality(arm))}
        return self.audit.conclude(_audits(arms), trivial)

    def _untested(self, robustness: Robustness | None) -> list[str]:
        is_missing = robustness is None and self.audit.rows
        return [f"There is no verdict on robustness: {_NOTHING_TO_SWAP}."] if is_missing else []

    def _cautions(self, subject: str, arm: FittedArm) -> list[str]:
        sizes = [epoch.perturbation_size or 0 for fit in arm.outcomes for epoch in fit.epochs]
        is_aimed = arm.spec.objective is not None and arm.spec.objective.follows_gradient
        too_large = size_warning(max(sizes)) if is_aimed else None
        return self._poor_fits(subject, arm) + ([too_large] if too_large else [])

    def _poor_fits(self, subject: str, arm: FittedArm) -> list[str]:
        """Return a note if one of the arm's fits learnt nothing or next to it, or if most were cut short."""
        fits: Sequence[ClassifierOutcome] = arm.outcomes
        cure = "More rows" if arm.spec.baseline else "More rows, more --epochs or a smaller perturbation"
        culprit = subject if len(fits) == 1 else f"{subject} had a fit that"
        metric, blind = self._dev_metric, self.rows.majority_score(self._dev_metric)
        if any(metric.signed(fit.dev_score) < metric.signed(blind) + 1e-12 for fit in fits):
            answer = "the majority class" if self.rows.problem.exclusive else "the same for every text"
            return [f"{culprit} did no better on dev than predicting {answer}. {cure} may help."]
        if self.triviality(arm) == "constant":
            return [f"{culprit} {TRIVIALITIES['constant']}. {cure} may help."]
        if 2 * sum(cut_short(fit.epochs, self.recipe.epochs, metric) for fit in fits if fit.epochs) > len(
            fits
        ):
            return [f"{subject} was still improving in the last epoch. More --epochs may help it."]
        return []

    def _record(self, run: Provenance, cautions: list[str]) -> dict[str, object]:
        """Return the fields that every result of this task adds to the run's, or replaces."""
        notes = self.origin.notes + cautions + run.notes
        if self._truncated:
            unit = self.prepared[self.recipe.defence].training.start.tokenizer.unit
            notes.append(
                f"Texts cut after {self.recipe.max_length:,} {unit}: {self._truncated:,}. "
                "A larger --max-length reads more of them."
            )
        if self.folds is not None:
            notes.append(
                "Each row was tested in one fold. The models and the learning curves are the first fold's."
            )
        data = self.rows.summary.model_copy(update={"truncated": self._truncated})
        return {"data": data, "settings": self.recipe.model_dump(mode="json"), "notes": notes}


def _outputs(model: NeuralClassifier, rows: Encoded) -> Floats:
    return model.problem.outputs(logits_of(model.network, rows.sequences).double().numpy())


def _audits(arms: FittedArms) -> dict[str, list[Audited]]:
    return {name: [fit.audited for fit in arm.outcomes] for name, arm in arms.items()}
