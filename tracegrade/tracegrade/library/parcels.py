"""Passes large values between forked processes, through memory that all of them can read."""

import mmap
import os
import pickle
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from typing import IO, Any, NamedTuple


class Parcel(NamedTuple):
    sender: int
    start: int
    end: int


class Parcels(ExitStack):
    """Make it before forking. A parcel can be opened until its sender packs the next ones."""

    def __init__(self, senders: int) -> None:
        super().__init__()
        self._files = [self.enter_context(_nameless_file()) for _ in range(senders)]

    def pack(self, sender: int, values: Iterable[object]) -> list[Parcel]:
        file, parcels = self._files[sender], []
        file.seek(0)
        for value in values:
            start = file.tell()
            pickle.dump(value, file)
            parcels.append(Parcel(sender, start, file.tell()))
        file.truncate()
        file.flush()
        return parcels

    def open(self, parcel: Parcel) -> Any:
        with mmap.mmap(self._files[parcel.sender].fileno(), 0, access=mmap.ACCESS_READ) as memory:
            return pickle.loads(memoryview(memory)[parcel.start : parcel.end])


def _nameless_file() -> IO[bytes]:
    return os.fdopen(os.memfd_create("parcels"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()
