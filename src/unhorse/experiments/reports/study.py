"""A study in plain sentences."""

from unhorse.experiments.reports.summary import ARM_NAMES
from unhorse.experiments.results.study import Findings, Searched, StudyPlan, Trial
from unhorse.settings.space import Range, Value, own_name
from unhorse.stats.catalogue import metric_in
from unhorse.stats.sentences import opening, summarise
from unhorse.stats.verdict import verdict_of

_CORRECTED = "corrected 95% interval"


def arm_names(searched: Searched) -> dict[str, str]:
    tuned = {arm: search for arm, search in searched.searches.items() if arm not in ("vanilla", "noise")}
    return ARM_NAMES | {arm: f"Adversarial ({search.objective})" for arm, search in tuned.items()}


def dimension_text(dimension: Range | list[Value]) -> str:
    if isinstance(dimension, Range):
        return str(dimension)
    return ", ".join(map(str, dimension))


def budget_text(plan: StudyPlan) -> str:
    return f"{plan.budget:g} {plan.unit[:-1] if plan.budget == 1 else plan.unit}"


def overview(plan: StudyPlan) -> str:
    arms = ", ".join(map(own_name, plan.spaces))
    return f"Searching {arms} with {budget_text(plan)} each, by dev {metric_in(plan).label}."


def trial_name(objective: str, number: int) -> str:
    return f"{own_name(objective)} trial {number + 1}"


def trial_line(plan: StudyPlan, objective: str, trial: Trial) -> str:
    name = trial_name(objective, trial.number)
    if trial.score is None:
        return f"{name} {trial.state}. {trial.error}"
    ending = ", cut short." if trial.state == "pruned" else "."
    return f"{name}: {metric_in(plan).show(trial.score)} in {trial.seconds:.0f} s{ending}"


def summarise_study(findings: Findings) -> list[str]:
    """Word the verdict as a comparison does, and add what only a search can show."""
    metric, names = metric_in(findings.plan), arm_names(findings)
    winners = findings.contrasts["adversarial"].winners_difference
    trials = min(len(findings.searches[arm].trials) for arm in ("vanilla", "adversarial"))
    if trials < 2:
        but = f", but {findings.withheld}" if findings.withheld else ""
        return [
            f"{opening(findings.verdict)}: one trial in an arm says nothing of the luck of its search. "
            f"Raise --{findings.plan.unit}.",
            f"Between the winners alone, {metric.label} changed by {metric.show_change(winners)}{but}.",
        ]
    noise = findings.contrasts.get("noise")
    sentences = summarise(
        metric,
        findings,
        noise.difference if noise and not noise.withheld else None,
        findings.beyond_noise,
        interval=_CORRECTED,
        noise="Tuned random noise",
        needs="more dev and test data, trials or seeds",
    )
    alone = "undecided" if findings.withheld else verdict_of(winners, metric)
    if findings.verdict == "undecided" and alone != "undecided":
        sentences.append(
            f"Taken alone, the adversarial winner is {alone} than vanilla's, by "
            f"{metric.show_change(winners)}. That may be the luck of this search, or of trying several arms."
        )
    sentences += [
        f"There is no verdict on {names[arm]} against vanilla: {contrast.withheld}."
        for arm, contrast in findings.contrasts.items()
        if contrast.withheld and arm != "adversarial"
    ]
    return sentences + [
        f"{names[arm]} was {contrast.verdict} than vanilla, by "
        f"{metric.show_change(contrast.difference, _CORRECTED)}."
        for arm, contrast in findings.contrasts.items()
        if contrast.verdict != "undecided"
        and arm != "adversarial"
        and (arm, contrast.verdict) != ("noise", "better")
    ]
