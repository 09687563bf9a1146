"""Fitting every arm on its seeds. Each fit leaves its outcome in a file, so a run can go on later."""

import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from pydantic import Field, ValidationError

from unhorse.adversary.objectives import Objective, Vanilla
from unhorse.errors import DivergedError, UnhorseError, unreadable
from unhorse.files import files_in, read_versioned, write_atomically
from unhorse.report.progress import Progress
from unhorse.results import Record
from unhorse.runtime.pools import KILLED, Job, Pool, Report, run_jobs
from unhorse.stats.metrics import Metric

_UNTRAINED = {"objective": "none", "epochs": 1, "learning_rate": 0.0, "embedding_learning_rate": 0.0}


@dataclass(frozen=True)
class ArmSpec:
    """How one arm is trained, and how often."""

    recipe: Any
    objective: Objective | None
    seeds: Sequence[int]
    has_epochs: bool = True
    """False for a model that is quick to make, such as a linear one."""
    version: str = ""
    """Keeps its files apart, where a later attempt may give the arm another recipe."""

    @property
    def cost(self) -> float:
        """The mean number of passes in a step."""
        plan = (self.objective or Vanilla()).plan
        return 1 + (plan.passes - 1) / plan.every


@dataclass(frozen=True)
class Fit:
    """One model to train."""

    name: str
    arm: str
    spec: ArmSpec
    seed: int
    fold: int = 0
    checkpoint: Path | None = None


class Outcome(Record):
    """What a fit found. Each experiment adds its own test figures."""

    format: Literal[1] = 1
    dev_score: float = 0.0
    epochs: list[Any] = Field(default=[])
    best_epoch: int = 0
    diverged: bool = False
    """Whether training diverged, so that the figures are the untrained model's."""


Found = TypeVar("Found", bound=Outcome)
Save = Callable[[Path], None]
FitFunction = Callable[[Fit, str, Report], tuple[Found, Save | None]]
"""Trains and tests one model on the named device. It returns the outcome, and any way to save the model."""


@dataclass(frozen=True)
class FittedArm(Generic[Found]):
    spec: ArmSpec
    outcomes: list[Found]
    """One for each seed, and within a seed for each fold."""
    best: Found
    """The first fold's fit with the best dev score."""
    model: Path
    """The folder of that fit's model, if it saved one."""


def fit_arms(
    function: FitFunction[Found],
    kind: type[Found],
    arms: Mapping[str, ArmSpec],
    work: Path,
    pool: Pool,
    progress: Progress,
    *,
    metric: Metric | None,
    folds: int = 1,
    epochs: tuple[int, int] | None = None,
    carry_on: bool = False,
) -> dict[str, FittedArm[Found]]:
    """Run the fits that `work` does not yet hold. Their dev scores are in `metric`, if they have any.

    `epochs` has the usual and the largest number of a fit's epochs, if fits report those as they go.
    With `carry_on`, neither divergence nor a lost worker ends the run.
    """
    fits = _fits_of(arms, folds)
    homes = {fit.name: work / f"{fit.name}{fit.spec.version}" for fit in fits}
    done: dict[str, Found] = {}

    def ranked(arm: str) -> list[str]:
        names = [fit.name for fit in fits if fit.arm == arm and fit.fold == 0 and fit.name in done]
        return sorted(names, key=lambda name: -metric.signed(done[name].dev_score)) if metric else names

    def count(fit: Fit, outcome: Found) -> None:
        done[fit.name] = outcome
        progress.finish(fit.name, len(outcome.epochs) if epochs else 1, _line(fit.name, outcome, metric))
        for beaten in ranked(fit.arm)[1:]:  # Fifteen fine-tuned models would take gigabytes.
            shutil.rmtree(homes[beaten], ignore_errors=True)

    def finish(fit: Fit, returned: tuple[Found, Mapping[str, bytes]]) -> None:
        outcome, files = returned
        for name, content in files.items():
            write_atomically(homes[fit.name] / name, content)
        write_atomically(_outcome_file(homes[fit.name]), outcome.model_dump_json())
        _checkpoint_file(homes[fit.name]).unlink(missing_ok=True)
        count(fit, outcome)

    def job(fit: Fit) -> Job:
        if pool.shares_disk:
            resumable = replace(fit, checkpoint=_checkpoint_file(homes[fit.name]))
            call = partial(_run_fit, resumable, homes[fit.name], carry_on)
        else:
            call = partial(_run_fit_elsewhere, fit, carry_on)
        attempts = 3 if carry_on or not pool.shares_disk else 1
        return Job(fit.name, call, partial(finish, fit), _worker_lost, attempts)

    costs = {fit.name: fit.spec.cost for fit in fits if fit.spec.has_epochs}
    usual, most = epochs or (1, 1)
    progress.expect(costs, usual, most, unit="epoch" if epochs else "fit")
    for fit in fits:
        if (file := _outcome_file(homes[fit.name])).exists():
            count(fit, _read_outcome(file, kind))
    waiting = [fit for fit in fits if fit.name not in done]
    if pool.slots() > 1:  # The quickest networks go last, so that the workers end together.
        waiting.sort(key=lambda fit: (fit.spec.has_epochs, -fit.spec.cost))
    pool.share(function)
    run_jobs(pool, partial(next, map(job, waiting), None))

    fitted = {}
    for arm, spec in arms.items():
        best = ranked(arm)[0]
        outcomes = [done[fit.name] for fit in fits if fit.arm == arm]
        fitted[arm] = FittedArm(spec, outcomes, done[best], homes[best])
    return fitted


