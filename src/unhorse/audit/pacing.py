"""How many queries each text gets, where the user's own function is slow or costs money."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Pacing:
    meter: Meter
    max_queries: int
    stop_early: bool
    """Whether to stop a search at three times the queries of the costliest success."""

    def limits(
        self, places: Mapping[LabelledText, int], searches_left: int, cut: int | None, victim: Victim
    ) -> dict[int, list[LabelledText]]:
        """Group the rows by the most queries that each may take. What one saves goes to those after it."""
        most = self.max_queries
        if math.isfinite(self.meter.left):
            share = int(self.meter.left // max(searches_left, len(places), 1))
            share -= 2 * RECHECKS if victim.is_noisy else 1
            most = min(most, share) if share > 1 else 0
        cut = min(most, cut) if cut and self.stop_early else most
        grouped = defaultdict(list)
        for row, place in places.items():
            grouped[cut if (place + 1) % _SCOUT else most].append(row)
        return grouped


def cut_after(attempts: Sequence[Attempt]) -> int | None:
    """Return the queries beyond which a threat's searches have been in vain, if enough went on so long."""
    cut = max(_LEAST_CUT, _ROOM * max((one.queries for one in attempts if one.fooled), default=0))
    in_vain = sum(one.outcome == "robust" and one.queries > cut for one in attempts)
    return cut if in_vain >= _LONG_FAILURES else None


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
