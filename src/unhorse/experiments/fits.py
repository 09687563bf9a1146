"""Fitting every arm on its seeds. Each fit leaves its outcome in a folder, so a run can go on later."""

import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from unhorse.adversary.objectives import Vanilla
from unhorse.errors import DivergedError, UnhorseError
from unhorse.experiments.task import AnyTask, Fit, FitFolder, FittedArm, FittedArms
from unhorse.files import write_atomically
from unhorse.report.progress import Progress
from unhorse.runtime.devices import choose_device
from unhorse.runtime.pools import KILLED, Job, Pool, Report, run_jobs
from unhorse.stats.catalogue import metric_in

DIVERGED = "diverged"
_UNTRAINED = {"objective": "none", "epochs": 1, "learning_rate": 0.0, "embedding_learning_rate": 0.0}


def fit_arms(
    task: AnyTask, arms: Mapping[str, list[Fit]], pool: Pool, progress: Progress, *, carry_on: bool
) -> FittedArms:
    """Run the fits that are not done. With `carry_on`, neither divergence nor a lost worker ends the run."""
    metric = metric_in(task.recipe)

    def ranked(fits: list[Fit]) -> list[FitFolder]:
        done = [fit.folder for fit in fits if fit.folder.outcome.exists()]
        return sorted(done, key=lambda folder: -metric.signed(task.outcome(folder).dev_score))

    def finish(fit: Fit, files: Mapping[str, bytes]) -> None:
        for name in sorted(files, key=lambda name: name == fit.folder.outcome.name):
            write_atomically(fit.folder.path / name, files[name])
        outcome = task.outcome(fit.folder)
        length = f", {len(outcome.epochs)} epochs" if len(outcome.epochs) > 1 else ""
        progress.finish(
            fit.name,
            len(outcome.epochs),
            f"{fit.name}: dev {metric.label} {metric.show(outcome.dev_score)}{length}",
        )
        for beaten in ranked(next(fits for fits in arms.values() if any(own is fit for own in fits)))[1:]:
            beaten.weights.unlink(missing_ok=True)  # Fifteen fine-tuned models would take gigabytes.

    def lost(seconds: float) -> None:
        raise UnhorseError(f"{KILLED} Run it again with fewer `--workers`; it goes on where it stopped.")

    def job(fit: Fit) -> Job:
        call = partial(run_fit if pool.shares_disk else run_fit_elsewhere, fit, carry_on)
        return Job(fit.name, call, partial(finish, fit), lost, 3 if carry_on or not pool.shares_disk else 1)

    # The quickest networks go last, so that the workers end together.
    every = (fit for fits in arms.values() for fit in fits)
    queue = sorted(every, key=lambda fit: (not fit.arm.baseline, -_cost(fit)))
    networks = [fit for fit in queue if not fit.arm.baseline]
    epochs = max(
        ((task.usual_epochs(fit.arm.recipe), fit.arm.recipe.epochs) for fit in networks), default=(0, 0)
    )
    progress.expect({fit.name: _cost(fit) for fit in networks}, *epochs)
    waiting = [fit for fit in queue if not fit.folder.outcome.exists()]
    for fit in queue:
        if fit.folder.outcome.exists():
            finish(fit, {})
    run_jobs(pool, partial(next, map(job, waiting), None))
    return {
        name: FittedArm(fits[0].arm, [task.outcome(fit.folder) for fit in fits], ranked(fits)[0])
        for name, fits in arms.items()
    }


def _cost(fit: Fit) -> float:
    plan = (fit.arm.objective or Vanilla()).plan
    return 1 + (plan.passes - 1) / plan.every


def run_fit(fit: Fit, carry_on: bool, task: AnyTask, device: str, report: Report) -> dict[str, bytes]:
    """With `carry_on`, a fit that diverges is scored untrained: to leave it out would flatter its arm."""
    marker = fit.folder.path / DIVERGED
    if not marker.exists():
        try:
            task.fit(fit, choose_device(device), report)
            return {}
        except DivergedError:
            if not carry_on:
                raise
            shutil.rmtree(fit.folder.path, ignore_errors=True)
            write_atomically(marker, "")
    untrained = replace(fit.arm, recipe=fit.arm.recipe.model_copy(update=_UNTRAINED), objective=None)
    task.fit(replace(fit, arm=untrained), choose_device(device), report)
    return {}


def run_fit_elsewhere(
    fit: Fit, carry_on: bool, task: AnyTask, device: str, report: Report
) -> dict[str, bytes]:
    """Run a fit on a machine that cannot see the run's folder, and return its files."""
    with tempfile.TemporaryDirectory(prefix="unhorse-") as spare:
        run_fit(replace(fit, folder=FitFolder(Path(spare))), carry_on, task, device, report)
        return {file.name: file.read_bytes() for file in Path(spare).iterdir()}
