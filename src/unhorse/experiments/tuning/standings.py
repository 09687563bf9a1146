"""From a study's trials to each arm's winner, curve and important settings."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from unhorse.experiments.results.study import BestOf, Search, Searched, StudyPlan, Trial
from unhorse.experiments.tuning.sampling import Scored, importance
from unhorse.stats.best_of import expected_best, median_band
from unhorse.stats.catalogue import metric_in
from unhorse.stats.intervals import Scores

Trials = Mapping[str, Mapping[int, Trial]]
"""Trials by their objective and number."""

_LEAST_FOR_A_FAILURE = 1.0  # In seconds. Trials that fail at once would never use up a budget of time.


def signed_scores(plan: StudyPlan, trials: Sequence[Trial]) -> Scores:
    """Score a failed trial as a model that guesses, or as the arm's worst trial if that is worse."""
    signed = metric_in(plan).signed
    finished = [trial.score for trial in trials if trial.score is not None]
    floor = min(map(signed, [plan.guessing, *finished]))
    return np.array([floor if trial.score is None else signed(trial.score) for trial in trials])


def scored(plan: StudyPlan, trials: Sequence[Trial]) -> Scored:
    return list(zip((trial.settings for trial in trials), signed_scores(plan, trials).tolist(), strict=True))


def cost(plan: StudyPlan, trial: Trial) -> float:
    """Return what a trial spent, in the budget's unit."""
    if plan.unit == "trials":
        return 1
    return (max(trial.seconds, _LEAST_FOR_A_FAILURE) if trial.score is None else trial.seconds) / 60


def within_budget(plan: StudyPlan, trials: Mapping[int, Trial]) -> list[Trial]:
    """Return the trials that one worker, taking them in order, would have started."""
    kept, spent = [], 0.0
    for number in sorted(trials):
        if (number if plan.unit == "trials" else spent) < plan.budget:
            kept.append(trials[number])
            spent += cost(plan, trials[number])
    return kept


def standings(plan: StudyPlan, trials: Trials) -> Searched:
    searches = {name: _search(plan, name, within_budget(plan, trials[name])) for name in plan.spaces}

    def lead(name: str) -> float:
        winner = searches[name].winner
        return -math.inf if winner is None or winner.score is None else metric_in(plan).signed(winner.score)

    leader = max((name for name in searches if name not in ("none", "noise")), key=lead)
    first = {"vanilla": searches.pop("none"), "adversarial": searches.pop(leader)}
    return Searched(plan=plan, searches=first | searches)


def _search(plan: StudyPlan, objective: str, trials: list[Trial]) -> Search:
    complete = [trial for trial in trials if trial.state == "complete"]
    return Search(
        objective=objective,
        trials=trials,
        winner=complete[signed_scores(plan, complete).argmax()] if complete else None,
        best_of=_curve(plan, trials) if complete and plan.search == "random" else [],
        importance=importance(plan.spaces[objective], scored(plan, trials)),
    )


def _curve(plan: StudyPlan, trials: list[Trial]) -> list[BestOf]:
    metric, scores = metric_in(plan), signed_scores(plan, trials)
    seconds = float(np.mean([trial.seconds for trial in trials]))
    expected = map(metric.unsigned, expected_best(scores))
    curve = []
    for count, (best, *band) in enumerate(zip(expected, *median_band(scores), strict=True), 1):
        ends = [metric.unsigned(end) if math.isfinite(end) else None for end in band]
        low, high = reversed(ends) if metric.lower_is_better else ends
        curve.append(BestOf(trials=count, seconds=count * seconds, expected=best, low=low, high=high))
    return curve