def _fits_of(arms: Mapping[str, ArmSpec], folds: int) -> list[Fit]:
    """List the fits seed by seed, so that a fault in any arm shows early."""
    fits = []
    for arm, spec in arms.items():
        for seed, fold in product(spec.seeds, range(folds)):
            name = f"{arm}-{seed}" if len(spec.seeds) > 1 else arm
            fits.append(Fit(f"{name}-fold-{fold + 1}" if folds > 1 else name, arm, spec, seed, fold))
    return sorted(fits, key=lambda fit: fit.seed)


def _outcome_file(home: Path) -> Path:
    """Return the file that is written last, and so marks a finished fit."""
    return home.with_name(f"{home.name}.json")


def _checkpoint_file(home: Path) -> Path:
    return home.with_name(f"{home.name}.safetensors")


def _read_outcome(file: Path, kind: type[Found]) -> Found:
    try:
        return kind.model_validate(read_versioned(file, 1))
    except ValidationError as error:
        raise unreadable(file) from error


def _line(name: str, outcome: Outcome, metric: Metric | None) -> str:
    if metric is None:
        return f"{name}: done"
    length = f", {len(outcome.epochs)} epochs" if len(outcome.epochs) > 1 else ""
    return f"{name}: dev {metric.label} {metric.show(outcome.dev_score)}{length}"


def _worker_lost(seconds: float) -> None:
    raise UnhorseError(f"{KILLED} Run it again with fewer `--workers`; it goes on where it stopped.")


def _run_fit(
    fit: Fit, home: Path, carry_on: bool, function: FitFunction[Any], device: str, report: Report
) -> tuple[Any, dict[str, bytes]]:
    """With `carry_on`, a fit that diverges is scored untrained: to leave it out would flatter its arm."""
    try:
        outcome, save = function(fit, device, report)
    except DivergedError:
        if not carry_on:
            raise
        untrained = replace(fit.spec, recipe=fit.spec.recipe.model_copy(update=_UNTRAINED), objective=None)
        outcome, save = function(replace(fit, spec=untrained, checkpoint=None), device, report)
        outcome = outcome.model_copy(update={"diverged": True})
    if save is not None and fit.fold == 0:
        shutil.rmtree(home, ignore_errors=True)  # An attempt that was killed may have left part of a model.
        save(home)
    return outcome, {}


def _run_fit_elsewhere(
    fit: Fit, carry_on: bool, function: FitFunction[Any], device: str, report: Report
) -> tuple[Any, dict[str, bytes]]:
    """Run a fit on a machine that cannot see the run's folder, and return its model's files too."""
    with tempfile.TemporaryDirectory(prefix="unhorse-") as spare:
        outcome, _ = _run_fit(fit, Path(spare, "model"), carry_on, function, device, report)
        return outcome, {name: file.read_bytes() for name, file in files_in(Path(spare, "model")).items()}
