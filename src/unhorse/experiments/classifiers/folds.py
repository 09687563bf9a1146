"""What a worker needs to train and test classifiers. A run without a cross-validation has one fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from statistics import mean
from typing import Any

import numpy as np
from pydantic import Field

from unhorse.adversary.objectives import Objective
from unhorse.data.examples import Examples
from unhorse.experiments.classifiers.data import Dataset
from unhorse.experiments.classifiers.robustness import SwapAudit, SwapOutcomes, random_rows
from unhorse.experiments.fits import Fit, FittedArm, Outcome, Save
from unhorse.experiments.language.experiments import pretrain
from unhorse.experiments.objectives import Objectives
from unhorse.experiments.run import PRETRAINING, Run
from unhorse.explanations.gradients import accuracy_under
from unhorse.models.language.ngrams import NGrams
from unhorse.models.language.recurrent import LanguageModel
from unhorse.models.neural import describe
from unhorse.models.training_rows import read_splits, write_splits
from unhorse.registry import LINEAR_MODELS
from unhorse.results import Epoch, Triviality
from unhorse.runtime.devices import choose_device
from unhorse.runtime.machine import CPU, cpu_settings
from unhorse.runtime.pools import Report
from unhorse.settings.training import Recipe
from unhorse.stats.catalogue import metric_in
from unhorse.stats.metrics import ACCURACY, Metric
from unhorse.text.batches import Encoded, Rows
from unhorse.training.fit import Prepared, Trained, TrainingRows, fit, outputs_of, prepare, start_for
from unhorse.training.loop import GiveUp

FACTORS = (0, 0.5, 1, 2, 3, 5)  # Accuracy is measured at these multiples of a perturbation's radius.
_PERTURBED_ROWS = 500
_MOST_PROBABILITIES = 100_000
_LEAST_REAL_SCORE = 1e-9  # A real model that is always fooled must still beat a trivial one, which scores 0.


class ClassifierOutcome(Outcome):
    epochs: list[Epoch]
    dev_accuracy: float | None
    predicted: list[Any]
    """The decision for each test row: the number of a class, a 0 or 1 for each label, or a number."""
    probabilities: list[list[float]] | None = None
    """Each test row's probability of each class, unless that is too many numbers to store."""
    perturbed: list[float] = Field(default=[])
    """The accuracy at each of `FACTORS`."""
    trivial_on_dev: Triviality | None = None
    """It is judged only where the test rows have one class, and so can show no skill."""
    swaps: SwapOutcomes = SwapOutcomes()


@dataclass(frozen=True)
class Fold:
    rows: TrainingRows
    test: Examples
    metric: Metric
    objectives: Objectives
    prepared: Mapping[str | None, Prepared]
    encoded_test: Mapping[str | None, Encoded]
    """These two go by a recipe's `defence`, since a defence may change the vocabulary."""

    def train(self, job: Fit, device: str, report: Report, give_up: GiveUp = lambda curve: False) -> Trained:
        recipe = job.spec.recipe
        trained = fit(
            recipe,
            self.rows,
            self.prepared.get(recipe.defence),
            objective=job.spec.objective,
            seed=job.seed,
            device=choose_device(device),
            checkpoint=job.checkpoint,
            report=report,
            give_up=give_up,
        )
        if not trained.epochs:
            return trained
        shown = describe(self.objectives.build(recipe))  # A control arm shows what it was compared with.
        return trained._replace(model=replace(trained.model, perturbation=shown))

    @property
    def tests_one_class(self) -> bool:
        return self.rows.task.exclusive and len(set(self.test.labels)) == 1

    def dev_scores(self, model: Any, kept: Epoch | None = None) -> dict[str, Any]:
        """Return a model's `dev_score` and `dev_accuracy`, which the epoch that was `kept` knows already."""
        if kept is not None:
            return {"dev_score": kept.dev_score, "dev_accuracy": kept.dev_accuracy}
        task, dev = model.problem, self.rows.dev
        labels, outputs = self.rows.labels_of(dev), model.probabilities(dev.texts)
        accuracy = task.score(ACCURACY, labels, outputs) if ACCURACY in task.reported else None
        return {"dev_score": task.score(self.metric, labels, outputs), "dev_accuracy": accuracy}

    def triviality_on_dev(self, model: Any) -> Triviality | None:
        """Say why it shows no skill on the dev rows or, if those are all alike, on the training rows."""
        part = self.rows.dev if len(set(self.rows.dev.labels)) > 1 else self.rows.train
        decisions = model.problem.decisions(model.probabilities(part.texts))
        return self.rows.task.triviality(self.rows.labels_of(part), decisions, self.metric)

    def score_under_attack(self, audit: SwapAudit, trained: Trained) -> float:
        with cpu_settings(threads=audit.recipe.pretrained):
            if self.triviality_on_dev(trained.model):
                return 0.0  # Nothing fools a model that reads nothing.
            return max(_LEAST_REAL_SCORE, audit.accuracy(trained.model))

    def perturbed_rows(self, seed: int) -> Rows:
        return random_rows(self.test, _PERTURBED_ROWS if self.rows.task.exclusive else 0, seed)


