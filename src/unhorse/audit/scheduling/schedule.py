"""The order of an audit's work.

The texts come in a random order, so that any start of it is a sample. A batch learns only from the first
quarter of the texts before it. What it finds therefore depends neither on the workers, nor on when the audit
was stopped, nor on which threats were put off for lack of time.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, takewhile

import numpy as np
from numpy.typing import NDArray

from unhorse.audit.outcomes import Attempt, worst_of
from unhorse.audit.rows import LabelledText
from unhorse.audit.scheduling.ledger import Ledger
from unhorse.audit.scheduling.tasks import Lessons, Task
from unhorse.audit.searches.victim import Victim
from unhorse.settings.audit import ALL
from unhorse.stats.intervals import accuracy_interval

_PIONEERS = 8  # These first texts are attacked by themselves, so that all others gain from what they show.
_CHARACTERS_AT_ONCE = 2**17  # Under all threats, a character's edits take a few kilobytes.
_TEACHING = 4
_MOST_TEACHERS = 512
_FEWEST_TO_REST = 24  # Every threat gets at least this many texts, time allowing.
_NARROW = 0.8  # A threat rests while its interval is less than this share of the widest.


@dataclass
class Schedule:
    victim: Victim
    rows: Sequence[LabelledText]
    """They are in the order of the attack."""
    threats: Sequence[str]
    target: int | None
    ledger: Ledger
    _running: set[range] = field(default_factory=set)
    _whole: set[range] = field(default_factory=set)
    _lessons: dict[int, Lessons] = field(default_factory=dict)

    @cached_property
    def _unreached(self) -> list[range]:
        """The batches with a text that is not yet settled: its worst case is not known."""
        return [batch for batch in self._batches if not all(map(self._is_settled, batch))]

    @cached_property
    def _batches(self) -> list[range]:
        batches, first = [], 0
        while first < len(self.rows):
            ends = accumulate(
                len(row.text) for row in self.rows[first : first + self.victim.batch_after(first)]
            )
            size = max(_PIONEERS, sum(end <= _CHARACTERS_AT_ONCE for end in ends))
            batches.append(range(first, min(first + size, len(self.rows))))
            first += size
        return batches

    @property
    def texts_left(self) -> int:
        return sum(map(len, self._unreached))

    def next_task(self, most: float = math.inf, *, is_hurried: bool = False) -> tuple[range, Task] | None:
        """Return a batch and its task, unless all that remain must wait. `finish` hands the batch back.

        The task has at `most` so many texts, or else those that a stopped audit had begun. In a hurry, the
        threats with the narrowest intervals rest until every text has been reached.
        """
        fresh = next((batch for batch in self._unreached if batch not in self._running), None)
        needed = self._batches if fresh is None else self._teachers(fresh)
        batch = next((one for one in needed if one not in self._running and not self._is_whole(one)), fresh)
        if batch is None or not all(map(self._is_whole, self._teachers(batch))):
            return None
        rests = is_hurried and batch == fresh and batch.start >= _FEWEST_TO_REST
        resting = self._narrow() if rests else frozenset()
        places = [at for at in batch if not self._is_done(at, resting)]
        begun = [at for at in places if any(self._attempts(at).values()) and not self._is_settled(at)]
        if not (places := [at for count, at in enumerate(places, 1) if count <= most or at in begun]):
            return None
        known = {name: {one.row: one for one in self._of(name, places)} for name in self.threats}
        left = len(self.threats) * int(self._attackable[batch.start]) - sum(map(len, known.values()))
        self._running.add(batch)
        rows = {self.rows[at]: at for at in places}
        return batch, Task(rows, known, resting, self._lessons_for(batch), left, self.victim.is_noisy)

    def finish(self, batch: range) -> None:
        self._running.remove(batch)
        if batch in self._unreached and all(map(self._is_settled, batch)):
            self._unreached.remove(batch)

    def settled(self) -> dict[LabelledText, list[Attempt]]:
        """Return each threat's attempt on each row whose worst case is known."""
        found = {}
        for at in filter(self._is_settled, range(len(self.rows))):
            row, own = self.rows[at], self._attempts(at)
            if ALL in own and (worst := worst_of(list(filter(None, own.values())))).fooled:
                own[ALL] = worst.model_copy(update={"in_sample": True})
            found[row] = [one or _put_off(row, name) for name, one in own.items()]
        return found

    @cached_property
    def _attackable(self) -> NDArray[np.int64]:
        """How many rows from each place on are not of the target class."""
        return np.cumsum([row.label != self.target for row in reversed(self.rows)])[::-1]

    def _attempts(self, place: int) -> dict[str, Attempt | None]:
        return {name: self.ledger.attempts[name].get(self.rows[place].number) for name in self.threats}

    def _of(self, threat: str, places: Iterable[int]) -> list[Attempt]:
        own = self.ledger.attempts[threat]
        return [one for at in places if (one := own.get(self.rows[at].number))]

    def _is_settled(self, place: int) -> bool:
        own = self._attempts(place).values()
        return all(own) or any(one.fooled for one in own if one)

    def _is_done(self, place: int, resting: Collection[str] = ()) -> bool:
        own = [one for name, one in self._attempts(place).items() if name != ALL and name not in resting]
        return all(one and one.in_sample for one in own) and self._is_settled(place)

    def _is_whole(self, batch: range) -> bool:
        if batch not in self._whole and all(map(self._is_done, batch)):
            self._whole.add(batch)
        return batch in self._whole

    def _teachers(self, batch: range) -> list[range]:
        last = min(max(_PIONEERS, batch.start // _TEACHING), _MOST_TEACHERS, batch.start)
        return list(takewhile(lambda one: one.stop <= last, self._batches))

    def _lessons_for(self, batch: range) -> Lessons:
        texts = sum(map(len, self._teachers(batch)))
        if texts not in self._lessons:
            self._lessons[texts] = Lessons.of({name: self._of(name, range(texts)) for name in self.threats})
        return self._lessons[texts]

    def _narrow(self) -> frozenset[str]:
        widths = {name: _width(self.ledger.attempts[name].values()) for name in self.threats if name != ALL}
        narrow = {name for name, width in widths.items() if width < _NARROW * max(widths.values())}
        return frozenset(narrow - {self.threats[0]})  # The first shows the others which words to change.


def _put_off(row: LabelledText, threat: str) -> Attempt:
    reason = "another threat had got the text through, and time was short"
    return Attempt.skipping(row, threat, reason).model_copy(update={"in_sample": False})


def _width(attempts: Iterable[Attempt]) -> float:
    """Return the width of a threat's interval, as if its texts were independent."""
    held = [one.survived for one in attempts if one.in_sample and one.outcome != "skipped"]
    if not held:
        return 0
    interval = accuracy_interval(np.array([held], float), np.arange(len(held)))
    return interval.high - interval.low
