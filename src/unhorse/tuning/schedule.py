"""Which trial runs next, so that all arms spend one budget at one pace."""

from dataclasses import dataclass
from itertools import count
from statistics import mean

from unhorse.study_results import Plan, Trial, Value
from unhorse.tuning.sampling import draw
from unhorse.tuning.standings import Trials, cost, merit, scored


@dataclass(frozen=True)
class Proposal:
    objective: str
    number: int
    settings: dict[str, Value]
    rivals: list[list[float]]
    """The merits, epoch by epoch, of the finished trials that this one may be pruned against."""


class Schedule:
    def __init__(self, plan: Plan, trials: Trials) -> None:
        self._plan = plan
        self.trials = {objective: dict(trials[objective]) for objective in plan.spaces}
        self._running: set[tuple[str, int]] = set()

    def propose(self) -> Proposal | None:
        """None when the finished and the running trials are expected to fill every budget."""
        plan = self._plan
        places = {objective: self._next(objective) for objective in plan.spaces}
        objective = min(places, key=lambda objective: places[objective][1])
        number, spent = places[objective]
        if spent >= plan.budget:
            return None
        self._running.add((objective, number))
        earlier = [one for _, one in sorted(self.trials[objective].items())] if plan.search == "tpe" else []
        # An epoch's score is clean accuracy, which is no guide to the accuracy under attack.
        rivals = [
            one.curve for one in earlier if one.state == "complete" and plan.metric != "robust_accuracy"
        ]
        return Proposal(
            objective,
            number,
            draw(plan.spaces[objective], plan.seed, number, scored(plan, earlier)),
            [[merit(plan.metric, score) for score in curve] for curve in rivals],
        )

    def record(self, objective: str, trial: Trial) -> None:
        self._running.discard((objective, trial.number))
        self.trials[objective][trial.number] = trial

    def share_done(self) -> float:
        spent = (sum(cost(self._plan, one) for one in trials.values()) for trials in self.trials.values())
        return mean(min(1.0, one / self._plan.budget) for one in spent)

    def _next(self, objective: str) -> tuple[int, float]:
        """The first number that is still open, and what the trials before it spend."""
        done = self.trials[objective]
        number = next(n for n in count() if n not in done and (objective, n) not in self._running)
        costs = {n: cost(self._plan, one) for n, one in done.items()}
        usual = (
            mean(costs.values()) if costs else 1 if self._plan.unit == "trials" else self._plan.budget / 100
        )
        return number, sum(costs.get(n, usual) for n in range(number))
