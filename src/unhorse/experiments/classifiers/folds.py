"""What a worker needs to train and test classifiers. A run without a cross-validation has one fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import mean
from typing import Any

import numpy as np
from pydantic import Field

from unhorse.adversary.objectives import Objective
from unhorse.data.examples import Examples
from unhorse.experiments.classifiers.data import Dataset
from unhorse.experiments.classifiers.robustness import SwapAudit, SwapOutcomes, random_rows, swap_audits
from unhorse.experiments.classifiers.scoring import Tested, TestSet
from unhorse.experiments.fits import ArmSpec, Fit, FittedArm, Outcome, Save
from unhorse.experiments.language import pretrain
from unhorse.experiments.recipes import Objectives
from unhorse.experiments.run import PRETRAINING, Run
from unhorse.explanations.gradients import accuracy_under
from unhorse.models.language.ngrams import NGrams
from unhorse.models.language.recurrent import LanguageModel
from unhorse.models.neural import describe
from unhorse.models.training_rows import read_splits, start_row_notes, write_splits
from unhorse.notes import Note
from unhorse.registry import LINEAR_MODELS
from unhorse.results import Epoch
from unhorse.runtime.devices import choose_device
from unhorse.runtime.machine import CPU, cpu_settings
from unhorse.runtime.pools import Report
from unhorse.settings.training import Recipe
from unhorse.shields import bare_folder
from unhorse.text.batches import Encoded, Rows
from unhorse.training.fit import Prepared, Trained, TrainingRows, fit, outputs_of, prepare, start_for
from unhorse.training.loop import GiveUp

FACTORS = (0, 0.5, 1, 2, 3, 5)  # Accuracy is measured at these multiples of a perturbation's radius.
_PERTURBED_ROWS = 500
_LEAST_REAL_SCORE = 1e-9  # A real model that is always fooled must still beat a trivial one, which scores 0.


class ClassifierOutcome(Tested, Outcome):
    epochs: list[Epoch]
    perturbed: list[float] = Field(default=[])
    """The accuracy at each of `FACTORS`."""
    swaps: SwapOutcomes = SwapOutcomes()


@dataclass(frozen=True)
class Fold:
    rows: TrainingRows
    test: Examples
    objectives: Objectives
    audit: SwapAudit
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

    def perturbed_rows(self, seed: int) -> Rows:
        return random_rows(self.test, _PERTURBED_ROWS if self.rows.task.exclusive else 0, seed)


def prepare_folds(run: Run, data: Dataset, *, with_undefended: bool, audit_rows: int = 0) -> list[Fold]:
    """Do the slow work that the fits share: for the recipe's defences, and perhaps also for none."""
    main, classes = run.recipes.main, data.rows[0].classes
    recipes = [main]
    if main.defence and with_undefended:
        recipes.append(run.recipes.fill(run.recipes.asked.undefended()))
    tests = [splits.test for splits in data.splits]
    start = main.init or (main.model if main.pretrained else None)
    run.note(*start_row_notes(start, (text for test in tests for text in test.texts)))
    audits = swap_audits(main, classes, tests, audit_rows)
    folds = []
    for number, (rows, test, audit) in enumerate(zip(data.rows, tests, audits, strict=True)):
        prepared = {} if main.model in LINEAR_MODELS else _prepared(run, rows, recipes, number)
        labels = rows.labels_of(test)
        encoded = {defence: one.encoded(test.texts, labels) for defence, one in prepared.items()}
        folds.append(Fold(rows, test, run.recipes.objectives, audit, prepared, encoded))
    if folds[0].prepared:
        _count_truncated(run, folds[0], main)
    if len(folds) > 1:
        run.note(
            Note(
                "folds",
                "Each row is tested in one fold. The models and the learning curves are the first fold's.",
            )
        )
    return folds


def _prepared(run: Run, rows: TrainingRows, recipes: list[Recipe], fold: int) -> dict[str | None, Prepared]:
    notes: list[Note] = []
    start = start_for(recipes[0], rows, _pretrained(run, rows, fold), notes)
    if not run.pool.shares_disk:
        start = start.portable()
    prepared = {recipe.defence: prepare(recipe, rows, start) for recipe in recipes}
    if fold == 0:  # The first fold's notes stand for all.
        run.note(*notes, *prepared[recipes[0].defence].notes)
    return prepared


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
    parts = training.train, training.dev, fold.encoded_test[recipe.defence]
    sequences = [ids for part in parts for ids in part.sequences]
    texts = fold.rows.train.texts + fold.rows.dev.texts + fold.test.texts
    full = [text for text, ids in zip(texts, sequences, strict=True) if len(ids) == longest]
    tokenizer = training.start.tokenizer
    if truncated := tokenizer.longer_than(full, longest):
        run.note(
            Note(
                "truncated",
                f"Texts cut after {longest:,} tokens: {truncated:,}. "
                "A larger --max-length reads more of them.",
            )
        )
        summary = run.origin.summary.model_copy(update={"truncated": truncated})
        run.origin = replace(run.origin, summary=summary)


