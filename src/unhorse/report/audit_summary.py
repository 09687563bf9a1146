"""An audit in plain sentences, and why it fails a gate."""

import math

from unhorse import results
from unhorse.report.summary import MUCH_UNTESTED, TRIVIALITIES, majority_sentence, triviality_notes
from unhorse.settings.audit import ALL, CONTEXTUAL, USUAL_THREATS, AuditSettings
from unhorse.settings.types import listed
from unhorse.stats.metrics import percent, points

_WORST_NAMED = 3


def measure_of(figures: results.AuditFigures) -> str:
    return "accuracy" if figures.clean_recall is None else "recall"


def summarise_audit(figures: results.AuditFigures, settings: AuditSettings) -> list[str]:
    headline, *others = _findings(figures, settings)
    trivial, tested = triviality_notes(figures.trivial), figures.counts.fooled + figures.counts.robust
    return [
        *([*trivial, headline] if tested else [headline, *trivial]),
        *(
            change_sentences(figures.baseline, measure_of(figures), figures.false_alarms)
            if figures.baseline
            else ()
        ),
        *_worst_threats(figures),
        *_yardsticks(figures, settings),
        *others,
    ]


def _yardsticks(figures: results.AuditFigures, settings: AuditSettings) -> list[str]:
    """Say what a model that ignores the text would score, and what this one pays in false alarms."""
    sentences, alarms = [], figures.false_alarms_interval
    if figures.majority_accuracy is not None and figures.clean_recall is None:
        sentences.append(majority_sentence(figures.majority_accuracy))
    at = "" if figures.threshold is None else f" at the threshold {figures.threshold:.4g}"
    if figures.false_alarms is not None:
        within = f" (95% interval {percent(alarms.low)} to {percent(alarms.high)})" if alarms else ""
        sentences.append(
            f"False alarms: before any edit, the model takes {percent(figures.false_alarms)} of the "
            f"{settings.target!r} texts for another class{at}{within}."
        )
    elif settings.target is not None:
        sentences.append(f"False alarms{at} were not measured: that needs rows of {settings.target!r}.")
    elif figures.majority_accuracy == 1 and not figures.trivial:
        sentences.append("All rows have one class, so they say nothing of the model's errors on the others.")
    if figures.clean_recall is not None:
        sentences[-1] += " Catching every text would give a recall of 100%, with 100% false alarms."
    return sentences


def _worst_threats(figures: results.AuditFigures) -> list[str]:
    alone = {name: one for name, one in figures.threats.items() if name != ALL and one.counts.fooled}
    if len(figures.threats) < 2 or not alone:
        return []
    worst = sorted(alone, key=lambda name: alone[name].robust_accuracy)[:_WORST_NAMED]
    named = listed([f"{name} ({percent(alone[name].robust_accuracy)})" for name in worst], "and")
    return [f"Of the threats by themselves, {measure_of(figures)} is lowest under {named}."]


def change_sentences(change: results.Change, measure: str, false_alarms: float | None) -> list[str]:
    opening = {"better": "Better than", "worse": "Worse than", "undecided": "No clear change from"}
    difference = change.difference
    sentences = [
        f"{opening[change.verdict]} the baseline: {measure} under attack moves by {points(difference.mean)} "
        f"points (95% interval {points(difference.low)} to {points(difference.high)}). Of {change.texts:,} "
        f"texts, {len(change.fixed):,} were fixed and {len(change.worse):,} got worse. Of its "
        f"{change.replayed:,} examples, the model is still fooled by {change.still_fooling:,}."
    ]
    if average := change.average:
        sentences[0] += (
            f" On average over no attack and each threat, it moves by {points(average.mean)} points (95% "
            f"interval {points(average.low)} to {points(average.high)})."
        )
    if change.more_false_alarms:
        sentences.append(
            f"False alarms rose from {percent(change.false_alarms_then or 0)} to "
            f"{percent(false_alarms or 0)}."
        )
    return sentences


def scorecard_rows(audit: results.AuditFigures) -> list[tuple[str, results.ThreatFigures, str]]:
    """Return each threat's name as it is shown, its figures, and the edits that its successes needed."""
    return [
        (
            "all together" if name == ALL else name,
            one,
            "immune" if one.immune else "" if one.mean_edits is None else f"{one.mean_edits:.1f}",
        )
        for name, one in audit.threats.items()
    ]


