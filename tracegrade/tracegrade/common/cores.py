"""How many cores this process can keep busy, and how much memory it can fill."""

import math
import os
from contextlib import suppress
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))  # cgroup v2, then v1
_MEMORY_FILES = ("memory.max", "memory/memory.limit_in_bytes")


def usable_cores() -> int:
    """A container sees all of its machine's cores, but may have a quota of fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):
            quota, period = (int(word) for name in names for word in (CGROUP / name).read_text().split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


def usable_memory() -> int:
    """In bytes, with its children."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for name in _MEMORY_FILES:
        with suppress(OSError, ValueError):
            return min(memory, int((CGROUP / name).read_text()))
    return memory
