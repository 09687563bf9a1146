"""A Ray cluster as a pool. Data and models travel through Ray, so no disk need be shared."""

import logging
from concurrent.futures import Future
from importlib import import_module
from importlib.metadata import version
from typing import Any

import cloudpickle

from unhorse.errors import UnhorseError, needs, option
from unhorse.runtime.memory import keep_freed_memory
from unhorse.runtime.pools import Call, OnProgress, WarmUp, WorkerLostError, relay_reports, report_to

_held: dict[str, Any] = {}
"""The shared object that a worker holds, by Ray's id for it."""


class Cluster:
    """Each call takes a core, and a GPU if there are any and `device` allows. `most` calls run at once."""

    shares_disk = False

    def __init__(
        self, address: str, most: int | None, device: str, on_progress: OnProgress, warm_up: WarmUp
    ) -> None:
        try:
            self._ray = ray = import_module("ray")
        except ImportError:
            raise UnhorseError(f"For `--ray`, {needs('ray')}") from None
        self._running: dict[Future[Any], Any] = {}
        self._started_ray = not ray.is_initialized()
        try:
            if self._started_ray:
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise UnhorseError(f"Cannot join a Ray cluster at {option('ray', address)}: {error}") from error
        gpus = bool(ray.cluster_resources().get("GPU")) and device != "cpu"
        if device not in ("auto", "cpu", "cuda") or (device == "cuda" and not gpus):
            self.close()
            raise UnhorseError(f"{option('device', device)} is not available on this cluster. Use auto.")
        self._device = "cuda" if gpus else "cpu"
        self._unit = "GPU" if gpus else "CPU"
        self._most = most
        self._on_progress = on_progress
        self._warm_up = warm_up
        # A process stays on the first GPU that it used, whichever Ray assigns next, so none is reused.
        self._task = ray.remote(num_cpus=1, num_gpus=int(gpus), max_retries=0, max_calls=int(gpus))(_run)
        self._reports = import_module("ray.util.queue").Queue(
            actor_options={"num_cpus": 0, "max_restarts": -1, "max_task_retries": -1}
        )

    def slots(self) -> int:
        # With none left, one call waits in Ray's queue, which is what makes an autoscaler add a node.
        return self._most or max(1, int(self._ray.cluster_resources().get(self._unit, 0)))

    def share(self, shared: object) -> None:
        self._shared = self._ray.put(cloudpickle.dumps(shared))

    def submit(self, name: str, call: Call) -> Future[Any]:
        # In a list, Ray does not fetch the data for a worker that holds it already.
        reference = self._task.remote(
            name, call, [self._shared], self._reports, self._device, self._warm_up, version("unhorse")
        )
        future: Future[Any] = reference.future()
        self._running[future] = reference
        return future

    def result(self, future: Future[Any]) -> Any:
        errors = self._ray.exceptions
        try:
            return self._ray.get(self._running.pop(future))
        except errors.RayTaskError as error:
            if isinstance(error.cause, UnhorseError):
                raise error.cause from None
            lacking = isinstance(error.cause, ImportError) or "ModuleNotFound" in str(error)
            fix = " Every node needs unhorse and its extras." if lacking else ""
            raise UnhorseError(f"A Ray worker failed with {error.cause!r}.{fix}") from error
        except errors.RayError as error:
            raise WorkerLostError from error

    def relay(self) -> None:
        relay_reports(self._reports, self._on_progress)

    def close(self) -> None:
        if self._started_ray:
            self._ray.shutdown()
            return
        while self._running:
            self._ray.cancel(self._running.popitem()[1], force=True)


def _run(
    name: str, call: Call, shared: list[Any], reports: Any, device: str, warm_up: WarmUp, release: str
) -> Any:
    if (installed := version("unhorse")) != release:
        raise UnhorseError(f"A Ray node has unhorse {installed}, not {release}. Install one everywhere.")
    (reference,) = shared
    if reference.hex() not in _held:
        keep_freed_memory()
        warm_up()
        _held.clear()
        _held[reference.hex()] = cloudpickle.loads(import_module("ray").get(reference))
    return call(_held[reference.hex()], device, report_to(reports, name))