def _findings(figures: results.AuditFigures, settings: AuditSettings) -> list[str]:
    counts, clean, robust = figures.counts, figures.clean_interval, figures.robust_interval
    attacked = counts.fooled + counts.robust
    if not attacked and not counts.unchangeable:
        return ["Nothing was tested: no text was classified correctly to begin with."]
    if not attacked and settings.threat != USUAL_THREATS:
        return ["Nothing was tested: these threats had nothing to change in any text."]
    if not attacked:
        return [
            "Nothing was tested: no text had a word that may change.",
            f"At --max-changed {settings.max_changed:g}, a text needs {math.ceil(1 / settings.max_changed)} "
            "words, and one with a substitute. For texts that are not English, give --substitutes a table.",
        ]
    measure = measure_of(figures)
    if counts.fooled:
        headline = (
            f"{measure.capitalize()} falls from {percent(clean.mean)} to {percent(robust.mean)} under attack."
        )
        aim = "" if settings.target is None else f" into {settings.target!r}"
        sentences = [
            f"The model was fooled{aim} on {counts.fooled:,} of the {attacked:,} texts that were attacked. A "
            "stronger attack may find more.",
        ]
    else:
        headline = f"No example was found, so {measure} stays at {percent(clean.mean)}."
        proof = "That is no proof: other threats or queries may find some."
        if figures.threats and all(one.immune for one in figures.threats.values()):
            names = listed(figures.threats, "and")
            proof = f"The model is provably immune to {names}. Other threats may still fool it."
        sentences = [f"Texts attacked: {attacked:,}. {proof}"]
    right, failed = attacked + counts.unchangeable, _failures(figures)
    if MUCH_UNTESTED * (counts.unchangeable + failed) >= right + failed:
        failures = f", and the model failed on {failed:,} more texts" if failed else ""
        tested = f"Only {attacked:,} of the {right:,} right answers could be tested{failures}"
        if not counts.unchangeable:
            tested = f"Only {attacked:,} texts could be tested, since the model failed on {failed:,} more"
        headline = f"{tested}. {headline}"
    elif counts.unchangeable:
        headline += f" Of the {right:,} right answers, {attacked:,} could be tested."
    if counts.unchangeable:
        sentences.append(
            f"Texts with nothing to change: {counts.unchangeable:,}. They stay right, but were not tested. "
            f"Without them, {percent(counts.robust / attacked)} of the texts that the model got right held."
        )
    if counts.fooled and settings.preset == "paper":
        sentences.append(
            "The paper preset does not guard meaning, so some examples may truly change their label."
        )
    if counts.fooled and settings.preset == CONTEXTUAL:
        sentences.append(
            "Pretrained models chose these swaps, and some change the meaning or spoil the grammar. Those "
            "with a single edit are the most reliable."
        )
    if settings.threat == USUAL_THREATS and settings.substitutes == ["wordnet"]:
        sentences.append("Only synonyms were tried. --threat all adds the evasions that people really write.")
    return [headline, *sentences]


def _failures(figures: results.AuditFigures) -> int:
    unanswered = (results.Attempt.FAILED, results.Attempt.UNAFFORDABLE)
    return sum(count for reason, count in figures.skipped.items() if reason.startswith(unanswered))


def outcome_rows(audit: results.Audit) -> list[tuple[str, int]]:
    counts = audit.counts
    return [
        ("Wrong before any edit", counts.wrong),
        ("Fooled", counts.fooled),
        ("Attacked and still right", counts.robust),
        ("Right, with nothing to change", counts.unchangeable),
        *((f"Skipped: {reason}", count) for reason, count in audit.skipped.items()),
    ]


def regression(audit: results.Audit) -> str | None:
    """Say why the audit fails against its baseline, if it has one."""
    if not (change := audit.baseline):
        return None
    sentences = change_sentences(change, measure_of(audit), audit.false_alarms)
    if change.verdict == "worse":
        return sentences[0]
    if audit.trivial:
        return f"No --baseline is met by a model that {TRIVIALITIES[audit.trivial]}."
    return sentences[-1] if change.more_false_alarms else None


def gate_failure(audit: results.Audit, least: float) -> str | None:
    if audit.robust_accuracy < least:
        measure = measure_of(audit).capitalize()
        return f"{measure} under attack is {audit.robust_accuracy:.4g}, below --fail-under {least:g}."
    if not least:
        return None
    attacked = audit.counts.fooled + audit.counts.robust
    if attacked <= (untested := audit.counts.unchangeable + _failures(audit)):
        return (
            f"Too few texts were attacked to meet --fail-under: {attacked:,}, against {untested:,} that had "
            "nothing to change or made the model fail."
        )
    if audit.trivial:
        failure = f"No --fail-under is met by a model that {TRIVIALITIES[audit.trivial]}."
        if audit.trivial == "one class":
            sampled = ", or raise --limit" if audit.settings.limit else ""
            return f"{failure} Add rows of another class{sampled}."
        if audit.false_alarms is not None:
            return f"{failure} It raises false alarms on {percent(audit.false_alarms)} of the target's texts."
        failure += (
            f" Its clean accuracy is {percent(audit.clean_accuracy)}, and always predicting the majority "
            f"class scores {percent(audit.majority_accuracy or 0)}."
        )
        uneven = audit.trivial == "no better" and audit.settings.target is None
        return (
            f"{failure} To judge a detector by its false alarms instead, give --target."
            if uneven
            else failure
        )
    if audit.false_alarms is not None and round(1 - audit.false_alarms, 12) < least:
        return (
            f"The model raises false alarms on {percent(audit.false_alarms)} of the target's texts, so "
            f"its accuracy on them is {1 - audit.false_alarms:.4g}, below --fail-under {least:g}."
        )
    return None
