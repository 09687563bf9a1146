"""From the attempts on single texts to an audit's figures."""

from collections import Counter
from collections.abc import Sequence
from statistics import mean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unhorse.data.examples import key_of
from unhorse.results import AdversarialExample, Attempt, Counts, Remaining, Swap
from unhorse.stats.intervals import accuracy_interval

_SWAPS = 30
_CURVE_POINTS = 40


def groups_of(texts: Sequence[str]) -> NDArray[np.int64]:
    """For each text, a number that it shares with its duplicates."""
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(key_of(text), len(numbers)) for text in texts])


def tally(attempts: list[Attempt], unread: int = 0) -> dict[str, Any]:
    """`unread` rows were left out by the reader."""
    skipped = Counter(one.reason for one in attempts if one.outcome == "skipped")
    skipped += Counter({"empty text or label": unread})
    scored = [one for one in attempts if one.outcome != "skipped"]
    counts = Counts.model_validate({**Counter(one.outcome for one in scored), "skipped": skipped.total()})
    groups = groups_of([one.original for one in scored])
    clean = accuracy_interval(np.array([[one.outcome != "wrong" for one in scored]], dtype=float), groups)
    robust = accuracy_interval(np.array([[one.survived for one in scored]], dtype=float), groups)
    examples = [
        AdversarialExample.model_validate(one.model_dump()) for one in scored if one.outcome == "fooled"
    ]
    queries = [one.queries for one in scored if one.outcome in ("fooled", "robust")]
    right = len(scored) - counts.wrong
    swaps = Counter(
        (one.original[edit.start : edit.end].lower(), edit.word.lower())
        for one in examples
        for edit in one.edits
    )

    def remaining(costs: list[int], most: int) -> list[Remaining]:
        limits = np.unique(np.geomspace(1, max(1, most), _CURVE_POINTS).round().astype(int))
        return [
            Remaining(limit=n, accuracy=(right - sum(cost <= n for cost in costs)) / len(scored))
            for n in [0, *limits]
        ]

    edits = [len(one.edits) for one in examples]
    return {
        "clean_accuracy": clean.mean,
        "robust_accuracy": robust.mean,
        "clean_interval": clean,
        "robust_interval": robust,
        "success_rate": counts.fooled / right if queries else None,
        "mean_queries": mean(queries) if queries else None,
        "mean_changed": mean(len(one.edits) / one.words for one in examples) if examples else None,
        "counts": counts,
        "skipped": skipped,
        "by_edits": remaining(edits, max(edits, default=1)),
        "by_queries": remaining([one.queries for one in examples], max(queries, default=1)),
        "swaps": [
            Swap(word=word, substitute=other, uses=uses) for (word, other), uses in swaps.most_common(_SWAPS)
        ],
        "examples": examples,
    }
