"""`harden`: the hardened model, what it is measured against, and fits with threats held out."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from statistics import mean
from typing import Any

from unhorse.data.columns import TWO_CLASSES
from unhorse.errors import UnhorseError, option
from unhorse.experiments.classifiers.data import Dataset
from unhorse.experiments.classifiers.figures import cautions, saved_predictions
from unhorse.experiments.classifiers.folds import Fold, keep_models, prepare_folds
from unhorse.experiments.classifiers.recipes import classifier_recipes, linear_arm, settings_in
from unhorse.experiments.fits import ArmSpec, Fit, FittedArm, Outcome, Save
from unhorse.experiments.hardening.evasions import Evaluation, EvasionAudit, dev_threshold
from unhorse.experiments.hardening.rows import audits_among, read_pooled, read_untested
from unhorse.experiments.hardening.scorecard import BeforeAndAfter
from unhorse.experiments.language import pretrain
from unhorse.experiments.recipes import Recipes
from unhorse.experiments.reports.hardening import summarise_hardening
from unhorse.experiments.results.hardening import HARDENED, Hardening
from unhorse.experiments.run import Run, open_run
from unhorse.models.hugging_face.hub import open_config
from unhorse.models.kinds import kind_of
from unhorse.models.loading import load
from unhorse.models.neural import NeuralClassifier
from unhorse.models.training_rows import read_splits
from unhorse.notes import Note
from unhorse.registry import LINEAR_MODELS, REGRESSION, THREATS
from unhorse.report.progress import Progress
from unhorse.results import Epoch
from unhorse.runtime.devices import choose_device
from unhorse.runtime.machine import cpu_settings
from unhorse.runtime.pools import Report
from unhorse.settings.audit import ALL
from unhorse.settings.commands import HardenOptions
from unhorse.settings.experiment import HardenSettings
from unhorse.settings.training import Recipe, Settings
from unhorse.text.threats.catalogue import built_in
from unhorse.training.fit import Trained, fit, fit_linear_on, prepare, start_for

NBSVM = "nbsvm"
TFIDF = "tfidf"
EARLIER = "earlier"
UNDEFENDED = "undefended"
_HELD_OUT = "held-out-"
_MODEL = "model"  # The folder that keeps the hardened model, and its name among the stored predictions.
_USUAL_CHARACTERS = 200
_FEWEST_ROWS = 20


class HardenedOutcome(Evaluation, Outcome):
    epochs: list[Epoch]


def harden(options: HardenOptions) -> Hardening:
    data, recipes, audit = read_hardening(options)
    recipe = recipes.main
    specs = _rivals(recipes)
    if not (_continues(recipe) or _was_hardened(recipe) or audits_among(options.data)):
        specs |= _held_out_arms(recipes)  # Otherwise its start or its rows may hold any threat.
    protocol = {
        "audit_rows": audit.count,
        "max_queries": audit.max_queries,
        "false_alarms": audit.false_alarms,
        "group_column": options.group_column,
    }
    with open_run("harden", options, options.out, data.origin, recipes, protocol) as run:
        if stored := run.folder.finished(Hardening):
            # The page that an earlier release left may offer a model that learnt nothing.
            return run.reprint(stored, [_MODEL], redraw=not stored.is_worth_serving)
        run.start(fits=len(specs))
        (fold,) = prepare_folds(run, data, with_undefended=UNDEFENDED in specs)
        earlier = load(recipe.init, device="cpu") if EARLIER in specs else None
        run.progress.say(f"Training {len(specs)} models. Each is attacked on {len(audit.rows):,} test rows.")
        arms = run.fit(partial(_fit_and_attack, fold, audit, recipe, earlier), HardenedOutcome, specs)
        keep_models(run, data, {_MODEL: arms[HARDENED]})
        by_folder = {_MODEL if name == HARDENED else name: arm for name, arm in arms.items()}
        return run.finish(_hardening(run, audit, arms), saved_predictions(run, audit.tests, by_folder))


def _hardening(run: Run, audit: EvasionAudit, arms: Mapping[str, FittedArm[HardenedOutcome]]) -> Hardening:
    models = {name: arm.best for name, arm in arms.items() if not name.startswith(_HELD_OUT)}
    held_out = [arm.best for name, arm in arms.items() if name not in models]
    quick = max((TFIDF, NBSVM), key=lambda name: models[name].dev_score)
    before = next(name for name in (UNDEFENDED, EARLIER, quick) if name in models)
    change = BeforeAndAfter(audit, models, before, run.recipes.main.defend_against or (), held_out)
    own, (warnings, notes) = models[HARDENED], audit.threshold_notes()
    run.notes += [*cautions(audit.tests, "The hardened model", arms[HARDENED]), *own.notes, *notes]
    result = run.result(
        Hardening,
        arguments=run.options.given(Settings) | run.options.given(HardenSettings),
        summary=[],
        epochs=own.epochs,
        best_epoch=own.best_epoch,
        **change.findings(load(arms[HARDENED].model, device="cpu")),
    )
    return result.model_copy(update={"summary": summarise_hardening(result, warnings)})


def hardened_model(options: HardenOptions) -> NeuralClassifier:
    """Train the model that `harden` would, with no test rows, audit or files."""
    options = _with_evasions(options)
    asked = settings_in(options)
    data = read_untested(options, asked)
    recipes = classifier_recipes(options, asked, data)
    recipe, rows, device = recipes.main, data.rows[0], choose_device(options.device)
    lm = pretrain(recipe, rows, device, Progress(visible=False)) if recipe.pretraining == "lm" else None
    prepared = prepare(recipe, rows, start_for(recipe, rows, lm, []))
    objective = recipes.objectives.build(recipe)
    model: NeuralClassifier = fit(recipe, rows, prepared, objective=objective, device=device).model
    if recipe.target is None:
        return model
    outputs = model.probabilities(rows.dev.texts)
    threshold = dev_threshold(outputs, rows.dev, rows.classes, recipe.target, options.rate)
    return replace(model, threshold=threshold, target=recipe.target, false_alarms=options.rate)


def read_hardening(options: HardenOptions) -> tuple[Dataset, Recipes, EvasionAudit]:
    """Read the data, and plan the audit."""
    options = _with_evasions(options)
    asked = settings_in(options)
    data = read_pooled(options, asked)
    recipes = classifier_recipes(options, asked, data)
    tests = data.tests(recipes.main)
    if recipes.large:
        tests.check_has_draws()
    if asked.target is not None:
        tests.task.target_in(asked.target, tests.classes)
    if tests.metric.reads != "classes":
        raise UnhorseError(
            f"{option('metric', asked.metric)} is not for hardening, which takes accuracy or "
            "macro-f1. With `--target` it reports the recall at `--false-alarms` anyway."
        )
    if _continues(recipes.main) and not read_splits(asked.init) and options.test is None:
        data.origin.notes.append(
            Note(
                "unknown_start_rows",
                "The --init model may have trained on some of these test rows, which would flatter both "
                "models. Give rows that it never met as --test.",
            )
        )
    rows, queries = (40, 150) if recipes.large else (100, 500)
    # A query costs more the longer the texts are.
    affordable = max(_FEWEST_ROWS, round(rows * _USUAL_CHARACTERS / mean(map(len, tests.rows.texts))))
    count, queries = options.audit_rows or min(rows, affordable), options.max_queries or queries
    rate = None if asked.target is None else options.rate
    return data, recipes, EvasionAudit(tests, asked.target, rate, count, queries, asked.seed)


def _with_evasions(options: HardenOptions) -> HardenOptions:
    """Return the options with the defence that hardening implies, beside any that the user adds."""
    if options.target is None and options.false_alarms is not None:
        raise UnhorseError("`--false-alarms` needs `--target`, the class of the harmless texts.")
    if options.task == REGRESSION:
        raise UnhorseError(
            f"Hardening is for classes and labels, and not for `--task regression`. {TWO_CLASSES}"
        )
    if options.model in LINEAR_MODELS:
        raise UnhorseError(
            f"{option('model', options.model)} cannot be hardened, and is one of the baselines. Leave it out."
        )
    defence = f"{options.defence}+evasions" if options.defence else "evasions"
    return options.model_copy(update={"model": options.model, "defence": defence})


def _continues(recipe: Recipe) -> bool:
    """Say whether training starts from an earlier classifier, which is then the model to beat."""
    return recipe.init is not None and not kind_of(recipe.model).reads_words


def _rivals(recipes: Recipes) -> dict[str, ArmSpec]:
    """Return the arms that meet every threat."""
    recipe = recipes.main
    arms = {HARDENED: recipes.arm(recipe)}
    if recipes.large:
        arms[UNDEFENDED] = ArmSpec(recipes.fill(recipes.asked.undefended()), None, [recipe.seed])
    untrained = [NBSVM, TFIDF, EARLIER] if _continues(recipe) else [NBSVM, TFIDF]
    return arms | dict.fromkeys(untrained, linear_arm(recipe, NBSVM))


def _was_hardened(recipe: Recipe) -> bool:
    """Say whether the model to fine-tune has trained on evasions before."""
    ours = getattr(open_config(recipe.model), "unhorse", {}) if recipe.pretrained else {}
    return "evasions" in (ours.get("defence") or "")


def _held_out_arms(recipes: Recipes) -> dict[str, ArmSpec]:
    """Return an arm without each family of threats or, since fine-tuning is slow, one without all."""
    trained = recipes.main.defend_against or []
    families: dict[str, list[str]] = {}
    for name in THREATS:
        if name in trained:
            families.setdefault("" if recipes.large else built_in(name).family, []).append(name)
    arms = {}
    for number, family in enumerate(families.values(), 1):
        rest = [name for name in trained if name not in family]
        arms[f"{_HELD_OUT}{number}"] = recipes.arm(recipes.main.model_copy(update={"defend_against": rest}))
    return arms


def _fit_and_attack(
    fold: Fold, audit: EvasionAudit, main: Recipe, earlier: Any, job: Fit, device: str, report: Report
) -> tuple[HardenedOutcome, Save | None]:
    """Train one model, set its threshold, and attack it. A held-out fit meets only what it went without."""
    recipe = job.spec.recipe
    trained_on = recipe.defend_against if recipe.defence else main.defend_against
    held_out = [name for name in main.defend_against or () if name not in (trained_on or ())]
    with cpu_settings(threads=recipe.pretrained):
        if job.arm == EARLIER:
            trained = Trained(earlier, [], 0)
        elif job.arm == TFIDF:
            trained = Trained(fit_linear_on(recipe, fold.rows, tfidf=True), [], 0)
        else:
            trained = fold.train(job, device, report)
        model, threshold = audit.with_threshold(trained.model)
        evaluation = audit.evaluate(model, threshold, held_out or [ALL])
    outcome = HardenedOutcome(**dict(evaluation), epochs=trained.epochs, best_epoch=trained.best_epoch)
    if job.arm != HARDENED:
        return outcome, None
    model = replace(model, false_alarms=audit.false_alarms)
    if not audit.detector:
        model = replace(model, threshold=threshold, target=audit.target)
    return outcome, model.save
