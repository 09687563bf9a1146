"""A verdict on the user's own predictions, in sentences and as a report."""

from dataclasses import replace

from unhorse.report.blocks import Blocks, Section, Text, Title, notes, repeat_section
from unhorse.report.charts import Estimate, colours_for
from unhorse.report.tables import Table
from unhorse.results import Interval
from unhorse.stats.blocks import arms_section, differences_chart, paired, verdict_headline
from unhorse.stats.catalogue import NAMED, own_metric
from unhorse.stats.metrics import Metric
from unhorse.stats.predictions.results import Judgement
from unhorse.stats.sentences import summarise


def metric_of(result: Judgement) -> Metric:
    """Return a metric that writes figures as the result's own did."""
    own = own_metric(result.metric_label, lower_is_better=result.lower_is_better)
    return replace(NAMED.get(result.metric, own), label=result.metric_label)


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


def judgement_blocks(result: Judgement) -> Blocks:
    metric = metric_of(result)
    groups = f" in {result.groups:,} groups" if result.groups < result.rows else ""
    folds = f", {result.folds} folds" if result.folds else ""
    scope = f"{result.rows:,} rows{groups}{folds}"
    yield Title(f"{result.verdict} by {metric.label}", [metric.label, scope])
    yield verdict_headline(result.verdict, result.summary)

    colours = colours_for(result.arms)
    arms = {name: Estimate(name, colours[name], arm, arm.runs) for name, arm in result.arms.items()}
    contrasts = result.contrasts.items()
    differences = [
        paired(arms[name], arms[result.baseline], contrast.difference) for name, contrast in contrasts
    ]
    caption = "Arms share their rows, so their own bars can overlap even where one is better."
    columns = {
        "runs": {name: str(len(arm.runs)) for name, arm in arms.items()},
        "difference": {name: _briefly(metric, contrast.difference) for name, contrast in contrasts},
        "verdict": {result.baseline: "baseline"} | {name: contrast.verdict for name, contrast in contrasts},
    }
    yield arms_section(metric, arms, differences_chart(metric, caption, differences), columns)
    yield Text(f"Scored on {scope}.")
    yield from notes(result.notes)
    if result.trials:
        rows = [[f"{trial.strength:g}", metric.show(trial.dev_score)] for trial in result.trials]
        title = f"Strengths tried on dev, of which {result.strength:g} was chosen"
        yield Section("trials", title, [Table(["strength", f"dev {metric.label}"], rows)], detail=True)
    yield repeat_section(result)


def _briefly(metric: Metric, difference: Interval) -> str:
    mean, low, high = (metric.show_size(size, signed=True).removesuffix(" points") for _, size in difference)
    return f"{mean} ({low} to {high})"
