"""This machine's cores as a pool. A worker that dies takes only its own call with it."""

import io
import os
import signal
import threading
import warnings
from concurrent.futures import Future
from contextlib import redirect_stderr, suppress
from functools import partial
from multiprocessing.connection import wait
from typing import Any

import cloudpickle
import loky

from unhorse.runtime.memory import keep_freed_memory, return_freed_memory
from unhorse.runtime.pools import TICK, WORKER, Call, OnProgress, Pool, WorkerLostError, warm_up

_ONE_THREAD = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "TOKENIZERS_PARALLELISM": "false",
}


def cores() -> int:
    """Count the cores that this process may really use, within any container's limits."""
    # Where it cannot tell physical cores, loky prints a traceback and counts logical ones, which will do.
    with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
        return int(loky.cpu_count(only_physical_cores=True))


class Processes(Pool):
    """The workers start at once, and load torch while the data is prepared. A lone one keeps all threads."""

    def __init__(self, count: int, device: str, on_progress: OnProgress) -> None:
        super().__init__(device, on_progress)
        self._count = count
        self._pickled: bytes | None = None
        context = loky.backend.get_context("loky")
        self._inbox = context.Queue()
        # Nothing is sent. The workers see the pipe close when this process ends, however it ends.
        self._lifeline, self._held_end = context.Pipe(duplex=False)
        self._idle = [self._start() for _ in range(count)]
        self._busy: dict[Future[Any], Any] = {}
        self._informed: set[Any] = set()

    def slots(self) -> int:
        return self._count

    def share(self, shared: object) -> None:
        self._pickled, self._informed = cloudpickle.dumps(shared), set()

    def submit(self, name: str, call: Call) -> Future[Any]:
        worker = self._idle.pop()
        try:
            pickled = None if worker in self._informed else self._pickled
            future: Future[Any] = worker.submit(_run, name, call, pickled, self._device)
        except loky.BrokenProcessPool:  # It died while idle.
            self._idle.append(self._start())
            return self.submit(name, call)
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
        # Each worker is an executor of its own, since one dead process breaks a whole executor. Unlike
        # multiprocessing, loky does not run the user's script again in each worker.
        worker = loky.ProcessPoolExecutor(
            1,
            initializer=_enter,
            initargs=(self._inbox, self._lifeline, os.getpid()),
            env=_ONE_THREAD if self._count > 1 else None,
        )
        worker.submit(warm_up)
        # loky's own way to kill a worker needs psutil or pgrep, and hangs with neither.
        worker._executor_manager_thread.kill_workers = partial(_kill, worker._processes)
        return worker


def _kill(processes: dict[int, Any], reason: str = "") -> None:
    while processes:
        pid, process = processes.popitem()
        if process.is_alive():
            with suppress(OSError):  # It may have ended since.
                os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        process.join()


def _enter(outbox: Any, lifeline: Any, parent: int) -> None:
    WORKER.outbox = outbox
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, and ends the workers.
    keep_freed_memory(kernels=256)
    # Where psutil is installed, loky takes a fit's memory for a leak, and would replace the worker.
    loky.process_executor._USE_PSUTIL = False

    def follow_parent() -> None:
        # On Windows the parent's id never changes. Elsewhere a fork of the parent may hold the pipe open.
        while os.getppid() == parent and not wait([lifeline], TICK):
            pass
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


def _run(name: str, call: Call, pickled: bytes | None, device: str) -> Any:
    if pickled is not None:
        WORKER.shared = cloudpickle.loads(pickled)
    try:
        return WORKER.run(name, call, device)
    finally:
        return_freed_memory()
