"""This machine's cores as a pool, and independent tasks on it with their progress relayed to the caller."""

import os
import pickle
import queue
import signal
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from typing import Any

import loky

from unhorse.errors import UnhorseError
from unhorse.jobs.pools import KILLED, TICK, Call, Errand, WorkerLostError, run_call, run_errands, warm_up
from unhorse.runtime.memory import keep_freed_memory

Report = Callable[[float], None]
Task = Callable[[Report], None]

_ONE_THREAD = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "TOKENIZERS_PARALLELISM": "false",
}
_outbox: Any = None


def cores() -> int:
    """What this process may really use, container limits included."""
    return int(loky.cpu_count(only_physical_cores=True))


def usual_workers(device_type: str, *, large: bool = False) -> int:
    """A GPU takes one fit at a time, and so does a machine with a `large` model."""
    return cores() if device_type == "cpu" and not large else 1


def check_workers(workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise UnhorseError("--workers must be 1 or more.")


class Processes:
    """A lone worker keeps all threads. They start at once, and load torch while the data is prepared."""

    shares_disk = True

    def __init__(self, count: int, device: str) -> None:
        self._count, self._device = count, device
        self._pickled: bytes | None = None
        self._inbox = loky.backend.get_context("loky").Queue()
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

    def relay(self, on_progress: Callable[[str, float], None]) -> None:
        with suppress(queue.Empty):
            while True:
                on_progress(*self._inbox.get_nowait())

    def close(self) -> None:
        for worker in (*self._idle, *self._busy.values()):
            worker.shutdown(kill_workers=True)

    def _start(self) -> Any:
        # A pool of its own, since one dead process breaks a whole pool. And loky, unlike multiprocessing,
        # does not run the user's script again in each worker.
        worker = loky.ProcessPoolExecutor(
            1,
            initializer=_enter,
            initargs=(self._inbox, os.getpid()),
            env=_ONE_THREAD if self._count > 1 else None,
        )
        worker.submit(warm_up)
        return worker


def run_tasks(
    tasks: Mapping[str, Task],
    workers: int,
    on_progress: Callable[[str, float], None],
    on_done: Callable[[str], None],
) -> None:
    """Start tasks in the order given. The first failure stops them all, and is raised."""
    if min(workers, len(tasks)) <= 1:
        for name, task in tasks.items():
            task(partial(on_progress, name))
            on_done(name)
        return

    def errand(name: str) -> Errand:
        return Errand(partial(_run, name, tasks[name]), lambda _: on_done(name), lost, attempts=1)

    def lost(seconds: float) -> None:
        raise UnhorseError(
            f"{KILLED} Run the same command with fewer --workers; it goes on where it stopped."
        )

    with closing(Processes(min(workers, len(tasks)), "cpu")) as pool:
        run_errands(pool, partial(next, map(errand, tasks), None), partial(pool.relay, on_progress))


def _enter(outbox: Any, parent: int) -> None:
    global _outbox
    _outbox = outbox
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, and ends the workers.
    keep_freed_memory()
    # Where psutil is installed, loky takes a fit's memory for a leak, and would replace the worker.
    loky.process_executor._USE_PSUTIL = False

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(TICK)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


def _run(name: str, task: Task, *unused: object) -> None:
    due = 0.0

    def report(progress: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + TICK
            _outbox.put((name, progress))

    task(report)
