"""From an audit's outcomes to its figures, and to the notes that belong beside them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import compress
from statistics import mean, median

import numpy as np

from unhorse.audit.foreign.labels import ANOTHER_CLASS
from unhorse.audit.foreign.meter import OutOfBudget
from unhorse.audit.outcomes import Attempt, Marks, Outcomes, characters_changed
from unhorse.audit.results import (
    AuditedRow,
    AuditFigures,
    CleanSkill,
    Counts,
    Reliance,
    Remaining,
    Swap,
    ThreatFigures,
)
from unhorse.audit.rows import LabelledText, groups_among
from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import Goal
from unhorse.audit.searches.runner import clean_answers
from unhorse.errors import UnhorseError
from unhorse.notes import Note
from unhorse.results import Interval
from unhorse.stats.intervals import Groups, accuracy_interval
from unhorse.stats.trivial import is_constant, majority_score, triviality
from unhorse.text.texts import Pair
from unhorse.text.threats.padding import NEUTRAL
from unhorse.text.threats.threat import Threat

_SWAPS = 30
_WORDS = 20
_CURVE_POINTS = 40
_AT_A_GLANCE = 160  # The scorecard's example is no longer than this, if there is such a one.
_ENOUGH_TO_JUDGE = 20


class NothingTestedError(UnhorseError):
    """Every text was skipped, so the same command could never finish."""


def figures_of(outcomes: Outcomes, left_out: Mapping[str, int] = {}) -> AuditFigures:
    """Count the outcomes. `left_out` counts, by the reason, the rows that were never given to the audit."""
    worst = outcomes.worst
    groups = groups_among(outcomes.rows)
    goal = outcomes.goal
    for attempts in (*outcomes.attempts.values(), worst):
        if all(one.outcome == "skipped" for one in attempts):
            raise NothingTestedError(
                f"No text could be attacked. The first was skipped for this: {attempts[0].reason}."
            )
    skipped = Counter(str(one.reason) for one in worst if one.outcome == "skipped") + Counter(left_out)
    counts = _counts(worst).model_copy(update={"skipped": skipped.total()})
    clean = _share(worst, [one.outcome != "wrong" for one in worst], groups)
    robust = _share(worst, [one.survived for one in worst], groups)
    successes = [one for one in worst if one.fooled]
    queries = [one.queries for one in worst if one.outcome in ("fooled", "robust")]
    edits = [len(one.edits) for one in successes]
    swaps = Counter(
        (one.original[edit.start : edit.end].lower(), edit.word.lower())
        for one in successes
        for edit in one.edits
    )
    by_row = zip(*outcomes.attempts.values(), strict=True)
    leaned_on = Counter(word for own in by_row for word in max((one.leans_on for one in own), key=len))
    has_two_classes = len(set(outcomes.classes) - {ANOTHER_CLASS}) == 2
    is_recall = goal.target is not None and (goal.threshold is not None or has_two_classes)
    return AuditFigures(
        **dict(clean_skill(outcomes)),
        clean_accuracy=clean.mean,
        robust_accuracy=robust.mean,
        clean_interval=clean,
        robust_interval=robust,
        clean_recall=clean.mean if is_recall else None,
        robust_recall=robust.mean if is_recall else None,
        threshold=goal.threshold,
        success_rate=counts.fooled / (len(queries) + counts.unchangeable) if queries else None,
        mean_queries=_mean(queries),
        mean_changed=_mean([len(one.edits) / max(1, one.words) for one in successes]),
        counts=counts,
        skipped=skipped,
        by_edits=_remaining(counts, edits, max(edits, default=1)),
        by_queries=_remaining(counts, [one.queries for one in successes], max(queries, default=1)),
        swaps=[Swap(word=old, substitute=new, uses=uses) for (old, new), uses in swaps.most_common(_SWAPS)],
        examples=[one.example() for one in outcomes.successes],
        threats={threat.name: _threat_figures(outcomes, threat, groups) for threat in outcomes.threats},
        leans_on=[Reliance(word=word, texts=count) for word, count in leaned_on.most_common(_WORDS)],
        rows=[
            AuditedRow(
                row=row.number,
                digest=row.digest,
                outcome=one.outcome,
                put_off=list(compress(outcomes.attempts, left)),
            )
            for row, one, left in zip(outcomes.rows, worst, ~outcomes.in_sample.T, strict=True)
        ],
    )


def _counts(attempts: Sequence[Attempt]) -> Counts:
    return Counts.model_validate(Counter(one.outcome for one in attempts))


def _mean(values: Sequence[float]) -> float | None:
    return mean(values) if values else None


def _share(attempts: Sequence[Attempt], right: Sequence[bool], groups: Groups) -> Interval:
    """Return the share that is right among the attempts that were not skipped."""
    scored = np.array([one.outcome != "skipped" for one in attempts])
    return accuracy_interval(np.array([right], dtype=float)[:, scored], groups[scored])


def _remaining(counts: Counts, costs: Sequence[int], most: int) -> list[Remaining]:
    """Return the accuracy that is left at limits from 0 to `most`, given what each success cost."""
    right = counts.fooled + counts.robust + counts.unchangeable
    limits = np.unique(np.geomspace(1, max(1, most), _CURVE_POINTS).round().astype(int))
    return [
        Remaining(
            limit=limit, accuracy=(right - sum(cost <= limit for cost in costs)) / (right + counts.wrong)
        )
        for limit in [0, *limits]
    ]


def _threat_figures(outcomes: Outcomes, threat: Threat, groups: Groups) -> ThreatFigures:
    every = outcomes.attempts[threat.name]
    attempts, groups = [one for one in every if one.in_sample], groups[[one.in_sample for one in every]]
    successes = [one for one in attempts if one.fooled]
    counts = _counts(attempts)
    robust = _share(attempts, [one.survived for one in attempts], groups) if counts.tested else None
    own = [one for one in successes if one.threat == threat.name]
    return ThreatFigures(
        budget=threat.budget,
        robust_accuracy=robust.mean if robust else None,
        robust_interval=robust,
        counts=counts,
        mean_edits=_mean([len(one.edits) for one in successes]),
        mean_characters=_mean(list(map(characters_changed, successes))),
        median_queries=median(one.queries for one in successes) if successes else None,
        example=_typical(own or successes).example() if successes else None,
        immune=threat.name in outcomes.immune,
    )


def _typical(successes: Sequence[Attempt]) -> Attempt:
    """Choose a short success with the usual number of edits, on which the model had been sure."""
    usual = median(len(one.edits) for one in successes)

    def oddness(one: Attempt) -> tuple[bool, float, float]:
        sureness = (one.before.probability or 0) if one.before else 0
        return len(one.original) > _AT_A_GLANCE, abs(len(one.edits) - usual), -sureness

    return min(successes, key=oddness)


def clean_skill(outcomes: Outcomes) -> CleanSkill:
    """Judge by the unedited texts, the harmless ones too, whether the model reads them at all."""
    task, classes, goal = outcomes.victim.task, outcomes.classes, outcomes.goal
    if not task.exclusive:
        scored = clean_answers(outcomes.victim, outcomes.rows)
        values = task.encode([row.label_name for row in scored], classes)
        trivial = task.triviality(values, task.decisions(np.stack(list(scored.values()))))
        return CleanSkill(majority_accuracy=task.constant_accuracy(values), trivial=trivial)
    answered = [
        (row, one.before) for row, one in zip(outcomes.rows, outcomes.worst, strict=True) if one.before
    ]
    labels = np.array([row.label for row, _ in answered])
    predicted = np.array([classes.index(before.label) for _, before in answered])
    if not outcomes.harmless:
        trivial = triviality(labels, predicted)
        if trivial == "one class" and _gives_other_answers(outcomes):
            trivial = None
        return CleanSkill(majority_accuracy=majority_score(labels), trivial=trivial)
    # With a target the model is a detector. It may do worse than the majority class, to catch a rare one.
    caught = predicted != goal.target
    alarms = _is_caught(outcomes.harmless, goal)
    false_alarms = accuracy_interval(alarms[None].astype(float), groups_among(list(outcomes.harmless)))
    trivial = "no better" if caught.mean() <= false_alarms.mean else None
    if is_constant([1] * len(caught) + [0] * len(alarms), np.concatenate([caught, alarms]).astype(int)):
        trivial = "constant"
    return CleanSkill(
        majority_accuracy=majority_score(labels),
        false_alarms=false_alarms.mean,
        false_alarms_interval=false_alarms,
        trivial=trivial,
    )


def _is_caught(scored: Mapping[LabelledText, Floats], goal: Goal) -> Marks:
    return np.asarray(goal.decisions(np.stack(list(scored.values()))) != goal.target)


def _gives_other_answers(outcomes: Outcomes) -> bool:
    """Say whether a model that saw one class was ever fooled, or lets most neutral sentences through."""
    if any(one.fooled for one in outcomes.worst):
        return True
    if outcomes.goal.target is None or isinstance(outcomes.rows[0].text, Pair):
        return False
    neutral = [LabelledText(number, text, "", outcomes.goal.target) for number, text in enumerate(NEUTRAL)]
    with suppress(OutOfBudget):
        scored = clean_answers(outcomes.victim, neutral)
        return bool(scored) and 2 * (~_is_caught(scored, outcomes.goal)).sum() > len(neutral)
    return False


def notes_on(outcomes: Outcomes, *, has_total: bool = False) -> list[Note]:
    """Return what a reader of the figures should know. `has_total` says that all queries were limited."""
    notes = []
    worst = outcomes.worst
    left_out = "Texts left out of every figure"
    if failed := [one for one in worst if one.failed]:
        sentence = f"{left_out}: {len(failed):,}. On row {failed[0].row}, {failed[0].reason}."
        notes.append(Note("model_failed", sentence))
    if unpaid := sum(one.reason == Attempt.UNAFFORDABLE for one in worst):
        notes.append(Note("total_spent", f"{left_out} since --total-queries was spent: {unpaid:,}."))
    if cut := sum(one.truncated for one in worst):
        sentence = f"Texts longer than the model or the attack reads: {cut:,}. Only their start was attacked."
        notes.append(Note("texts_cut", sentence))
    # Under a threshold there are no classes to guess among, and a low recall is no sign of a mistake.
    guesses = outcomes.goal.threshold is None and outcomes.victim.task.exclusive
    right = [one.outcome != "wrong" for one in worst if one.outcome != "skipped"]
    if guesses and len(right) >= _ENOUGH_TO_JUDGE and mean(right) < 1 / len(outcomes.classes):
        sentence = "The model does worse than guessing. If its classes are matched wrongly, give --label-map."
        notes.append(Note("worse_than_guessing", sentence))
    of_threats = [note for threat in outcomes.threats for note in threat.notes]
    return notes + query_notes(outcomes, has_total=has_total) + of_threats


def query_notes(outcomes: Outcomes, *, has_total: bool = False) -> list[Note]:
    """Say how many texts held against some threat only until the queries ran out, and how to give more."""
    searched = [own for name, own in outcomes.attempts.items() if name not in outcomes.immune]
    spent = {one.row: one.queries for own in searched for one in own if one.out_of_queries}
    early = [queries for queries in spent.values() if queries != outcomes.max_queries]
    notes = []
    if in_full := len(spent) - len(early):
        sentence = (
            f"Texts that held until the queries ran out: {in_full:,}. A larger --max-queries may fool them."
        )
        notes.append(Note("out_of_queries", sentence))
    if early and has_total:
        sentence = (
            f"Texts that held until their share of the queries ran out, after about {median(early):,.0f}: "
            f"{len(early):,}. A larger --total-queries or a smaller --limit may fool them."
        )
        notes.append(Note("share_spent", sentence))
    elif early:
        sentence = (
            f"Texts whose search was stopped after about {median(early):,.0f} queries, far more than any "
            f"success took: {len(early):,}. Give --max-queries to spend them all."
        )
        notes.append(Note("stopped_early", sentence))
    return notes
