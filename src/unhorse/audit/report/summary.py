"""An audit in plain sentences, and why it fails a gate."""

import math

from unhorse.audit.outcomes import Attempt
from unhorse.audit.results import Audit, AuditFigures, Change, ThreatFigures
from unhorse.settings.audit import ALL, CONTEXTUAL, SYNONYMS_ALONE, AuditSettings
from unhorse.settings.types import listed
from unhorse.stats.metrics import ACCURACY, percent
from unhorse.stats.sentences import MUCH_UNTESTED, majority_sentence, triviality_notes
from unhorse.stats.verdict import verdict_of

_WORST_NAMED = 3


def measure_of(figures: AuditFigures) -> str:
    return "accuracy" if figures.clean_recall is None else "recall"


def summarise_audit(figures: AuditFigures, settings: AuditSettings) -> list[str]:
    headline, *others = _findings(figures, settings)
    trivial, tested = triviality_notes(figures.trivial), figures.counts.fooled + figures.counts.robust
    return [
        *([*trivial, headline] if tested else [headline, *trivial]),
        *_against_baseline(figures),
        *_worst_threats(figures),
        *_yardsticks(figures, settings),
        *others,
    ]


def _yardsticks(figures: AuditFigures, settings: AuditSettings) -> list[str]:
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


def _worst_threats(figures: AuditFigures) -> list[str]:
    fooling = {name: one for name, one in figures.threats.items() if name != ALL and one.counts.fooled}
    alone = {name: one.robust_accuracy or 0 for name, one in fooling.items()}
    if len(figures.threats) < 2 or not alone:
        return []
    worst = sorted(alone, key=alone.__getitem__)[:_WORST_NAMED]
    named = listed([f"{name} ({percent(alone[name])})" for name in worst], "and")
    return [f"Of the threats by themselves, {measure_of(figures)} is lowest under {named}."]


def _against_baseline(figures: AuditFigures) -> list[str]:
    if (change := figures.baseline) is None:
        return []
    sentence = change_sentence(change, measure_of(figures))
    if change.missing:
        sentence += f" Further texts of the baseline that could not be compared: {change.missing:,}."
    alarms = [false_alarms_sentence(change, figures.false_alarms)] if change.more_false_alarms else []
    return [sentence, *alarms]


def change_sentence(change: Change, measure: str) -> str:
    """Lead with the difference that decided the verdict."""
    opening = {"better": "Better than", "worse": "Worse than", "undecided": "No clear change from"}
    moves = [f"{measure} under attack moves by {ACCURACY.show_change(change.difference)}"]
    if change.average:
        average = f"on average over no attack and each threat, {measure} moves by "
        moves.append(average + ACCURACY.show_change(change.average))
    if verdict_of(change.difference) != change.verdict:
        moves.reverse()
    if change.verdict == "worse" and change.clean_then is not None and change.clean_now is not None:
        fall = -min(one.mean for one in (change.difference, change.average) if one)
        if change.clean_then - change.clean_now >= fall / 2:
            then, now = percent(change.clean_then), percent(change.clean_now)
            moves.insert(1, f"clean {measure}, before any edit, fell from {then} to {now}")
    others = "".join(f" {move[0].upper()}{move[1:]}." for move in moves[1:])
    return (
        f"{opening[change.verdict]} the baseline: {moves[0]}.{others} Of {change.texts:,} texts, "
        f"{len(change.fixed):,} were fixed and {len(change.worse):,} got worse. Of its "
        f"{change.replayed:,} examples, the model is still fooled by {change.still_fooling:,}."
    )


def false_alarms_sentence(change: Change, now: float | None) -> str:
    return f"False alarms rose from {percent(change.false_alarms_then or 0)} to {percent(now or 0)}."


def scorecard_rows(audit: AuditFigures) -> list[tuple[str, ThreatFigures, str]]:
    """Return each threat's name as it is shown, its figures, and the edits that its successes needed."""
    return [
        (
            "all together" if name == ALL else name,
            one,
            "immune" if one.immune else "" if one.mean_edits is None else f"{one.mean_edits:.1f}",
        )
        for name, one in audit.threats.items()
    ]


def _findings(figures: AuditFigures, settings: AuditSettings) -> list[str]:
    counts, clean, robust = figures.counts, figures.clean_interval, figures.robust_interval
    attacked = counts.fooled + counts.robust
    if not attacked and not counts.unchangeable:
        return ["Nothing was tested: no text was classified correctly to begin with."]
    if not attacked and settings.threat != SYNONYMS_ALONE:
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
    right, failed = attacked + counts.unchangeable, unanswered(figures)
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
        spoilt = "some" if settings.max_edits == 1 else "most texts with several of them"
        sentences.append(
            f"Pretrained models chose these swaps, and {spoilt} change the meaning or spoil the grammar."
        )
    if settings.threat == SYNONYMS_ALONE and settings.substitutes == ["wordnet"]:
        sentences.append("Only synonyms were tried. --threat all adds the evasions that people really write.")
    return [headline, *sentences]


def unanswered(figures: AuditFigures) -> int:
    """Count the texts that the model failed on, or that no queries were left for."""
    reasons = (Attempt.FAILED, Attempt.UNAFFORDABLE)
    return sum(count for reason, count in figures.skipped.items() if reason.startswith(reasons))


def outcome_rows(audit: Audit) -> list[tuple[str, int]]:
    counts = audit.counts
    return [
        ("Wrong before any edit", counts.wrong),
        ("Fooled", counts.fooled),
        ("Attacked and still right", counts.robust),
        ("Right, with nothing to change", counts.unchangeable),
        *((f"Skipped: {reason}", count) for reason, count in audit.skipped.items()),
    ]
