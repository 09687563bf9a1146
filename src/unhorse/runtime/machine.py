"""The settings of torch that make a call repeatable. Each is put back afterwards."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from unhorse.runtime.host import process_wide

CPU = torch.device("cpu")
_RANDOM_STATE = threading.RLock()


@contextmanager
def usual_modes() -> Iterator[None]:
    """Compute as a new process would: with gradients, in single precision, and by default on the CPU."""
    with ExitStack() as stack:
        stack.enter_context(_single_precision())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(np.errstate(all="warn", under="ignore"))
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.empty(0).device != CPU:  # Naming a default device slows every operation.
            stack.enter_context(CPU)
        yield


@process_wide
def _single_precision() -> Iterator[None]:
    onednn: Any = torch.backends.mkldnn
    # Older releases of torch have no such settings.
    operations = [getattr(onednn, name) for name in ("matmul", "conv", "rnn") if hasattr(onednn, name)]
    dtype = torch.get_default_dtype()
    reduced = [(each, each.fp32_precision) for each in operations if each.fp32_precision in ("bf16", "tf32")]
    torch.set_default_dtype(torch.float32)
    for operation, _ in reduced:
        operation.fp32_precision = "ieee"
    yield
    torch.set_default_dtype(dtype)
    for operation, precision in reduced:
        operation.fp32_precision = "none"  # It then follows the general setting, as it may have done before.
        if operation.fp32_precision != precision:
            operation.fp32_precision = precision


@process_wide
def without_cudnn() -> Iterator[None]:
    """Turn cuDNN off. `cudnn.flags` would fail once a program has set `fp32_precision`."""
    before = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    yield
    torch.backends.cudnn.enabled = before


@contextmanager
def cpu_settings(*, threads: bool = False) -> Iterator[None]:
    """Compute on one thread and without denormals, and then restore the caller's choice of both.

    The built-in classifiers gain little from threads, and a sum split over threads depends on their number.
    Larger networks keep the caller's `threads`.
    """
    before = torch.get_num_threads()
    flushed = sys.float_info.min / 2 == 0
    torch.set_num_threads(before if threads else 1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(flushed)
        torch.set_num_threads(before)


@contextmanager
def keeping_random_state(device: torch.device = CPU) -> Iterator[None]:
    """Have torch's generators to this thread alone, and then restore them. Other threads wait their turn."""
    accelerators = [] if device.type == "cpu" else [device]
    with _RANDOM_STATE, torch.random.fork_rng(accelerators, device_type=device.type):
        yield


def seed_generators(seed: int, device: torch.device) -> None:
    """Seed the CPU and `device`. `torch.manual_seed` would seed the caller's other devices too."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        state = torch.Generator(device).manual_seed(seed).get_state()
        torch.get_device_module(device).set_rng_state(state, device)


def warm_up() -> None:
    """Use an optimiser once. Its first use imports for seconds, which would count against the first fit."""
    torch.optim.AdamW([torch.zeros(1)]).step()