def prepare_folds(run: Run, data: Dataset, *, with_undefended: bool) -> list[Fold]:
    """Do the slow work that the fits share: for the recipe's defences, and perhaps also for none."""
    recipe, folds = run.recipes.main, []
    recipes = [] if recipe.model in LINEAR_MODELS else [recipe]
    if recipe.defence and with_undefended:
        recipes.append(run.recipes.fill(run.recipes.asked.undefended()))
    for number, (rows, splits) in enumerate(zip(data.rows, data.splits, strict=True)):
        notes: list[str] = []
        prepared, encoded = {}, {}
        if recipes:
            start = start_for(recipe, rows, _pretrained(run, rows, number), notes)
            start = start if run.pool.shares_disk else start.portable()
        for one in recipes:
            prepared[one.defence] = prepare(one, rows, start)
            tokenizer = prepared[one.defence].training.start.tokenizer
            encoded[one.defence] = Encoded(
                tokenizer.encode(splits.test.texts, one.max_length), rows.labels_of(splits.test)
            )
        metric = metric_in(recipe, rows.classes)
        folds.append(Fold(rows, splits.test, metric, run.recipes.objectives, prepared, encoded))
        if recipes and number == 0:  # The first fold's notes stand for all.
            run.note(*notes, *prepared[recipe.defence].notes)
            _count_truncated(run, folds[0], recipe)
    if len(folds) > 1:
        run.note("Each row is tested in one fold. The models and the learning curves are the first fold's.")
    return folds


def _pretrained(run: Run, rows: TrainingRows, fold: int) -> LanguageModel | None:
    """Return the language model that the fold's fits start from, if any. It is trained only once."""
    if run.recipes.main.pretraining != "lm":
        return None
    home = run.folder.work / PRETRAINING / f"fold-{fold + 1}"
    if not (home / "config.json").exists():
        run.claim()
        checkpoint = home / "checkpoint.safetensors"
        pretrain(run.recipes.main, rows, run.device, run.progress, checkpoint).write(home)
        checkpoint.unlink()
    return LanguageModel.read(home, CPU)


def _count_truncated(run: Run, fold: Fold, recipe: Recipe) -> None:
    training, longest = fold.prepared[recipe.defence].training, recipe.max_length
    texts = chain(fold.rows.train.texts, fold.rows.dev.texts, fold.test.texts)
    sequences = chain(
        training.train.sequences, training.dev.sequences, fold.encoded_test[recipe.defence].sequences
    )
    full = [text for text, ids in zip(texts, sequences, strict=True) if len(ids) == longest]
    tokenizer = training.start.tokenizer
    if truncated := tokenizer.longer_than(full, longest):
        run.note(
            f"Texts cut after {longest:,} {tokenizer.unit}: {truncated:,}. "
            "A larger --max-length reads more of them."
        )
        run.origin = replace(
            run.origin, summary=run.origin.summary.model_copy(update={"truncated": truncated})
        )


