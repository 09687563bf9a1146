"""Process-wide settings that make a fit fast and repeatable on a CPU."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch


@contextmanager
def cpu_settings(device: torch.device, *, threads: bool = False) -> Iterator[None]:
    """Compute on one thread and without denormals, and then restore the caller's threads and random state.

    The built-in classifiers gain little from threads, and a sum split over threads depends on their number.
    Larger networks keep the caller's `threads`.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(before if threads else 1)
    torch.set_flush_denormal(True)
    try:
        with keeping_random_state(device):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


def keeping_random_state(device: torch.device) -> AbstractContextManager[None]:
    accelerators = [] if device.type == "cpu" else [device]
    return torch.random.fork_rng(accelerators, device_type=device.type if accelerators else "cuda")
