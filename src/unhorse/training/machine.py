"""Process-wide settings that make a fit fast and repeatable on a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def fitting(device: torch.device) -> Iterator[None]:
    """One thread and no denormals; afterwards the caller's threads and random state are as they were.

    Networks this small gain little from threads, and a sum split over threads depends on their number.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    accelerators = [] if device.type == "cpu" else [device]
    try:
        with torch.random.fork_rng(accelerators, device_type=device.type if accelerators else "cuda"):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
