"""A comparison in plain sentences."""

from collections.abc import Mapping

from unhorse.experiments.results.classifiers import Arm, Comparison, Robustness
from unhorse.registry import REGRESSION
from unhorse.results import Interval
from unhorse.stats.metrics import UNDER_ATTACK, Metric, percent
from unhorse.stats.sentences import MUCH_UNTESTED, majority_sentence
from unhorse.stats.trivial import TRIVIALITIES
from unhorse.stats.verdict import verdict_of

ARM_NAMES = {
    "vanilla": "Vanilla",
    "adversarial": "Adversarial",
    "noise": "Noise",
    "nbsvm": "NB-SVM",
    "ridge": "Ridge",
}


def summarise_baseline(metric: Metric, arms: Mapping[str, Arm], baseline: str, lead: Interval) -> list[str]:
    """Say so if the linear model beat every network. `lead` is its score minus the adversarial arm's."""
    scores = {name: metric.signed(arm.test_scores[metric.name]) for name, arm in arms.items()}
    if (linear := scores.pop(baseline)) <= max(scores.values()):
        return []
    claim = "A linear model wins" if verdict_of(lead, metric) == "better" else "A linear model may do as well"
    gap = "difference from" if metric.lower_is_better else "lead over"
    return [
        f"{claim}: {ARM_NAMES[baseline]} scores {metric.show(metric.unsigned(linear))}, "
        f"and its {gap} the adversarial arm is {metric.show_change(lead)}."
    ]


def towards_hardening(result: Comparison) -> list[str]:
    """Say how NB-SVM fares under disguise, if it is the model to keep, and what would do better."""
    sentences = []
    if disguised := result.linear_under_disguise:
        within = " of predictions near enough to their labels" if result.settings.task == REGRESSION else ""
        under = " and ".join(f"{percent(share)} with {name}" for name, share in disguised.threats.items())
        sentences.append(
            f"When attacked on {disguised.rows:,} test rows, {ARM_NAMES[result.best_arm]} goes from "
            f"{percent(disguised.clean)}{within} to {under}."
        )
    if result.settings.task == REGRESSION:
        return sentences
    return [*sentences, "If people may try to evade the model, train one against that with unhorse harden."]


def summarise_robustness(robustness: Robustness, withheld: str | None, out_of_queries: float) -> str:
    """`out_of_queries` is the share of the texts on which a defended model outlasted the queries."""
    claim = {
        "better": "Against word swaps it helped",
        "worse": "Against word swaps it hurt",
        "undecided": "Against word swaps, no difference was shown",
    }[robustness.verdict]
    change = f"{UNDER_ATTACK.label} changed by {UNDER_ATTACK.show_change(robustness.difference)}"
    sentences = [f"{claim}: {change}."]
    if withheld:
        sentences = [f"Against word swaps there is no verdict: {change}, but {withheld}."]
    if out_of_queries:
        sentences.append(
            f"On {percent(out_of_queries)} of the texts the attack on the defended model ran out of queries, "
            "so `unhorse attack` may fool more."
        )
    if MUCH_UNTESTED * robustness.unchangeable >= robustness.rows * max(robustness.clean.values()):
        sentences.append(
            f"Of the {robustness.rows:,} rows, {robustness.unchangeable:,} had nothing to change: they count "
            "as right for the models that got them right, but were not tested."
        )
    if robustness.tolerance is not None:
        sentences.append(
            f"A prediction counts as right within {robustness.tolerance:g} of its label, and always "
            f"predicting one number scores up to {percent(robustness.majority_accuracy or 0)}."
        )
    elif robustness.majority_accuracy is not None:
        sentences.append(majority_sentence(robustness.majority_accuracy))
    for kind, fault in TRIVIALITIES.items():
        if arms := [arm for arm, trivial in robustness.trivial.items() if trivial == kind]:
            sentences.append(f"Arms that show no robustness, since a fit {fault}: {', '.join(arms)}.")
    if robustness.skipped:
        sentences.append(
            f"Rows left out since some fit could not be attacked on them: {robustness.skipped:,}."
        )
    return " ".join(sentences)
