"""Calls that run on a pool of workers. Each gets the data once, and one that dies takes only its own call."""

import pickle
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, Protocol

import torch

from unhorse.runtime.devices import choose_device

Call = Callable[[Any, torch.device], Any]
"""Takes what was shared, and the worker's device."""

_ATTEMPTS = 3  # A lost machine is not the trial's fault; three lost workers in a row are.
TICK = 0.25
_shared: Any = None


KILLED = "A worker was killed, most likely for lack of memory."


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


def run_errands(
    pool: Pool, next_errand: Callable[[], Errand | None], tick: Callable[[], None] = lambda: None
) -> None:
    """Until there is no next one and none is running."""
    running: dict[Future[Any], tuple[Errand, float]] = {}
    while True:
        while len(running) < pool.slots() and (errand := next_errand()):
            running[pool.submit(errand.call)] = errand, monotonic()
        if not running:
            return
        ended = wait(running, TICK, FIRST_COMPLETED).done
        tick()
        for future in ended:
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


def warm_up() -> None:
    """An optimiser's first use imports for seconds, which would count against the first arm."""
    torch.optim.AdamW([torch.zeros(1)]).step()


def run_call(call: Call, pickled: bytes | None, device: str) -> Any:
    """In a worker. `pickled` replaces what it has been given to share."""
    global _shared
    if pickled is not None:
        _shared = pickle.loads(pickled)
    return call(_shared, choose_device(device))
