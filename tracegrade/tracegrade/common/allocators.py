"""How the service's memory allocators behave."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # glibc's numbers for them
_JEMALLOC = "percpu_arena:disabled,narenas:1,lg_extent_max_active_fit:20,oversize_threshold:0,dirty_decay_ms:30000"


def reuse_freed_memory() -> None:
    """A request passes through several threads, in buffers of megabytes. By default each gets new pages for them.

    One pool for all threads spares the kernel that work. Call it before the embedded engine is loaded.
    """
    os.environ.setdefault("JE_MALLOC_CONF", _JEMALLOC)  # the engine's own allocator
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in ((_TRIM_THRESHOLD, 64 * 2**20), (_MMAP_THRESHOLD, 32 * 2**20), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(parameter, value)
