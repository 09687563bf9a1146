"""The interface of a pool, which runs calls on a shared object, and the loop that keeps a pool busy.

No pool needs torch. A device travels as its name, and a call that computes on it resolves that name itself.
"""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from queue import Empty
from time import monotonic
from typing import Any, Protocol

Report = Callable[[float], None]
"""Takes how much of its work a call has done, such as a fit's number of epochs."""
OnProgress = Callable[[str, float], None]
"""Takes a job's name and what it reported."""
Call = Callable[[Any, str, Report], Any]
"""Takes the shared object, the name of the worker's device, and where to report."""
WarmUp = Callable[[], None]
"""Runs in each new worker, to import what the calls will need."""

TICK = 0.25
KILLED = "A worker was killed, most likely for lack of memory."


class WorkerLostError(Exception):
    """The process or the machine that ran a call is gone."""


class Pool(Protocol):
    shares_disk: bool
    """Whether the workers can read this machine's files."""

    def slots(self) -> int:
        """Return how many calls may run at once, now."""

    def share(self, shared: object) -> None:
        """Set the object that calls get. Each worker keeps its copy from call to call."""

    def submit(self, name: str, call: Call) -> Future[Any]: ...

    def result(self, future: Future[Any]) -> Any:
        """Return what the call returned. Raise what it raised, or `WorkerLostError`."""

    def relay(self) -> None:
        """Pass on the progress that workers have reported."""

    def close(self) -> None:
        """End the workers. Closing twice does no harm."""


class InProcess:
    """The pool without workers, which runs each call at once in the caller's process."""

    shares_disk = True

    def __init__(self, device: str, on_progress: OnProgress) -> None:
        self._device = device
        self._on_progress = on_progress
        self._shared: object = None

    def slots(self) -> int:
        return 1

    def share(self, shared: object) -> None:
        self._shared = shared

    def submit(self, name: str, call: Call) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(call(self._shared, self._device, partial(self._on_progress, name)))
        return future

    def result(self, future: Future[Any]) -> Any:
        return future.result()

    def relay(self) -> None:
        pass

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class Job:
    name: str
    call: Call
    done: Callable[[Any], None]
    lost: Callable[[float], None]
    """Called with the last attempt's seconds, once every attempt has lost its worker."""
    attempts: int = 3  # A lost machine is not the job's fault, but three in a row are.


def run_jobs(pool: Pool, next_job: Callable[[], Job | None]) -> None:
    """Keep the pool busy until there is no next job and none is running.

    A job's last retry runs alone, since a job that kills its worker may take the other workers with it.
    """
    while last_retries := _run_together(pool, next_job):
        for job in last_retries:
            _run_together(pool, partial(next, iter([job]), None))


def _run_together(pool: Pool, next_job: Callable[[], Job | None]) -> list[Job]:
    """Run jobs until none is left, or until some are down to their last retry. Return those."""
    running: dict[Future[Any], tuple[Job, float]] = {}
    last_retries: list[Job] = []

    def start(job: Job) -> None:
        running[pool.submit(job.name, job.call)] = job, monotonic()

    while True:
        while not last_retries and len(running) < pool.slots() and (job := next_job()):
            start(job)
        if not running:
            return last_retries
        ended = wait(running, TICK, FIRST_COMPLETED).done
        pool.relay()
        for future in ended:
            job, began = running.pop(future)
            try:
                job.done(pool.result(future))
            except WorkerLostError:
                retry = replace(job, attempts=job.attempts - 1)
                if retry.attempts > 1:
                    start(retry)
                elif retry.attempts == 1:
                    last_retries.append(retry)
                else:
                    job.lost(monotonic() - began)


def report_to(queue: Any, name: str) -> Report:
    """Return a worker's way to report on a job. It puts at most one report a tick on the queue."""
    due = 0.0

    def report(done: float) -> None:
        nonlocal due
        if monotonic() >= due:
            due = monotonic() + TICK
            queue.put((name, done))

    return report


def relay_reports(queue: Any, on_progress: OnProgress) -> None:
    with suppress(Empty):
        while True:
            on_progress(*queue.get_nowait())
