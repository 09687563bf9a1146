"""A Ray cluster as a pool. Data and models travel through Ray, so no disk need be shared."""

import logging
from concurrent.futures import Future
from importlib import import_module
from importlib.metadata import version
from typing import Any

import cloudpickle

from unhorse.errors import UnhorseError, needs, option
from unhorse.runtime.memory import keep_freed_memory
from unhorse.runtime.pools import WORKER, Call, OnProgress, Pool, WorkerLostError, warm_up


class Cluster(Pool):
    """Each fit takes a core, and a GPU if there are any and `device` allows. `most` fits run at once."""

    shares_disk = False

    def __init__(self, address: str, most: int | None, device: str, on_progress: OnProgress) -> None:
        try:
            self._ray = ray = import_module("ray")
        except ImportError:
            raise UnhorseError(f"For `--ray`, {needs('ray')}") from None
        self._running: dict[Future[Any], Any] = {}
        self._ours = not ray.is_initialized()
        try:
            if self._ours:
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise UnhorseError(f"Cannot join a Ray cluster at {option('ray', address)}: {error}") from error
        gpus = bool(ray.cluster_resources().get("GPU")) and device != "cpu"
        if device not in ("auto", "cpu", "cuda") or (device == "cuda" and not gpus):
            self.close()
            raise UnhorseError(f"{option('device', device)} is not available on this cluster. Use auto.")
        super().__init__("cuda" if gpus else "cpu", on_progress)
        self._most, self._unit = most, "GPU" if gpus else "CPU"
        # A process stays on the first GPU that it used, whichever Ray assigns next, so none is reused.
        self._task = ray.remote(num_cpus=1, num_gpus=int(gpus), max_retries=0, max_calls=int(gpus))(_run)
        self._inbox = import_module("ray.util.queue").Queue(
            actor_options={"num_cpus": 0, "max_restarts": -1, "max_task_retries": -1}
        )

    def slots(self) -> int:
        # With none left, one fit waits in Ray's queue, which is what makes an autoscaler add a node.
        return self._most or max(1, int(self._ray.cluster_resources().get(self._unit, 0)))

    def share(self, shared: object) -> None:
        self._shared = self._ray.put(cloudpickle.dumps(shared))

    def submit(self, name: str, call: Call) -> Future[Any]:
        # In a list, Ray does not fetch the data for a worker that holds it already.
        reference = self._task.remote(
            name, call, [self._shared], self._inbox, self._device, version("unhorse")
        )
        future: Future[Any] = reference.future()
        self._running[future] = reference
        return future

    def result(self, future: Future[Any]) -> Any:
        errors, reference = self._ray.exceptions, self._running.pop(future)
        try:
            return self._ray.get(reference)
        except errors.RayTaskError as error:
            if isinstance(error.cause, UnhorseError):
                raise error.cause from None
            lacking = isinstance(error.cause, ImportError) or "ModuleNotFound" in str(error)
            fix = " Every node needs unhorse and its extras." if lacking else ""
            raise UnhorseError(f"A Ray worker failed with {error.cause!r}.{fix}") from error
        except errors.RayError as error:
            raise WorkerLostError from error

    def close(self) -> None:
        if self._ours:
            self._ray.shutdown()
        while not self._ours and self._running:
            self._ray.cancel(self._running.popitem()[1], force=True)


def _run(name: str, call: Call, shared: list[Any], outbox: Any, device: str, release: str) -> Any:
    if (installed := version("unhorse")) != release:
        raise UnhorseError(f"A Ray node has unhorse {installed}, not {release}. Install one everywhere.")
    if WORKER.holds != shared[0].hex():
        keep_freed_memory()
        warm_up()
        WORKER.shared, WORKER.holds = cloudpickle.loads(import_module("ray").get(shared[0])), shared[0].hex()
    WORKER.outbox = outbox
    return WORKER.run(name, call, device)
