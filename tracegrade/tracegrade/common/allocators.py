"""How the service's memory allocators behave."""

import ctypes
import mmap
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # glibc's numbers for them
_BLOCK_BYTES, _HUGE_BLOCKS = 16 * 2**20, 16
_JEMALLOC = "percpu_arena:disabled,narenas:1,lg_extent_max_active_fit:20,oversize_threshold:0,dirty_decay_ms:30000"


def reuse_freed_memory() -> None:
    """A request passes through several threads, in buffers of megabytes. By default each gets new pages for them.

    One pool for all threads spares the kernel that work. Call it before the embedded engine is loaded.
    """
    os.environ.setdefault("JE_MALLOC_CONF", _JEMALLOC)  # the engine's own allocator
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for parameter, value in ((_TRIM_THRESHOLD, 64 * 2**20), (_MMAP_THRESHOLD, 32 * 2**20), (_ARENA_MAX, 1)):
            libc.mallopt(parameter, value)
        _ask_for_huge_pages(libc)


def _ask_for_huge_pages(libc: ctypes.CDLL) -> None:
    """For the next 256 MiB of the heap, which take no memory until they are used. The kernel may refuse."""
    libc.sbrk.restype = libc.malloc.restype = ctypes.c_size_t
    start = libc.sbrk(0) // mmap.PAGESIZE * mmap.PAGESIZE
    # The last block is kept, or the heap would shrink and forget the advice.
    for block in [libc.malloc(_BLOCK_BYTES) for _ in range(_HUGE_BLOCKS + 1)][:-1]:
        libc.free(ctypes.c_void_p(block))
    libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(libc.sbrk(0) - start), mmap.MADV_HUGEPAGE)
