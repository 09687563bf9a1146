"""Which device to compute on."""

import torch

from unhorse.errors import UnhorseError, option
from unhorse.settings.types import listed


def choose_device(name: str) -> torch.device:
    """Return the device of that name. `auto` prefers CUDA, then MPS, then the CPU."""
    if name == "cpu":  # Asking about a GPU can start its driver, or warn of it.
        return torch.device(name)
    # A GPU whose driver is too old is counted all the same.
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    present = {"cuda": gpus, "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    usable = [kind for kind, count in present.items() if count]
    if name == "auto":
        return torch.device(usable[0])
    kind, _, index = name.partition(":")
    if not (index or "0").isdecimal() or int(index or 0) >= present.get(kind, 0):
        raise UnhorseError(
            f"{option('device', name)} is not available here. Use {listed(['auto', *usable])}."
        )
    return torch.device(kind, int(index)) if index else torch.device(kind)


def integer_device(device: torch.device) -> torch.device:
    """Return where to compute on large integers. MPS refuses some such operators, and rounds in others."""
    return device if device.type == "cuda" else torch.device("cpu")
