"""Which trial runs next, so that all arms spend one budget at one pace."""

from dataclasses import dataclass
from itertools import count
from statistics import mean

from unhorse.experiments.results.study import StudyPlan, Trial
from unhorse.experiments.tuning.sampling import draw
from unhorse.experiments.tuning.standings import Trials, cost, scored
from unhorse.settings.space import Value
from unhorse.stats.catalogue import metric_in


@dataclass(frozen=True)
class Proposal:
    objective: str
    number: int
    settings: dict[str, Value]
    rivals: list[list[float]]
    """The signed scores, epoch by epoch, of the finished trials that this one may be pruned against."""


class Schedule:
    def __init__(self, plan: StudyPlan, trials: Trials) -> None:
        self._plan = plan
        self.trials = {objective: dict(trials[objective]) for objective in plan.spaces}
        self._running: set[tuple[str, int]] = set()

    def propose(self) -> Proposal | None:
        """Propose a trial, unless the finished and the running ones are expected to fill every budget."""
        plan = self._plan
        places = {objective: self._next(objective) for objective in plan.spaces}
        objective = min(places, key=lambda objective: places[objective][1])
        number, spent = places[objective]
        if spent >= plan.budget:
            return None
        self._running.add((objective, number))
        earlier = (
            [trial for _, trial in sorted(self.trials[objective].items())] if plan.search == "tpe" else []
        )
        metric = metric_in(plan)
        rivals = [trial.curve for trial in earlier if trial.state == "complete" and metric.tracked]
        return Proposal(
            objective,
            number,
            draw(plan.spaces[objective], plan.seed, number, scored(plan, earlier)),
            [list(map(metric.signed, curve)) for curve in rivals],
        )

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
        usual = (
            mean(costs.values()) if costs else 1 if self._plan.unit == "trials" else self._plan.budget / 100
        )
        return number, sum(costs.get(n, usual) for n in range(number))
