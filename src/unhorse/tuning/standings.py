"""From a study's trials to each arm's winner, curve and important settings."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from unhorse.stats.best_of import Scores, expected_best, median_band
from unhorse.study_results import BestOf, Metric, Plan, Search, Searched, Trial
from unhorse.tuning.sampling import Scored, importance

Trials = Mapping[str, Mapping[int, Trial]]
"""By objective and number."""

_LEAST_FOR_A_FAILURE = 1.0  # Seconds. Or trials that fail at once would never use up a budget of time.


def merit(metric: Metric, score: float) -> float:
    """Higher is better, and on the scale where scores are averaged."""
    return -math.log(score) if metric == "perplexity" else score


def merits(plan: Plan, trials: Sequence[Trial]) -> Scores:
    """A failed trial counts as guessing, or as the arm's worst if that is worse."""
    found = [None if one.score is None else merit(plan.metric, one.score) for one in trials]
    floor = min([merit(plan.metric, plan.guessing), *(one for one in found if one is not None)])
    return np.array([floor if one is None else one for one in found])


def scored(plan: Plan, trials: Sequence[Trial]) -> Scored:
    return list(zip((one.settings for one in trials), merits(plan, trials).tolist(), strict=True))


def cost(plan: Plan, trial: Trial) -> float:
    """In the budget's unit."""
    seconds = max(trial.seconds, _LEAST_FOR_A_FAILURE * (trial.score is None))
    return 1 if plan.unit == "trials" else seconds / 60


def within_budget(plan: Plan, trials: Mapping[int, Trial]) -> list[Trial]:
    """Those that one worker, taking them in order, would have started."""
    kept, spent = [], 0.0
    for number in sorted(trials):
        if (number if plan.unit == "trials" else spent) < plan.budget:
            kept.append(trials[number])
            spent += cost(plan, trials[number])
    return kept


def standings(plan: Plan, trials: Trials) -> Searched:
    searches = {name: _search(plan, name, within_budget(plan, trials[name])) for name in plan.spaces}

    def lead(name: str) -> float:
        winner = searches[name].winner
        return -math.inf if winner is None or winner.score is None else merit(plan.metric, winner.score)

    leader = max((name for name in searches if name not in ("none", "noise")), key=lead)
    first = {"vanilla": searches.pop("none"), "adversarial": searches.pop(leader)}
    return Searched(plan=plan, searches=first | searches)


def _search(plan: Plan, objective: str, trials: list[Trial]) -> Search:
    complete = [one for one in trials if one.state == "complete"]
    return Search(
        objective=objective,
        trials=trials,
        winner=complete[merits(plan, complete).argmax()] if complete else None,
        best_of=_curve(plan, trials) if complete and plan.search == "random" else [],
        importance=importance(plan.spaces[objective], scored(plan, trials)),
    )


def _curve(plan: Plan, trials: list[Trial]) -> list[BestOf]:
    found, seconds = merits(plan, trials), float(np.mean([one.seconds for one in trials]))
    expected, (low, high) = expected_best(found), median_band(found)
    bounded = np.isfinite([low, high])
    if plan.metric == "perplexity":
        expected, low, high, bounded = np.exp(-expected), np.exp(-high), np.exp(-low), bounded[::-1]
    return [
        BestOf(
            trials=at + 1,
            seconds=(at + 1) * seconds,
            expected=expected[at],
            low=low[at] if bounded[0, at] else None,
            high=high[at] if bounded[1, at] else None,
        )
        for at in range(len(trials))
    ]