def score_under_attack(tests: TestSet, audit: SwapAudit, trained: Trained) -> float:
    """Return the dev score of a trial in a study by robustness."""
    with cpu_settings(threads=audit.recipe.pretrained):
        if tests.triviality_on_dev(trained.model):
            return 0.0  # Nothing fools a model that reads nothing.
        return max(_LEAST_REAL_SCORE, audit.accuracy(trained.model))


def _fit_and_test(
    tests: TestSet, folds: Sequence[Fold], probe: Objective | None, job: Fit, device: str, report: Report
) -> tuple[ClassifierOutcome, Save]:
    """Train a model, and only then read the test rows: as they are, under the `probe` and under attack."""
    fold, recipe = folds[job.fold], job.spec.recipe
    model, epochs, best = fold.train(job, device, report)
    perturbed = []
    with cpu_settings(threads=recipe.pretrained):
        if epochs:
            encoded = fold.encoded_test[recipe.defence]
            tested = tests.record(model, outputs_of(model, encoded.sequences), job.fold, epochs[best - 1])
            if probe and len(sample := encoded.take(fold.perturbed_rows(recipe.seed))):
                perturbed = accuracy_under(model.network, probe, sample, FACTORS)
        else:
            tested = tests.record(model, model.probabilities(fold.test.texts), job.fold)
        swaps = fold.audit.attack(model)
    outcome = ClassifierOutcome(
        **dict(tested), epochs=epochs, best_epoch=best, perturbed=perturbed, swaps=swaps
    )
    return outcome, model.save


def fit_classifiers(
    run: Run,
    tests: TestSet,
    folds: Sequence[Fold],
    arms: Mapping[str, ArmSpec],
    probe: Objective | None = None,
) -> dict[str, FittedArm[ClassifierOutcome]]:
    """Fit and test the arms. Each gets one outcome for each seed, whose test rows are those of all folds."""
    fitted = run.fit(partial(_fit_and_test, tests, folds, probe), ClassifierOutcome, arms, len(folds))
    if len(folds) == 1:
        return fitted
    weights = [len(fold.perturbed_rows(0)) for fold in folds]
    for name, arm in fitted.items():
        by_seed = [arm.outcomes[at : at + len(folds)] for at in range(0, len(arm.outcomes), len(folds))]
        fitted[name] = replace(arm, outcomes=[_joined(outcomes, weights) for outcomes in by_seed])
    return fitted


def _joined(folds: list[ClassifierOutcome], perturbed_rows: list[int]) -> ClassifierOutcome:
    update: dict[str, Any] = {
        "dev_score": mean(fold.dev_score for fold in folds),
        "diverged": any(fold.diverged for fold in folds),
        "predicted": [row for fold in folds for row in fold.predicted],
        "probabilities": None,
        "swaps": SwapOutcomes.joined([fold.swaps for fold in folds]),
    }
    if all(fold.probabilities for fold in folds):
        update["probabilities"] = [row for fold in folds for row in fold.probabilities or ()]
    if folds[0].dev_accuracy is not None:
        update["dev_accuracy"] = mean(fold.dev_accuracy or 0 for fold in folds)
    if folds[0].perturbed:
        update["perturbed"] = np.average([fold.perturbed for fold in folds], 0, perturbed_rows).tolist()
    return folds[0].model_copy(update=update)


def keep_models(
    run: Run, data: Dataset, arms: Mapping[str, FittedArm[Any]], ngrams: NGrams | None = None
) -> None:
    """Keep each arm's best model in the subfolder of its name, with a record of the rows that it has met."""
    if not run.folder.kept:
        return
    recipe = run.recipes.main
    earlier = read_splits(recipe.init or (recipe.model if recipe.pretrained else None))
    run.keep(arms)
    for name, arm in arms.items():
        home = run.folder.path / name
        write_splits(home, data.splits[0], earlier if arm.spec.has_epochs else {})
        if arm.spec.has_epochs:
            ngrams = ngrams or NGrams.fit(data.rows[0].texts)
            ngrams.write(bare_folder(home))
