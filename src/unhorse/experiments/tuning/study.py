"""The steps of a study: each arm is tuned with one budget, and the winners are fitted and contrasted."""

import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from unhorse.errors import UnhorseError, option
from unhorse.experiments.fits import ArmSpec, FittedArm
from unhorse.experiments.paired import Contrasts, best_on_dev
from unhorse.experiments.reports.study import overview, summarise_study, trial_line, trial_name
from unhorse.experiments.results.study import (
    Findings,
    LMStudy,
    Searched,
    Study,
    StudyContrast,
    StudyPlan,
    Trial,
)
from unhorse.experiments.run import Run
from unhorse.experiments.tuning.arms import Tuning
from unhorse.experiments.tuning.standings import signed_scores, standings
from unhorse.experiments.tuning.store import TrialStore
from unhorse.experiments.tuning.trials import Score, Train, TrialQueue, run_trial
from unhorse.notes import Note
from unhorse.report.page import write_report
from unhorse.report.progress import duration
from unhorse.runtime.folder import stored_result
from unhorse.runtime.pools import KILLED, Job, run_jobs
from unhorse.runtime.provenance import command_for
from unhorse.stats.best_of import search_luck
from unhorse.stats.catalogue import metric_in
from unhorse.stats.metrics import PERPLEXITY
from unhorse.stats.verdict import SearchLuck

_UNKNOWN_LUCK = 1.0  # This is so large that no verdict is given.


def is_answered(stored: Searched, plan: StudyPlan, run: Run) -> bool:
    """Say whether the stored study has the plan's budget. A larger one is refused, and a smaller extended."""
    if plan.budget < (before := stored.plan.budget):
        raise UnhorseError(
            f"{option('out', run.folder.path)} holds a larger study: {option(plan.unit)} was {before:g}, now "
            f"{plan.budget:g}. Give at least {before:g}, or name another folder."
        )
    return plan.budget == before


def tune(run: Run, tuning: Tuning, plan: StudyPlan, train: Train, score: Score | None = None) -> Searched:
    """Run the trials that the study's database lacks, and store each as it ends."""
    run.claim()
    if earlier := stored_result(run.folder.path, Searched):
        plan = plan.model_copy(update={"concluded": [*earlier.plan.concluded, earlier.plan.budget]})
    store = TrialStore(run.folder.path)
    store.set_plan(plan)
    queue = TrialQueue(plan, store.trials())
    began, at_first = time.monotonic(), queue.share_done()

    def done(arm: str, trial: Trial) -> None:
        store.add(arm, trial)
        queue.record(arm, trial)
        share = queue.share_done()
        left = (time.monotonic() - began) * (1 - share) / max(share - at_first, 1e-9)
        outlook = f" About {duration(left)} of search left." if left > 10 else ""
        line = trial_line(plan, arm, trial) + outlook
        run.progress.finish(trial_name(arm, trial.number), len(trial.curve), line)

    def next_job() -> Job | None:
        if (proposal := queue.propose()) is None:
            return None
        arm = proposal.objective
        return Job(
            trial_name(arm, proposal.number),
            partial(run_trial, proposal, tuning.recipes.arm(tuning.recipe(arm, proposal.settings))),
            partial(done, arm),
            lambda seconds: done(arm, proposal.failed("crashed", seconds, KILLED)),
        )

    run.progress.say(overview(plan))
    run.progress.expect({})
    run.pool.share((train, score))
    run_jobs(run.pool, next_job)
    return standings(plan, queue.trials)


def winning_arms(tuning: Tuning, searched: Searched) -> dict[str, ArmSpec]:
    """Return each arm with the recipe of its best trial, on fresh seeds."""
    arms = {}
    for name, search in searched.searches.items():
        if search.winner is not None:
            recipe = tuning.recipe(search.objective, search.winner.settings)
            spec = tuning.recipes.arm(recipe, tuning.options.seeds)
            arms[name] = replace(spec, version=f"-{search.objective}-{search.winner.number}")
        elif name in ("vanilla", "adversarial"):
            raise UnhorseError(
                f"Every trial of the {name} arm failed, so there is nothing to compare. The first: "
                f"{search.trials[0].error} Raise {option(searched.plan.unit)}, "
                "or try other settings in a new `--out`."
            )
    return arms


def luck_against(base: str, searched: Searched) -> dict[str, SearchLuck]:
    """Return how far other searches would have moved each winner's gap to that of the `base` arm."""
    tried = {
        name: signed_scores(searched.plan, search.trials)
        for name, search in searched.searches.items()
        if search.winner is not None
    }
    luck = {}
    for name in [name for name in tried if name != base]:
        trials = min(len(tried[name]), len(tried[base]))
        deviation = search_luck(tried[name], tried[base]) if trials > 1 else _UNKNOWN_LUCK
        luck[name] = SearchLuck(deviation=deviation, trials=trials)
    return luck


