"""Settings of the allocator, the garbage collector and oneDNN's cache."""

import ctypes
import gc
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def keep_freed_memory(kernels: int = 16) -> None:
    """Have glibc reuse the large buffers of each step, rather than ask the kernel for fresh pages.

    This cannot be undone, so it is only for processes that unhorse owns.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)  # Each full collection walks all of torch's modules.
    # oneDNN keeps this many `kernels`, one for each batch shape. Hundreds save short texts a twentieth of
    # their time, but cost about 200 MB, since they lie between the large buffers and keep those from reuse.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ[cache] = str(max(kernels, int(os.environ.get(cache, 0))))
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**28)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**29)


def return_freed_memory() -> None:
    """Hand the kernel what `keep_freed_memory` has kept, since the next fit's buffers have other sizes."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
