"""A comparison's verdict in plain sentences."""

import math
from collections.abc import Mapping

from unhorse.audit_settings import AuditSettings
from unhorse.results import Arm, Attempt, Audit, Counts, Interval, Robustness
from unhorse.stats.verdict import verdict_of

UNSEEN_NAMES = {"typos": "typos", "wordnet": "synonyms of every sense"}
METRIC_NAMES = {
    "accuracy": "accuracy",
    "macro-f1": "macro-F1",
    "robust_accuracy": "accuracy under attack",
    "perplexity": "perplexity",
}
ARM_NAMES = {"vanilla": "Vanilla", "adversarial": "Adversarial", "noise": "Noise", "nbsvm": "NB-SVM"}


def percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}%"


def points(fraction: float) -> str:
    """Signed. A small value gets a second decimal, so that one can see which side of zero it is on."""
    return f"{100 * fraction:+.{2 if 0 < abs(fraction) < 0.001 else 1}f}".replace("-", "−")


def span(interval: Interval, name: str = "95% interval") -> str:
    return f"{points(interval.mean)} points ({name} {points(interval.low)} to {points(interval.high)})"


def summarise(
    *,
    difference: Interval,
    detectable_difference: float,
    noise_difference: Interval,
    beyond_noise: Interval,
    linear_difference: Interval,
    arms: Mapping[str, Arm],
    metric: str = "accuracy",
) -> list[str]:
    verdict, measure = verdict_of(difference), METRIC_NAMES[metric]
    sentences = {
        "better": [f"Adversarial training helped: {measure} changed by {span(difference)}."],
        "worse": [f"Adversarial training hurt: {measure} changed by {span(difference)}."],
        "undecided": [
            f"This data cannot tell whether adversarial training helps: "
            f"{measure} changed by {span(difference)}.",
            f"It would usually have shown a gain of {100 * detectable_difference:.1f} points or more. "
            "A smaller one needs more test rows or more seeds.",
        ],
    }[verdict]
    if difference.low == difference.high:
        sentences[0] = "Adversarial training made no difference here: both arms got the same test rows right."

    if difference.mean > 0 and beyond_noise.mean <= 0:
        sentences.append(
            f"Random noise of the same size gains as much ({points(noise_difference.mean)} points), "
            "so nothing shows that the adversary's direction matters."
        )
    elif verdict == "better" and verdict_of(beyond_noise) == "undecided":
        sentences.append(
            f"Random noise of the same size may gain as much: it changed {measure} by "
            f"{points(noise_difference.mean)} points, and the adversary's lead over it is "
            f"{span(beyond_noise)}."
        )
    elif verdict == "better":
        sentences.append(
            f"Random noise does not explain it: the adversary's lead over noise is {span(beyond_noise)}."
        )
    elif verdict_of(noise_difference) == "better":
        sentences.append(f"Random noise of the same size did help, by {span(noise_difference)}.")

    scores = {name: arm.accuracy if metric == "accuracy" else arm.macro_f1 for name, arm in arms.items()}
    if (linear := scores.pop("nbsvm")) > max(scores.values()):
        opening = (
            "A linear model wins"
            if verdict_of(linear_difference) == "better"
            else "A linear model may do as well"
        )
        sentences.append(
            f"{opening}: NB-SVM scores {percent(linear)}, and its lead over the adversarial arm is "
            f"{span(linear_difference)}."
        )
    return sentences


def summarise_robustness(difference: Interval) -> str:
    opening = {
        "better": "Against word swaps it helped",
        "worse": "Against word swaps it hurt",
        "undecided": "Against word swaps, no difference was shown",
    }[verdict_of(difference)]
    return f"{opening}: accuracy under attack changed by {span(difference)}."


def summarise_defence(found: Robustness, out_of_queries: float) -> list[str]:
    sentences = []
    if out_of_queries:
        sentences.append(
            f"On {percent(out_of_queries)} of the texts the attack on the defended model ran out of queries, "
            "so `unhorse attack` may fool more."
        )
    if "adversarial" in found.certified:
        sentences.append(f"For {percent(found.certified['adversarial'].mean)} of the texts there is a proof.")
    return sentences + [
        f"Against {UNSEEN_NAMES[name]}, a set that it was not trained for, it has "
        f"{percent(arms['adversarial'].mean)} and vanilla {percent(arms['vanilla'].mean)}."
        for name, arms in found.unseen.items()
    ]


def summarise_audit(counts: Counts, clean: Interval, robust: Interval, settings: AuditSettings) -> list[str]:
    attacked = counts.fooled + counts.robust
    if not attacked:
        cause = (
            "had a word that may change" if counts.unchangeable else "was classified correctly to begin with"
        )
        advice = [
            f"At --max-changed {settings.max_changed:g}, a text needs {math.ceil(1 / settings.max_changed)} "
            "words, and one with a substitute. For texts that are not English, give --substitutes a table."
        ]
        return [f"Nothing was tested: no text {cause}.", *advice * bool(counts.unchangeable)]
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


def outcome_rows(audit: Audit) -> list[tuple[str, int]]:
    counts = audit.counts
    return [
        ("Wrong before any edit", counts.wrong),
        ("Fooled", counts.fooled),
        ("Attacked and still right", counts.robust),
        ("Right, with nothing to change", counts.unchangeable),
        *((f"Skipped: {reason}", count) for reason, count in audit.skipped.items()),
    ]


def gate_failure(audit: Audit, least: float) -> str | None:
    if audit.robust_accuracy < least:
        return f"Accuracy under attack is {audit.robust_accuracy:.4g}, below --fail-under {least:g}."
    attacked = audit.counts.fooled + audit.counts.robust
    failed = sum(count for reason, count in audit.skipped.items() if reason.startswith(Attempt.FAILED))
    if least and attacked <= (untested := audit.counts.unchangeable + failed):
        return (
            f"Too few texts were attacked to meet --fail-under: {attacked:,}, against {untested:,} that had "
            "nothing to change or made the model fail."
        )
    return None
