"""This machine's cores as a pool: one executor, which is restarted when the death of a worker breaks it."""

import io
import os
import signal
import threading
import warnings
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import redirect_stderr
from multiprocessing import connection
from typing import Any
from uuid import UUID, uuid4

import cloudpickle
import loky

from unhorse.runtime.memory import keep_freed_memory, return_freed_memory
from unhorse.runtime.pools import TICK, Call, OnProgress, WarmUp, WorkerLostError, relay_reports, report_to

_ONE_THREAD = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "TOKENIZERS_PARALLELISM": "false",
}
_worker: dict[str, Any] = {}
"""What a worker keeps between calls: its queue for reports, and the shared object with its version."""


def cores() -> int:
    """Count the cores that this process may really use, within any container's limits."""
    # Where it cannot tell physical cores, loky prints a traceback and counts logical ones, which will do.
    with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
        return int(loky.cpu_count(only_physical_cores=True))


def no_warm_up() -> None:
    pass


class Processes:
    """The workers start at once, and warm up while the data is prepared. A lone one keeps all threads."""

    shares_disk = True

    def __init__(
        self, count: int, device: str, on_progress: OnProgress, warm_up: WarmUp = no_warm_up
    ) -> None:
        self._count = count
        self._device = device
        self._on_progress = on_progress
        self._warm_up = warm_up
        self.share(None)
        self._start()

    def slots(self) -> int:
        return self._count

    def share(self, shared: object) -> None:
        self._pickled = cloudpickle.dumps(shared)
        self._renew_version()

    def submit(self, name: str, call: Call) -> Future[Any]:
        wait(self._warming)  # Before Python 3.11.5, an executor cannot end while a large call lies unread.
        # Any worker may get the call, so the shared object goes along until each is known to hold it.
        pickled = self._pickled if len(self._holders) < self._count else None
        try:
            return self._executor.submit(
                _run, name, cloudpickle.dumps(call), self._device, self._version, pickled
            )
        except BrokenProcessPool:
            self.close()
            self._start()
            return self.submit(name, call)

    def result(self, future: Future[Any]) -> Any:
        try:
            worker, version, result = future.result()
        except BrokenProcessPool as error:
            raise WorkerLostError from error
        if version == self._version:
            self._holders.add(worker)
        return result

    def relay(self) -> None:
        relay_reports(self._reports, self._on_progress)

    def close(self) -> None:
        self._stop.send_bytes(b"stop")
        self._executor.shutdown()

    def _renew_version(self) -> None:
        """Note that no worker holds the shared object, since it or the workers are new."""
        self._version = uuid4()
        self._holders: set[int] = set()

    def _start(self) -> None:
        # Unlike multiprocessing's own processes, loky's do not run the user's script again.
        context = loky.backend.get_context("loky")
        self._renew_version()
        self._reports = context.Queue()
        self._lifeline, self._stop = context.Pipe(duplex=False)
        environment = _ONE_THREAD if self._count > 1 else {}
        self._executor = ProcessPoolExecutor(
            self._count, context, _enter, (environment, self._reports, self._lifeline, os.getpid())
        )
        # The executor starts a worker for each call that finds none idle.
        self._warming = [self._executor.submit(self._warm_up) for _ in range(self._count)]


def _enter(environment: dict[str, str], reports: Any, lifeline: Any, parent: int) -> None:
    """Set a new worker up. It has not yet imported any library that reads the environment."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, and ends the workers.
    threading.Thread(target=_follow_parent, args=(lifeline, parent), daemon=True).start()
    os.environ.update(environment)
    keep_freed_memory(kernels=256)
    _worker["reports"] = reports


def _follow_parent(lifeline: Any, parent: int) -> None:
    """End this process, even within a call, once the parent writes to the pipe or is gone."""
    # On Windows the parent's id never changes. Elsewhere a fork of the parent may hold the pipe open.
    while os.getppid() == parent and not connection.wait([lifeline], TICK):
        pass
    os._exit(1)


def _run(name: str, call: bytes, device: str, version: UUID, shared: bytes | None) -> tuple[int, UUID, Any]:
    if _worker.get("version") != version:
        _worker.update(shared=cloudpickle.loads(shared), version=version)
    try:
        result = cloudpickle.loads(call)(_worker["shared"], device, report_to(_worker["reports"], name))
    finally:
        return_freed_memory()
    return os.getpid(), version, result
