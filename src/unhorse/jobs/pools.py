"""Where a study's fits run. Each worker gets the data once, and one that dies takes only its own fit."""

import os
import pickle
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, Protocol

import loky
import torch

from unhorse.jobs.workers import ONE_THREAD, enter
from unhorse.models.devices import choose_device

Call = Callable[[Any, torch.device], Any]
"""Takes what was shared, and the worker's device."""

_ATTEMPTS = 3  # A lost machine is not the trial's fault; three lost workers in a row are.
_TICK = 1.0
_shared: Any = None


class WorkerLostError(Exception):
    """The process or the machine that ran a call is gone."""


class Pool(Protocol):
    shares_disk: bool

    def slots(self) -> int:
        """How many calls may run at once, now."""

    def share(self, subject: object) -> None: ...

    def submit(self, call: Call) -> Future[Any]: ...

    def result(self, future: Future[Any]) -> Any:
        """Raises what the call raised, or `WorkerLostError`."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Errand:
    call: Call
    done: Callable[[Any], None]
    lost: Callable[[float], None]
    """Gets the seconds that the last attempt took."""
    attempts: int = _ATTEMPTS


def run_errands(pool: Pool, next_errand: Callable[[], Errand | None]) -> None:
    """Until there is no next one and none is running."""
    running: dict[Future[Any], tuple[Errand, float]] = {}
    while True:
        while len(running) < pool.slots() and (errand := next_errand()):
            running[pool.submit(errand.call)] = errand, monotonic()
        if not running:
            return
        for future in wait(running, _TICK, FIRST_COMPLETED).done:
            errand, began = running.pop(future)
            try:
                errand.done(pool.result(future))
            except WorkerLostError:
                if errand.attempts > 1:
                    running[pool.submit(errand.call)] = (
                        replace(errand, attempts=errand.attempts - 1),
                        monotonic(),
                    )
                else:
                    errand.lost(monotonic() - began)


class Processes:
    """A lone worker keeps all threads. They start at once, and load torch while the data is prepared."""

    shares_disk = True

    def __init__(self, count: int, device: str) -> None:
        self._count, self._device, self._pickled = count, device, b""
        self._idle = [self._start() for _ in range(count)]
        self._busy: dict[Future[Any], Any] = {}
        self._informed: set[Any] = set()

    def slots(self) -> int:
        return self._count

    def share(self, subject: object) -> None:
        self._pickled, self._informed = pickle.dumps(subject), set()

    def submit(self, call: Call) -> Future[Any]:
        worker = self._idle.pop()
        try:
            pickled = None if worker in self._informed else self._pickled
            future: Future[Any] = worker.submit(run_call, call, pickled, self._device)
        except loky.BrokenProcessPool:  # It died while idle.
            self._idle.append(self._start())
            return self.submit(call)
        self._informed.add(worker)
        self._busy[future] = worker
        return future

    def result(self, future: Future[Any]) -> Any:
        worker = self._busy.pop(future)
        if isinstance(future.exception(), loky.BrokenProcessPool):
            worker.shutdown(kill_workers=True)
            self._idle.append(self._start())
            raise WorkerLostError
        self._idle.append(worker)
        return future.result()

    def close(self) -> None:
        for worker in (*self._idle, *self._busy.values()):
            worker.shutdown(kill_workers=True)

    def _start(self) -> Any:
        # A pool of its own, since one dead process breaks a whole pool.
        worker = loky.ProcessPoolExecutor(
            1, initializer=_enter, initargs=(os.getpid(),), env=ONE_THREAD if self._count > 1 else None
        )
        worker.submit(warm_up)
        return worker


def _enter(parent: int) -> None:
    enter(None, parent)
    # Where psutil is installed, loky takes a fit's memory for a leak, and would replace the worker.
    loky.process_executor._USE_PSUTIL = False


def warm_up() -> None:
    """An optimiser's first use imports for seconds, which would count against the first arm."""
    torch.optim.AdamW([torch.zeros(1)]).step()


def run_call(call: Call, pickled: bytes | None, device: str) -> Any:
    """In a worker. `pickled` replaces what it has been given to share."""
    global _shared
    if pickled is not None:
        _shared = pickle.loads(pickled)
    return call(_shared, choose_device(device))
