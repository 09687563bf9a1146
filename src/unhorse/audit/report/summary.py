"""An audit in plain sentences."""

import math

from unhorse.audit.outcomes import Attempt
from unhorse.audit.results import AuditFigures, Change, ThreatFigures
from unhorse.settings.audit import ALL, SYNONYMS_ALONE, AuditSettings
from unhorse.settings.types import listed
from unhorse.stats.metrics import ACCURACY, percent
from unhorse.stats.sentences import MUCH_UNTESTED, majority_sentence, span, triviality_notes
from unhorse.stats.verdict import verdict_of

_WORST_NAMED = 3


def measure_of(figures: AuditFigures) -> str:
    return "accuracy" if figures.clean_recall is None else "recall"


def summarise_audit(figures: AuditFigures, settings: AuditSettings) -> list[str]:
    trivial = triviality_notes(figures.trivial)
    if figures.counts.attacked:
        sentences = [*trivial, *_shared(figures), _headline(figures)]
    else:
        sentences = [_why_untested(figures, settings), *trivial]
    if change := figures.baseline:
        sentences.append(change_sentence(change, measure_of(figures)))
        sentences += more_false_alarms(figures, change)
    sentences += [*_false_alarms(figures, settings), *_further_false_alarms(figures)]
    return [*sentences, *_caveats(figures, settings), *details(figures)]


def _shared(figures: AuditFigures) -> list[str]:
    return [no_robustness_sentence(name, one) for name, one in figures.threats.items() if one.no_robustness]


def no_robustness_sentence(name: str, threat: ThreatFigures) -> str:
    under = "all threats together" if name == ALL else name
    if threat.false_alarms is None:
        flagged = f"at least {percent(threat.shared_recall)} of neutral sentences"
    else:
        flagged = f"{percent(threat.false_alarms)} of harmless texts"
    return (
        f"The recall of {percent(threat.robust_accuracy or 0)} under {under} is no robustness: "
        f"the model also flags {flagged} that are changed in the same way."
    )


def _further_false_alarms(figures: AuditFigures) -> list[str]:
    shares = [f"{percent(share)} of {name}" for name, share in figures.harmless.items()]
    return [f"Of your further harmless texts, the model flags {listed(shares, 'and')}."] if shares else []


def _why_untested(figures: AuditFigures, settings: AuditSettings) -> str:
    if not figures.counts.unchangeable:
        return "Nothing was tested: no text was classified correctly to begin with."
    if settings.threat != SYNONYMS_ALONE:
        return "Nothing was tested: these threats had nothing to change in any text."
    return (
        f"Nothing was tested: no text had a word that may change. At --max-changed {settings.max_changed:g}, "
        f"a text needs {math.ceil(1 / settings.max_changed)} words, and one with a substitute. For texts "
        "that are not English, give --substitutes a table."
    )


def _headline(figures: AuditFigures) -> str:
    """Give the fall under attack, and how many texts it rests on if not all could be attacked."""
    counts = figures.counts
    measure = measure_of(figures)
    clean = percent(figures.clean_accuracy)
    if counts.fooled:
        fall = (
            f"{measure.capitalize()} falls from {clean} to {percent(figures.robust_accuracy)} under attack."
        )
    else:
        fall = f"No example was found, so {measure} stays at {clean}."
    right = counts.attacked + counts.unchangeable
    failed = unanswered(figures)
    if MUCH_UNTESTED * (counts.unchangeable + failed) < right + failed:
        tested = f" Of the {right:,} right answers, {counts.attacked:,} could be tested."
        return fall + tested if counts.unchangeable else fall
    if not counts.unchangeable:
        return f"Only {right:,} texts could be tested, since the model failed on {failed:,} more. {fall}"
    failures = f", and the model failed on {failed:,} more texts" if failed else ""
    return f"Only {counts.attacked:,} of the {right:,} right answers could be tested{failures}. {fall}"


def _false_alarms(figures: AuditFigures, settings: AuditSettings) -> list[str]:
    at = "" if figures.threshold is None else f" at the threshold {figures.threshold:.4g}"
    if figures.false_alarms is not None:
        interval = figures.false_alarms_interval
        within = f" (95% interval {span(interval)})" if interval else ""
        return [
            f"False alarms{at}: {percent(figures.false_alarms)} of the {settings.target!r} texts{within}."
        ]
    if settings.target is not None:
        return [f"False alarms{at} were not measured: that needs rows of {settings.target!r}."]
    if figures.majority_accuracy == 1 and not figures.trivial:
        return ["All rows have one class, so they say nothing of the model's errors on the others."]
    return []


