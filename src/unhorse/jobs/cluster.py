"""A Ray cluster as a study's pool. Data and models travel through Ray, so no disk need be shared."""

import logging
import pickle
from concurrent.futures import Future
from importlib import import_module
from importlib.metadata import version
from typing import Any

from unhorse.errors import UnhorseError, needs
from unhorse.jobs.pools import Call, WorkerLostError, run_call, warm_up
from unhorse.runtime.memory import keep_freed_memory

_holding: str | None = None


class Cluster:
    """Each fit takes a core, and a GPU if there are any and `device` allows. `most` fits run at once."""

    shares_disk = False

    def __init__(self, address: str, most: int | None, device: str) -> None:
        try:
            self._ray = ray = import_module("ray")
        except ImportError:
            raise UnhorseError(f"For --ray, {needs('ray')}") from None
        self._running: dict[Future[Any], Any] = {}
        self._ours = not ray.is_initialized()
        try:
            if self._ours:
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise UnhorseError(f"Cannot join a Ray cluster at --ray {address}: {error}") from error
        gpus = bool(ray.cluster_resources().get("GPU")) and device != "cpu"
        if device not in ("auto", "cpu", "cuda") or (device == "cuda" and not gpus):
            self.close()
            raise UnhorseError(f"--device {device} is not available on this cluster. Use auto.")
        self._most, self._unit, self._device = most, *(("GPU", "cuda") if gpus else ("CPU", "cpu"))
        self._task = ray.remote(num_cpus=1, num_gpus=int(gpus), max_retries=0, max_calls=0)(_run)
        self._shared: Any = None

    def slots(self) -> int:
        # With none left, one fit waits in Ray's queue, which is what makes an autoscaler add a node.
        return self._most or max(1, int(self._ray.cluster_resources().get(self._unit, 0)))

    def share(self, subject: object) -> None:
        self._shared = self._ray.put(pickle.dumps(subject))

    def submit(self, call: Call) -> Future[Any]:
        # In a list, Ray does not fetch the data for a worker that holds it already.
        reference = self._task.remote(pickle.dumps(call), [self._shared], self._device, version("unhorse"))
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
            fix = " Every node needs unhorse and its extras." * (
                isinstance(error.cause, ImportError) or "ModuleNotFound" in str(error)
            )
            raise UnhorseError(f"A Ray worker failed with {error.cause!r}.{fix}") from error
        except errors.RayError as error:
            raise WorkerLostError from error

    def close(self) -> None:
        if self._ours:
            self._ray.shutdown()
            return
        for reference in self._running.values():
            self._ray.cancel(reference, force=True)


def _run(call: bytes, shared: list[Any], device: str, release: str) -> Any:
    global _holding
    if version("unhorse") != release:
        raise UnhorseError(
            f"A Ray node has unhorse {version('unhorse')}, not {release}. Install one everywhere."
        )
    pickled = None
    if _holding != shared[0].hex():
        keep_freed_memory()
        warm_up()
        pickled, _holding = import_module("ray").get(shared[0]), shared[0].hex()
    return run_call(pickle.loads(call), pickled, device)
