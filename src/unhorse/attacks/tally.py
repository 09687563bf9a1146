"""From the attempts on single texts to an audit's figures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import mean

import numpy as np

from unhorse.attacks.runner import LabelledText
from unhorse.data.duplicates import groups_of
from unhorse.results import AdversarialExample, Attempt, AuditFigures, Baseline, Counts, Remaining, Swap
from unhorse.stats.intervals import accuracy_interval
from unhorse.stats.trivial import is_constant, majority_score, triviality

_SWAPS = 30
_CURVE_POINTS = 40


def tally(attempts: list[Attempt], unread: int = 0, named: Mapping[int, str] = {}) -> AuditFigures:
    """Count the outcomes. `unread` counts the rows that the reader left out, and `named` has rows' groups."""
    skipped = Counter(str(attempt.reason) for attempt in attempts if attempt.outcome == "skipped")
    skipped += Counter({"empty text or label": unread})
    scored = [attempt for attempt in attempts if attempt.outcome != "skipped"]
    counts = Counts.model_validate(
        {**Counter(attempt.outcome for attempt in scored), "skipped": skipped.total()}
    )
    groups = groups_of(
        [one.original for one in scored],
        [one.label for one in scored],
        [named.get(one.row, "") for one in scored],
    )
    clean = accuracy_interval(
        np.array([[attempt.outcome != "wrong" for attempt in scored]], dtype=float), groups
    )
    robust = accuracy_interval(np.array([[attempt.survived for attempt in scored]], dtype=float), groups)
    examples = [
        AdversarialExample.model_validate(attempt.model_dump())
        for attempt in scored
        if attempt.outcome == "fooled"
    ]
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
        mean_changed=mean(len(attempt.edits) / attempt.words for attempt in examples) if examples else None,
        counts=counts,
        skipped=skipped,
        by_edits=remaining(edits, max(edits, default=1)),
        by_queries=remaining([attempt.queries for attempt in examples], max(queries, default=1)),
        swaps=[
            Swap(word=word, substitute=other, uses=uses) for (word, other), uses in swaps.most_common(_SWAPS)
        ],
        examples=examples,
    )


def baseline(
    rows: Sequence[LabelledText], attempts: list[Attempt], classes: list[str], target: int | None, fooled: int
) -> Baseline:
    """Judge the model by its answers to the clean rows, those of the `target` class included."""
    numbers = {name: number for number, name in enumerate(classes)}
    answered = [(row, one.before) for row, one in zip(rows, attempts, strict=True) if one.before]
    labels = np.array([row.label for row, _ in answered])
    predicted = np.array([numbers[answer.label] for _, answer in answered])
    scored = labels != target
    if not scored.any():
        return Baseline()
    majority = majority_score(labels[scored])
    if scored.all():
        trivial = triviality(labels, predicted)
        # A model that was fooled has given another answer.
        return Baseline(
            majority_accuracy=majority, trivial=None if fooled and trivial == "one class" else trivial
        )
    # With a target the model is a detector. It may do worse than the majority class, to catch a rare one.
    alarms = predicted != target
    false_alarms = alarms[~scored].mean()
    trivial = "no better" if alarms[scored].mean() <= false_alarms else None
    return Baseline(
        majority_accuracy=majority,
        false_alarms=false_alarms,
        trivial="constant" if is_constant(scored.astype(int), alarms.astype(int)) else trivial,
    )


def cautions(attempts: list[Attempt], max_queries: int | None, classes: int) -> list[str]:
    notes = []
    if failed := [attempt for attempt in attempts if attempt.failed]:
        notes.append(
            f"Texts left out of every figure: {len(failed):,}. On row {failed[0].row}, {failed[0].reason}."
        )
    if cut := sum(attempt.truncated for attempt in attempts):
        notes.append(
            f"Texts longer than the model or the attack reads: {cut:,}. Only their start was attacked."
        )
    if spent := sum(attempt.outcome == "robust" and attempt.queries == max_queries for attempt in attempts):
        notes.append(
            f"Texts that held until the queries ran out: {spent:,}. A larger --max-queries may fool them."
        )
    scored = [attempt.outcome != "wrong" for attempt in attempts if attempt.outcome != "skipped"]
    if len(scored) >= 20 and sum(scored) < len(scored) / classes:
        notes.append(
            "The model does worse than guessing. If its classes are matched wrongly, give --label-map."
        )
    return notes
