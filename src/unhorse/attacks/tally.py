"""From the attempts on single texts to an audit's figures."""

from collections import Counter
from statistics import mean

import numpy as np

from unhorse.data.splits import groups_of
from unhorse.results import AdversarialExample, Attempt, AuditFigures, Counts, Remaining, Swap
from unhorse.stats.intervals import accuracy_interval

_SWAPS = 30
_CURVE_POINTS = 40


def tally(attempts: list[Attempt], unread: int = 0) -> AuditFigures:
    """Count the outcomes. `unread` is the number of rows that the reader left out."""
    skipped = Counter(str(attempt.reason) for attempt in attempts if attempt.outcome == "skipped")
    skipped += Counter({"empty text or label": unread})
    scored = [attempt for attempt in attempts if attempt.outcome != "skipped"]
    counts = Counts.model_validate(
        {**Counter(attempt.outcome for attempt in scored), "skipped": skipped.total()}
    )
    groups = groups_of([attempt.original for attempt in scored])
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
