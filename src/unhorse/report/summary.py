"""Verdicts and audits in plain sentences. Every experiment's verdict is worded here."""

import math
from collections.abc import Mapping

from unhorse import results
from unhorse.lm_results import LMComparison
from unhorse.settings.audit import AuditSettings
from unhorse.stats.metrics import UNDER_ATTACK, Metric, percent
from unhorse.stats.verdict import verdict_of

Compared = results.Comparison | LMComparison

UNSEEN_NAMES = {"typos": "typos", "wordnet": "synonyms of every sense"}
ARM_NAMES = {"vanilla": "Vanilla", "adversarial": "Adversarial", "noise": "Noise", "nbsvm": "NB-SVM"}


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
    sentences = [f"{opening(verdict)}: {metric.label} changed by {metric.show_change(difference, interval)}."]
    if difference.low == difference.high:
        sentences = [f"Adversarial training made no difference here: both arms {metric.tie}."]
    if verdict == "undecided":
        size = metric.show_size(conclusion.detectable_difference)
        needs = needs or f"more {metric.evidence} or more seeds"
        sentences.append(
            f"It would usually have shown a gain of {size} or more. A smaller one needs {needs}."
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


def summarise_robustness(difference: results.Interval) -> str:
    claim = {
        "better": "Against word swaps it helped",
        "worse": "Against word swaps it hurt",
        "undecided": "Against word swaps, no difference was shown",
    }[verdict_of(difference)]
    return f"{claim}: {UNDER_ATTACK.label} changed by {UNDER_ATTACK.show_change(difference)}."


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
        aim = "" if settings.target is None else f" into {settings.target!r}"
        sentences = [
            f"Accuracy falls from {percent(clean.mean)} to {percent(robust.mean)} under attack.",
            f"The model was fooled{aim} on {counts.fooled:,} of the {attacked:,} texts that were attacked. A "
            "stronger attack may find more.",
        ]
    else:
        sentences = [
            f"No example was found, so accuracy stays at {percent(clean.mean)}.",
            f"Texts attacked: {attacked:,}. That is no proof: other substitutes or queries may find some.",
        ]
    if counts.unchangeable:
        sentences.append(
            f"Texts with nothing to change: {counts.unchangeable:,}. They stay right, but were not tested. "
            f"Without them, {percent(counts.robust / attacked)} of the texts that the model got right held."
        )
    if counts.fooled and settings.preset == "paper":
        sentences.append(
            "The paper preset does not guard meaning, so some examples may truly change their label."
        )
    return sentences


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
    attacked = audit.counts.fooled + audit.counts.robust
    failed = sum(
        count for reason, count in audit.skipped.items() if reason.startswith(results.Attempt.FAILED)
    )
    if least and attacked <= (untested := audit.counts.unchangeable + failed):
        return (
            f"Too few texts were attacked to meet --fail-under: {attacked:,}, against {untested:,} that had "
            "nothing to change or made the model fail."
        )
    return None
