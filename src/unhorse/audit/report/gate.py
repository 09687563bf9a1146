"""Why an audit fails its gate: the bars of `--fail-under`, or its `--baseline`."""

from collections.abc import Collection, Mapping

from unhorse.audit.harmless.alarms import USUAL_CEILING
from unhorse.audit.report.summary import (
    change_sentence,
    measure_of,
    more_false_alarms,
    no_robustness_sentence,
    unanswered,
)
from unhorse.audit.results import Audit, Change
from unhorse.errors import UnhorseError
from unhorse.results import Interval, Triviality
from unhorse.settings.audit import ALL
from unhorse.settings.gate import GateSettings
from unhorse.settings.types import listed
from unhorse.stats.metrics import percent
from unhorse.stats.trivial import TRIVIALITIES

_LEEWAY = 2  # A threshold that a few hundred dev rows set may give twice the rate that it was set for.


def gate_failures(audit: Audit, gate: GateSettings, own_rate: float | None) -> list[str]:
    """Return every reason why the audit fails.

    `own_rate` is the rate of false alarms that the model's stored threshold was set for, if that is in use.
    """
    failures = []
    bars = gate.fail_under or {}
    has_bar = any(bars.values())
    if has_bar or audit.baseline:
        failures += _shared_with_harmless_texts(audit, bars)
    if bars.get(ALL):
        failures += _worst_case_below_bar(audit, bars)
    failures += _threats_below_their_bars(audit, bars)
    if has_bar or gate.max_false_alarms is not None:
        failures += _too_many_false_alarms(audit, gate.max_false_alarms, own_rate)
    if audit.baseline:
        failures += _worse_than_baseline(audit, audit.baseline)
    if audit.trivial and (has_bar or audit.baseline):
        failures.append(_ignores_the_text(audit, audit.trivial))
    if has_bar and audit.majority_accuracy is None:
        failures.append(
            "This stored audit does not say whether the model ignores the text. Give a new --out."
        )
    return failures


def check_bars(gate: GateSettings, threats: Collection[str]) -> None:
    """Refuse a bar for a threat that is not among those of the audit."""
    for name in gate.fail_under or {}:
        if name not in (*threats, ALL):
            raise UnhorseError(
                f"`--fail-under` has a bar for {name!r}, and this audit has only {listed(threats, 'and')}. "
                "Name one of those, or add it as `--threat`."
            )


def _bar_of(threat: str, bars: Mapping[str, float]) -> float:
    return bars.get(threat, bars.get(ALL, 0))


def _excused(bars: Mapping[str, float]) -> set[str]:
    """Return the threats whose own bar is below the general one, and their combination with the others."""
    lower = {name for name, bar in bars.items() if bar < bars.get(ALL, 0)}
    return lower | {ALL} if lower else lower


def _shared_with_harmless_texts(audit: Audit, bars: Mapping[str, float]) -> list[str]:
    """A bar of 0 is how the user accepts that the model flags whatever a threat writes."""
    waived = {name for name, bar in bars.items() if not bar and name != ALL}
    judged = {
        name: one for name, one in audit.threats.items() if name not in waived | ({ALL} if waived else set())
    }
    failures = [no_robustness_sentence(name, one) for name, one in judged.items() if one.no_robustness]
    if unmeasured := [
        name for name, one in judged.items() if one.harmless_texts == 0 and one.robust_accuracy
    ]:
        failures.append(
            f"False alarms could not be measured under {listed(unmeasured, 'and')}: the model failed on the "
            "harmless texts, or the queries ran out."
        )
    return failures


