"""Settings of the allocator, the garbage collector and oneDNN's cache."""

import ctypes
import gc
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def keep_freed_memory() -> None:
    """Have glibc reuse the large buffers of each step, rather than ask the kernel for fresh pages.

    This cannot be undone, so it is only for processes that unhorse owns.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)  # Each full collection walks all of torch's modules.
    # oneDNN keeps a kernel for each batch shape, and this many cover short texts. More of them, scattered
    # between the large buffers of long texts, would keep those from being reused.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "256")
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**28)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**29)
