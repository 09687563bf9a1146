"""Takes back the verdicts that the first release gave to arms that ignore the text.

It stored no predictions, so its arms are judged by their stored scores. Those figures stay as they are.
"""

from collections.abc import Mapping
from typing import Any

from unhorse.experiments.reports.study import summarise_study
from unhorse.experiments.reports.summary import summarise_robustness
from unhorse.experiments.results.classifiers import Arm, Comparison, Robustness
from unhorse.experiments.results.study import Study
from unhorse.experiments.task import Result
from unhorse.results import Interval, Triviality
from unhorse.stats.metrics import METRICS, Metric
from unhorse.stats.sentences import summarise, unearned
from unhorse.stats.trivial import NEARLY_ALL, majority_among, shows_skill
from unhorse.stats.verdict import verdict_of


def without_unearned_verdicts(stored: Result, majority: float | None = None) -> Result:
    """Judge a stored result by today's rules. `majority` is the majority class's share of audited rows."""
    if not isinstance(stored, Comparison | Study) or "withheld" in stored.model_fields_set:
        return stored
    metric = METRICS[stored.settings.metric]
    trivial = {name: found for name, arm in stored.arms.items() if (found := _triviality(arm, metric))}
    changes = _study(stored, trivial) if isinstance(stored, Study) else _comparison(stored, trivial)
    if stored.robustness:
        changes["robustness"] = _robustness(stored.robustness, trivial, majority)
    return stored.model_copy(update=changes)  # type: ignore[return-value]


def _triviality(arm: Arm, metric: Metric) -> Triviality | None:
    counts = [one.rows for one in arm.classes.values()]
    if (rows := sum(counts)) == max(counts):
        return "one class" if (arm.accuracy or 0) >= NEARLY_ALL else None
    for one in arm.classes.values():
        right = one.recall * one.rows
        given = right / one.precision if one.precision else 0
        if min(given / rows, (given - right) / (rows - one.rows)) >= NEARLY_ALL:
            return "constant"
    scores = [getattr(run, f"test_{metric.field}") for run in arm.runs] or [getattr(arm, metric.field)]
    return None if shows_skill(min(scores), counts, metric) else "no better"


def _objection(
    difference: Interval, arm: str, trivial: Mapping[str, Triviality], clean: Comparison | Study | None
) -> str | None:
    """Say why an arm's `difference` from vanilla earns no verdict. `clean` is its result, if unattacked."""
    verdict = verdict_of(difference)
    winner, loser = (arm, "vanilla") if verdict == "better" else ("vanilla", arm)
    if verdict == "undecided" or winner not in trivial:
        return None
    if clean:  # Without an attack, being constant gains nothing over an arm that matches the majority class.
        metric, beaten = METRICS[clean.settings.metric], clean.arms[loser]
        majority = majority_among([one.rows for one in beaten.classes.values()], metric)
        if getattr(beaten, metric.field) > majority - 1e-12:
            return None
    return unearned(winner, trivial[winner])


def _withheld(reason: str) -> dict[str, Any]:
    return {"verdict": "undecided", "withheld": reason}


def _comparison(stored: Comparison, trivial: Mapping[str, Triviality]) -> dict[str, Any]:
    if not (reason := _objection(stored.difference, "adversarial", trivial, stored)):
        return {}
    summary = summarise(
        METRICS[stored.settings.metric], stored.model_copy(update=_withheld(reason)), None, None
    )
    return _withheld(reason) | {"summary": summary}


def _study(stored: Study, trivial: Mapping[str, Triviality]) -> dict[str, Any]:
    clean = stored if METRICS[stored.plan.metric].tracked else None
    reasons = {
        arm: reason
        for arm, contrast in stored.contrasts.items()
        if contrast.verdict != "undecided"
        and (reason := _objection(contrast.difference, arm, trivial, clean))
    }
    if not reasons:
        return {}
    taken = {arm: stored.contrasts[arm].model_copy(update=_withheld(why)) for arm, why in reasons.items()}
    changes = _withheld(reasons["adversarial"]) if "adversarial" in reasons else {}
    changes["contrasts"] = stored.contrasts | taken
    real = {
        arm: one.winner.score or 0
        for arm, one in stored.searches.items()
        if one.winner and arm not in trivial
    }
    if real and stored.best_arm in trivial:
        changes["best_arm"] = max(real, key=real.__getitem__)
    return changes | {"summary": summarise_study(stored.model_copy(update=changes))}


def _robustness(stored: Robustness, trivial: dict[str, Triviality], majority: float | None) -> Robustness:
    found = stored.model_copy(update={"trivial": trivial, "majority_accuracy": majority})
    if not (reason := _objection(stored.difference, "adversarial", trivial, None)):
        return found
    summary = " ".join(summarise_robustness(found, reason))
    return found.model_copy(update={"verdict": "undecided", "summary": summary})
