"""Tells a failure of a GPU from one of a model or of its settings, without importing torch."""

import re

from unhorse.errors import UnhorseError

_KINDS = {"OutOfMemoryError", "AcceleratorError"}
# torch raises these as plain RuntimeErrors.
_MESSAGES = re.compile(
    r"(CUDA|HIP|MPS backend) out of memory|(CUDA|CUDA driver|HIP|cuDNN) error|Invalid buffer size"
)


def is_device_failure(error: BaseException) -> bool:
    return isinstance(error, RuntimeError) and bool(
        type(error).__name__ in _KINDS or _MESSAGES.match(str(error))
    )


def device_failure(error: BaseException) -> UnhorseError:
    """Return the error that tells a user what to do about a failure of the device."""
    cause = " ".join(str(error).strip().partition("\n")[0].split())[:200].rstrip(".")
    return UnhorseError(
        f"The GPU failed ({cause}). Free its memory and run the command again, or give `--device cpu`. "
        "Training needs less memory with fewer `--workers`, or a lower `--batch-size` or `--max-length`."
    )
