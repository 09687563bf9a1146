"""How many queries each text gets, where the user's own function is slow or costs money."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from unhorse.audit.foreign.meter import Meter
from unhorse.audit.outcomes import Attempt
from unhorse.audit.rows import LabelledText
from unhorse.audit.searches.runner import RECHECKS
from unhorse.audit.searches.victim import Victim
from unhorse.errors import UnhorseError, option
from unhorse.files import read_versioned, write_atomically

_FORMAT = 1
_LEAST_SHARE = 10  # With fewer queries than this for each text and threat, a search would show nothing.
_LEAST_CUT = 300  # No search is stopped early before this many queries.
_ROOM = 3
_LONG_FAILURES = 4  # So many longer searches must have failed before any is stopped early.
_SCOUT = 16  # One text in this many keeps all its queries, in case late successes exist.


@dataclass
class Pacing:
    meter: Meter
    searches_left: int
    max_queries: int
    stop_early: bool
    """Whether to stop a search at three times the queries of the costliest success."""
    _seen: dict[str, list[Attempt]] = field(default_factory=lambda: defaultdict(list))

    def record(self, threat: str, attempts: Sequence[Attempt], searches: int) -> None:
        """Take note of a threat's own attempts, and of how many more searches are done."""
        self.searches_left -= searches
        self._seen[threat] += attempts

    def limits(
        self, threat: str, rows: Sequence[LabelledText], victim: Victim
    ) -> dict[int, list[LabelledText]]:
        """Group the rows by the most queries that each may take. What one saves goes to those after it."""
        most = self.max_queries
        if math.isfinite(self.meter.left):
            share = int(self.meter.left // max(self.searches_left, len(rows)))
            share -= 2 * RECHECKS if victim.is_noisy else 1
            most = min(most, share) if share > 1 else 0
        cut = min(most, self._cut(threat)) if self.stop_early else most
        grouped = defaultdict(list)
        for number, row in enumerate(rows, 1):
            grouped[cut if number % _SCOUT else most].append(row)
        return grouped

    def _cut(self, threat: str) -> int:
        seen = self._seen[threat]
        cut = max(_LEAST_CUT, _ROOM * max((one.queries for one in seen if one.fooled), default=0))
        in_vain = sum(one.outcome == "robust" and one.queries > cut for one in seen)
        return cut if in_vain >= _LONG_FAILURES else self.max_queries


def check_affordable(meter: Meter, texts: int, threats: int, others: int) -> None:
    """Refuse a total of queries that leaves the searches too few, once `others` texts are scored."""
    needed = meter.spent + others + texts * (1 + _LEAST_SHARE * threats)
    if meter.total is not None and meter.total < needed:
        raise UnhorseError(
            f"{option('total_queries', meter.total)} is too few: {texts:,} texts, at {_LEAST_SHARE} queries "
            f"for each threat, and {others:,} harmless rows and earlier examples need at least {needed:,}. "
            "Raise it, lower `--limit`, or name fewer threats."
        )


def keep_count(meter: Meter, work: Path) -> None:
    """Keep the count of a limited total in `work`, so that it holds across a killed audit and its sequel."""
    path = work / "queries.json"
    if path.exists():
        meter.spent += read_versioned(path, _FORMAT)["spent"]
    if meter.total is not None:
        meter.on_spend = lambda spent: write_atomically(path, json.dumps({"format": _FORMAT, "spent": spent}))
