"""`harden`: the hardened model, what it is measured against, and fits with threats held out."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from statistics import mean
from typing import Any

from unhorse.audit.scheduling.workers import Workers
from unhorse.data.columns import TWO_CLASSES
from unhorse.errors import UnhorseError, option
from unhorse.experiments.classifiers.data import Dataset
from unhorse.experiments.classifiers.figures import cautions, saved_predictions
from unhorse.experiments.classifiers.folds import Fold, keep_models, prepare_folds
from unhorse.experiments.classifiers.recipes import classifier_recipes, linear_arm, settings_in
from unhorse.experiments.classifiers.scoring import Tested
from unhorse.experiments.fits import ArmSpec, Fit, FittedArm, Outcome, Save
from unhorse.experiments.hardening.evasions import Evaluation, EvasionAudit
from unhorse.experiments.hardening.handing_out import Handing
from unhorse.experiments.hardening.hard_cases import HardCases
from unhorse.experiments.hardening.rows import audits_among, read_pooled, read_untested
from unhorse.experiments.hardening.scorecard import BeforeAndAfter
from unhorse.experiments.hardening.thresholds import held_out, threshold_notes
from unhorse.experiments.language import pretrain
from unhorse.experiments.recipes import Recipes
from unhorse.experiments.reports.hardening import summarise_hardening
from unhorse.experiments.results.hardening import BARE, HARDENED, Hardening
from unhorse.experiments.run import Run, open_run
from unhorse.models.hugging_face.hub import open_config
from unhorse.models.kinds import kind_of
from unhorse.models.opening import load
from unhorse.models.shielding import Shield
from unhorse.models.training_rows import read_splits
from unhorse.notes import Note
from unhorse.registry import LINEAR_MODELS, REGRESSION, THREATS
from unhorse.report.progress import Progress
from unhorse.results import Epoch
from unhorse.runtime.devices import choose_device
from unhorse.runtime.machine import cpu_settings
from unhorse.runtime.pools import Report
from unhorse.settings.commands import HardenOptions
from unhorse.settings.experiment import HardenSettings, PoolOptions
from unhorse.settings.training import Recipe, Settings
from unhorse.settings.types import as_list
from unhorse.text.threats.catalogue import built_in
from unhorse.training.fit import TrainingRows, fit, fit_linear_on, prepare, start_for

NBSVM = "nbsvm"
TFIDF = "tfidf"
EARLIER = "earlier"
UNDEFENDED = "undefended"
_USUAL = "hybrid"
_HELD_OUT = "held-out-"
_MODEL = "model"  # The folder that keeps the hardened model, and its name among the stored predictions.
_USUAL_CHARACTERS = 200
_FEWEST_ROWS = 20
_QUERIES_FOR_WORKERS = 10_000


class HardenedOutcome(Tested, Outcome):
    epochs: list[Epoch] = []  # noqa: RUF012 (Pydantic copies defaults.)
    evaluation: Evaluation | None = None
    """The model that is handed out has none yet. It is attacked as it was stored, by all workers."""
    threshold: float | None = None
    bare_threshold: float | None = None
    candidates: dict[str, float] = {}  # noqa: RUF012
    harmless_rows: int = 0
    cross_validated: bool = False


@dataclass(frozen=True)
class _Plan:
    fold: Fold
    plain: TrainingRows
    """The rows without the user's hard cases. The baselines train on these."""
    audit: EvasionAudit
    handing: Handing
    earlier: Any


