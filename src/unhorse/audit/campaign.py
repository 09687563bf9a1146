"""`audit`: attack one model with every threat on every row, batch by batch."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unhorse.audit.foreign.meter import Meter, OutOfBudget
from unhorse.audit.outcomes import Attempt, Outcomes, worst_of
from unhorse.audit.pacing import Pacing
from unhorse.audit.rows import LabelledText
from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import Goal
from unhorse.audit.searches.runner import Attacker, Report, clean_answers
from unhorse.audit.searches.victim import Victim
from unhorse.errors import UnhorseError
from unhorse.files import read_versioned, write_atomically
from unhorse.settings.audit import ALL
from unhorse.text.threats.threat import Fitting, Threat, Together

_FORMAT = 1
_SCORED_AT_ONCE = 1024
_FEW_FAILURES = 8  # Fewer may be bad texts. More, and most of a batch, mean that the model is down.
_PIONEERS = 8  # These first texts are attacked by themselves, so that the others gain from what they show.


def audit(
    victim: Victim,
    classes: list[str],
    rows: Sequence[LabelledText],
    threats: Sequence[Threat],
    *,
    together: bool = False,
    target: int | None = None,
    threshold: float | None = None,
    harmless: Mapping[LabelledText, Floats] = {},
    spare: Sequence[str] = (),
    max_queries: int | None = None,
    thorough: bool = False,
    seed: int = 0,
    meter: Meter | None = None,
    work: Path | None = None,
    report: Report = lambda done: None,
) -> Outcomes:
    """Attack each row with each threat and, if `together`, with all at once where none alone succeeded.

    With a `target`, a text must pass as that class, at any `threshold`. The threats are first fitted to
    `harmless`, which is what `scores_of` gives for rows of that class, and to `spare` texts of other classes.

    Each row and threat gets `max_queries`, or a share of what the `meter` has left. A search that has stalled
    stops sooner, unless it is `thorough`. `work` keeps each finished batch, for a later call to go on from.
    """
    goal = Goal(0, target, threshold)
    if target is not None:
        fitting = _fitting(victim, goal, harmless, spare)
        threats = [threat.fit(threat, fitting) if threat.fit else threat for threat in threats]
    if together:
        threats = [*threats, _combined(threats)]
    max_queries = max_queries or victim.default_queries
    searches = len(threats) * sum(row.label != target for row in rows)
    pacing = Pacing(meter or Meter(), searches, max_queries, stop_early=victim.is_foreign and not thorough)
    campaign = _Campaign(Attacker(victim, classes, target, threshold, seed, thorough), pacing, work, report)
    return Outcomes(victim, classes, goal, rows, threats, campaign.run(rows, threats), harmless, max_queries)


def scores_of(
    victim: Victim, rows: Sequence[LabelledText], work: Path | None = None
) -> dict[LabelledText, Floats]:
    """Return the rows' probabilities, without those that the user's own model fails on. `work` keeps them."""
    path = work and work / "scores.json"
    if path and path.exists():
        stored = read_versioned(path, _FORMAT)["probabilities"]
        return {row: np.array(stored[str(row.number)]) for row in rows if str(row.number) in stored}
    scored: dict[LabelledText, Floats] = {}
    try:
        for first in range(0, len(rows), _SCORED_AT_ONCE):
            scored |= clean_answers(victim, rows[first : first + _SCORED_AT_ONCE])
    except OutOfBudget:
        raise UnhorseError("`--total-queries` was spent on the harmless rows alone. Raise it.") from None
    if path and 2 * len(scored) > len(rows):  # A model that fails on most is asked again, once it is mended.
        by_row = {row.number: probabilities.tolist() for row, probabilities in scored.items()}
        write_atomically(path, json.dumps({"format": _FORMAT, "probabilities": by_row}))
    return scored


def has_attempts(work: Path) -> bool:
    """Say whether an audit has finished a batch in this folder."""
    return any(work.glob("attempts-*.json"))


def _fitting(
    victim: Victim, goal: Goal, harmless: Mapping[LabelledText, Floats], spare: Sequence[str]
) -> Fitting:
    known = {row.text: probabilities for row, probabilities in harmless.items()}

    def margins(texts: Sequence[str]) -> Floats:
        if new := [text for text in texts if text not in known]:
            known.update(zip(new, victim.probabilities(new), strict=True))
        return goal.margins(goal.logits(np.array([known[text] for text in texts]))) if texts else np.zeros(0)

    return Fitting(margins, list(known), spare)


def _combined(threats: Sequence[Threat]) -> Threat:
    limits = list(dict.fromkeys(limit for threat in threats for limit in threat.limits))
    needs_harmless = any(threat.needs_harmless for threat in threats)
    return Threat(
        ALL, Together(threats), "each threat within its budget", needs_harmless=needs_harmless, limits=limits
    )


@dataclass(frozen=True)
class _Campaign:
    attacker: Attacker
    pacing: Pacing
    work: Path | None
    report: Report

    def run(self, rows: Sequence[LabelledText], threats: Sequence[Threat]) -> dict[str, list[Attempt]]:
        found: dict[str, list[Attempt]] = {threat.name: [] for threat in threats}
        for first, batch in self.attacker.batches(rows):
            for number, threat in enumerate(threats):
                path = self.work and self.work / f"attempts-{first}-{len(batch)}-{number}.json"
                if path and path.exists():
                    attempts = list(map(Attempt.model_validate, read_versioned(path, _FORMAT)["attempts"]))
                    self._learn(threat, attempts)
                else:
                    earlier = [own[first:] for own in found.values()][:number]
                    report = _scaled(
                        self.report, first + len(batch) * number / len(threats), 1 / len(threats)
                    )
                    attempts = self._batch(threat, batch, earlier, report, is_first=first == 0)
                    if path:
                        stored = [one.model_dump() for one in attempts]
                        write_atomically(path, json.dumps({"format": _FORMAT, "attempts": stored}))
                found[threat.name] += attempts
        return found

    def _batch(
        self,
        threat: Threat,
        batch: Sequence[LabelledText],
        earlier: Sequence[Sequence[Attempt]],
        report: Report,
        *,
        is_first: bool,
    ) -> list[Attempt]:
        """Attack a batch with one threat. `earlier` has the attempts of each threat before it."""
        done: dict[LabelledText, Attempt] = {}
        if threat.name == ALL:  # It holds each of the others, so their successes are its own.
            worst = map(worst_of, zip(*earlier, strict=True))
            done = {row: one for row, one in zip(batch, worst, strict=True) if one.fooled}
            self._learn(threat, list(done.values()))
        left = [row for row in batch if row not in done]
        pioneers = _PIONEERS if is_first and (threat.needs_harmless or self.pacing.stop_early) else 0
        for group in filter(None, (left[:pioneers], left[pioneers:])):
            for limit, rows in self.pacing.limits(threat.name, group, self.attacker.victim).items():
                attempts = self.attacker.attempts(threat, rows, limit, _scaled(report, len(done), 1))
                done.update(zip(rows, attempts, strict=True))
            self._learn(threat, [done[row] for row in group])
        failed = [one for one in done.values() if one.failed]
        if len(failed) >= _FEW_FAILURES and 2 * len(failed) > sum(
            one.outcome != "wrong" for one in done.values()
        ):
            raise UnhorseError(
                f"Under the threat {threat.name}, on {len(failed)} of {len(batch)} texts {failed[0].reason}. "
                "Mend it, and run again to go on."
            )
        return [done[row] for row in batch]

    def _learn(self, threat: Threat, attempts: Sequence[Attempt]) -> None:
        """Let later searches know what these cost, and which insertions worked."""
        own = [one for one in attempts if one.threat == threat.name]
        self.pacing.record(threat.name, own, sum(one.reason != Attempt.HARMLESS for one in attempts))
        self.attacker.wins.update(
            edit.word.strip() for one in own for edit in one.edits if edit.start == edit.end
        )


def _scaled(report: Report, start: float, scale: float) -> Report:
    return lambda done: report(start + scale * done)
