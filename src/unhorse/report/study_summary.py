"""A study in plain sentences."""

from collections.abc import Mapping

from unhorse.report.lm_summary import lm_span, verdict_on
from unhorse.report.summary import ARM_NAMES, METRIC_NAMES, percent, span
from unhorse.results import Interval
from unhorse.stats.verdict import verdict_of
from unhorse.study_results import Contrast, Metric, Plan, Range, Searched, Trial, Value, own_name


def arm_names(searched: Searched) -> dict[str, str]:
    return ARM_NAMES | {
        arm: f"Adversarial ({search.objective})"
        for arm, search in searched.searches.items()
        if arm not in ("vanilla", "noise")
    }


def score_text(score: float, metric: Metric) -> str:
    return f"{score:,.1f}" if metric == "perplexity" else percent(score)


def gap_text(gap: Interval, metric: Metric, name: str = "95% interval") -> str:
    return (lm_span if metric == "perplexity" else span)(gap, name)


def contrast_text(contrast: Contrast, metric: Metric) -> str:
    """On its own, such an interval is wider than 95%."""
    return gap_text(contrast.difference, metric, "corrected 95% interval")


def dimension_text(dimension: Range | list[Value]) -> str:
    if isinstance(dimension, Range):
        return f"{dimension.low:g} to {dimension.high:g}" + " (log)" * dimension.log
    return ", ".join(map(str, dimension))


def budget_text(plan: Plan) -> str:
    return f"{plan.budget:g} {plan.unit[:-1] if plan.budget == 1 else plan.unit}"


def overview(plan: Plan) -> list[str]:
    arms = ", ".join(map(own_name, plan.spaces))
    return [f"Searching {arms} with {budget_text(plan)} each, by dev {METRIC_NAMES[plan.metric]}."]


def trial_line(plan: Plan, objective: str, trial: Trial) -> str:
    opening = f"{own_name(objective)} trial {trial.number + 1}"
    if trial.score is None:
        return f"{opening} {trial.state}. {trial.error}"
    cut = ", cut short" * (trial.state == "pruned")
    return f"{opening}: {score_text(trial.score, plan.metric)} in {trial.seconds:.0f} s{cut}."


def too_few_trials(searched: Searched) -> bool:
    return min(len(searched.searches[arm].trials) for arm in ("vanilla", "adversarial")) < 2


def summarise_study(
    searched: Searched,
    *,
    contrasts: Mapping[str, Contrast],
    detectable_difference: float,
    beyond_noise: Interval | None,
) -> list[str]:
    metric, main = searched.plan.metric, contrasts["adversarial"]
    judge = verdict_on if metric == "perplexity" else verdict_of
    opening = {
        "better": "The best adversarial model beat the best vanilla one",
        "worse": "The best adversarial model lost to the best vanilla one",
        "undecided": "This study cannot tell the best adversarial model from the best vanilla one",
    }[main.verdict]
    sentences = [f"{opening}: {METRIC_NAMES[metric]} changed by {contrast_text(main, metric)}."]
    if too_few_trials(searched):
        return [
            f"{opening}: one trial in an arm says nothing of the luck of its search. "
            f"Raise --{searched.plan.unit}.",
            f"Between the winners alone, {METRIC_NAMES[metric]} changed by "
            f"{gap_text(main.winners_difference, metric)}.",
        ]
    if main.verdict == "undecided":
        if (own := judge(main.winners_difference)) != "undecided":
            sentences.append(
                f"Taken alone, its winner is {own} than vanilla's, by "
                f"{gap_text(main.winners_difference, metric)}. "
                "That may be the luck of this search, or of trying several arms."
            )
        size = (
            f"{detectable_difference:.3g}"
            if metric == "perplexity"
            else f"{100 * detectable_difference:.1f} points"
        )
        sentences.append(
            f"It would usually have shown a gain of {size} or more. "
            "A smaller one needs more dev and test data, trials or seeds."
        )
    if main.verdict == "better" and beyond_noise is not None:
        noise = "does not explain it" if judge(beyond_noise) == "better" else "may gain as much"
        sentences.append(
            f"Random noise {noise}: adversarial minus noise is {gap_text(beyond_noise, metric)}."
        )
    names = arm_names(searched)
    return sentences + [
        f"{names[arm]} was {one.verdict} than vanilla, by {contrast_text(one, metric)}."
        for arm, one in contrasts.items()
        if arm != "adversarial" and one.verdict != "undecided"
    ]
