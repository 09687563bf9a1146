"""From the attempts on single texts to an audit's figures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import mean, median

import numpy as np

from unhorse.audit.results import (
    AdversarialExample,
    Attempt,
    AuditFigures,
    CleanSkill,
    Counts,
    Remaining,
    Swap,
)
from unhorse.audit.searches.runner import LabelledText, groups_among
from unhorse.results import Interval
from unhorse.settings.audit import AuditSettings
from unhorse.stats.intervals import Groups, accuracy_interval
from unhorse.stats.trivial import is_constant, majority_score, triviality

_SWAPS = 30
_CURVE_POINTS = 40


def counts_of(attempts: Sequence[Attempt]) -> Counts:
    return Counts.model_validate(Counter(attempt.outcome for attempt in attempts))


def example_of(attempt: Attempt) -> AdversarialExample:
    return AdversarialExample.model_validate(attempt.model_dump())


def accuracy_of(attempts: Sequence[Attempt], right: Sequence[bool], groups: Groups) -> Interval:
    """Return the share that is right among the attempts that were not skipped."""
    scored = np.array([attempt.outcome != "skipped" for attempt in attempts])
    return accuracy_interval(np.array([right], dtype=float)[:, scored], groups[scored])


def tally(attempts: Sequence[Attempt], groups: Groups, left_out: Mapping[str, int]) -> AuditFigures:
    """Count the outcomes. `left_out` counts the rows that have no attempt, by the reason."""
    skipped = Counter(str(attempt.reason) for attempt in attempts if attempt.outcome == "skipped")
    skipped += Counter(left_out)
    scored = [attempt for attempt in attempts if attempt.outcome != "skipped"]
    counts = counts_of(scored).model_copy(update={"skipped": skipped.total()})
    clean = accuracy_of(attempts, [attempt.outcome != "wrong" for attempt in attempts], groups)
    robust = accuracy_of(attempts, [attempt.survived for attempt in attempts], groups)
    examples = [example_of(attempt) for attempt in scored if attempt.outcome == "fooled"]
    queries = [attempt.queries for attempt in scored if attempt.outcome in ("fooled", "robust")]
    right = len(scored) - counts.wrong
    swaps = Counter(
        (attempt.original[edit.start : edit.end].lower(), edit.word.lower())
        for attempt in examples
        for edit in attempt.edits
    )

    def remaining(costs: list[int], most: int) -> list[Remaining]:
        limits = np.unique(np.geomspace(1, max(1, most), _CURVE_POINTS).round().astype(int))
        return [
            Remaining(limit=n, accuracy=(right - sum(cost <= n for cost in costs)) / len(scored))
            for n in [0, *limits]
        ]

    edits = [len(attempt.edits) for attempt in examples]
    return AuditFigures(
        clean_accuracy=clean.mean,
        robust_accuracy=robust.mean,
        clean_interval=clean,
        robust_interval=robust,
        success_rate=counts.fooled / right if queries else None,
        mean_queries=mean(queries) if queries else None,
        mean_changed=mean(len(attempt.edits) / max(1, attempt.words) for attempt in examples)
        if examples
        else None,
        counts=counts,
        skipped=skipped,
        by_edits=remaining(edits, max(edits, default=1)),
        by_queries=remaining([attempt.queries for attempt in examples], max(queries, default=1)),
        swaps=[
            Swap(word=word, substitute=other, uses=uses) for (word, other), uses in swaps.most_common(_SWAPS)
        ],
        examples=examples,
    )


def clean_skill(decided: Mapping[LabelledText, int], target: int | None, fooled: int) -> CleanSkill:
    """Judge the model by the class that it gave each clean row, those of the `target` class included."""
    labels, predicted = np.array([row.label for row in decided]), np.array(list(decided.values()))
    scored = labels != target
    if not scored.any():
        return CleanSkill()
    majority = majority_score(labels[scored])
    if scored.all():
        trivial = triviality(labels, predicted)
        # A model that was fooled has given another answer.
        return CleanSkill(
            majority_accuracy=majority, trivial=None if fooled and trivial == "one class" else trivial
        )
    # With a target the model is a detector. It may do worse than the majority class, to catch a rare one.
    alarms = predicted != target
    harmless = groups_among([row for row in decided if row.label == target])
    false_alarms = accuracy_interval(alarms[None, ~scored].astype(float), harmless)
    trivial = "no better" if alarms[scored].mean() <= false_alarms.mean else None
    return CleanSkill(
        majority_accuracy=majority,
        false_alarms=false_alarms.mean,
        false_alarms_interval=false_alarms,
        trivial="constant" if is_constant(scored.astype(int), alarms.astype(int)) else trivial,
    )


def cautions(attempts: Sequence[Attempt], classes: int | None) -> list[str]:
    """With a threshold there are no `classes` to guess among, and a low recall is no sign of a mistake."""
    notes = []
    if failed := [attempt for attempt in attempts if attempt.failed]:
        notes.append(
            f"Texts left out of every figure: {len(failed):,}. On row {failed[0].row}, {failed[0].reason}."
        )
    if unpaid := sum(attempt.reason == Attempt.UNAFFORDABLE for attempt in attempts):
        notes.append(f"Texts left out of every figure since --total-queries was spent: {unpaid:,}.")
    if cut := sum(attempt.truncated for attempt in attempts):
        notes.append(
            f"Texts longer than the model or the attack reads: {cut:,}. Only their start was attacked."
        )
    scored = [attempt.outcome != "wrong" for attempt in attempts if attempt.outcome != "skipped"]
    if classes and len(scored) >= 20 and sum(scored) < len(scored) / classes:
        notes.append(
            "The model does worse than guessing. If its classes are matched wrongly, give --label-map."
        )
    return notes


def query_notes(by_threat: Sequence[Sequence[Attempt]], settings: AuditSettings) -> list[str]:
    """Say how many texts held against some threat only until the queries ran out, and how to give more."""
    spent_on = {
        one.row: one.queries
        for attempts in by_threat
        for one in attempts
        if one.outcome == "robust" and (one.out_of_queries or one.queries == settings.max_queries)
    }
    held = list(spent_on.values())
    early, notes = [queries for queries in held if queries != settings.max_queries], []
    if spent := len(held) - len(early):
        notes.append(
            f"Texts that held until the queries ran out: {spent:,}. A larger --max-queries may fool them."
        )
    if early and settings.total_queries:
        notes.append(
            f"Texts that held until their share of the queries ran out, after about {median(early):,.0f}: "
            f"{len(early):,}. A larger --total-queries or a smaller --limit may fool them."
        )
    elif early:
        notes.append(
            f"Texts whose search was stopped after about {median(early):,.0f} queries, since successes had "
            f"dried up long before: {len(early):,}. Give --max-queries to spend them all."
        )
    return notes