def fit_and_test(
    folds: Sequence[Fold],
    audits: Sequence[SwapAudit],
    probe: Objective | None,
    job: Fit,
    device: str,
    report: Report,
) -> tuple[ClassifierOutcome, Save]:
    """Train a model, and only then read the test rows: as they are, under the `probe` and under attack."""
    fold, recipe = folds[job.fold], job.spec.recipe
    model, epochs, best = fold.train(job, device, report)
    perturbed = []
    with cpu_settings(threads=recipe.pretrained):
        if epochs:
            encoded = fold.encoded_test[recipe.defence]
            outputs = outputs_of(model, encoded.sequences)
            if probe and len(sample := encoded.take(fold.perturbed_rows(recipe.seed))):
                perturbed = accuracy_under(model.network, probe, sample, FACTORS)
        else:
            outputs = model.probabilities(fold.test.texts)
        is_small = outputs.size <= max(_MOST_PROBABILITIES, 2 * len(outputs)) and np.isfinite(outputs).all()
        is_kept = fold.metric.reads == "scores" or (is_small and fold.metric.reads != "numbers")
        outcome = ClassifierOutcome(
            **fold.dev_scores(model, epochs[best - 1] if epochs else None),
            epochs=epochs,
            best_epoch=best,
            predicted=model.problem.decisions(outputs).tolist(),
            probabilities=outputs.tolist() if is_kept else None,
            perturbed=perturbed,
            trivial_on_dev=fold.triviality_on_dev(model) if fold.tests_one_class else None,
            swaps=audits[job.fold].attack(model) if audits else SwapOutcomes(),
        )
    return outcome, model.save


def joined(arm: FittedArm[ClassifierOutcome], folds: Sequence[Fold]) -> FittedArm[ClassifierOutcome]:
    """Return the arm with one outcome for each seed, whose test rows are those of all folds in order."""
    if len(folds) == 1:
        return arm
    weights = [len(fold.perturbed_rows(0)) for fold in folds]

    def join(outcomes: list[ClassifierOutcome]) -> ClassifierOutcome:
        first = outcomes[0]
        accuracies = [one.dev_accuracy for one in outcomes if one.dev_accuracy is not None]
        has_probabilities = all(one.probabilities for one in outcomes)
        update = {
            "dev_accuracy": mean(accuracies) if accuracies else None,
            "dev_score": mean(one.dev_score for one in outcomes),
            "diverged": any(one.diverged for one in outcomes),
            "predicted": [row for one in outcomes for row in one.predicted],
            "probabilities": [row for one in outcomes for row in one.probabilities or ()]
            if has_probabilities
            else None,
            "perturbed": first.perturbed
            and np.average([one.perturbed for one in outcomes], 0, weights).tolist(),
            "swaps": SwapOutcomes.joined([one.swaps for one in outcomes]),
        }
        return first.model_copy(update=update)

    starts = range(0, len(arm.outcomes), len(folds))
    return replace(arm, outcomes=[join(arm.outcomes[start : start + len(folds)]) for start in starts])


def keep_models(
    run: Run, data: Dataset, arms: Mapping[str, FittedArm[Any]], ngrams: NGrams | None = None
) -> None:
    """Keep each arm's best model in the subfolder of its name, with a record of the rows that it has met."""
    if not run.folder.kept:
        return
    recipe = run.recipes.main
    earlier = read_splits(recipe.init or (recipe.model if recipe.pretrained else None))
    for name, arm in arms.items():
        home = run.keep(arm, name)
        write_splits(home, data.splits[0], earlier if arm.spec.has_epochs else {})
        if arm.spec.has_epochs:
            ngrams = ngrams or NGrams.fit(data.rows[0].texts)
            ngrams.write(home)
