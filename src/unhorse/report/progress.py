"""Progress with an estimate of the time left: a bar on a terminal or in a notebook, and lines in a log."""

import math
import time
from collections.abc import Callable, Mapping
from html import escape
from statistics import mean
from typing import Any, Self

import rich.progress
from rich.console import Console

from unhorse.report.plain import plain, printable

_LOG_EVERY = 30.0
_FIRST_LOG = 5.0
_MOST_NAMED = 3
_REDRAW_EVERY = 0.25


class _NotebookBar:
    """One output of a cell, which is redrawn in place. It needs no widgets, so a saved notebook keeps it."""

    def __init__(self) -> None:
        self.share: float | None = None
        self.status = self.line = ""
        self._handle: Any = None
        self.drawn_at = 0.0

    def draw(self) -> None:
        from IPython.display import display

        self.drawn_at = time.monotonic()
        words = " · ".join(filter(None, (self.status, self.line)))
        value = "" if self.share is None else f' value="{self.share:.3f}"'
        bar = f"<progress{value}></progress> " if self.status else ""
        shown = {"text/html": f"<div>{bar}{escape(words)}</div>", "text/plain": words}
        if self._handle is None:
            self._handle = display(shown, raw=True, display_id=True)
        else:
            self._handle.update(shown, raw=True)


class Progress:
    """Follows named pieces of work, such as fits, that each advance through some units, such as epochs."""

    def __init__(self, *, visible: bool) -> None:
        self._console = Console(stderr=True, quiet=not visible, soft_wrap=True)
        self._notebook = _NotebookBar() if visible and self._console.is_jupyter else None
        self._animated = visible and self._console.is_terminal and not self._notebook
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(24),
            rich.progress.TimeElapsedColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
        )
        self.seconds_allowed: Callable[[], float] = lambda: math.inf
        """Says how long the work may still take, if it has a time limit."""
        self.expect({})

    def __enter__(self) -> Self:
        if self._animated:
            self._bar.start()
        if self._notebook:
            self._notebook.status = "preparing"
            self._notebook.draw()
        return self

    def __exit__(self, *error: object) -> None:
        if self._animated:
            self._bar.stop()
        if bar := self._notebook:
            bar.status = "stopped" if error[0] else "done"
            bar.share = (bar.share or 0) if error[0] else 1
            bar.line = ""
            bar.draw()

    def expect(self, costs: Mapping[str, float], usual: int = 0, most: int = 0, unit: str = "epoch") -> None:
        """Start a new phase. `costs` has the cost of each piece's unit, or is empty if they are not known.

        A piece takes at `most` that many units. Early stopping hides how many, so `usual` is assumed until
        finished pieces can stand in for those to come.
        """
        self._costs, self._usual, self._most, self._unit = costs, usual, most, unit
        self._first: dict[str, float] = {}  # Where each piece was first seen: a resumed one is not at 0.
        self._at: dict[str, float] = {}
        self._finished: dict[str, int] = {}
        self._began: float | None = None
        self._next_log = _FIRST_LOG
        for task in self._bar.task_ids:
            self._bar.remove_task(task)
        self._task = self._bar.add_task("preparing", total=None)

    def say(self, *lines: str) -> None:
        for line in lines:
            if self._notebook:  # Only the latest line stays. The result repeats every note.
                self._notebook.line = printable(line)
                self._notebook.draw()
            else:
                self._console.print(plain(line))

    def advance(self, name: str, units: float) -> None:
        self._began = self._began or time.monotonic()
        self._first.setdefault(name, units)
        self._at[name] = units
        if (elapsed := time.monotonic() - self._began) < 1:
            return
        status = self._status()
        done, left = self._work()
        total = None
        if done > 0:
            left = min(left, max(0, self.seconds_allowed()) * done / elapsed)
            total = done + left
            status += f", about {duration(elapsed * left / done)} left"
        self._bar.update(self._task, completed=done, total=total, description=status)
        if self._notebook:
            self._notebook.share = done / total if total else None
            self._notebook.status = status
            if time.monotonic() - self._notebook.drawn_at >= _REDRAW_EVERY:
                self._notebook.draw()
        elif not self._animated and elapsed >= self._next_log:
            self._next_log = elapsed + _LOG_EVERY
            self.say(status)

    def finish(self, name: str, units: int, line: str) -> None:
        """Count a piece as done. Unless it is the only one, say so with `line`."""
        if units or not self._costs:
            self._finished[name] = units
        if len(self._costs) != 1:
            self.say(line)

    def _status(self) -> str:
        running = {
            name: f"{self._unit} {round(at, 1):g}"
            for name, at in self._at.items()
            if name not in self._finished
        }
        if len(self._costs) > 1:
            return f"{len(self._finished)} of {len(self._costs)} fits done"
        if self._costs:
            return "".join(running.values())
        return ", ".join(f"{name} at {running[name]}" for name in list(running)[:_MOST_NAMED])

    def _work(self) -> tuple[float, float]:
        """Return the cost of what this process has done, and of what is left."""
        expected = mean(self._finished.values()) if self._finished else self._usual
        done = sum(self._costs.get(name, 0) * (self._at[name] - first) for name, first in self._first.items())
        left = 0.0
        for name in self._costs.keys() - self._finished.keys():
            at = self._at.get(name, 0.0)
            left += self._costs[name] * (min(self._most, max(expected, at + 1)) - at)
        return done, left


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
