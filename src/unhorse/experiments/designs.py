"""The interface of a design, which says what an experiment's arms are, and the two designs with no search."""

from collections.abc import Iterable, Mapping
from statistics import mean
from typing import Any

from unhorse.adversary.objectives import FGM
from unhorse.errors import UnhorseError
from unhorse.experiments.task import AnyTask, ArmSpec, Fit, FitFolder, FittedArms
from unhorse.models.neural import describe, objective_of
from unhorse.report.progress import Progress
from unhorse.results import PairedConclusion, Provenance, Record
from unhorse.runtime.folder import RunFolder
from unhorse.runtime.pools import Pool
from unhorse.stats.sentences import summarise
from unhorse.stats.verdict import Contrast, SearchLuck, contrast


class Design:
    """This is the design with one arm and one seed, which trains a model. The others override it."""

    searches = False
    """Whether it searches for its arms' settings. It then outlives failed fits, and can be extended."""
    most_workers: float = 1
    settings: Mapping[str, object] = {}
    """Settings that a resumed run must share, over those of the task's recipe."""
    identity: Mapping[str, object] = {}
    """Whatever else a resumed run must share."""

    def __init__(self, task: AnyTask) -> None:
        self.task = task
        self.arguments = task.asked.model_dump(exclude_defaults=True)
        """The arguments that repeat the run, besides those that name the data."""

    def is_answered_by(self, stored: Any, folder: RunFolder) -> bool:
        """Say whether a stored result of the same run leaves nothing to do."""
        return True

    def kept(self, arms: Iterable[str]) -> list[str]:
        """Return those of the arms whose models the run's folder keeps."""
        return list(arms)

    def fits(self, pool: Pool, folder: RunFolder, progress: Progress) -> dict[str, list[Fit]]:
        """Return each arm's fits, under the name of the subfolder that keeps its best model."""
        arm = ArmSpec(self.task.recipe, self.task.objectives.build(self.task.recipe))
        return {"": [Fit("model", arm, arm.recipe.seed, FitFolder(folder.work))]}

    def luck(self, arms: FittedArms) -> dict[str, SearchLuck]:
        """Return what a search adds to each arm's gap to vanilla."""
        return {}

    def conclude(self, run: Provenance, arms: FittedArms, folder: RunFolder) -> Record:
        return self.task.trained(run, arms[""])


class BaselineAlone(Design):
    """Trains the task's baseline, and no network."""

    def fits(self, pool: Pool, folder: RunFolder, progress: Progress) -> dict[str, list[Fit]]:
        (fits,) = baseline_fits(self.task, folder).values()
        return {"": fits}


class PairedArms(Design):
    """Vanilla, adversarial and noise arms that share their seeds, and so their first weights and batches."""

    def __init__(self, task: AnyTask, seeds: int) -> None:
        super().__init__(task)
        recipe, undefended = task.recipe, task.asked.undefended()
        if recipe.objective == "noise" or (recipe.objective == "none" and undefended == task.asked):
            raise UnhorseError(
                "A comparison trains the vanilla and noise arms by itself. Give another `--objective`, "
                "such as fgm, or for a classifier a `--defence`."
            )
        objective, plain = task.objectives.build(recipe), task.recipe_for(undefended)
        probe = objective_of(describe(objective))
        self._arms = {
            "vanilla": ArmSpec(plain, None, probe),
            "adversarial": ArmSpec(recipe, objective, probe),
            "noise": ArmSpec(plain, (objective or FGM()).as_noise(), probe),
        }
        self._seeds, self.settings = range(recipe.seed, recipe.seed + seeds), {"seeds": seeds}
        self.most_workers = len(self._arms) * seeds + len(task.baselines)
        self.arguments |= self.settings

    def fits(self, pool: Pool, folder: RunFolder, progress: Progress) -> dict[str, list[Fit]]:
        fits = {name: seed_fits(name, name, arm, self._seeds, folder) for name, arm in self._arms.items()}
        return fits | baseline_fits(self.task, folder)

    def conclude(self, run: Provenance, arms: FittedArms, folder: RunFolder) -> Record:
        task = self.task
        gains = contrasts_in(task, arms, "vanilla")
        gain, by_noise = gains["adversarial"], gains["noise"]
        conclusion = PairedConclusion(
            verdict=gain.verdict,
            withheld=gain.withheld,
            summary=[],
            difference=gain.difference,
            detectable_difference=gain.detectable,
            noise_difference=by_noise.difference,
            beyond_noise=contrasts_in(task, arms, "noise")["adversarial"].difference,
            best_arm=best_on_dev(task, arms),
        )
        earned = None if by_noise.withheld else by_noise.difference
        summary = summarise(task.metric, conclusion, earned, conclusion.beyond_noise)
        return task.compared(run, arms, conclusion.model_copy(update={"summary": summary}))


def seed_fits(name: str, stem: str, arm: ArmSpec, seeds: range, folder: RunFolder) -> list[Fit]:
    return [Fit(f"{name}-{seed}", arm, seed, FitFolder(folder.work / f"{stem}-{seed}")) for seed in seeds]


def baseline_fits(task: AnyTask, folder: RunFolder) -> dict[str, list[Fit]]:
    arm = ArmSpec(task.recipe, None, baseline=True)
    return {
        name: [Fit(name, arm, task.recipe.seed, FitFolder(folder.work / name))] for name in task.baselines
    }


def contrasts_in(
    task: AnyTask, arms: FittedArms, base: str, luck: Mapping[str, SearchLuck] = {}
) -> dict[str, Contrast]:
    scores, groups = task.scores(arms)
    return contrast(
        scores,
        task.metric,
        groups,
        base=base,
        folds=task.folds if task.metric.tracked else None,
        trivial=lambda name: task.triviality(arms[name]),
        blind=task.blind_score(),
        rivals=list(luck),
        luck=luck,
    )


def best_on_dev(task: AnyTask, arms: FittedArms) -> str:
    return max(arms, key=lambda arm: mean(task.metric.signed(fit.dev_score) for fit in arms[arm].outcomes))