def _worst_case_below_bar(audit: Audit, bars: Mapping[str, float]) -> list[str]:
    left, attack = audit.robust_accuracy, "attack"
    if excused := _excused(bars):
        if audit.threats.keys() <= excused:
            return []
        fooled = {one.row for one in audit.examples if one.threat not in excused}
        scored = [one for one in audit.rows if one.outcome != "skipped"]
        left = sum(one.outcome != "wrong" and one.row not in fooled for one in scored) / len(scored)
        attack = f"the threats other than {listed(sorted(excused - {ALL}), 'and')}"
    if left < bars[ALL]:
        measure = measure_of(audit).capitalize()
        return [f"{measure} under {attack} is {left:.4g}, below --fail-under {bars[ALL]:g}."]
    return _too_few_attacked(
        audit.counts.attacked, audit.counts.unchangeable + unanswered(audit), "--fail-under"
    )


def _threats_below_their_bars(audit: Audit, bars: Mapping[str, float]) -> list[str]:
    """Judge each threat by the recall that harmless texts do not share."""
    failures = []
    measure = measure_of(audit).capitalize()
    for name, threat in audit.threats.items():
        bar, left = _bar_of(name, bars), threat.robust_accuracy
        has_own = name in bars and name != ALL
        flag = f"--fail-under {name}={bar:g}" if has_own else f"--fail-under {bar:g}"
        if not bar or threat.no_robustness or (name == ALL and _excused(bars)):
            continue
        if left is not None and left - threat.shared_recall < bar <= left:
            failures.append(
                f"{measure} under {name} is {left:.4g}, but harmless texts share {threat.shared_recall:.2g} "
                f"of that. The rest is below {flag}."
            )
        elif has_own and left is not None and left < bar:
            failures.append(f"{measure} under {name} is {left:.4g}, below {flag}.")
        elif has_own:
            failures += _too_few_attacked(
                threat.counts.attacked, threat.counts.unchangeable + threat.counts.skipped, flag
            )
    return failures


def _too_few_attacked(attacked: int, untested: int, flag: str) -> list[str]:
    if attacked > untested:
        return []
    return [
        f"Too few texts were attacked to meet {flag}: {attacked:,}, against {untested:,} that had "
        "nothing to change or made the model fail."
    ]


def _too_many_false_alarms(audit: Audit, given: float | None, own_rate: float | None) -> list[str]:
    """Judge the data's harmless rows, and then each further set of harmless texts."""
    files = {f"the harmless texts in {name}": share for name, share in audit.harmless_intervals.items()}
    clean = (
        {f"the {audit.settings.target!r} texts": audit.false_alarms_interval}
        if audit.false_alarms_interval
        else {}
    )
    if given is not None:
        if not clean | files:
            return ["False alarms were not measured, for --max-false-alarms."]
        return [
            f"{_raises(share, texts)}, above --max-false-alarms {given:g}."
            for texts, share in (clean | files).items()
            if share.mean > given
        ]
    usual = ceiling = USUAL_CEILING, "the usual ceiling"
    if audit.settings.false_alarms is not None:
        ceiling = audit.settings.false_alarms, "which --false-alarms asks for"
    elif own_rate is not None:
        ceiling = _LEEWAY * own_rate, "which is twice the rate that its threshold was set for"
    # The threshold was not set on the further texts, so they get at least the usual ceiling.
    return [
        f"{_raises(share, texts)}. That is clearly above {percent(most)}, {reason}. To allow more, give "
        "--max-false-alarms."
        for shares, (most, reason) in ((clean, ceiling), (files, max(ceiling, usual)))
        for texts, share in shares.items()
        if share.low > most
    ]


def _raises(share: Interval, texts: str) -> str:
    return f"The model raises false alarms on {percent(share.mean)} of {texts}"


def _worse_than_baseline(audit: Audit, change: Change) -> list[str]:
    failures = []
    if change.verdict == "worse":
        failures.append(change_sentence(change, measure_of(audit)))
    if change.too_many_missing:
        failures.append(
            f"Of the baseline's {change.texts + change.missing:,} texts, {change.missing:,} could not be "
            "compared: the data lacks them, the model failed on them, or the queries ran out."
        )
    return failures + more_false_alarms(audit, change)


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