def findings_of(
    run: Run,
    tuning: Tuning,
    searched: Searched,
    arms: Mapping[str, FittedArm[Any]],
    contrasts: Contrasts,
    train_command: str,
    withheld: str | None = None,
) -> Findings:
    """Contrast the winners, and add the notes on the study. `withheld` says why none may win."""
    luck, metric = luck_against("vanilla", searched), metric_in(searched.plan)
    found = contrasts(base="vanilla", rivals=list(luck), luck=luck)
    by_arm = {
        name: StudyContrast(
            verdict="undecided" if withheld else one.verdict,
            difference=one.difference,
            p_value=one.p_value,
            winners_difference=one.uncorrected,
            withheld=withheld or one.withheld,
        )
        for name, one in found.items()
        if one.p_value is not None
    }
    beyond_noise = None
    if "noise" in luck:
        beyond_noise = contrasts(base="noise", luck=luck_against("noise", searched))["adversarial"].difference
    winners = {name: search.winner for name, search in searched.searches.items() if search.winner}
    asked = {
        name: tuning.settings(searched.searches[name].objective, winners[name].settings) for name in winners
    }
    best_trial = max(winners, key=lambda name: winners[name].score or 0)
    findings = Findings(
        **dict(searched),
        verdict=by_arm["adversarial"].verdict,
        withheld=by_arm["adversarial"].withheld,
        summary=[],
        difference=by_arm["adversarial"].difference,
        detectable_difference=found["adversarial"].detectable,
        contrasts=by_arm,
        beyond_noise=beyond_noise,
        best={name: arms[name].spec.recipe.model_dump(exclude_none=True) for name in winners},
        rebuild={name: _rebuild(run, train_command, name, asked[name]) for name in winners},
        best_arm=best_on_dev(metric, arms) if metric.tracked else best_trial,
    )
    # In an extended study another objective may lead, and its old folder would stay behind.
    shutil.rmtree(run.folder.path / searched.searches["adversarial"].objective, ignore_errors=True)
    run.notes += _notes(searched, arms)
    return findings.model_copy(update={"summary": summarise_study(findings)})


def _rebuild(run: Run, command: str, arm: str, settings: Any) -> str:
    """Return the command that trains one model with the settings of the arm's winner."""
    objectives = run.recipes.objectives
    arguments = run.origin.arguments | settings.model_dump(exclude_unset=True, exclude={"preset"})
    if run.recipes.large and not objectives.uses_logits(settings.objective):
        arguments["unlabelled"] = None  # A pretrained model would refuse them.
    out = Path(f"{run.folder.path if run.folder.kept else 'winner'}-{arm}")
    return command_for(command, objectives.as_arguments(arguments) | {"out": str(out)})


def _notes(searched: Searched, arms: Mapping[str, FittedArm[Any]]) -> Iterator[Note]:
    plan = searched.plan
    for arm, search in searched.searches.items():
        if failed := [trial for trial in search.trials if trial.score is None]:
            yield Note(
                "failed_trials",
                f"Trials that failed in the {arm} arm, and count against its budget: {len(failed)} of "
                f"{len(search.trials)}. The first: {failed[0].error}",
            )
        if not metric_in(plan).tracked and (zeros := sum(trial.score == 0 for trial in search.trials)):
            yield Note(
                "trivial_trials",
                f"Trials in the {arm} arm that score 0, since they show no skill on the clean dev texts: "
                f"{zeros} of {len(search.trials)}.",
            )
        if arm in arms and (diverged := sum(fit.diverged for fit in arms[arm].outcomes)):
            yield Note(
                "diverged_fits",
                f"Fresh fits of the {arm} winner that diverged, and were scored untrained: {diverged}.",
            )
    if plan.concluded:
        budgets = " and ".join(f"{budget:g}" for budget in plan.concluded)
        yield Note(
            "extended_study",
            f"This study scored the test data before, at --{plan.unit} {budgets}. If that result led "
            "you to extend it, the intervals are somewhat too sure.",
        )


def report_on(folder: Path) -> Searched:
    """Draw the report of the study in `folder`, and return its result or else its trials so far."""
    store = TrialStore(folder)
    if (plan := store.plan()) is None:
        raise UnhorseError(f"There is no study in {folder} yet. Name the `--out` of a study.")
    kind: type[Searched] = LMStudy if plan.metric == PERPLEXITY.name else Study
    result = stored_result(folder, kind)
    if result is None or result.plan.budget != plan.budget:
        result = standings(plan, store.trials())
    write_report(result, folder, replace=True)
    return result
