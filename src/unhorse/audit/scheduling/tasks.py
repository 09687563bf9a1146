"""One batch of texts under every threat: the piece of an audit that a worker can do by itself."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from unhorse.audit.outcomes import Attempt
from unhorse.audit.pacing import Pacing, cut_after
from unhorse.audit.rows import LabelledText
from unhorse.audit.scheduling.ledger import Attempts
from unhorse.audit.searches.runner import Attacker, Report
from unhorse.errors import UnhorseError
from unhorse.settings.audit import ALL
from unhorse.text.threats.threat import Threat

# Fewer failures may be bad texts. More mean that the model is down, if they are most of a batch or all of it.
_MOST_OF_A_BATCH, _ALL_OF_A_BATCH = 8, 4

Keep = Callable[[Sequence[Attempt]], None]


@dataclass(frozen=True)
class Lessons:
    """What the searches on earlier texts have shown."""

    wins: Counter[str]
    """How many texts each inserted string has helped to get past the model."""
    cuts: Mapping[str, int | None]
    """The queries after which each threat's searches have stopped succeeding."""

    @classmethod
    def of(cls, attempts: Mapping[str, Sequence[Attempt]]) -> Self:
        edits = (edit for own in attempts.values() for one in own for edit in one.edits)
        wins = Counter(edit.word.strip() for edit in edits if edit.start == edit.end)
        return cls(wins, {name: cut_after(own) for name, own in attempts.items()})


@dataclass(frozen=True)
class Task:
    places: Mapping[LabelledText, int]
    """The rows, each with its place in the audit's order."""
    known: Attempts
    """The attempts that have been made on them already."""
    resting: frozenset[str]
    """These threats are tried only on the texts that no other gets through, to settle their worst case."""
    lessons: Lessons
    searches_left: int
    is_noisy: bool


@dataclass(frozen=True)
class Crew:
    """What all tasks of an audit share."""

    attacker: Attacker
    threats: Sequence[Threat]
    pacing: Pacing

    def carry_out(self, task: Task, keep: Keep, report: Report) -> None:
        """Make the attempts that the task lacks, and `keep` those of each threat as it ends."""
        attacker = self.attacker.afresh(task.lessons.wins)
        found = {threat.name: dict(task.known.get(threat.name, {})) for threat in self.threats}
        left = task.searches_left
        in_turn = sorted(self.threats, key=lambda threat: (threat.name == ALL, threat.name in task.resting))
        for number, threat in enumerate(in_turn):
            own, in_sample = found[threat.name], threat.name not in task.resting
            rows = [row for row in task.places if row.number not in own]
            if threat.name == ALL or not in_sample:  # All holds the others, so their successes are its own.
                fooled = {one.row for each in found.values() for one in each.values() if one.fooled}
                rows = [row for row in rows if row.number not in fooled]
            new = [one for one in own.values() if in_sample and not one.in_sample]
            start = len(task.places) * number / len(in_turn)
            places = {row: task.places[row] for row in rows}
            cut = task.lessons.cuts.get(threat.name)
            for limit, some in self.pacing.limits(places, left, cut, attacker.victim).items():
                new += attacker.attempts(threat, some, limit, _scaled(report, start, 1 / len(in_turn)))
            _check_that_model_is_up(threat, new)
            keep(new := [one.model_copy(update={"in_sample": in_sample}) for one in new])
            left -= sum(row.label != attacker.target for row in task.places if row.number not in own)
            own.update((one.row, one) for one in new)
            if number == 0:
                attacker.leads.update(
                    {row: {(edit.start, edit.end) for edit in one.edits} for row, one in own.items()}
                )


def _check_that_model_is_up(threat: Threat, attempts: Sequence[Attempt]) -> None:
    failed = [one for one in attempts if one.failed]
    asked = sum(one.outcome != "wrong" for one in attempts)
    if len(failed) >= (_ALL_OF_A_BATCH if len(failed) == asked else max(_MOST_OF_A_BATCH, asked // 2 + 1)):
        raise UnhorseError(
            f"Under the threat {threat.name}, on {len(failed)} of {len(attempts)} texts {failed[0].reason}. "
            "Mend it, and run again to go on."
        )


def _scaled(report: Report, start: float, scale: float) -> Report:
    return lambda done: report(start + scale * done)
