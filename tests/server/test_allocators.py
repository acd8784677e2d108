"""In a process of its own, since the settings last."""

import platform
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import ctypes, re
from tracegrade.common.allocators import reuse_freed_memory

def resident_mib():
    return int(re.search(r"RssAnon:\\s+(\\d+)", open("/proc/self/status").read())[1]) // 1024

before = resident_mib()
reuse_freed_memory()
ctypes.CDLL(None).malloc_trim(0)  # as protobuf does now and then
taken, body = resident_mib() - before, bytes(8 * 2**20)
for start, end, flags in re.findall(r"(?ms)^(\\w+)-(\\w+) .*?^VmFlags:(.*?)$", open("/proc/self/smaps").read()):
    if int(start, 16) <= id(body) + len(body) < int(end, 16):
        print(taken, *flags.split())
"""


@pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or not Path("/sys/kernel/mm/transparent_hugepage").exists(),
    reason="needs glibc and a kernel with huge pages",
)
def test_large_buffers_may_get_huge_pages_and_none_is_taken_ahead():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    taken_mib, *flags = done.stdout.split()
    assert "hg" in flags
    assert int(taken_mib) < 16
