"""The C allocator's settings."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Have glibc reuse the large buffers of each step, rather than ask the kernel for fresh pages.

    This cannot be undone, so it is only for processes that unhorse owns.
    """
    # oneDNN keeps a kernel for each batch shape. They are quick to rebuild, and hundreds of them scattered
    # between the large buffers would keep those from being reused.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "16")
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**28)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**29)
