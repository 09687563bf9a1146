"""Verdicts and audits in plain sentences. Every experiment's verdict is worded here."""

import math
from collections.abc import Mapping
from typing import Any

from unhorse import results
from unhorse.lm_results import LMComparison
from unhorse.settings.audit import AuditSettings
from unhorse.stats.metrics import ACCURACY, MACRO_F1, METRICS, UNDER_ATTACK, Metric, percent
from unhorse.stats.verdict import verdict_of

Compared = results.Comparison | LMComparison

UNSEEN_NAMES = {"typos": "typos", "wordnet": "synonyms of every sense"}
ARM_NAMES = {"vanilla": "Vanilla", "adversarial": "Adversarial", "noise": "Noise", "nbsvm": "NB-SVM"}
TRIVIALITIES: dict[results.Triviality, str] = {
    "constant": "gives the same answer to all or nearly all texts",
    "no better": "does no better on clean texts than one that ignores them, or only by what may be chance",
    "one class": "cannot be told from a constant one on data with only one class",
}
_MUCH_UNTESTED = 3  # A headline leads with what was tested once one right answer in this many was not.


def arm_scores(result: Any) -> tuple[Metric, dict[str, results.Interval], dict[str, float]]:
    """Return the metric in which the arms are shown, and each one's test interval and dev score in it."""
    arms, metric = result.arms.items(), METRICS[result.settings.metric]
    if all(getattr(arm, "macro_f1_interval", None) for _, arm in arms):
        test = {name: arm.macro_f1_interval for name, arm in arms}
        return metric, test, {name: arm.dev_score for name, arm in arms}
    metric = ACCURACY if metric == MACRO_F1 else metric  # An earlier release stored no interval for it.
    test = {
        name: results.Interval(mean=getattr(arm, metric.field), low=arm.low, high=arm.high)
        for name, arm in arms
    }
    return metric, test, {name: getattr(arm, f"dev_{metric.field}") for name, arm in arms}


def unearned(winner: str, trivial: results.Triviality) -> str:
    return f"the {winner} arm leads with a model that {TRIVIALITIES[trivial]}"


def triviality_notes(trivial: results.Triviality | None) -> list[str]:
    """Say why a model's figures show no robustness, if they show none."""
    if trivial is None:
        return []
    fix = " Add rows of another class." if trivial == "one class" else ""
    return [f"These figures show no robustness: the model {TRIVIALITIES[trivial]}.{fix}"]


def majority_sentence(accuracy: float) -> str:
    return (
        f"Always predicting the majority class scores {percent(accuracy)} on the same rows, attacked or not."
    )


def opening(verdict: results.Verdict) -> str:
    return {
        "better": "Adversarial training helped",
        "worse": "Adversarial training hurt",
        "undecided": "This data cannot tell whether adversarial training helps",
    }[verdict]


def summarise(
    metric: Metric,
    conclusion: results.Conclusion,
    noise_difference: results.Interval | None,
    beyond_noise: results.Interval | None,
    *,
    interval: str = "95% interval",
    noise: str = "Random noise of the same size",
    needs: str | None = None,
) -> list[str]:
    """Give the verdict in a sentence, and then what qualifies it. A study words the last three otherwise."""
    verdict, difference = conclusion.verdict, conclusion.difference
    change = f"{metric.label} changed by {metric.show_change(difference, interval)}"
    if conclusion.withheld:
        return [f"There is no verdict: {change}, but {conclusion.withheld}."]
    sentences = [f"{opening(verdict)}: {change}."]
    if difference.low == difference.high:
        sentences = [f"Adversarial training made no difference here: both arms gave the same {metric.label}."]
    if verdict == "undecided":
        size = metric.show_size(conclusion.detectable_difference)
        needs = needs or f"more {metric.evidence} or more seeds"
        gain = "fall" if metric.lower_is_better else "gain"
        sentences.append(
            f"It would usually have shown a {gain} of {size} or more. A smaller one needs {needs}."
        )
    if noise_difference is None or beyond_noise is None:
        return sentences
    direction = -1 if metric.lower_is_better else 1
    by_noise, lead = metric.show_size(noise_difference.mean, signed=True), metric.show_change(beyond_noise)
    if direction * difference.mean > 0 >= direction * beyond_noise.mean:
        sentences.append(
            f"{noise} gains as much ({by_noise}), so nothing shows that the adversary's direction matters."
        )
    elif verdict == "better" and verdict_of(beyond_noise, metric) == "undecided":
        sentences.append(
            f"{noise} may gain as much: it changed {metric.label} by {by_noise}, "
            f"and the adversary's lead over it is {lead}."
        )
    elif verdict == "better":
        sentences.append(f"Random noise does not explain it: the adversary's lead over noise is {lead}.")
    elif verdict_of(noise_difference, metric) == "better":
        sentences.append(f"{noise} did help, by {metric.show_change(noise_difference, interval)}.")
    return sentences


def summarise_baseline(metric: Metric, arms: Mapping[str, results.Arm], lead: results.Interval) -> list[str]:
    """Say so if the linear model beat every network. `lead` is its score minus the adversarial arm's."""
    scores = {name: getattr(arm, metric.field) for name, arm in arms.items()}
    if (linear := scores.pop("nbsvm")) <= max(scores.values()):
        return []
    claim = "A linear model wins" if verdict_of(lead) == "better" else "A linear model may do as well"
    return [
        f"{claim}: NB-SVM scores {metric.show(linear)}, "
        f"and its lead over the adversarial arm is {metric.show_change(lead)}."
    ]


