"""Verdicts and trivial models in plain sentences, which every kind of result shares."""

from typing import TYPE_CHECKING

from unhorse.notes import Note
from unhorse.results import Conclusion, Interval, Triviality, Verdict
from unhorse.stats.metrics import ACCURACY, Metric, percent
from unhorse.stats.trivial import TRIVIALITIES
from unhorse.stats.verdict import verdict_of

if TYPE_CHECKING:
    from unhorse.stats.predictions.results import Judgement

MUCH_UNTESTED = 3
"""A summary says what was tested once one right answer in this many was not."""


def span(interval: Interval, metric: Metric = ACCURACY) -> str:
    return f"{metric.show(interval.low)} to {metric.show(interval.high)}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def triviality_notes(trivial: Triviality | None) -> list[Note]:
    """Say why a model's figures show no robustness, if they show none."""
    if trivial is None:
        return []
    fix = " Add rows of another class." if trivial == "one class" else ""
    return [
        Note("trivial_model", f"These figures show no robustness: the model {TRIVIALITIES[trivial]}.{fix}")
    ]


def majority_sentence(accuracy: float) -> str:
    return (
        f"Always predicting the majority class scores {percent(accuracy)} on the same rows, attacked or not."
    )


def opening(verdict: Verdict) -> str:
    return {
        "better": "Adversarial training helped",
        "worse": "Adversarial training hurt",
        "undecided": "This data cannot tell whether adversarial training helps",
    }[verdict]


def summarise(
    metric: Metric,
    conclusion: "Conclusion | Judgement",
    noise_difference: Interval | None,
    beyond_noise: Interval | None,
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