def harden(options: HardenOptions) -> Hardening:
    data, recipes, audit, cases = read_hardening(options)
    recipe, plain = recipes.main, data.rows[0]
    specs = _rivals(recipes)
    may_know_threats = _continues(recipe) or _was_hardened(recipe) or audits_among(options.data)
    if _trains_on_copies(options) and not may_know_threats:
        specs |= _held_out_arms(recipes)
    protocol = {
        "audit_rows": audit.count,
        "max_queries": audit.max_queries,
        "false_alarms": audit.false_alarms,
        "group_column": options.group_column,
        "reader": options.reader,
        "candidates": _chooses(options),
    }
    with open_run("harden", options, options.out, data.origin, recipes, protocol) as run:
        if stored := run.folder.finished(Hardening):
            # The page that an earlier release left may offer a model that learnt nothing.
            return run.reprint(stored, [_MODEL], redraw=not stored.is_worth_serving)
        run.start(fits=len(specs))
        rows = replace(plain, train=cases.added_to(plain.train, recipe.seed))
        (fold,) = prepare_folds(run, replace(data, rows=[rows]), with_undefended=UNDEFENDED in specs)
        earlier = load(recipe.init, device="cpu") if EARLIER in specs else None
        handing = Handing(recipe, rows, options.rate, _chooses(options), len(plain.train))
        plan = _Plan(fold, plain, audit, handing, earlier)
        run.progress.say(f"Training {len(specs)} models. Each is attacked on {len(audit.rows):,} test rows.")
        arms = run.fit(partial(_fit_and_attack, plan), HardenedOutcome, specs)
        keep_models(run, data, {_MODEL: arms[HARDENED]})
        by_folder = {_MODEL if name == HARDENED else name: arm for name, arm in arms.items()}
        return run.finish(_hardening(run, audit, arms), saved_predictions(run, audit.tests, by_folder))


def _hardening(run: Run, audit: EvasionAudit, arms: Mapping[str, FittedArm[HardenedOutcome]]) -> Hardening:
    own, model = arms[HARDENED].best, load(arms[HARDENED].model, device=str(run.device))
    found = {name: arm.best.evaluation for name, arm in arms.items() if arm.best.evaluation}
    unprepared = [found.pop(name) for name in list(found) if name.startswith(_HELD_OUT)]
    models = {HARDENED: _attacked(run, audit, HARDENED, model, own.threshold), **found}
    if run.recipes.large and UNDEFENDED not in models and isinstance(model, Shield):
        models[BARE] = _attacked(run, audit, BARE, model.bare, own.bare_threshold)
    quick = max((TFIDF, NBSVM), key=lambda name: models[name].dev_score)
    before = next(name for name in (UNDEFENDED, BARE, EARLIER, quick) if name in models)
    trained = [*(run.recipes.main.defend_against or ()), *(threat.name for threat in audit.own_threats)]
    change = BeforeAndAfter(audit, models, before, trained, unprepared)
    warnings, notes = threshold_notes(own.harmless_rows, audit.false_alarms)
    run.notes += [
        *cautions(audit.tests, "The hardened model", arms[HARDENED]),
        *models[HARDENED].notes,
        *notes,
    ]
    result = run.result(
        Hardening,
        arguments=run.options.given(Settings) | run.options.given(HardenSettings) | _own_files(run.options),
        summary=[],
        epochs=own.epochs,
        best_epoch=own.best_epoch,
        shielded=isinstance(model, Shield),
        candidates=own.candidates,
        cross_validated=own.cross_validated,
        **change.findings(model),
    )
    return result.model_copy(update={"summary": summarise_hardening(result, warnings)})


def _attacked(run: Run, audit: EvasionAudit, name: str, model: Any, threshold: float | None) -> Evaluation:
    """Attack a model that the run has fitted. Only a large audit repays the start of workers."""
    asked = run.options.part(PoolOptions)
    count = asked.workers
    if not asked.ray:
        is_large = len(audit.rows) * audit.max_queries >= _QUERIES_FOR_WORKERS
        count = (count or run.usual_workers) if is_large else 1
    workers = Workers.of(count, asked.ray, as_list(getattr(run.options, "threat", None) or []))
    return audit.evaluate_in(run.folder.work, run.progress, name, model, threshold, workers)


def _own_files(options: Any) -> dict[str, object]:
    given = {name: as_list(getattr(options, name) or []) for name in ("threat", "harmless")}
    return {
        name: list(map(str, own)) if all(isinstance(one, str | os.PathLike) for one in own) else ...
        for name, own in given.items()
        if own
    }


def hardened_model(options: HardenOptions) -> Any:
    """Train the model that `harden` would, with no test rows, audit or files."""
    asked = settings_in(defended := _with_evasions(options))
    data = read_untested(defended, asked)
    recipes = classifier_recipes(defended, asked, data)
    recipe, rows, device = recipes.main, data.rows[0], choose_device(options.device)
    lm = pretrain(recipe, rows, device, Progress(visible=False)) if recipe.pretraining == "lm" else None
    prepared = prepare(recipe, rows, start_for(recipe, rows, lm, []))
    objective = recipes.objectives.build(recipe)
    trained = fit(recipe, rows, prepared, objective=objective, device=device).model
    return Handing(recipe, rows, options.rate, _chooses(options)).hand_out(trained, objective, device).model


