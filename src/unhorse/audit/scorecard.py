"""From each threat's attempts to the scorecard, and to each text's worst case."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from statistics import mean, median

from unhorse.audit.campaign import Attempts, characters_changed, weight
from unhorse.audit.results import (
    AdversarialExample,
    Attempt,
    AuditedRow,
    AuditFigures,
    Reliance,
    ThreatFigures,
)
from unhorse.audit.searches.runner import LabelledText, groups_among
from unhorse.audit.tally import accuracy_of, counts_of, example_of, tally
from unhorse.stats.intervals import Groups
from unhorse.text.threats.threat import Threat

_WORDS = 20
_AT_A_GLANCE = 160  # The scorecard's example is no longer than this, if there is such a one.


def digest_of_row(row: LabelledText) -> str:
    return hashlib.sha256(json.dumps([row.text, row.label_name]).encode()).hexdigest()[:16]


def worst_cases(attempts: Attempts) -> list[Attempt]:
    """Return each text's lightest success or, where nothing fooled the model, what is least sure of it."""

    def worst(own: Sequence[Attempt]) -> Attempt:
        if fooled := [one for one in own if one.outcome == "fooled"]:
            return min(fooled, key=weight)
        order = ("wrong", "skipped", "robust", "unchangeable")
        return min(own, key=lambda one: (order.index(one.outcome), not one.out_of_queries, -one.queries))

    return [worst(own) for own in zip(*attempts.values(), strict=True)]


def scorecard(
    rows: Sequence[LabelledText],
    threats: Sequence[Threat],
    attempts: Attempts,
    left_out: Mapping[str, int],
    immune: Collection[str] = (),
) -> AuditFigures:
    """Return an audit's figures. `left_out` counts the rows that were never among `rows`, by the reason."""
    worst, groups = worst_cases(attempts), groups_among(rows)
    by_row = list(zip(*attempts.values(), strict=True))
    # The last resort repeats the successes of the threats before it.
    successes = [
        one for own in by_row for one in {a.threat: a for a in own if a.outcome == "fooled"}.values()
    ]
    words = Counter(word for own in by_row for word in max((one.leans_on for one in own), key=len))
    return tally(worst, groups, left_out).model_copy(
        update={
            "examples": [example_of(one) for one in successes],
            "threats": {
                threat.name: _figures(threat, attempts[threat.name], groups, threat.name in immune)
                for threat in threats
            },
            "leans_on": [Reliance(word=word, texts=count) for word, count in words.most_common(_WORDS)],
            "rows": [
                AuditedRow(row=row.number, digest=digest_of_row(row), outcome=one.outcome)
                for row, one in zip(rows, worst, strict=True)
            ],
        }
    )


def _figures(threat: Threat, attempts: Sequence[Attempt], groups: Groups, immune: bool) -> ThreatFigures:
    fooled = [one for one in attempts if one.outcome == "fooled"]
    counts = counts_of(attempts)
    robust = accuracy_of(attempts, [one.survived for one in attempts], groups) if counts.tested else None
    return ThreatFigures(
        budget=threat.budget,
        robust_accuracy=robust.mean if robust else None,
        robust_interval=robust,
        counts=counts,
        mean_edits=mean(len(one.edits) for one in fooled) if fooled else None,
        mean_characters=mean(map(characters_changed, fooled)) if fooled else None,
        median_queries=median(one.queries for one in fooled) if fooled else None,
        example=_typical([one for one in fooled if one.threat == threat.name] or fooled),
        immune=immune and not fooled,
    )


def _typical(successes: Sequence[Attempt]) -> AdversarialExample | None:
    """Choose a short example with the usual number of edits, on which the model had been sure."""
    if not successes:
        return None
    usual = median(len(one.edits) for one in successes)

    def oddness(one: Attempt) -> tuple[bool, float, float]:
        sureness = (one.before.probability or 0) if one.before else 0
        return len(one.original) > _AT_A_GLANCE, abs(len(one.edits) - usual), -sureness

    return example_of(min(successes, key=oddness))
