"""The processes or the Ray cluster that an audit's tasks are sent to."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

from unhorse.audit.foreign.function import importing_for
from unhorse.audit.foreign.meter import Meter
from unhorse.audit.outcomes import Attempt
from unhorse.audit.scheduling.tasks import Crew, Task
from unhorse.errors import UnhorseError, option
from unhorse.runtime.pools import OnProgress, Pool, Report


@dataclass(frozen=True)
class Workers:
    count: int | None
    ray: str | None
    references: Sequence[str] = ()
    """The `module:name` of each of the user's functions. A worker must find their neighbours too."""

    @classmethod
    def of(cls, count: int | None, ray: str | None, named: Iterable[object]) -> "Workers | None":
        """Return None for the calling process alone. `named` are the model and the threats, as given."""
        if ray is None and (count or 1) == 1:
            return None
        return cls(count, ray, [one for one in named if isinstance(one, str) and ":" in one])

    def check(self, meter: Meter) -> None:
        if meter.total or meter.per_second:
            limit = option("total_queries" if meter.total else "queries_per_second")
            flag = option("ray" if self.ray else "workers")
            raise UnhorseError(
                f"{limit} is counted in one process, so it cannot hold with {flag}. Give only one."
            )

    def open(self, device: str, on_progress: OnProgress) -> Pool:
        """The workers compute on the kind of `device` that holds the model here."""
        from unhorse.runtime.cluster import Cluster  # An audit without workers starts sooner without these.
        from unhorse.runtime.processes import Processes, no_warm_up

        if self.ray is not None:
            return Cluster(self.ray, self.count, device, on_progress, no_warm_up)
        return Processes(self.count or 1, device, on_progress)

    def share(self, pool: Pool, crew: Crew) -> None:
        with ExitStack() as stack:
            for reference in self.references:
                stack.enter_context(importing_for(reference))
            try:
                pool.share((_ImportPaths(sys.path[: len(self.references)]), crew))
            except Exception as error:  # The user's own objects choose how their pickling fails.
                raise UnhorseError(
                    f"The model or a threat cannot be sent to workers ({type(error).__name__}: {error}). "
                    "Leave out `--workers` and `--ray`, and run again to go on."
                ) from error


class Done(NamedTuple):
    """What a worker sends back."""

    attempts: list[Attempt]
    queries: int
    is_noisy: bool


def in_worker(task: Task, shared: tuple[None, Crew], device: str, report: Report) -> Done:
    _, crew = shared
    victim, meter = crew.attacker.victim, crew.pacing.meter
    victim.is_noisy = task.is_noisy
    attempts: list[Attempt] = []
    before = meter.spent
    crew.carry_out(task, attempts.extend, report)
    return Done(attempts, meter.spent - before, victim.is_noisy)


@dataclass(frozen=True)
class _ImportPaths:
    """Unpickling it adds these folders to the import path, for what is pickled after it."""

    folders: list[str]

    def __reduce__(self) -> tuple[Any, ...]:
        return _add_to_path, (self.folders,)


def _add_to_path(folders: list[str]) -> None:
    sys.path[:0] = [folder for folder in folders if folder not in sys.path]