def read_hardening(options: HardenOptions) -> tuple[Dataset, Recipes, EvasionAudit, HardCases]:
    """Read the data, and plan the audit."""
    options = _with_evasions(options)
    asked = settings_in(options)
    data, cases = read_pooled(options, asked)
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
    own = options.reader, cases.threats, cases.reported, options.max_queries is not None
    return data, recipes, EvasionAudit(tests, asked.target, rate, count, queries, asked.seed, *own), cases


def _chooses(options: HardenOptions) -> bool:
    return options.model is None


def _trains_on_copies(options: HardenOptions) -> bool:
    """A shield undoes disguises, so a model learns disguised copies only if it gets none, or when asked."""
    return bool(options.defence or options.defend_against or kind_of(options.model or _USUAL).proves)


def _with_evasions(options: HardenOptions) -> HardenOptions:
    """Return the options with the model and the defence that hardening implies."""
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
    implied: dict[str, object] = {"model": options.model or _USUAL}
    if _trains_on_copies(options):
        implied["defence"] = "+".join(
            dict.fromkeys([*filter(None, (options.defence or "").split("+")), "evasions"])
        )
    elif options.target is not None and kind_of(options.model or _USUAL).pools_stretches:
        implied |= {"defence": "evasions", "defend_against": ["padding"]}
    return options.model_copy(update=implied)


def _continues(recipe: Recipe) -> bool:
    """Say whether training starts from an earlier classifier, which is then the model to beat."""
    return recipe.init is not None and not kind_of(recipe.model).reads_words


def _rivals(recipes: Recipes) -> dict[str, ArmSpec]:
    """Return the arms that meet every threat."""
    recipe = recipes.main
    arms = {HARDENED: recipes.arm(recipe)}
    if recipes.large and recipe.defence:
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
    plan: _Plan, job: Fit, device: str, report: Report
) -> tuple[HardenedOutcome, Save | None]:
    """Train one model, and set its threshold. A held-out fit meets only the threats that it went without."""
    recipe, audit, main = job.spec.recipe, plan.audit, plan.handing.recipe
    with cpu_settings(threads=recipe.pretrained):
        if job.arm != HARDENED and not job.arm.startswith(_HELD_OUT):
            return _outcome_of(audit.evaluate(*_rival(plan, job, device, report))), None
        trained = plan.fold.train(job, device, report)
        handing = replace(plan.handing, recipe=recipe)
        handed = handing.hand_out(trained.model, job.spec.objective, choose_device(device))
        if job.arm != HARDENED:
            unmet = [name for name in main.defend_against or () if name not in (recipe.defend_against or ())]
            return _outcome_of(audit.evaluate(handed.model, handed.threshold, unmet)), None
        tested = audit.tests.record(handed.model, handed.model.probabilities(audit.splits.test.texts))
    outcome = HardenedOutcome(
        **dict(tested),
        epochs=trained.epochs,
        best_epoch=trained.best_epoch,
        threshold=handed.threshold,
        bare_threshold=handed.bare_threshold,
        candidates=handed.candidates,
        harmless_rows=handed.harmless_rows,
        cross_validated=handed.cross_validated,
    )
    return outcome, handed.model.save


def _outcome_of(evaluation: Evaluation) -> HardenedOutcome:
    tested = {name: getattr(evaluation, name) for name in Tested.model_fields}
    return HardenedOutcome(**tested, evaluation=evaluation)


def _rival(plan: _Plan, job: Fit, device: str, report: Report) -> tuple[Any, float | None]:
    """Return a model that the hardened one is measured against, with a threshold that is set alike."""
    refit = None
    if job.arm == EARLIER:
        model = getattr(plan.earlier, "fitted", plan.earlier)
    elif job.arm == UNDEFENDED:
        model = plan.fold.train(job, device, report).model
    else:
        refit = partial(fit_linear_on, job.spec.recipe, tfidf=job.arm == TFIDF)
        model = refit(plan.plain)
    if (target := plan.audit.target) is None:
        return model, None
    rate = plan.handing.rate
    return held_out(model, plan.plain, target, rate, refit).with_threshold(target, rate)
