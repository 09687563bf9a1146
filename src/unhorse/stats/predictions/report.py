"""A verdict on the user's own predictions, in sentences."""

from dataclasses import replace

from unhorse.stats.catalogue import NAMED, own_metric
from unhorse.stats.metrics import Metric
from unhorse.stats.predictions.results import Judgement
from unhorse.stats.sentences import summarise


def metric_of(result: Judgement) -> Metric:
    """Return a metric that writes figures as the result's own did."""
    own = own_metric(result.metric_label, lower_is_better=result.lower_is_better)
    return replace(NAMED.get(result.metric, own), label=result.metric_label)


def scope_of(result: Judgement) -> str:
    groups = f" in {result.groups:,} groups" if result.groups < result.rows else ""
    return f"{result.rows:,} rows{groups}" + (f", {result.folds} folds" if result.folds else "")


def summarise_judgement(result: Judgement, *, corrected: int, searched: bool) -> list[str]:
    """`corrected` is the number of comparisons that the intervals allow for."""
    metric, arm, base = metric_of(result), result.candidate, result.baseline
    is_planned = (arm, base) == ("adversarial", "vanilla")
    noise = result.contrasts.get("noise") if is_planned else None
    by_noise = noise.difference if noise and not noise.withheld else None
    subject = "Tuned random noise" if searched else "Random noise of the same size"
    sentences = summarise(metric, result, by_noise, result.beyond_noise, noise=subject)
    if not is_planned and not result.withheld:
        claim = {
            "better": f"{arm!r} is better than {base!r}",
            "worse": f"{arm!r} is worse than {base!r}",
            "undecided": f"This data cannot tell whether {arm!r} is better than {base!r}",
        }[result.verdict]
        sentences[0] = f"{claim}: {metric.label} changed by {metric.show_change(result.difference)}."
    if result.difference.low == result.difference.high and not result.withheld:
        sentences = [f"There is no difference here: {base!r} and {arm!r} have the same {metric.label}."]
    if not result.covers_seeds:
        single = [name for name in (base, arm) if len(result.arms[name].runs) == 1]
        subject = "With one run an arm" if len(single) == 2 else f"With one run of {single[0]!r}"
        luck = "what the folds' fits share" if result.folds else "luck in training"
        sentences.append(f"{subject}, seeds are not covered: the interval leaves out {luck}. Add more runs.")
    if searched:
        sentences.append("The interval also covers the luck of the study's search, and multiple comparisons.")
    elif corrected > 1:
        sentences.append(
            f"It is the best of {corrected} arms against {base!r}, and the intervals are widened for that."
        )
    return sentences


def arm_table(result: Judgement) -> tuple[list[str], list[list[str]]]:
    """Return the headers, and a row for each arm."""
    metric, rows = metric_of(result), []
    for name, arm in result.arms.items():
        own = [
            name,
            str(len(arm.runs)),
            metric.show(arm.mean),
            f"{metric.show(arm.low)} to {metric.show(arm.high)}",
        ]
        if contrast := result.contrasts.get(name):
            mean, low, high = (
                metric.show_size(value, signed=True).removesuffix(" points")
                for _, value in contrast.difference
            )
            rows.append([*own, f"{mean} ({low} to {high})", contrast.verdict])
        else:
            rows.append([*own, "", "baseline"])
    return ["arm", "runs", metric.label, "95% interval", "difference", "verdict"], rows
