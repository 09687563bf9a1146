"""`train`, `compare` and `study`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from unhorse.adversary.objectives import FGM
from unhorse.errors import UnhorseError, option
from unhorse.experiments.classifiers.data import Dataset
from unhorse.experiments.classifiers.figures import (
    arm_figures,
    cautions,
    explained_examples,
    saved_predictions,
)
from unhorse.experiments.classifiers.folds import (
    ClassifierOutcome,
    Fold,
    fit_classifiers,
    keep_models,
    prepare_folds,
    score_under_attack,
)
from unhorse.experiments.classifiers.recipes import linear_arm, read_classifier
from unhorse.experiments.classifiers.robustness import (
    NOTHING_TO_SWAP,
    SwapOutcomes,
    random_rows,
    robustness_of,
    scores_under_attack,
    swap_audits,
)
from unhorse.experiments.classifiers.scoring import TestSet
from unhorse.experiments.fits import ArmSpec, FittedArm
from unhorse.experiments.paired import paired_arms, paired_conclusion
from unhorse.experiments.recipes import Recipes
from unhorse.experiments.reports.comparison import summarise_baseline
from unhorse.experiments.results.classifiers import Comparison, Robustness, Training
from unhorse.experiments.results.study import Searched, Study
from unhorse.experiments.run import Run, open_run
from unhorse.experiments.tuning.arms import Tuning
from unhorse.experiments.tuning.study import findings_of, is_answered, luck_against, tune, winning_arms
from unhorse.models.language.ngrams import NGrams
from unhorse.models.loading import load
from unhorse.models.neural import NeuralClassifier, describe, objective_of
from unhorse.notes import Note
from unhorse.registry import LINEAR_MODELS
from unhorse.settings.commands import CompareOptions, StudyOptions, TrainOptions
from unhorse.stats.metrics import UNDER_ATTACK
from unhorse.stats.trivial import majority_score
from unhorse.stats.verdict import contrast

Arms = Mapping[str, FittedArm[ClassifierOutcome]]
Several = CompareOptions | StudyOptions
"""The options of a command with several arms."""


def train(options: TrainOptions) -> Training:
    data, recipes = read_classifier(options)
    recipe, tests = recipes.main, data.tests(recipes.main)
    if not tests.metric.is_share:  # A share's interval can span all that is possible.
        tests.check_has_draws()
    spec = linear_arm(recipe, recipe.model) if recipe.model in LINEAR_MODELS else recipes.arm(recipe)
    protocol = {"group_column": options.group_column}
    with open_run("train", options, options.out, data.origin, recipes, protocol) as run:
        if stored := run.folder.finished(Training):
            return run.reprint(stored, [""])
        run.start(fits=1)
        folds = prepare_folds(run, data, with_undefended=False)
        arm = fit_classifiers(run, tests, folds, {"model": spec})["model"]
        keep_models(run, data, {"": arm})
        return run.finish(_training(run, tests, arm))


def compare(options: CompareOptions) -> Comparison:
    data, recipes, tests, audit_rows = _read(options)
    specs = paired_arms(recipes, options.seeds) | _linear(recipes, tests)
    protocol = _protocol(options, audit_rows) | {"seeds": options.seeds}
    with open_run("compare", options, options.out, data.origin, recipes, protocol) as run:
        if stored := run.folder.finished(Comparison):
            return run.reprint(stored, stored.arms)
        run.start(fits=len(data.splits) * sum(len(spec.seeds) for spec in specs.values()))
        folds = prepare_folds(run, data, with_undefended=True, audit_rows=audit_rows)
        probe = objective_of(describe(specs["adversarial"].objective))
        arms = fit_classifiers(run, tests, folds, specs, probe)
        ngrams = NGrams.fit(data.rows[0].texts)
        keep_models(run, data, arms, ngrams)
        return run.finish(_comparison(run, tests, folds, arms, ngrams), saved_predictions(run, tests, arms))


def study(options: StudyOptions) -> Study:
    data, recipes, tests, audit_rows = _read(options, one_dev=True)
    tuning, name, dev = Tuning(recipes, options), data.origin.summary.name, data.splits[0].dev
    if options.select == "robust":
        if audit_rows < 2:
            raise UnhorseError("`--select robust` needs rows to attack. Raise `--audit-rows`.")
        attacked = dev.take(random_rows(dev, audit_rows, recipes.main.seed))
        plan = tuning.plan(name, UNDER_ATTACK, 0.0, tests.task.constant_accuracy(tests.labels_of(attacked)))
    else:
        plan = tuning.plan(name, tests.metric, tests.metric.unsigned(tests.blind_score(dev)))
    settings, of_plan = tuning.identity(plan)
    protocol = {"select": options.select} | _protocol(options, audit_rows) | settings
    with open_run("study", options, options.out, data.origin, recipes, protocol, of_plan) as run:
        if (stored := run.folder.finished(Study)) and is_answered(stored, plan, run):
            return run.reprint(stored, stored.arms)
        run.start(fits=math.inf)
        folds = prepare_folds(run, data, with_undefended=True, audit_rows=audit_rows)
        score = None
        if options.select == "robust":
            (on_dev,) = swap_audits(recipes.main, tests.classes, [dev], audit_rows)
            score = partial(score_under_attack, tests, on_dev)
        searched = tune(run, tuning, plan, folds[0].train, score)
        specs = winning_arms(tuning, searched) | _linear(recipes, tests)
        arms = fit_classifiers(run, tests, folds, specs, probe=FGM())
        result = _study(run, tests, folds, arms, tuning, searched)
        keep_models(run, data, arms)
        of_study = {"metric": plan.metric, "search": luck_against("vanilla", searched)}
        return run.finish(result, saved_predictions(run, tests, arms).model_copy(update=of_study))


def _read(options: Several, *, one_dev: bool = False) -> tuple[Dataset, Recipes, TestSet, int]:
    """Read the data for several arms. Also return the number of rows on which each fit is attacked."""
    if options.model in LINEAR_MODELS:
        raise UnhorseError(
            f"{option('model', options.model)} has no embeddings to perturb, and is an arm of every "
            "comparison and study anyway. Give a network such as lstm or cnn, or train it alone with "
            "`unhorse train`."
        )
    data, recipes = read_classifier(options, one_dev=one_dev)
    tests = data.tests(recipes.main)
    tests.check_has_draws()
    usual_rows = 50 if recipes.large else 200
    return data, recipes, tests, usual_rows if options.audit_rows is None else options.audit_rows


def _protocol(options: Several, audit_rows: int) -> dict[str, object]:
    """Return the settings of the test that a resumed run must share."""
    return {"audit_rows": audit_rows, "group_column": options.group_column, "folds": options.folds}


def _linear(recipes: Recipes, tests: TestSet) -> dict[str, ArmSpec]:
    return {tests.task.linear_model: linear_arm(recipes.main, tests.task.linear_model)}


def _training(run: Run, tests: TestSet, arm: FittedArm[ClassifierOutcome]) -> Training:
    figures = arm_figures(tests, arm)
    run.notes += cautions(tests, "The model", arm)
    return run.result(
        Training,
        epochs=arm.best.epochs,
        best_epoch=arm.best.best_epoch,
        dev_score=figures.dev_score,
        dev_accuracy=figures.dev_accuracy,
        dev_macro_f1=figures.dev_score if figures.macro_f1_interval else None,
        test_score=figures.test_score,
        test_scores=figures.test_scores,
        test_accuracy=figures.accuracy,
        test_interval=tests.accuracy(arm.outcomes),
        test_macro_f1=figures.macro_f1,
        test_macro_f1_interval=figures.macro_f1_interval,
    )


def _comparison(run: Run, tests: TestSet, folds: Sequence[Fold], arms: Arms, ngrams: NGrams) -> Comparison:
    recipe, linear = run.recipes.main, tests.task.linear_model
    contrasts = tests.contrasts({name: arm.outcomes for name, arm in arms.items()})
    conclusion = paired_conclusion(contrasts, tests.metric, arms)
    model = replace(cast(NeuralClassifier, load(arms["adversarial"].model, device="cpu")), ngrams=ngrams)
    figures = {name: arm_figures(tests, arm, model.perturbation.radius) for name, arm in arms.items()}

    lead = contrasts(base="adversarial")[linear]
    on_linear = [] if lead.withheld else summarise_baseline(tests.metric, figures, linear, lead.difference)
    under_disguise = None
    if conclusion.best_arm == linear:
        under_disguise = folds[0].audit.under_disguise(load(arms[linear].model, device="cpu"))

    for name in sorted(arms):
        run.notes += cautions(tests, f"The {name} arm", arms[name])
    if (unlabelled := len(folds[0].rows.unlabelled)) and run.recipes.objectives.uses_logits(recipe.objective):
        shared = "" if recipe.pretrained else " All networks are pretrained on them."
        sentence = f"Only the adversarial arm also trains on the {unlabelled:,} unlabelled texts.{shared}"
        run.notes.append(Note("unlabelled_in_one_arm", sentence))
    perturbed = [fold.test.labels[row] for fold in folds for row in fold.perturbed_rows(recipe.seed)]
    return run.result(
        Comparison,
        conclusion,
        summary=conclusion.summary + on_linear,
        arms=figures,
        linear_difference=lead.difference,
        linear_under_disguise=under_disguise,
        robustness=_robustness(run, tests, folds, arms),
        perturbation=model.perturbation,
        perturbed_rows=len(perturbed),
        perturbed_majority_accuracy=majority_score(perturbed) if perturbed else None,
        fooling=folds[0].audit.fooling(arms["vanilla"].best.swaps, model),
        examples=explained_examples(model, arms["adversarial"].best, folds[0]),
    )


def _study(
    run: Run, tests: TestSet, folds: Sequence[Fold], arms: Arms, tuning: Tuning, searched: Searched
) -> Study:
    for name, arm in arms.items():
        run.notes += cautions(tests, f"The {name} winner", arm)
    robustness = _robustness(run, tests, folds, arms)
    outcomes = {name: arm.outcomes for name, arm in arms.items()}
    contrasts, withheld = tests.contrasts(outcomes), None
    if searched.plan.metric == UNDER_ATTACK.name:
        held, groups = scores_under_attack([fold.audit for fold in folds], _swaps(arms))
        contrasts = partial(
            contrast, held, UNDER_ATTACK, groups, trivial=lambda name: tests.triviality(outcomes[name])
        )
        withheld = None if robustness else NOTHING_TO_SWAP
    findings = findings_of(run, tuning, searched, arms, contrasts, "train", withheld)
    figures = {name: arm_figures(tests, arm, FGM().radius) for name, arm in arms.items()}
    return run.result(Study, findings, arguments=tuning.arguments, arms=figures, robustness=robustness)


def _swaps(arms: Arms) -> dict[str, list[SwapOutcomes]]:
    return {name: [fit.swaps for fit in arm.outcomes] for name, arm in arms.items()}


def _robustness(run: Run, tests: TestSet, folds: Sequence[Fold], arms: Arms) -> Robustness | None:
    """Return the verdict under attack. Note it if there is none although rows were attacked."""
    trivial = {name: found for name, arm in arms.items() if (found := tests.triviality(arm.outcomes))}
    robustness = robustness_of([fold.audit for fold in folds], _swaps(arms), trivial, folds[0].rows)
    if robustness is None and any(fold.audit.rows for fold in folds):
        run.notes.append(Note("nothing_to_swap", f"There is no verdict on robustness: {NOTHING_TO_SWAP}."))
    return robustness
