"""`audit`: attack one model with every threat on every row, batch by batch."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from unhorse.audit.foreign.meter import Meter, OutOfBudget
from unhorse.audit.outcomes import Attempt, Outcomes
from unhorse.audit.pacing import Pacing
from unhorse.audit.rows import LabelledText, shuffled
from unhorse.audit.scheduling.clock import Clock, now
from unhorse.audit.scheduling.ledger import Ledger
from unhorse.audit.scheduling.schedule import Schedule
from unhorse.audit.scheduling.tasks import Crew, Task
from unhorse.audit.scheduling.workers import Done, Workers, in_worker
from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import Goal
from unhorse.audit.searches.runner import Attacker, Report, clean_answers
from unhorse.audit.searches.victim import Victim
from unhorse.errors import UnhorseError
from unhorse.files import read_versioned, write_atomically
from unhorse.runtime.pools import KILLED, Job, Pool, run_jobs
from unhorse.settings.audit import ALL
from unhorse.text.threats.threat import Fitting, Threat, Together

_FORMAT = 1
_SCORED_AT_ONCE = 200
_FOR_SEARCHES = 0.88  # The rest of the time is for harmless texts under each threat, and for the report.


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
    clock: Clock | None = None,
    workers: Workers | None = None,
    report: Report = lambda done: None,
) -> Outcomes:
    """Attack each row with each threat and, if `together`, with all at once where none alone succeeded.

    With a `target`, a text must pass as that class, at any `threshold`. The threats are first fitted to
    `harmless`, which is what `scores_of` gives for rows of that class, and to `spare` texts of other classes.

    Each row and threat gets `max_queries`, or a share of what the `meter` has left. A search that has stalled
    stops sooner, unless it is `thorough`. `work` keeps each finished batch, for a later call to go on from.
    If the `clock` runs out, the outcomes are of a random sample of the rows. `workers` do not change them.
    """
    goal = Goal(0, target, threshold)
    if victim.task.exclusive:
        # With no other rows, overflow must still learn how long a text the model takes without failing.
        spare = spare if harmless else [row.text for row in rows]
        threats = _fitted(threats, victim, goal, harmless, spare, work)
    if together:
        threats = [*threats, _combined(threats)]
    max_queries = max_queries or victim.default_queries
    pacing = Pacing(meter or Meter(), max_queries, (victim.is_foreign or victim.is_costly) and not thorough)
    crew = Crew(Attacker(victim, classes, target, threshold, seed, thorough), threats, pacing)
    names = [threat.name for threat in threats]
    schedule = Schedule(victim, shuffled(rows, seed), names, target, Ledger(work))
    _Campaign(crew, schedule, clock, report).run(workers)
    found = schedule.settled()
    reached = [row for row in rows if row in found]
    attempts = {name: [found[row][number] for row in reached] for number, name in enumerate(names)}
    return Outcomes(victim, classes, goal, reached, threats, attempts, harmless, max_queries)


def scores_of(
    victim: Victim, rows: Sequence[LabelledText], work: Path | None = None
) -> dict[LabelledText, Floats]:
    """Return the rows' probabilities, without those that the user's own model fails on. `work` keeps them."""
    return scores_until(lambda count: False, victim, rows, work)[0]


def scores_until(
    is_enough: Callable[[int], bool], victim: Victim, rows: Sequence[LabelledText], work: Path | None
) -> tuple[dict[LabelledText, Floats], int]:
    """Score the rows in a random order until their number `is_enough`. Also return how many were asked."""
    path = work and work / "scores.json"
    if path and path.exists():
        kept = read_versioned(path, _FORMAT)
        stored = kept["probabilities"]
        scored = {row: np.array(stored[str(row.number)]) for row in rows if str(row.number) in stored}
        return scored, kept.get("asked", len(rows))
    scored, asked, order = {}, 0, shuffled(rows, 0)
    try:
        while (some := order[asked : asked + _SCORED_AT_ONCE]) and not is_enough(len(scored)):
            scored |= clean_answers(victim, some)
            asked += len(some)
    except OutOfBudget:
        raise UnhorseError("`--total-queries` was spent on the harmless rows alone. Raise it.") from None
    if path and 2 * len(scored) > asked:  # A model that fails on most is asked again, once it is mended.
        by_row = {row.number: probabilities.tolist() for row, probabilities in scored.items()}
        write_atomically(path, json.dumps({"format": _FORMAT, "asked": asked, "probabilities": by_row}))
    return {row: scored[row] for row in rows if row in scored}, asked


def _fitted(
    threats: Sequence[Threat],
    victim: Victim,
    goal: Goal,
    harmless: Mapping[LabelledText, Floats],
    spare: Sequence[str],
    work: Path | None,
) -> list[Threat]:
    """Let the threats learn from the model. `work` keeps its answers, so that a later call asks nothing."""
    path = work and work / "fitting.json"
    asked = read_versioned(path, _FORMAT)["probabilities"] if path and path.exists() else {}
    known = {row.text: probabilities for row, probabilities in harmless.items()}
    harmless_texts = list(known)

    def margins(texts: Sequence[str]) -> Floats:
        digests = {text: _digest(text) for text in texts if text not in known}
        if new := [text for text, digest in digests.items() if digest not in asked]:
            asked.update(zip(map(digests.get, new), victim.probabilities(new).tolist(), strict=True))
        known.update((text, np.array(asked[digest])) for text, digest in digests.items())
        return goal.margins(goal.logits(np.array([known[text] for text in texts]))) if texts else np.zeros(0)

    fitting = Fitting(margins, harmless_texts, spare)
    fitted = [threat.fit(threat, fitting) if threat.fit else threat for threat in threats]
    if path and asked:
        write_atomically(path, json.dumps({"format": _FORMAT, "probabilities": asked}))
    return fitted


def _digest(text: str) -> str:
    return hashlib.sha256(json.dumps(text).encode()).hexdigest()[:16]


def _combined(threats: Sequence[Threat]) -> Threat:
    limits = list(dict.fromkeys(limit for threat in threats for limit in threat.limits))
    needs_harmless = any(threat.needs_harmless for threat in threats)
    return Threat(
        ALL, Together(threats), "each threat within its budget", needs_harmless=needs_harmless, limits=limits
    )


@dataclass
class _Campaign:
    """Hands out the schedule's tasks while there is time, and takes their attempts back."""

    crew: Crew
    schedule: Schedule
    clock: Clock | None
    report: Report
    _slots: int = 1
    _seconds: float = 0
    _texts: int = 0
    """The finished tasks took `_seconds` for so many texts."""
    _running: dict[str, float] = field(default_factory=dict)
    """How many texts each running task has done."""

    def run(self, workers: Workers | None) -> None:
        """The first task runs here, as all others wait for it. It also shows what form the answers take."""
        if self.clock and (reached := self._reached):
            self._seconds, self._texts = self.clock.spent, reached
        pool = workers.open(self.crew.attacker.victim.device, self._advance) if workers else None
        try:
            while next_task := self._next_task():
                batch, task = next_task
                began = now()
                self.crew.carry_out(task, self._keep, partial(self._advance, str(batch)))
                self._finish(batch, task, began)
                if workers and pool:
                    workers.share(pool, self.crew)
                    run_jobs(pool, partial(self._next_job, pool))
        finally:
            if pool:
                pool.close()

    @property
    def _reached(self) -> int:
        return len(self.schedule.rows) - self.schedule.texts_left

    def _next_task(self) -> tuple[range, Task] | None:
        if self.clock is None or not self._texts:
            return self.schedule.next_task()
        fitting = self.clock.left(_FOR_SEARCHES) * self._texts / max(self._seconds, 1e-9)
        is_hurried = self._slots * fitting < self.schedule.texts_left and self.crew.pacing.meter.total is None
        return self.schedule.next_task(fitting, is_hurried=is_hurried)

    def _next_job(self, pool: Pool) -> Job | None:
        self._slots = pool.slots()
        if (next_task := self._next_task()) is None:
            return None
        batch, task = next_task
        began = now()

        def take_back(done: Done) -> None:
            self.crew.pacing.meter.spent += done.queries
            self.crew.attacker.victim.is_noisy |= done.is_noisy
            self._keep(done.attempts)
            self._finish(batch, task, began)

        def give_up(seconds: float) -> None:
            raise UnhorseError(f"{KILLED} Give fewer `--workers`, and run again to go on.")

        return Job(str(batch), partial(in_worker, task), take_back, give_up)

    def _keep(self, attempts: Sequence[Attempt]) -> None:
        self.schedule.ledger.add(attempts)
        if self.clock:
            self.clock.save()

    def _finish(self, batch: range, task: Task, began: float) -> None:
        self._seconds += now() - began
        self._texts += len(task.places)
        self.schedule.finish(batch)
        self._running.pop(str(batch), None)

    def _advance(self, name: str, texts: float) -> None:
        self._running[name] = texts
        self.report(min(len(self.schedule.rows), self._reached + sum(self._running.values())))
