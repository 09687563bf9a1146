"""The one pool interface. A pool runs calls on a shared object, and relays their progress."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from queue import Empty
from time import monotonic
from typing import Any

import torch

from unhorse.runtime.devices import choose_device

Report = Callable[[float], None]
"""Takes the number of epochs that a fit has done."""
OnProgress = Callable[[str, float], None]
"""Takes a job's name and what it reported."""
Call = Callable[[Any, torch.device, Report], Any]
"""Takes the shared object, the worker's device, and where to report."""

TICK = 0.25
KILLED = "A worker was killed, most likely for lack of memory."


class WorkerLostError(Exception):
    """The process or the machine that ran a call is gone."""


class Pool:
    """This pool runs each call at once in the caller's process. Those with workers override it."""

    shares_disk = True
    _inbox: Any = None
    """The queue that workers report their progress to."""

    def __init__(self, device: str, on_progress: OnProgress) -> None:
        self._device, self._on_progress = device, on_progress

    def slots(self) -> int:
        """Return how many calls may run at once, now."""
        return 1

    def share(self, shared: object) -> None:
        """Set the object that calls get. Each worker is sent it once."""
        self._shared = shared

    def submit(self, name: str, call: Call) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(call(self._shared, choose_device(self._device), partial(self._on_progress, name)))
        return future

    def result(self, future: Future[Any]) -> Any:
        """Return what the call returned. Raise what it raised, or `WorkerLostError`."""
        return future.result()

    def relay(self) -> None:
        """Pass on the progress that workers have reported."""
        with suppress(Empty):
            while self._inbox is not None:
                self._on_progress(*self._inbox.get_nowait())

    def close(self) -> None:
        """End the workers. Closing twice does no harm."""


@dataclass(frozen=True)
class Job:
    name: str
    call: Call
    done: Callable[[Any], None]
    lost: Callable[[float], None]
    """Called with the last attempt's seconds, once every attempt has lost its worker."""
    attempts: int = 3  # A lost machine is not the job's fault, but three in a row are.


def run_jobs(pool: Pool, next_job: Callable[[], Job | None]) -> None:
    """Keep the pool busy until there is no next job and none is running."""
    running: dict[Future[Any], tuple[Job, float]] = {}

    def start(job: Job) -> None:
        running[pool.submit(job.name, job.call)] = job, monotonic()

    while True:
        while len(running) < pool.slots() and (job := next_job()):
            start(job)
        if not running:
            return
        ended = wait(running, TICK, FIRST_COMPLETED).done
        pool.relay()
        for future in ended:
            job, began = running.pop(future)
            try:
                job.done(pool.result(future))
            except WorkerLostError:
                if job.attempts > 1:
                    start(replace(job, attempts=job.attempts - 1))
                else:
                    job.lost(monotonic() - began)


@dataclass
class Worker:
    """What a worker process keeps between calls."""

    outbox: Any = None
    shared: Any = None
    holds: object = None
    """Identifies the shared object, where a pool cannot know which worker gets a call."""

    def run(self, name: str, call: Call, device: str) -> Any:
        due = 0.0

        def report(done: float) -> None:
            nonlocal due
            if monotonic() >= due:
                due = monotonic() + TICK
                self.outbox.put((name, done))

        return call(self.shared, choose_device(device), report)


WORKER = Worker()


def warm_up() -> None:
    """Use an optimiser once. Its first use imports for seconds, which would count against the first arm."""
    torch.optim.AdamW([torch.zeros(1)]).step()
