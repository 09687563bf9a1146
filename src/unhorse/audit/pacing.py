"""How many queries each text gets, where the user's own function is slow or costs money."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from unhorse.audit.foreign.meter import Meter
from unhorse.audit.results import Attempt
from unhorse.audit.searches.runner import RECHECKS, LabelledText, Runner
from unhorse.files import read_versioned, write_atomically

_FORMAT = 1
LEAST_SHARE = 10
"""With fewer queries than this for each text and threat, a search would show nothing."""
_LEAST_CUT, _ROOM = (
    300,
    3,
)  # A search goes on to this many queries, and this many times the dearest success's.
_EVIDENCE = 4  # So many longer searches must have failed before any is cut short.
_SCOUT = 16  # One text in this many keeps all its queries, in case that late successes do exist.


@dataclass
class Pacing:
    meter: Meter = field(default_factory=Meter)
    dries_up: bool = False
    """Whether to stop searches well beyond the dearest success so far."""
    _left: int = 0
    _seen: dict[str, list[Attempt]] = field(default_factory=lambda: defaultdict(list))

    def expect(self, searches: int) -> None:
        self._left = searches

    def record(self, threat: str, attempts: Sequence[Attempt], searches: int) -> None:
        """Take note of a threat's own attempts, and of how many of the expected searches are done."""
        self._left -= searches
        self._seen[threat] += [one for one in attempts if one.outcome in ("fooled", "robust")]

    def limits(
        self, threat: str, rows: Sequence[LabelledText], runner: Runner
    ) -> dict[int, list[LabelledText]]:
        """Group the rows by the most queries that each may take. What one saves goes to those after it."""
        most = runner.max_queries
        if math.isfinite(self.meter.left):
            share = int(self.meter.left // max(self._left, len(rows)))
            share -= 2 * RECHECKS if runner.victim.is_noisy else 1
            most = min(most, share) if share > 1 else 0
        cut, grouped = min(most, self._cut(threat)), defaultdict(list)
        for number, row in enumerate(rows, 1):
            grouped[int(cut) if number % _SCOUT else most].append(row)
        return grouped

    def _cut(self, threat: str) -> float:
        seen = self._seen[threat]
        cut = max(
            _LEAST_CUT, _ROOM * max((one.queries for one in seen if one.outcome == "fooled"), default=0)
        )
        in_vain = sum(one.outcome == "robust" and one.queries > cut for one in seen)
        return cut if self.dries_up and in_vain >= _EVIDENCE else math.inf


@contextmanager
def counted_in(meter: Meter, work: Path) -> Iterator[None]:
    """Keep the count of a limited total in `work`, so that it holds across a killed audit and its sequel."""
    path = work / "queries.json"
    if path.exists():
        meter.spent += read_versioned(path, _FORMAT)["spent"]
    if meter.total is not None:
        meter.on_spend = lambda spent: write_atomically(path, json.dumps({"format": _FORMAT, "spent": spent}))
    yield
