"""The verdict on perplexity, in plain sentences."""

from unhorse.results import Interval, Verdict
from unhorse.stats.verdict import verdict_of


def verdict_on(difference: Interval) -> Verdict:
    """Lower is better."""
    return verdict_of(Interval(mean=-difference.mean, low=-difference.high, high=-difference.low))


def summarise_lm(
    *, difference: Interval, detectable_difference: float, noise_difference: Interval, beyond_noise: Interval
) -> list[str]:
    verdict = verdict_on(difference)
    opening = {
        "better": "Adversarial training helped",
        "worse": "Adversarial training hurt",
        "undecided": "This text cannot tell whether adversarial training helps",
    }[verdict]
    sentences = [f"{opening}: perplexity changed by {lm_span(difference)}."]
    if difference.low == difference.high:
        return ["Adversarial training made no difference here: both arms gave the same perplexity."]
    if verdict == "undecided":
        sentences.append(
            f"It would usually have shown a fall of {detectable_difference:.3g} or more. "
            "A smaller one needs more test text or more seeds."
        )
    if verdict == "better":
        noise = "does not explain it" if verdict_on(beyond_noise) == "better" else "may gain as much"
        sentences.append(
            f"Random noise of the same size {noise}: adversarial minus noise is {lm_span(beyond_noise)}."
        )
    elif verdict_on(noise_difference) == "better":
        sentences.append(
            f"Random noise of the same size did help: perplexity changed by {lm_span(noise_difference)}."
        )
    return sentences


def lm_span(interval: Interval, name: str = "95% interval") -> str:
    digits = 1 if all(abs(value) >= 0.5 for _, value in interval) else 2
    mean, low, high = (f"{value:+.{digits}f}".replace("-", "−") for _, value in interval)
    return f"{mean} ({name} {low} to {high})"
