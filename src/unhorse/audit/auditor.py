"""Carry out an audit: score the harmless rows, set the threshold, run the threats and count."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from unhorse.audit.baseline import Baseline, with_replayed
from unhorse.audit.campaign import Attempts, Campaign
from unhorse.audit.foreign.labels import ANOTHER_CLASS
from unhorse.audit.foreign.meter import Meter, OutOfBudget
from unhorse.audit.harmless import check_enough, passages, threshold_at
from unhorse.audit.pacing import LEAST_SHARE, Pacing
from unhorse.audit.results import Attempt, AuditFigures, CleanSkill
from unhorse.audit.scorecard import scorecard, worst_cases
from unhorse.audit.searches.assembly import runner_for, with_defaults
from unhorse.audit.searches.queries import Floats, Goal, harm
from unhorse.audit.searches.runner import RECHECKS, LabelledText, Runner, clean_answers
from unhorse.audit.searches.victim import Victim
from unhorse.audit.tally import cautions, clean_skill, query_notes
from unhorse.audit.threats import built_in_names, built_in_threats, completed
from unhorse.errors import UnhorseError, option
from unhorse.files import read_versioned, write_atomically
from unhorse.settings.audit import ALL, AuditSettings
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.texts import Pair
from unhorse.text.threats.own import OwnThreat
from unhorse.text.threats.padding import NEUTRAL
from unhorse.text.threats.threat import Recorded, Threat

_FORMAT = 1
_SCORED_AT_ONCE = 1024


class NothingTestedError(UnhorseError):
    """Every text was skipped, so the same command could never finish."""


@dataclass(frozen=True)
class Auditor:
    victim: Victim
    classes: list[str]
    target: int | None
    settings: AuditSettings
    """The settings as the user gave them."""
    device: torch.device
    own: Sequence[OwnThreat] = ()
    meter: Meter = field(default_factory=Meter)
    baseline: Baseline | None = None
    vocabulary: Vocabulary = field(default_factory=Vocabulary)

    @property
    def threat_names(self) -> list[str]:
        together = [ALL] if ALL in self.settings.threat else []
        return [*built_in_names(self.settings), *(one.name for one in self.own), *together]

    @cached_property
    def prepared(self) -> tuple[list[Threat], Runner]:
        """The built-in threats and the runner, which may read files and open models."""
        runner = runner_for(self.settings, self.victim, self.classes, self.target, self.device, Recorded({}))
        return built_in_threats(self.settings, self.device, self.vocabulary), runner

    def check(self, rows: Sequence[LabelledText], harmless: Sequence[LabelledText]) -> None:
        """Refuse an audit that cannot succeed, before any of its work."""
        settings, attacked = self.settings, sum(row.label != self.target for row in rows)
        if self.baseline:
            self.baseline.check(rows, harmless, self.threat_names)
        if not attacked:
            raise UnhorseError(
                f"No text could be attacked. The first was skipped for this: {Attempt.HARMLESS}."
            )
        if settings.false_alarms is not None:
            check_enough(len(harmless), settings.false_alarms, str(settings.target))
        replays = len(self.baseline.audit.examples) if self.baseline else 0
        needed = (
            self.meter.spent + len(harmless) + replays + attacked * (1 + LEAST_SHARE * len(self.threat_names))
        )
        if settings.total_queries is not None and settings.total_queries < needed:
            raise UnhorseError(
                f"{option('total_queries', settings.total_queries)} is too few: {attacked:,} texts, at "
                f"{LEAST_SHARE} queries for each threat, and {len(harmless):,} harmless rows need at least "
                f"{needed:,}. Raise it, lower `--limit`, or name fewer threats."
            )

    def run(
        self,
        rows: Sequence[LabelledText],
        harmless: Sequence[LabelledText],
        left_out: Mapping[str, int] = {},
        work: Path | None = None,
        report: Callable[[float], None] = lambda done: None,
    ) -> tuple[AuditFigures, list[str]]:
        """Return the figures and the notes on them. `work` keeps what is done, for a later run to go on."""
        scored = self._scored(harmless, work)
        goal = Goal(0, self.target, self._threshold(scored))
        padding = passages(scored, goal)
        built_in, runner = self.prepared
        threats = completed(built_in, self.own, padding, self.settings, self.device)
        runner = replace(runner, threshold=goal.threshold, thorough=self.settings.max_queries is not None)
        pacing = Pacing(self.meter, dries_up=self.victim.is_foreign and not runner.thorough)
        campaign = Campaign(runner, threats, pacing, work)
        replayed = campaign.replayed(rows, self.baseline.audit.examples) if self.baseline else []
        attempts = with_replayed(campaign.attempts(rows, report), replayed)
        worst = _tested(attempts)
        immune = self.victim.immunities(self.target)
        figures = scorecard(rows, threats, attempts, left_out, immune)
        if self.victim.problem.exclusive:
            decided = {
                row: self.classes.index(one.before.label)
                for row, one in zip(rows, worst, strict=True)
                if one.before
            }
            skill = clean_skill(decided | _decisions(scored, goal), self.target, figures.counts.fooled)
        else:
            skill = self._skill_without_classes(rows)
        if skill.trivial == "one class" and self._passes_plain_texts(goal, rows[0].text):
            skill = skill.model_copy(update={"trivial": None})
        figures = figures.model_copy(update=dict(skill) | {"threshold": goal.threshold})
        if goal.threshold is not None or (self.target is not None and _is_detector(self.classes)):
            recalls = {"clean_recall": figures.clean_accuracy, "robust_recall": figures.robust_accuracy}
            figures = figures.model_copy(update=recalls)
        searched = [own for name, own in attempts.items() if name not in immune]
        guesses = goal.threshold is None and self.victim.problem.exclusive
        notes = cautions(worst, len(self.classes) if guesses else None)
        notes += query_notes(searched, with_defaults(self.settings, self.victim))
        if any(threat.pads for threat in threats) and not padding:
            lacks = "no --target was given" if self.target is None else "no row of the target class passed"
            notes.append(
                f"The padding is neutral English sentences, since {lacks}. Your own harmless rows would get "
                "more texts through."
            )
        if self.baseline:
            change = self.baseline.change(rows, attempts, replayed, figures)
            figures, notes = figures.model_copy(update={"baseline": change}), notes + self.baseline.notes
        return figures, notes

    def skill(self, rows: Sequence[LabelledText], fooled: int) -> CleanSkill:
        """Judge the model on the clean rows alone, for a stored audit that did not."""
        return clean_skill(_decisions(self._scored(rows, None), Goal(0)), self.target, fooled)

    def _skill_without_classes(self, rows: Sequence[LabelledText]) -> CleanSkill:
        problem, scored = self.victim.problem, self._scored(rows, None)
        labels = problem.encode([row.label_name for row in scored], self.classes)
        decisions = problem.decisions(np.stack(list(scored.values())))
        return CleanSkill(
            majority_accuracy=problem.constant_accuracy(labels), trivial=problem.triviality(labels, decisions)
        )

    def _passes_plain_texts(self, goal: Goal, like: str) -> bool:
        """Say whether the model lets most neutral sentences through, and so is not one that catches all."""
        if self.target is None or isinstance(like, Pair) or self.meter.left < len(NEUTRAL) * RECHECKS:
            return False
        plain = [LabelledText(number, text, "", self.target) for number, text in enumerate(NEUTRAL)]
        decided = _decisions(clean_answers(self.victim, plain), goal)
        return 2 * list(decided.values()).count(self.target) > len(plain)

    def _scored(self, rows: Sequence[LabelledText], work: Path | None) -> dict[LabelledText, Floats]:
        path = work and work / "harmless.json"
        if path and path.exists():
            stored = read_versioned(path, _FORMAT)["probabilities"]
            return {row: np.array(stored[str(row.number)]) for row in rows if str(row.number) in stored}
        scored: dict[LabelledText, Floats] = {}
        try:
            for first in range(0, len(rows), _SCORED_AT_ONCE):
                scored |= clean_answers(self.victim, rows[first : first + _SCORED_AT_ONCE])
        except OutOfBudget:
            raise UnhorseError("`--total-queries` was spent on the harmless rows alone. Raise it.") from None
        if 2 * len(scored) < len(rows) and self.settings.false_alarms is not None:
            raise UnhorseError(
                f"The model fails on {len(rows) - len(scored):,} of {len(rows):,} harmless rows."
            )
        if path and scored:
            by_row = {row.number: probabilities.tolist() for row, probabilities in scored.items()}
            write_atomically(path, json.dumps({"format": _FORMAT, "probabilities": by_row}))
        return scored

    def _threshold(self, scored: Mapping[LabelledText, Floats]) -> float | None:
        if self.settings.false_alarms is None or self.target is None:
            return self.settings.threshold
        return threshold_at(harm(np.stack(list(scored.values())), self.target), self.settings.false_alarms)


def _decisions(scored: Mapping[LabelledText, Floats], goal: Goal) -> dict[LabelledText, int]:
    return (
        dict(zip(scored, goal.decisions(np.stack(list(scored.values()))).tolist(), strict=True))
        if scored
        else {}
    )


def _tested(attempts: Attempts) -> list[Attempt]:
    """Return each text's worst case, and refuse an audit in which some threat met no text."""
    worst = worst_cases(attempts)
    for own in (*attempts.values(), worst):
        if all(one.outcome == "skipped" for one in own):
            reason = next((one.reason for one in own if one.reason != Attempt.HARMLESS), Attempt.HARMLESS)
            raise NothingTestedError(f"No text could be attacked. The first was skipped for this: {reason}.")
    return worst


def _is_detector(classes: Sequence[str]) -> bool:
    """Say whether the model only tells the target class from one other."""
    return len(set(classes) - {ANOTHER_CLASS}) == 2
