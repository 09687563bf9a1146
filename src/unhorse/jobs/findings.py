"""From the winners' scores on the test data to a study's verdict."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unhorse.jobs.trials import DIVERGED
from unhorse.report.study_summary import summarise_study
from unhorse.results import Interval
from unhorse.stats.best_of import Scores, search_luck
from unhorse.stats.contest import Gap, holm_intervals
from unhorse.stats.intervals import FEWEST_FLIPS, corrected_margin, margin
from unhorse.stats.verdict import holm, verdict_of
from unhorse.study_results import Contrast, Searched
from unhorse.tuning.standings import merits

_UNKNOWN_LUCK = 1.0  # So large that no verdict is given.


def contest(searched: Searched, scores: Mapping[str, Scores], groups: NDArray[np.int64]) -> dict[str, Any]:
    """The verdict's fields. `scores` has each winner's merits, (seeds, test rows or blocks of text)."""
    plan = searched.plan
    error = margin if plan.metric == "perplexity" else corrected_margin
    tried = {arm: merits(plan, searched.searches[arm].trials) for arm in scores}

    def gap(arm: str, base: str) -> Gap:
        paired = scores[arm] - scores[base]
        trials = min(len(tried[arm]), len(tried[base]))
        luck = search_luck(tried[arm], tried[base]) if trials > 1 else _UNKNOWN_LUCK
        return Gap(float(paired.mean()), partial(error, paired, groups), luck, trials)

    def in_points(interval: Interval, base: str = "vanilla") -> Interval:
        convert = _converter(plan.metric, scores[base])
        low, high = sorted([convert(interval.low), convert(interval.high)])
        return Interval(mean=convert(interval.mean), low=low, high=high)

    gaps = {arm: gap(arm, "vanilla") for arm in scores if arm != "vanilla"}
    intervals, p_values = holm_intervals(gaps), holm([one.p_value() for one in gaps.values()])
    contrasts = {
        arm: Contrast(
            verdict=verdict_of(intervals[arm]),
            difference=in_points(intervals[arm]),
            p_value=p_value,
            winners_difference=in_points(replace(gaps[arm], luck=0).interval()),
        )
        for arm, p_value in zip(gaps, p_values, strict=True)
    }
    figures: dict[str, Any] = {
        "contrasts": contrasts,
        "detectable_difference": abs(
            _converter(plan.metric, scores["vanilla"])(
                max(
                    gaps["adversarial"].detectable(len(gaps)),
                    0 if plan.metric == "perplexity" else FEWEST_FLIPS / (groups.max() + 1),
                )
            )
        ),
        "beyond_noise": in_points(gap("adversarial", "noise").interval(), "noise")
        if "noise" in gaps
        else None,
    }
    main = contrasts["adversarial"]
    return (
        dict(searched)
        | figures
        | {
            "verdict": main.verdict,
            "difference": main.difference,
            "summary": summarise_study(searched, **figures),
        }
    )


def _converter(metric: str, base: Scores) -> Callable[[float], float]:
    """From a gain in merit over `base` to a change in the metric."""
    if metric == "perplexity":
        return lambda gain: float(np.exp(-base.mean()) * np.expm1(-gain))
    return lambda gain: min(1.0, max(-1.0, gain))


def study_notes(searched: Searched, homes: Mapping[str, list[Path]]) -> list[str]:
    plan, notes = searched.plan, []
    for arm, search in searched.searches.items():
        if failed := [one for one in search.trials if one.score is None]:
            notes.append(
                f"Trials that failed in the {arm} arm, and count against its budget: {len(failed)} of "
                f"{len(search.trials)}. The first: {failed[0].error}"
            )
        if diverged := sum((home / DIVERGED).exists() for home in homes.get(arm, [])):
            notes.append(
                f"Fresh fits of the {arm} winner that diverged, and were scored untrained: {diverged}."
            )
    if plan.concluded:
        budgets = " and ".join(f"{budget:g}" for budget in plan.concluded)
        notes.append(
            f"This study scored the test data before, at --{plan.unit} {budgets}. If that result led you to "
            "extend it, the intervals are somewhat too sure."
        )
    return notes
