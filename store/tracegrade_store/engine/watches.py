"""Tells whether tables of the embedded store have changed, without asking it: every write goes through this process."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from weakref import WeakSet


class Watch:
    """What was read of its tables after it began is still true, until it is spoiled."""

    def __init__(self, tables: Collection[str]) -> None:
        self._tables = tables
        self._writer: int | None = None
        self.is_spoiled = False

    @contextmanager
    def own_writes(self) -> Iterator[None]:
        """For a block whose writes the watcher takes into account itself. After a failure, it cannot."""
        self._writer = threading.get_ident()
        try:
            yield
        except BaseException:
            self.is_spoiled = True
            raise
        finally:
            self._writer = None

    def note_write(self, table: str | None) -> None:
        if table is None or (table in self._tables and self._writer != threading.get_ident()):
            self.is_spoiled = True


class Watches:
    def __init__(self) -> None:
        self._watches: WeakSet[Watch] = WeakSet()
        self._lock = threading.Lock()

    def begin(self, tables: Collection[str]) -> Watch:
        with self._lock:
            self._watches.add(watch := Watch(tables))
        return watch

    def note_write(self, table: str | None) -> None:
        """Call it when the write has ended, well or not. None stands for any change to any table."""
        with self._lock:
            for watch in self._watches:
                watch.note_write(table)
