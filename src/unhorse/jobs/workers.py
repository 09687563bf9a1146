"""Independent tasks over the cores, a process each, with their progress relayed to the caller."""

import os
import queue
import signal
import threading
import time
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import suppress
from functools import partial
from typing import Any

import loky

from unhorse.errors import UnhorseError
from unhorse.memory import keep_freed_memory

Report = Callable[[float], None]
Task = Callable[[Report], None]

_TICK = 0.25
ONE_THREAD = {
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

    # loky, unlike multiprocessing, does not run the user's script again in each worker.
    inbox = loky.backend.get_context("loky").Queue()
    pool = loky.ProcessPoolExecutor(
        min(workers, len(tasks)), initializer=enter, initargs=(inbox, os.getpid()), env=ONE_THREAD
    )
    # Where psutil is installed, loky takes a fit's memory for a leak and replaces the idle worker.
    warnings.filterwarnings("ignore", "A worker was restarted", UserWarning, "loky")
    try:
        pending = {pool.submit(_run, name, task): name for name, task in tasks.items()}
        while pending:
            done, _ = wait(pending, _TICK, FIRST_COMPLETED)
            with suppress(queue.Empty):
                while True:
                    on_progress(*inbox.get_nowait())
            for future in done:
                future.result()
                on_done(pending.pop(future))
    except loky.process_executor.TerminatedWorkerError as error:
        raise UnhorseError(
            "A worker was killed, most likely for lack of memory. Run the same command with fewer "
            "--workers; it goes on where it stopped."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def enter(outbox: Any, parent: int) -> None:
    global _outbox
    _outbox = outbox
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C, and ends the workers.
    keep_freed_memory()

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(_TICK)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


def _run(name: str, task: Task) -> None:
    due = 0.0

    def report(progress: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _TICK
            _outbox.put((name, progress))

    task(report)
