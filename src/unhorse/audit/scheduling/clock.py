"""The time that an audit may take, over all the calls that go on with it."""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path

from unhorse.files import read_versioned, write_atomically

USUAL_MINUTES = 10
"""A slow model gets this long, unless the user says how much to attack."""

_FORMAT = 1


def now() -> float:
    return time.monotonic()


@dataclass
class Clock:
    minutes: float
    began: float = field(default_factory=lambda: now())
    _path: Path | None = None

    @property
    def spent(self) -> float:
        """The seconds so far."""
        return now() - self.began

    def left(self, share: float = 1) -> float:
        """Return the seconds until this share of the time is spent."""
        return share * 60 * self.minutes - self.spent

    def go_on_from(self, work: Path) -> None:
        """Count the time of earlier calls too, and keep the sum in `work`."""
        self._path = work / "clock.json"
        if self._path.exists():
            self.began -= read_versioned(self._path, _FORMAT)["seconds"]

    def save(self) -> None:
        if self._path:
            write_atomically(self._path, json.dumps({"format": _FORMAT, "seconds": self.spent}))
