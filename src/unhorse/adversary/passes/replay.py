"""The state that makes several passes over one batch count as one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel


class Replay:
    """Gives every pass the same dropout masks, and keeps only the first's running statistics."""

    def __init__(self, model: nn.Module) -> None:
        modules = list(model.modules())
        self._parameters = list(model.parameters())
        self._replicas = [module for module in modules if isinstance(module, DistributedDataParallel)]
        self._running = [
            buffer
            for module in modules
            if getattr(module, "track_running_stats", False)
            for buffer in module.buffers(recurse=False)
        ]
        self._statistics: list[Tensor] | None = None
        self._cpu = torch.get_rng_state()
        devices = {p.device for p in self._parameters if p.device.type not in ("cpu", "meta")}
        self._states = {device: torch.get_device_module(device).get_rng_state(device) for device in devices}

    @property
    def static_graph(self) -> bool:
        return any(replica.static_graph for replica in self._replicas)

    def rewind(self) -> None:
        torch.set_rng_state(self._cpu)
        for device, state in self._states.items():
            torch.get_device_module(device).set_rng_state(state, device)

    @contextmanager
    def one_pass(self, *, trains: bool, last: bool) -> Iterator[None]:
        """Run a pass. Replicas average gradients on the last, or with a static graph on each that trains."""
        self.rewind()
        with ExitStack() as stack:
            stack.callback(self._keep_first_statistics)
            for replica in self._replicas:
                if not (last or (trains and replica.static_graph)):
                    stack.enter_context(replica.no_sync())
            yield

    @contextmanager
    def frozen(self) -> Iterator[None]:
        trained = [parameter for parameter in self._parameters if parameter.requires_grad]
        try:
            for parameter in trained:
                parameter.requires_grad_(False)
            yield
        finally:
            for parameter in trained:
                parameter.requires_grad_(True)

    def _keep_first_statistics(self) -> None:
        if self._statistics is None:
            self._statistics = [buffer.clone() for buffer in self._running]
        for buffer, first in zip(self._running, self._statistics, strict=True):
            buffer.data.copy_(first)  # A graph that is kept for later must not see this as an edit.
