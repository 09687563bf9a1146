"""The attempts that an audit has made, kept so that a later call goes on from them."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from unhorse.audit.outcomes import Attempt
from unhorse.files import read_versioned, write_atomically

_FORMAT = 1

Attempts = dict[str, dict[int, Attempt]]
"""Each threat's own attempts, by the row's number."""


@dataclass
class Ledger:
    work: Path | None
    attempts: Attempts = field(default_factory=lambda: defaultdict(dict))
    _files: int = 0

    def __post_init__(self) -> None:
        """Read the files. A text that the model failed on is tried again, since it may have been down."""
        for path in sorted(self.work.glob("attempts-*.json")) if self.work else ():
            self._files += 1
            for one in map(Attempt.model_validate, read_versioned(path, _FORMAT)["attempts"]):
                if not one.failed:
                    self.attempts[one.threat][one.row] = one

    def add(self, attempts: Sequence[Attempt]) -> None:
        for one in attempts:
            self.attempts[one.threat][one.row] = one
        if self.work and attempts:
            stored = {"format": _FORMAT, "attempts": [one.model_dump() for one in attempts]}
            write_atomically(self.work / f"attempts-part-{self._files:08}.json", json.dumps(stored))
            self._files += 1


def has_attempts(work: Path) -> bool:
    """Say whether an audit has stored any attempt in this folder."""
    return any(work.glob("attempts-*.json"))