def summarise_robustness(robustness: results.Robustness, withheld: str | None) -> list[str]:
    claim = {
        "better": "Against word swaps it helped",
        "worse": "Against word swaps it hurt",
        "undecided": "Against word swaps, no difference was shown",
    }[robustness.verdict]
    change = f"{UNDER_ATTACK.label} changed by {UNDER_ATTACK.show_change(robustness.difference)}"
    sentences = [
        f"Against word swaps there is no verdict: {change}, but {withheld}."
        if withheld
        else f"{claim}: {change}."
    ]
    if _MUCH_UNTESTED * robustness.unchangeable >= robustness.rows * max(robustness.clean.values()):
        sentences.append(
            f"Of the {robustness.rows:,} rows, {robustness.unchangeable:,} had nothing to change: they count "
            "as right, but were not tested."
        )
    if robustness.majority_accuracy is not None:
        sentences.append(majority_sentence(robustness.majority_accuracy))
    for kind, fault in TRIVIALITIES.items():
        if arms := [arm for arm, trivial in robustness.trivial.items() if trivial == kind]:
            sentences.append(f"Arms that show no robustness, since a fit {fault}: {', '.join(arms)}.")
    if robustness.skipped:
        sentences.append(
            f"Rows left out since some fit could not be attacked on them: {robustness.skipped:,}."
        )
    return sentences


def summarise_defence(robustness: results.Robustness, out_of_queries: float) -> list[str]:
    sentences = []
    if out_of_queries:
        sentences.append(
            f"On {percent(out_of_queries)} of the texts the attack on the defended model ran out of queries, "
            "so `unhorse attack` may fool more."
        )
    if "adversarial" in robustness.certified:
        sentences.append(
            f"For {percent(robustness.certified['adversarial'].mean)} of the texts there is a proof."
        )
    return sentences + [
        f"Against {UNSEEN_NAMES[name]}, a set that it was not trained for, it has "
        f"{percent(arms['adversarial'].mean)} and vanilla {percent(arms['vanilla'].mean)}."
        for name, arms in robustness.unseen.items()
    ]


def summarise_audit(figures: results.AuditFigures, settings: AuditSettings) -> list[str]:
    headline, *others = _findings(figures, settings)
    trivial, baselines = triviality_notes(figures.trivial), []
    if figures.majority_accuracy is not None:
        baselines.append(majority_sentence(figures.majority_accuracy))
    if figures.false_alarms is not None:
        baselines.append(
            f"False alarms: before any edit, the model takes {percent(figures.false_alarms)} of the "
            f"{settings.target!r} texts for another class."
        )
    elif settings.target is not None:
        baselines.append(f"False alarms were not measured: that needs rows of {settings.target!r}.")
    elif figures.majority_accuracy == 1 and not trivial:
        baselines.append("All rows have one class, so they say nothing of the model's errors on the others.")
    tested = figures.counts.fooled + figures.counts.robust
    return [*([*trivial, headline] if tested else [headline, *trivial]), *baselines, *others]


def _findings(figures: results.AuditFigures, settings: AuditSettings) -> list[str]:
    counts, clean, robust = figures.counts, figures.clean_interval, figures.robust_interval
    attacked = counts.fooled + counts.robust
    if not attacked and not counts.unchangeable:
        return ["Nothing was tested: no text was classified correctly to begin with."]
    if not attacked:
        return [
            "Nothing was tested: no text had a word that may change.",
            f"At --max-changed {settings.max_changed:g}, a text needs {math.ceil(1 / settings.max_changed)} "
            "words, and one with a substitute. For texts that are not English, give --substitutes a table.",
        ]
    if counts.fooled:
        headline = f"Accuracy falls from {percent(clean.mean)} to {percent(robust.mean)} under attack."
        aim = "" if settings.target is None else f" into {settings.target!r}"
        sentences = [
            f"The model was fooled{aim} on {counts.fooled:,} of the {attacked:,} texts that were attacked. A "
            "stronger attack may find more.",
        ]
    else:
        headline = f"No example was found, so accuracy stays at {percent(clean.mean)}."
        sentences = [
            f"Texts attacked: {attacked:,}. That is no proof: other substitutes or queries may find some.",
        ]
    right, failed = attacked + counts.unchangeable, _failures(figures)
    if _MUCH_UNTESTED * (counts.unchangeable + failed) >= right + failed:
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
    return [headline, *sentences]


def _failures(figures: results.AuditFigures) -> int:
    return sum(
        count for reason, count in figures.skipped.items() if reason.startswith(results.Attempt.FAILED)
    )


def outcome_rows(audit: results.Audit) -> list[tuple[str, int]]:
    counts = audit.counts
    return [
        ("Wrong before any edit", counts.wrong),
        ("Fooled", counts.fooled),
        ("Attacked and still right", counts.robust),
        ("Right, with nothing to change", counts.unchangeable),
        *((f"Skipped: {reason}", count) for reason, count in audit.skipped.items()),
    ]


def gate_failure(audit: results.Audit, least: float) -> str | None:
    if audit.robust_accuracy < least:
        return f"Accuracy under attack is {audit.robust_accuracy:.4g}, below --fail-under {least:g}."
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