def _caveats(figures: AuditFigures, settings: AuditSettings) -> list[str]:
    """Say what the audit's examples, or the lack of any, do not show."""
    if not figures.counts.attacked:
        return []
    sentences = []
    if not figures.counts.fooled:
        proof = "That is no proof: other threats or queries may find some."
        if figures.threats and all(threat.immune for threat in figures.threats.values()):
            names = listed(figures.threats, "and")
            proof = f"The model is provably immune to {names}. Other threats may still fool it."
        sentences.append(f"Texts attacked: {figures.counts.attacked:,}. {proof}")
    elif not settings.rules.strict:
        sentences.append(
            "The paper preset does not guard meaning, so some examples may truly change their label."
        )
    elif settings.rules.judged:
        spoilt = "some" if settings.max_edits == 1 else "most texts with several of them"
        sentences.append(
            f"Pretrained models chose these swaps, and {spoilt} change the meaning or spoil the grammar."
        )
    if settings.threat == SYNONYMS_ALONE and settings.substitutes == ["wordnet"]:
        sentences.append("Only synonyms were tried. --threat all adds the evasions that people really write.")
    return sentences


def details(figures: AuditFigures) -> list[str]:
    """Return the last sentences of the summary, which change nothing about what to do."""
    counts = figures.counts
    measure = measure_of(figures)
    sentences = []
    if change := figures.baseline:
        missing = f" Texts that could not be compared: {change.missing:,}." if change.missing else ""
        sentences += [f"{move[0].upper()}{move[1:]}." for move in _moves(change, measure)[1:]]
        sentences.append(
            f"Of the baseline's {change.texts:,} texts, {len(change.fixed):,} were fixed and "
            f"{len(change.worse):,} got worse. Of its {change.replayed:,} examples, the model is still "
            f"fooled by {change.still_fooling:,}.{missing}"
        )
    alone = {name: one for name, one in figures.threats.items() if name != ALL and one.counts.fooled}
    if alone and len(figures.threats) > 1:
        left = {name: threat.robust_accuracy or 0 for name, threat in alone.items()}
        worst = [f"{name} ({percent(left[name])})" for name in sorted(left, key=left.__getitem__)]
        named = listed(worst[:_WORST_NAMED], "and")
        sentences.append(f"Of the threats by themselves, {measure} is lowest under {named}.")
    if measure == "recall":
        sentences.append("Catching every text would give a recall of 100%, with 100% false alarms.")
    elif figures.majority_accuracy is not None:
        sentences.append(majority_sentence(figures.majority_accuracy))
    if counts.fooled:
        sentences.append(
            f"The model was fooled on {counts.fooled:,} of the {counts.attacked:,} texts that were attacked. "
            "A stronger attack may find more."
        )
    if counts.unchangeable and counts.attacked:
        held = percent(counts.robust / counts.attacked)
        sentences.append(
            f"Texts with nothing to change: {counts.unchangeable:,}. They stay right, but were not tested. "
            f"Without them, {held} of the texts that the model got right held."
        )
    return sentences


def change_sentence(change: Change, measure: str) -> str:
    """Give the difference that decided the verdict, and the fall on clean texts if that is half of a loss."""
    opening = {"better": "Better than", "worse": "Worse than", "undecided": "No clear change from"}
    sentence = f"{opening[change.verdict]} the baseline: {_moves(change, measure)[0]}."
    if change.verdict != "worse" or change.clean_then is None or change.clean_now is None:
        return sentence
    loss = -min(difference.mean for difference in (change.difference, change.average) if difference)
    if change.clean_then - change.clean_now < loss / 2:
        return sentence
    then, now = percent(change.clean_then), percent(change.clean_now)
    return f"{sentence} Clean {measure}, before any edit, fell from {then} to {now}."


def _moves(change: Change, measure: str) -> list[str]:
    """Word each difference from the baseline, with the one that decided the verdict first."""
    moves = [f"{measure} under attack moves by {ACCURACY.show_change(change.difference)}"]
    if change.average:
        average = ACCURACY.show_change(change.average)
        moves.append(f"on average over no attack and each threat, {measure} moves by {average}")
    return moves if verdict_of(change.difference) == change.verdict else moves[::-1]


def more_false_alarms(figures: AuditFigures, change: Change) -> list[str]:
    """Say on which harmless texts the model raises more false alarms than the baseline's did."""
    rises = {f" on {name}": (then, figures.harmless[name]) for name, then in change.more_flagged.items()}
    if change.more_false_alarms:
        rises = {"": (change.false_alarms_then or 0, figures.false_alarms or 0)} | rises
    return [
        f"False alarms{on} rose from {percent(then)} to {percent(now)}." for on, (then, now) in rises.items()
    ]


def unanswered(figures: AuditFigures) -> int:
    """Count the texts that the model failed on, or that no queries were left for."""
    reasons = (Attempt.FAILED, Attempt.UNAFFORDABLE)
    return sum(count for reason, count in figures.skipped.items() if reason.startswith(reasons))
