"""The design of a study: each arm is tuned with one budget, and the winners are contrasted."""

import shutil
from pathlib import Path

from unhorse.adversary.objectives import FGM
from unhorse.errors import UnhorseError, option
from unhorse.experiments.designs import (
    Design,
    baseline_fits,
    best_on_dev,
    contrasts_in,
    seed_fits,
)
from unhorse.experiments.fits import DIVERGED
from unhorse.experiments.objectives import ARGUMENTS
from unhorse.experiments.reports.study import overview, summarise_study
from unhorse.experiments.results.study import Findings, LMStudy, Searched, Study, StudyContrast
from unhorse.experiments.task import AnyTask, ArmSpec, Fit, FittedArms
from unhorse.experiments.tuning.arms import Arms
from unhorse.experiments.tuning.standings import signed_scores, standings
from unhorse.experiments.tuning.store import TrialStore
from unhorse.experiments.tuning.trials import search
from unhorse.report.page import write_report
from unhorse.report.progress import Progress
from unhorse.results import Provenance, Record
from unhorse.runtime.folder import RunFolder, stored_result
from unhorse.runtime.pools import Pool
from unhorse.settings.experiment import StudySettings
from unhorse.stats.best_of import search_luck
from unhorse.stats.metrics import PERPLEXITY
from unhorse.stats.verdict import SearchLuck

_UNKNOWN_LUCK = 1.0  # This is so large that no verdict is given.


class TunedArms(Design):
    """`train` names the command that trains a single model of the task."""

    searches, most_workers = True, float("inf")

    def __init__(self, task: AnyTask, options: StudySettings, train: str) -> None:
        self.task, self._train, self._arms = task, train, Arms(task, options)
        self._plan, self.arguments = self._arms.plan(), self._arms.arguments()
        self._seeds = range(self._plan.seed, self._plan.seed + options.seeds)
        self.settings = {
            # Their defaults differ from arm to arm, so only what the user gave counts.
            **{
                name: self._arms.fixed.get(name) for name in ("objective", *self._arms.searchable, *ARGUMENTS)
            },
            "objectives": self._arms.names,
            "search": options.search,
            "seeds": options.seeds,
        }
        spaces = self._plan.model_dump()["spaces"]
        self.identity = {"unit": options.unit, **{f"space.{arm}": space for arm, space in spaces.items()}}

    def is_answered_by(self, stored: Searched, folder: RunFolder) -> bool:
        plan, before = self._plan, stored.plan.budget
        if plan.budget < before:
            raise UnhorseError(
                f"{option('out', folder.path)} holds a larger study: {option(plan.unit)} was {before:g}, now "
                f"{plan.budget:g}. Give at least {before:g}, or name another folder."
            )
        self._plan = plan.model_copy(update={"concluded": [*stored.plan.concluded, before]})
        return plan.budget == before

    def fits(self, pool: Pool, folder: RunFolder, progress: Progress) -> dict[str, list[Fit]]:
        progress.say(overview(self._plan))
        self._searched = search(self._plan, self._arms, TrialStore(folder.path), pool, progress)
        self._fits = {}
        for name, found in self._searched.searches.items():
            if found.winner is not None:
                recipe = self._arms.recipe(found.objective, found.winner.settings)
                arm = ArmSpec(recipe, self.task.objectives.build(recipe), FGM())
                self._fits[name] = seed_fits(
                    name, f"{found.objective}-{found.winner.number}", arm, self._seeds, folder
                )
            elif name in ("vanilla", "adversarial"):
                raise UnhorseError(
                    f"Every trial of the {name} arm failed, so there is nothing to compare. The first: "
                    f"{found.trials[0].error} Raise {option(self._plan.unit)}, "
                    "or try other settings in a new `--out`."
                )
        return self._fits | baseline_fits(self.task, folder)

    def conclude(self, run: Provenance, arms: FittedArms, folder: RunFolder) -> Record:
        task, searches = self.task, self._searched.searches
        winners = {name: found.winner for name, found in searches.items() if found.winner is not None}
        found = contrasts_in(task, arms, "vanilla", self.luck(arms))
        untested = task.untested(arms)
        contrasts = {
            name: StudyContrast(
                verdict="undecided" if untested else one.verdict,
                difference=one.difference,
                p_value=one.p_value,
                winners_difference=one.uncorrected,
                withheld=untested or one.withheld,
            )
            for name, one in found.items()
            if one.p_value is not None
        }
        beyond_noise = None
        if "noise" in contrasts:
            luck = {"adversarial": self._luck("adversarial", "noise")}
            beyond_noise = contrasts_in(task, arms, "noise", luck)["adversarial"].difference
        stem = folder.path if folder.kept else "winner"
        findings = Findings(
            plan=self._searched.plan,
            searches=searches,
            verdict=contrasts["adversarial"].verdict,
            withheld=contrasts["adversarial"].withheld,
            summary=[],
            difference=contrasts["adversarial"].difference,
            detectable_difference=found["adversarial"].detectable,
            contrasts=contrasts,
            beyond_noise=beyond_noise,
            best={name: arms[name].spec.recipe.model_dump(exclude_none=True) for name in winners},
            rebuild={
                name: self._arms.rebuild(
                    self._train, searches[name].objective, winner.settings, Path(f"{stem}-{name}")
                )
                for name, winner in winners.items()
            },
            best_arm=best_on_dev(task, arms)
            if task.metric.tracked
            else max(winners, key=lambda name: winners[name].score or 0),
        )
        # In an extended study another objective may lead, and its old folder would stay behind.
        shutil.rmtree(folder.path / searches["adversarial"].objective, ignore_errors=True)
        findings = findings.model_copy(update={"summary": summarise_study(findings)})
        return task.studied(run.model_copy(update={"notes": self._notes()}), arms, findings)

    def luck(self, arms: FittedArms) -> dict[str, SearchLuck]:
        return {name: self._luck(name, "vanilla") for name in self._fits if name != "vanilla"}

    def _luck(self, arm: str, base: str) -> SearchLuck:
        tried = [signed_scores(self._plan, self._searched.searches[name].trials) for name in (arm, base)]
        trials = min(map(len, tried))
        return SearchLuck(deviation=search_luck(*tried) if trials > 1 else _UNKNOWN_LUCK, trials=trials)

    def _notes(self) -> list[str]:
        plan, notes = self._plan, []
        for arm, found in self._searched.searches.items():
            if failed := [trial for trial in found.trials if trial.score is None]:
                notes.append(
                    f"Trials that failed in the {arm} arm, and count against its budget: {len(failed)} of "
                    f"{len(found.trials)}. The first: {failed[0].error}"
                )
            if not self.task.metric.tracked and (zeros := sum(trial.score == 0 for trial in found.trials)):
                notes.append(
                    f"Trials in the {arm} arm that score 0, since they show no skill on the clean dev texts: "
                    f"{zeros} of {len(found.trials)}."
                )
            if diverged := sum((fit.folder.path / DIVERGED).exists() for fit in self._fits.get(arm, [])):
                notes.append(
                    f"Fresh fits of the {arm} winner that diverged, and were scored untrained: {diverged}."
                )
        if plan.concluded:
            budgets = " and ".join(f"{budget:g}" for budget in plan.concluded)
            notes.append(
                f"This study scored the test data before, at --{plan.unit} {budgets}. If that result led "
                "you to extend it, the intervals are somewhat too sure."
            )
        return notes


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
