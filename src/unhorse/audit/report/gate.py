"""Why an audit fails its gate: the bar of `--fail-under`, or its `--baseline`."""

from unhorse.audit.report.summary import change_sentence, false_alarms_sentence, measure_of, unanswered
from unhorse.audit.results import Audit, Change
from unhorse.results import Triviality
from unhorse.settings.gate import GateSettings
from unhorse.stats.metrics import percent
from unhorse.stats.trivial import TRIVIALITIES

_USUAL_CEILING = 0.05
_LEEWAY = 2  # A threshold that a few hundred dev rows set may give twice the rate that it was set for.


def gate_failures(audit: Audit, gate: GateSettings, own_rate: float | None) -> list[str]:
    """Return every reason why the audit fails.

    `own_rate` is the rate of false alarms that the model's stored threshold was set for, if that is in use.
    """
    failures = []
    if gate.fail_under:
        failures += _below_bar(audit, gate.fail_under)
    if gate.fail_under or gate.max_false_alarms is not None:
        failures += _too_many_false_alarms(audit, gate.max_false_alarms, own_rate)
    if audit.baseline:
        failures += _worse_than_baseline(audit, audit.baseline)
    if audit.trivial and (gate.fail_under or audit.baseline):
        failures.append(_ignores_the_text(audit, audit.trivial))
    if gate.fail_under and audit.majority_accuracy is None:
        failures.append(
            "This stored audit does not say whether the model ignores the text. Give a new --out."
        )
    return failures


def _below_bar(audit: Audit, bar: float) -> list[str]:
    if audit.robust_accuracy < bar:
        measure = measure_of(audit).capitalize()
        return [f"{measure} under attack is {audit.robust_accuracy:.4g}, below --fail-under {bar:g}."]
    attacked = audit.counts.attacked
    untested = audit.counts.unchangeable + unanswered(audit)
    if attacked <= untested:
        return [
            f"Too few texts were attacked to meet --fail-under: {attacked:,}, against {untested:,} that had "
            "nothing to change or made the model fail."
        ]
    return []


def _too_many_false_alarms(audit: Audit, ceiling: float | None, own_rate: float | None) -> list[str]:
    alarms = audit.false_alarms_interval
    if alarms is None:
        return [] if ceiling is None else ["False alarms were not measured, for --max-false-alarms."]
    found = f"The model raises false alarms on {percent(alarms.mean)} of the {audit.settings.target!r} texts"
    if ceiling is not None:
        return [f"{found}, above --max-false-alarms {ceiling:g}."] if alarms.mean > ceiling else []
    if audit.settings.false_alarms is not None:
        ceiling, reason = audit.settings.false_alarms, "which --false-alarms asks for"
    elif own_rate is not None:
        ceiling, reason = _LEEWAY * own_rate, "which is twice the rate that its threshold was set for"
    else:
        ceiling, reason = _USUAL_CEILING, "the usual ceiling"
    if alarms.low <= ceiling:
        return []
    return [
        f"{found}. That is clearly above {percent(ceiling)}, {reason}. To allow more, give "
        "--max-false-alarms."
    ]


def _worse_than_baseline(audit: Audit, change: Change) -> list[str]:
    failures = []
    if change.verdict == "worse":
        failures.append(change_sentence(change, measure_of(audit)))
    if change.too_many_missing:
        failures.append(
            f"Of the baseline's {change.texts + change.missing:,} texts, {change.missing:,} could not be "
            "compared: the data lacks them, the model failed on them, or the queries ran out."
        )
    if change.more_false_alarms:
        failures.append(false_alarms_sentence(change, audit.false_alarms))
    return failures


def _ignores_the_text(audit: Audit, trivial: Triviality) -> str:
    failure = f"No gate is passed by a model that {TRIVIALITIES[trivial]}."
    if trivial == "one class":
        return f"{failure} Add rows of another class{', or raise --limit' if audit.settings.limit else ''}."
    if audit.false_alarms is not None:
        return f"{failure} It raises false alarms on {percent(audit.false_alarms)} of the target's texts."
    failure += (
        f" Its clean accuracy is {percent(audit.clean_accuracy)}, and always predicting the majority "
        f"class scores {percent(audit.majority_accuracy or 0)}."
    )
    if trivial == "no better" and audit.settings.target is None:
        return f"{failure} To judge a detector by its false alarms instead, give --target."
    return failure
