"""Progress on stderr with an estimate of the time left: a bar on a terminal, a line now and then in a log."""

import time
from collections.abc import Iterable, Mapping
from statistics import mean
from typing import Self

import rich.progress
from rich.console import Console

from unhorse.report.terminal import plain

_LOG_EVERY = 30.0
_FIRST_LOG = 5.0
_USUAL_BEST_EPOCH = 6


def announce(lines: Iterable[str], *, visible: bool) -> None:
    console = Console(stderr=True, quiet=not visible, soft_wrap=True)
    for line in lines:
        console.print(plain(line))


class Estimate:
    """Early stopping hides a fit's length, so finished fits stand in for those to come."""

    def __init__(self, costs: Mapping[str, float], epochs: int, patience: int) -> None:
        self._costs, self._limit = costs, epochs
        self._guess = min(epochs, _USUAL_BEST_EPOCH + patience)
        self._first: dict[str, float] = {}  # Where each fit stood when first seen: a resumed one is not at 0.
        self._at: dict[str, float] = {}
        self.finished: dict[str, int] = {}

    def advance(self, name: str, epochs: float) -> None:
        self._first.setdefault(name, epochs)
        self._at[name] = epochs

    def work(self) -> tuple[float, float]:
        """In vanilla epochs: what this process has done, and what is left."""
        expected = mean(self.finished.values()) if self.finished else self._guess
        done = sum(self._costs[name] * (self._at[name] - first) for name, first in self._first.items())
        left = 0.0
        for name in self._costs.keys() - self.finished.keys():
            at = self._at.get(name, 0.0)
            left += self._costs[name] * (min(self._limit, max(expected, at + 1)) - at)
        return done, left


class Progress:
    """`costs` has each fit's name, and the cost of its epoch against a vanilla one."""

    def __init__(
        self, costs: Mapping[str, float], epochs: int, patience: int, *, visible: bool, unit: str = "epoch"
    ) -> None:
        self._estimate, self._names = Estimate(costs, epochs, patience), costs.keys()
        self._unit = unit
        self._console = Console(stderr=True, quiet=not visible, soft_wrap=True)
        self._animated = visible and self._console.is_terminal
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(24),
            rich.progress.TimeElapsedColumn(),
            rich.progress.TextColumn("{task.description}"),
            console=self._console,
            transient=True,
        )
        self._task = self._bar.add_task("preparing", total=None)
        self._began: float | None = None
        self._next_log = _FIRST_LOG

    def __enter__(self) -> Self:
        if self._animated:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._animated:
            self._bar.stop()

    def say(self, *lines: str) -> None:
        for line in lines:
            self._console.print(plain(line))

    def advance(self, name: str, epochs: float) -> None:
        self._began = self._began or time.monotonic()
        self._estimate.advance(name, epochs)
        elapsed = time.monotonic() - self._began
        done, left = self._estimate.work()
        if done <= 0 or elapsed < 1:
            return
        status = f"{len(self._estimate.finished)} of {len(self._names)} fits done"
        status = f"{self._unit} {round(epochs, 1):g}" if len(self._names) == 1 else status
        status += f", about {duration(elapsed * left / done)} left"
        self._bar.update(self._task, completed=done, total=done + left, description=status)
        if not self._animated and elapsed >= self._next_log:
            self._next_log = elapsed + _LOG_EVERY
            self.say(status)

    def finish(self, name: str, epochs: int, score: str) -> None:
        if name in self._names:
            self._estimate.finished[name] = epochs
        self.say(f"{name}: {score}" + f", {epochs} epochs" * (epochs > 1))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
