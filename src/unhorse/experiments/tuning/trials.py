"""A study's search: trials run on the pool, and each is stored when it ends."""

import time
from functools import partial
from typing import Any, Literal

from unhorse.errors import DivergedError, UnhorseError
from unhorse.experiments.reports.study import trial_line, trial_name
from unhorse.experiments.results.study import Searched, StudyPlan, Trial
from unhorse.experiments.task import AnyTask, ArmSpec
from unhorse.experiments.tuning.arms import Arms
from unhorse.experiments.tuning.sampling import hopeless
from unhorse.experiments.tuning.schedule import Proposal, Schedule
from unhorse.experiments.tuning.standings import standings
from unhorse.experiments.tuning.store import TrialStore
from unhorse.report.progress import Progress, duration
from unhorse.runtime.devices import choose_device
from unhorse.runtime.failures import device_failure, is_device_failure
from unhorse.runtime.machine import cpu_settings
from unhorse.runtime.pools import KILLED, Job, Pool, Report, run_jobs

# Trials take the seeds past every one that a user can give, so the winners' seeds are fresh. They stay under
# 2**32, since torch reads no more of a seed on a CPU.
_TRIAL_SEEDS, _STRIDE = 2**31, 1_000_003


def search(plan: StudyPlan, arms: Arms, store: TrialStore, pool: Pool, progress: Progress) -> Searched:
    store.set_plan(plan)
    schedule = Schedule(plan, store.trials())
    began, at_first = time.monotonic(), schedule.share_done()
    progress.expect({})

    def done(arm: str, trial: Trial) -> None:
        store.add(arm, trial)
        schedule.record(arm, trial)
        share = schedule.share_done()
        left = (time.monotonic() - began) * (1 - share) / max(share - at_first, 1e-9)
        outlook = f" About {duration(left)} of search left." if left > 10 else ""
        progress.finish(
            trial_name(arm, trial.number), len(trial.curve), trial_line(plan, arm, trial) + outlook
        )

    def next_job() -> Job | None:
        if (proposal := schedule.propose()) is None:
            return None
        arm = proposal.objective
        return Job(
            trial_name(arm, proposal.number),
            partial(run_trial, proposal, arms.recipe(arm, proposal.settings)),
            partial(done, arm),
            lambda seconds: done(arm, _failed(proposal, "crashed", seconds, KILLED)),
        )

    run_jobs(pool, next_job)
    return standings(plan, schedule.trials)


def run_trial(proposal: Proposal, recipe: Any, task: AnyTask, device: str, report: Report) -> Trial:
    pruned, began = False, time.perf_counter()

    def give_up(curve: list[float]) -> bool:
        nonlocal pruned
        pruned = bool(proposal.rivals) and hopeless(list(map(task.metric.signed, curve)), proposal.rivals)
        return pruned

    try:
        seed = _TRIAL_SEEDS + (_STRIDE * proposal.number + recipe.seed) % _TRIAL_SEEDS
        arm = ArmSpec(recipe, task.objectives.build(recipe))
        network, kept, curve = task.trial(arm, seed, choose_device(device), report, give_up)
    except DivergedError as error:
        return _failed(proposal, "diverged", time.perf_counter() - began, str(error).partition(". ")[0] + ".")
    except UnhorseError:  # One such as a failed download is the machine's fault, and not the arm's.
        raise
    except Exception as error:
        if is_device_failure(error):  # Nor is this the arm's fault. The trial runs again when the study does.
            raise device_failure(error) from error
        # Whatever else these settings lead to, the other trials go on.
        return _failed(proposal, "crashed", time.perf_counter() - began, f"{type(error).__name__}: {error}")
    with cpu_settings(threads=task.threads):  # An error in the audit is ours, and not the arm's.
        score = task.trial_score(arm, network, kept)
    return Trial(
        number=proposal.number,
        settings=proposal.settings,
        state="pruned" if pruned else "complete",
        seconds=time.perf_counter() - began,
        score=score,
        curve=curve,
    )


def _failed(proposal: Proposal, state: Literal["diverged", "crashed"], seconds: float, error: str) -> Trial:
    return Trial(
        number=proposal.number, settings=proposal.settings, state=state, seconds=seconds, error=error
    )
