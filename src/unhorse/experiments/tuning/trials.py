"""A study's trials: which runs next, so that all arms spend one budget at one pace, and how one is run."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from statistics import mean
from typing import Literal

from unhorse.errors import DivergedError, UnhorseError
from unhorse.experiments.fits import ArmSpec, Fit
from unhorse.experiments.results.study import StudyPlan, Trial
from unhorse.experiments.tuning.sampling import draw, hopeless
from unhorse.experiments.tuning.standings import Trials, cost, scored
from unhorse.runtime.failures import device_failure, is_device_failure
from unhorse.runtime.pools import Report
from unhorse.settings.space import Value
from unhorse.stats.catalogue import metric_in
from unhorse.training.fit import Trained
from unhorse.training.loop import GiveUp

Train = Callable[[Fit, str, Report, GiveUp], Trained]
"""Trains one model on the named device, and reads no test data."""
Score = Callable[[Trained], float]
"""Gives the dev score by which a trial's model competes."""

# Trials take the seeds past every one that a user can give, so the winners' seeds are fresh. They stay under
# 2**32, since torch reads no more of a seed on a CPU.
_TRIAL_SEEDS = 2**31
_STRIDE = 1_000_003


@dataclass(frozen=True)
class Proposal:
    objective: str
    number: int
    settings: dict[str, Value]
    rivals: list[list[float]]
    """The signed scores, epoch by epoch, of the finished trials that this one may be pruned against."""

    def failed(self, state: Literal["diverged", "crashed"], seconds: float, error: str) -> Trial:
        return Trial(number=self.number, settings=self.settings, state=state, seconds=seconds, error=error)


class TrialQueue:
    def __init__(self, plan: StudyPlan, trials: Trials) -> None:
        self._plan = plan
        self.trials = {objective: dict(trials[objective]) for objective in plan.spaces}
        self._running: set[tuple[str, int]] = set()

    def propose(self) -> Proposal | None:
        """Propose a trial, unless the finished and the running ones are expected to fill every budget."""
        plan, metric = self._plan, metric_in(self._plan)
        places = {objective: self._next(objective) for objective in plan.spaces}
        objective = min(places, key=lambda objective: places[objective][1])
        number, spent = places[objective]
        if spent >= plan.budget:
            return None
        self._running.add((objective, number))
        earlier = []
        if plan.search == "tpe":
            earlier = [trial for _, trial in sorted(self.trials[objective].items())]
        settings = draw(plan.spaces[objective], plan.seed, number, scored(plan, earlier))
        curves = [trial.curve for trial in earlier if trial.state == "complete" and metric.tracked]
        return Proposal(objective, number, settings, [list(map(metric.signed, curve)) for curve in curves])

    def record(self, objective: str, trial: Trial) -> None:
        self._running.discard((objective, trial.number))
        self.trials[objective][trial.number] = trial

    def share_done(self) -> float:
        spent = (sum(cost(self._plan, trial) for trial in trials.values()) for trials in self.trials.values())
        return mean(min(1.0, amount / self._plan.budget) for amount in spent)

    def _next(self, objective: str) -> tuple[int, float]:
        """Return the first number that is still open, and what the trials before it spend."""
        done = self.trials[objective]
        number = next(n for n in count() if n not in done and (objective, n) not in self._running)
        costs = {n: cost(self._plan, trial) for n, trial in done.items()}
        guess = 1 if self._plan.unit == "trials" else self._plan.budget / 100
        usual = mean(costs.values()) if costs else guess
        return number, sum(costs.get(n, usual) for n in range(number))


def run_trial(
    proposal: Proposal, spec: ArmSpec, shared: tuple[Train, Score | None], device: str, report: Report
) -> Trial:
    train, score = shared
    metric, began = metric_in(spec.recipe), time.perf_counter()
    pruned = False

    def give_up(curve: list[float]) -> bool:
        nonlocal pruned
        pruned = hopeless(list(map(metric.signed, curve)), proposal.rivals)
        return pruned

    seed = _TRIAL_SEEDS + (_STRIDE * proposal.number + spec.recipe.seed) % _TRIAL_SEEDS
    try:
        trained = train(Fit("trial", proposal.objective, spec, seed), device, report, give_up)
    except DivergedError as error:
        return proposal.failed("diverged", time.perf_counter() - began, str(error).partition(". ")[0] + ".")
    except UnhorseError:  # One such as a failed download is the machine's fault, and not the arm's.
        raise
    except Exception as error:
        if is_device_failure(error):  # Nor is this the arm's fault. The trial runs again when the study does.
            raise device_failure(error) from error
        # Whatever else these settings lead to, the other trials go on.
        return proposal.failed("crashed", time.perf_counter() - began, f"{type(error).__name__}: {error}")
    curve = [epoch.dev_score for epoch in trained.epochs]
    return Trial(
        number=proposal.number,
        settings=proposal.settings,
        state="pruned" if pruned else "complete",
        score=score(trained) if score else curve[trained.best_epoch - 1],  # An error here is not the arm's.
        seconds=time.perf_counter() - began,
        curve=curve,
    )
