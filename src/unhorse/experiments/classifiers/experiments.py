"""`train`, `compare` and `study`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from unhorse.adversary.objectives import FGM, Objective
from unhorse.errors import UnhorseError, option
from unhorse.experiments.classifiers.figures import Marking, explained_examples
from unhorse.experiments.classifiers.folds import (
    ClassifierOutcome,
    Fold,
    fit_and_test,
    joined,
    keep_models,
    prepare_folds,
)
from unhorse.experiments.classifiers.recipes import linear_arm, read_classifier
from unhorse.experiments.classifiers.robustness import (
    NOTHING_TO_SWAP,
    SwapAudit,
    random_rows,
    robustness_of,
    scores_under_attack,
    swap_audits,
)
from unhorse.experiments.fits import ArmSpec, FittedArm
from unhorse.experiments.paired import paired_arms, paired_conclusion
from unhorse.experiments.recipes import Recipes
from unhorse.experiments.reports.summary import summarise_baseline
from unhorse.experiments.results.classifiers import Comparison, Robustness, Training
from unhorse.experiments.results.study import Study
from unhorse.experiments.run import Run, open_run
from unhorse.experiments.tuning.arms import Tuning
from unhorse.experiments.tuning.study import findings_of, is_answered, luck_against, tune, winning_arms
from unhorse.models.language.ngrams import NGrams
from unhorse.models.loading import load
from unhorse.models.neural import NeuralClassifier, describe, objective_of
from unhorse.registry import LINEAR_MODELS
from unhorse.settings.commands import CompareOptions, StudyOptions, TrainOptions
from unhorse.stats.metrics import UNDER_ATTACK
from unhorse.stats.predictions.stored import save_predictions
from unhorse.stats.trivial import majority_score
from unhorse.stats.verdict import contrast

Arms = Mapping[str, FittedArm[ClassifierOutcome]]


def train(options: TrainOptions) -> Training:
    data, recipes = read_classifier(options)
    recipe = recipes.main
    spec = linear_arm(recipe, recipe.model) if recipe.model in LINEAR_MODELS else recipes.arm(recipe)
    protocol = {"group_column": options.group_column}
    with open_run("train", options, options.out, data.origin, recipes, protocol) as run:
        if stored := run.folder.finished(Training):
            return run.reprint(stored, [""])
        run.start(fits=1)
        folds = prepare_folds(run, data, with_undefended=False)
        arm = run.fit(partial(fit_and_test, folds, [], None), ClassifierOutcome, {"model": spec})["model"]
        keep_models(run, data, {"": arm})
        marking = Marking(data, recipe)
        figures = marking.arm(arm.outcomes)
        result = run.result(
            Training,
            notes=marking.cautions("The model", arm),
            epochs=arm.best.epochs,
            best_epoch=arm.best.best_epoch,
            dev_score=figures.dev_score,
            dev_accuracy=figures.dev_accuracy,
            dev_macro_f1=figures.dev_score if figures.macro_f1_interval else None,
            test_score=figures.test_score,
            test_scores=figures.test_scores,
            test_accuracy=figures.accuracy,
            test_interval=marking.accuracy(arm.outcomes),
            test_macro_f1=figures.macro_f1,
            test_macro_f1_interval=figures.macro_f1_interval,
        )
        return run.finish(result)


def compare(options: CompareOptions) -> Comparison:
    marking, recipes, audit_rows = _read(options)
    data, recipe, linear = marking.data, recipes.main, marking.rows.task.baseline
    specs = paired_arms(recipes, options.seeds) | {linear: linear_arm(recipe, linear)}
    protocol = _protocol(options, audit_rows) | {"seeds": options.seeds}
    with open_run("compare", options, options.out, data.origin, recipes, protocol) as run:
        if stored := run.folder.finished(Comparison):
            return run.reprint(stored, stored.arms)
        run.start(fits=len(data.splits) * sum(len(spec.seeds) for spec in specs.values()))
        folds = prepare_folds(run, data, with_undefended=True)
        audits = swap_audits(recipe, marking.rows.classes, [fold.test for fold in folds], audit_rows)
        perturbation = describe(specs["adversarial"].objective)
        arms = _fit(run, folds, audits, objective_of(perturbation), specs)

        outcomes = {name: arm.outcomes for name, arm in arms.items()}
        contrasts = marking.contrasts(outcomes)
        conclusion = paired_conclusion(contrasts, marking.metric, arms)
        figures = {name: marking.arm(arm.outcomes, perturbation.radius) for name, arm in arms.items()}
        lead, summary = contrasts(base="adversarial")[linear], conclusion.summary
        if not lead.withheld:
            summary = summary + summarise_baseline(marking.metric, figures, linear, lead.difference)
        notes = [note for name in sorted(arms) for note in marking.cautions(f"The {name} arm", arms[name])]
        if marking.rows.unlabelled and recipes.objectives.uses_logits(recipe.objective):
            count, shared = (
                len(marking.rows.unlabelled),
                "" if recipes.large else " All networks are pretrained on them.",
            )
            notes.append(f"Only the adversarial arm also trains on the {count:,} unlabelled texts.{shared}")
        robustness = _robustness(marking, audits, arms, notes)

        ngrams = NGrams.fit(marking.rows.texts)
        model = replace(cast(NeuralClassifier, load(arms["adversarial"].model, device="cpu")), ngrams=ngrams)
        perturbed = [fold.test.labels[row] for fold in folds for row in fold.perturbed_rows(recipe.seed)]
        under_disguise = None
        if conclusion.best_arm == linear:
            under_disguise = audits[0].under_disguise(load(arms[linear].model, device="cpu"))
        result = run.result(
            Comparison,
            conclusion,
            notes=notes,
            summary=summary,
            arms=figures,
            linear_difference=lead.difference,
            linear_under_disguise=under_disguise,
            robustness=robustness,
            perturbation=perturbation,
            perturbed_rows=len(perturbed),
            perturbed_majority_accuracy=majority_score(perturbed) if perturbed else None,
            fooling=audits[0].fooling(arms["vanilla"].best.swaps, model),
            examples=explained_examples(model, arms["adversarial"].best, folds[0]),
        )
        keep_models(run, data, arms, ngrams)
        if run.folder.kept:
            save_predictions(marking.predictions(outcomes), run.folder.path)
        return run.finish(result)


def study(options: StudyOptions) -> Study:
    marking, recipes, audit_rows = _read(options, one_dev=True)
    data, rows, recipe = marking.data, marking.rows, recipes.main
    tuning, is_robust = Tuning(recipes, options), options.select == "robust"
    if is_robust and audit_rows < 2:
        raise UnhorseError("`--select robust` needs rows to attack. Raise `--audit-rows`.")
    name = data.origin.summary.name
    if is_robust:
        attacked = rows.labels_of(rows.dev.take(random_rows(rows.dev, audit_rows, recipe.seed)))
        plan = tuning.plan(name, UNDER_ATTACK, 0.0, rows.task.constant_accuracy(attacked))
    else:
        plan = tuning.plan(name, marking.metric, marking.blind_dev_score)
    settings, of_plan = tuning.identity(plan)
    protocol = {"select": options.select} | _protocol(options, audit_rows) | settings
    with open_run("study", options, options.out, data.origin, recipes, protocol, of_plan) as run:
        if (stored := run.folder.finished(Study)) and is_answered(stored, plan, run):
            return run.reprint(stored, stored.arms)
        run.start(fits=math.inf)
        folds = prepare_folds(run, data, with_undefended=True)
        audits = swap_audits(recipe, rows.classes, [fold.test for fold in folds], audit_rows)
        score = None
        if is_robust:
            (on_dev,) = swap_audits(recipe, rows.classes, [rows.dev], audit_rows)
            score = partial(folds[0].score_under_attack, on_dev)
        searched = tune(run, tuning, plan, folds[0].train, score)
        linear = {rows.task.baseline: linear_arm(recipe, rows.task.baseline)}
        arms = _fit(run, folds, audits, FGM(), winning_arms(tuning, searched) | linear)

        outcomes = {name: arm.outcomes for name, arm in arms.items()}
        notes = [note for name, arm in arms.items() for note in marking.cautions(f"The {name} winner", arm)]
        robustness = _robustness(marking, audits, arms, notes)
        contrasts, withheld = marking.contrasts(outcomes), None
        if is_robust:
            held, groups = scores_under_attack(
                audits, {name: [one.swaps for one in fits] for name, fits in outcomes.items()}
            )
            contrasts = partial(
                contrast, held, UNDER_ATTACK, groups, trivial=lambda name: marking.triviality(outcomes[name])
            )
            withheld = None if robustness else NOTHING_TO_SWAP
        findings, of_search = findings_of(run, tuning, searched, arms, contrasts, "train", withheld)
        result = run.result(
            Study,
            findings,
            arguments=tuning.arguments,
            notes=notes + of_search,
            arms={name: marking.arm(fits, FGM().radius) for name, fits in outcomes.items()},
            robustness=robustness,
        )
        keep_models(run, data, arms)
        if run.folder.kept:
            own = {"metric": plan.metric, "search": luck_against("vanilla", searched)}
            save_predictions(marking.predictions(outcomes).model_copy(update=own), run.folder.path)
        return run.finish(result)


def _read(options: CompareOptions | StudyOptions, *, one_dev: bool = False) -> tuple[Marking, Recipes, int]:
    """Read the data for several arms. Also return the number of rows on which each fit is attacked."""
    if options.model in LINEAR_MODELS:
        raise UnhorseError(
            f"{option('model', options.model)} has no embeddings to perturb, and is an arm of every "
            "comparison and study anyway. Give a network such as lstm or cnn, or train it alone with "
            "`unhorse train`."
        )
    data, recipes = read_classifier(options, one_dev=one_dev)
    marking = Marking(data, recipes.main)
    marking.check_has_draws()
    usual_rows = 50 if recipes.large else 200
    return marking, recipes, usual_rows if options.audit_rows is None else options.audit_rows


def _protocol(options: CompareOptions | StudyOptions, audit_rows: int) -> dict[str, object]:
    """Return the settings of the test that a resumed run must share."""
    return {"audit_rows": audit_rows, "group_column": options.group_column, "folds": options.folds}


def _fit(
    run: Run,
    folds: Sequence[Fold],
    audits: Sequence[SwapAudit],
    probe: Objective,
    specs: Mapping[str, ArmSpec],
) -> Arms:
    fitted = run.fit(partial(fit_and_test, folds, audits, probe), ClassifierOutcome, specs, len(folds))
    return {name: joined(arm, folds) for name, arm in fitted.items()}


def _robustness(
    marking: Marking, audits: Sequence[SwapAudit], arms: Arms, notes: list[str]
) -> Robustness | None:
    """Return the verdict under attack. If there is none although rows were attacked, add to `notes`."""
    trivial = {name: found for name, arm in arms.items() if (found := marking.triviality(arm.outcomes))}
    swaps = {name: [fit.swaps for fit in arm.outcomes] for name, arm in arms.items()}
    robustness = robustness_of(audits, swaps, trivial, marking.rows)
    if robustness is None and any(audit.rows for audit in audits):
        notes.append(f"There is no verdict on robustness: {NOTHING_TO_SWAP}.")
    return robustness
