"""A comparison's verdict in plain sentences."""

from collections.abc import Mapping

from unhorse.results import Arm, Interval
from unhorse.stats.verdict import verdict_of

ARM_NAMES = {"vanilla": "Vanilla", "adversarial": "Adversarial", "noise": "Noise", "nbsvm": "NB-SVM"}


def percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}%"


def points(fraction: float) -> str:
    """Signed. A small value gets a second decimal, so that one can see which side of zero it is on."""
    return f"{100 * fraction:+.{2 if 0 < abs(fraction) < 0.001 else 1}f}".replace("-", "−")


def span(interval: Interval) -> str:
    return f"{points(interval.mean)} points (95% interval {points(interval.low)} to {points(interval.high)})"


def summarise(
    *,
    difference: Interval,
    detectable_difference: float,
    noise_difference: Interval,
    beyond_noise: Interval,
    linear_difference: Interval,
    arms: Mapping[str, Arm],
) -> list[str]:
    verdict = verdict_of(difference)
    sentences = {
        "better": [f"Adversarial training helped: accuracy changed by {span(difference)}."],
        "worse": [f"Adversarial training hurt: accuracy changed by {span(difference)}."],
        "undecided": [
            f"This data cannot tell whether adversarial training helps: "
            f"accuracy changed by {span(difference)}.",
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
            f"Random noise of the same size may gain as much: it changed accuracy by "
            f"{points(noise_difference.mean)} points, and the adversary's lead over it is "
            f"{span(beyond_noise)}."
        )
    elif verdict == "better":
        sentences.append(
            f"Random noise does not explain it: the adversary's lead over noise is {span(beyond_noise)}."
        )
    elif verdict_of(noise_difference) == "better":
        sentences.append(f"Random noise of the same size did help, by {span(noise_difference)}.")

    linear = arms["nbsvm"].accuracy
    if all(linear > arm.accuracy for name, arm in arms.items() if name != "nbsvm"):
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
