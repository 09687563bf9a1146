"""The design of `harden`: the hardened model, what it is measured against, and fits with threats held out."""

from collections.abc import Iterable

from unhorse.audit.threshold import rank_for, rate_to_expect, rows_wanted
from unhorse.experiments.designs import Design, baseline_fits
from unhorse.experiments.hardening.scorecard import Judge
from unhorse.experiments.hardening.task import EARLIER, NBSVM, TFIDF, UNDEFENDED, Hardener
from unhorse.experiments.reports.hardening import rough_threshold, summarise_hardening, too_few_for_threshold
from unhorse.experiments.results.hardening import HARDENED, Hardening
from unhorse.experiments.task import ArmSpec, Fit, FitFolder, FittedArms, composed
from unhorse.registry import THREATS
from unhorse.report.progress import Progress
from unhorse.results import Provenance, Record
from unhorse.runtime.folder import RunFolder
from unhorse.runtime.pools import Pool
from unhorse.settings.commands import HardenOptions
from unhorse.settings.experiment import HardenSettings
from unhorse.settings.training import Settings
from unhorse.text.threats.catalogue import built_in

_MODEL = "model"  # The hardened arm goes by the name of the folder that keeps it.


class HardenedArms(Design):
    task: Hardener

    def __init__(self, task: Hardener, options: HardenOptions) -> None:
        super().__init__(task)
        recipe, objective = task.recipe, task.objectives.build(task.recipe)
        self._arms = {HARDENED: ArmSpec(recipe, objective)}
        if task.large:
            self._arms[UNDEFENDED] = ArmSpec(task.recipe_for(task.asked.undefended()), None)
        trained = recipe.defend_against or []
        families = {name: built_in(name).family for name in THREATS}
        groups = [
            [name for name in trained if families[name] == one] for one in dict.fromkeys(families.values())
        ]
        groups = [] if task.has_met_threats else [trained] if task.large else list(filter(None, groups))
        self._held_out = [f"held-out-{number}" for number in range(1, len(groups) + 1)]
        for name, group in zip(self._held_out, groups, strict=True):
            rest = [threat for threat in trained if threat not in group]
            self._arms[name] = ArmSpec(recipe.model_copy(update={"defend_against": rest}), objective)
        self.most_workers = len(self._arms) + len(task.baselines)
        self.arguments = options.given(Settings) | options.given(HardenSettings)

    def kept(self, arms: Iterable[str]) -> list[str]:
        return [_MODEL]

    def fits(self, pool: Pool, folder: RunFolder, progress: Progress) -> dict[str, list[Fit]]:
        seed, rows = self.task.recipe.seed, len(self.task.evaluation.rows)
        progress.say(f"Training {self.most_workers} models. Each is then attacked on {rows:,} test rows.")
        fits = {
            name: [Fit(name, arm, seed, FitFolder(folder.work / name))] for name, arm in self._arms.items()
        }
        return {_MODEL: fits.pop(HARDENED)} | fits | baseline_fits(self.task, folder)

    def conclude(self, run: Provenance, arms: FittedArms, folder: RunFolder) -> Record:
        task, evaluation = self.task, self.task.evaluation
        models = {HARDENED if name == _MODEL else name: arm.outcomes[0] for name, arm in arms.items()}
        held_out, own = [models.pop(name) for name in self._held_out], models[HARDENED]
        quick = max((TFIDF, NBSVM), key=lambda name: models[name].dev_score)
        judge = Judge(
            task, models, held_out, next(name for name in (UNDEFENDED, EARLIER, quick) if name in models)
        )
        scorecard, withheld = judge.scorecard()
        model = task.hardened(arms[_MODEL])
        stopped, still_fooling = judge.examples(model)
        notes = list(own.attacked.out_of_queries)
        warnings = []
        if evaluation.target is not None:
            rows, rate = evaluation.splits.dev.labels.count(evaluation.target), evaluation.false_alarms
            if not rank_for(rows, rate):
                warnings.append(too_few_for_threshold(rows, rows_wanted(rate), rate))
            elif rows < rows_wanted(rate):
                notes.append(rough_threshold(rows, rows_wanted(rate), rate_to_expect(rows, rate)))
        result = composed(
            Hardening,
            run,
            **task.record(run.model_copy(update={"notes": notes}), arms[_MODEL]),
            verdict=scorecard.verdict,
            withheld=withheld,
            trivial=judge.triviality(HARDENED),
            summary=[],
            before=judge.before,
            models={name: judge.figures(name) for name in models},
            clean_difference=judge.clean_difference(),
            recall_difference=judge.caught_difference(harmful=True),
            false_alarms_difference=judge.caught_difference(harmful=False),
            robustness=scorecard,
            target=evaluation.target,
            threshold=model.threshold,
            false_alarms=None if evaluation.target is None else evaluation.false_alarms,
            stopped=stopped,
            still_fooling=still_fooling,
            epochs=own.epochs,
            best_epoch=own.best_epoch,
        )
        return result.model_copy(update={"summary": summarise_hardening(result, warnings)})
