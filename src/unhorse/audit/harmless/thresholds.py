"""Recall against false alarms at several thresholds, for the user to choose one."""

from collections.abc import Mapping
from contextlib import suppress
from decimal import ROUND_CEILING, Context

import numpy as np

from unhorse.audit.foreign.meter import OutOfBudget
from unhorse.audit.outcomes import Outcomes
from unhorse.audit.results import AtThreshold
from unhorse.audit.rows import LabelledText, groups_among
from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import harm
from unhorse.audit.searches.runner import clean_answers
from unhorse.audit.threshold import rank_for, threshold_for
from unhorse.results import Interval
from unhorse.stats.intervals import accuracy_interval

Scored = Mapping[LabelledText, Floats]

_RATES = (0.001, 0.01, 0.02, 0.05, 0.1)
_EVEN = 0.5
_FEWEST_DIGITS, _MOST_DIGITS = 3, 17


def at_thresholds(outcomes: Outcomes, files: Mapping[str, Scored]) -> list[AtThreshold]:
    """Return a row for the audit's threshold, and for each usual rate that the harmless rows can set.

    `files` has the scores of further harmless texts.
    """
    target = outcomes.goal.target
    if target is None or not outcomes.harmless or not (before := _harm_before(outcomes, target)):
        return []
    worst = {row: one for row, one in zip(outcomes.rows, outcomes.worst, strict=True) if row in before}

    def harms(scored: Scored) -> Floats:
        return harm(np.stack(list(scored.values())), target)

    harmless, clean = harms(outcomes.harmless), np.array([before[row] for row in worst])
    others = {name: harms(scored) for name, scored in files.items()}
    # The least harm that the attacker is known to reach. An example's probability is that of the target.
    reached = np.minimum(
        clean, [1 - (one.after.probability or 0) if one.after else 1 for one in worst.values()]
    )
    own = outcomes.goal.threshold or _EVEN
    is_searched = outcomes.goal.threshold is not None or len(outcomes.classes) == 2

    def row_at(threshold: float) -> AtThreshold:
        return AtThreshold(
            threshold=threshold,
            false_alarms=(harmless >= threshold).mean(),
            recall=(clean >= threshold).mean(),
            # A search stops just below its threshold, so its examples say nothing of a lower one.
            robust_recall=(reached >= threshold).mean() if threshold >= own else None,
            harmless={name: (scores >= threshold).mean() for name, scores in others.items()},
        )

    rows = [_as_audited(outcomes, own, files) if is_searched else row_at(own)]
    every = np.concatenate([harmless, clean, *others.values()])
    for rate in _RATES:
        if rank_for(len(harmless), rate):
            row = row_at(_shortened(threshold_for(harmless, rate), every))
            is_new = all((one.false_alarms, one.recall) != (row.false_alarms, row.recall) for one in rows)
            if is_new and row.false_alarms <= rate:
                rows.append(row)
    return sorted(rows, key=lambda row: -row.threshold)


def _harm_before(outcomes: Outcomes, target: int) -> dict[LabelledText, float]:
    """Return each attacked row's harm before any edit. With over two classes, the model is asked again."""
    pairs = zip(outcomes.rows, outcomes.worst, strict=True)
    before = {row: one.before for row, one in pairs if one.before and one.outcome != "skipped"}
    if len(outcomes.classes) == 2:
        harmless = outcomes.classes[target]
        chances = {row: one.probability or 0 for row, one in before.items()}
        return {row: 1 - own if before[row].label == harmless else own for row, own in chances.items()}
    with suppress(OutOfBudget):
        scored = clean_answers(outcomes.victim, list(before))
        return {row: harm(own[None], target).item() for row, own in scored.items()}
    return {}


def flagged_share(outcomes: Outcomes, scored: Scored) -> Interval:
    """Return the share of these rows that is flagged at the audit's threshold."""
    flagged = outcomes.goal.decisions(np.stack(list(scored.values()))) != outcomes.goal.target
    return accuracy_interval(flagged[None].astype(float), groups_among(list(scored)))


def _as_audited(outcomes: Outcomes, threshold: float, files: Mapping[str, Scored]) -> AtThreshold:
    worst = [one for one in outcomes.worst if one.outcome != "skipped"]
    return AtThreshold(
        threshold=threshold,
        false_alarms=flagged_share(outcomes, outcomes.harmless).mean,
        recall=np.mean([one.outcome != "wrong" for one in worst]).item(),
        robust_recall=np.mean([one.survived for one in worst]).item(),
        searched=True,
        harmless={name: flagged_share(outcomes, scored).mean for name, scored in files.items()},
    )


def _shortened(threshold: float, scores: Floats) -> float:
    """Round a threshold up to the fewest digits that change no decision, so that it can be typed."""
    for digits in range(_FEWEST_DIGITS, _MOST_DIGITS):
        rounded = float(Context(digits, ROUND_CEILING).create_decimal(threshold))
        if not ((scores >= threshold) & (scores < rounded)).any() and (rounded < 1 or threshold == 1):
            return rounded
    return threshold
