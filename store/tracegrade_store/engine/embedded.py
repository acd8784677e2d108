"""ClickHouse inside this process, and the care that its disk needs.

This engine, unlike a server, goes on after a failed write as if it had worked, and only counts it. So each write is
followed by a look at that count. If it has risen, the write is refused, and the engine is started again: it then checks
its parts, and those that are cut short give way to the ones that they were made from.
"""

import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from fcntl import LOCK_EX, LOCK_NB, flock
from pathlib import Path
from typing import Any

import clickhouse_connect
from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import ClickHouseError

from tracegrade_store.engine import torn_files
from tracegrade_store.engine.errors import DiskFull, FolderInUse, StoreError, translate
from tracegrade_store.engine.watches import Watches

LEAST_BYTES = 2**20  # the engine itself wants this much for an insert
WATCH_SECONDS = 1.0  # for merges, whose sources are kept for 9 s or more
_FAILED_WRITES = "SELECT value FROM system.events WHERE event = 'WriteBufferFromFileDescriptorWriteFailed'"
_OPTIONS = {
    "merge_tree.max_suspicious_broken_parts_bytes": 2**62,  # a merge that failed can be of any size
    "merge_tree.max_postpone_time_for_failed_mutations_ms": 1000,  # a deletion goes on soon after there is room
    "merge_tree.merge_max_block_size_bytes": 2**20,  # so that a merge uses the same memory again and again
    "merge_tree.materialize_statistics_on_merge": 0,  # they serve to plan joins, which our queries seldom need
    # Fewer idle wake-ups. The pool that merges keeps its short sleep, which a deletion waits out for every few parts.
    "background_streaming_processing_pool_thread_sleep_seconds_if_nothing_to_do": 60,
    "memory_worker_period_ms": 500,
}


class Embedded:
    _known_failures = 0  # the engine's count lasts as long as the process

    def __init__(self, folder: Path, make_store: Callable[[Path], None]) -> None:
        if "?" in str(folder.resolve()):  # the engine would take the rest for options, and use another folder
            raise StoreError(f"Cannot use {folder} as the data folder: its path holds a question mark.")
        self.folder, self._make_store = folder, make_store
        self.must_restart = False
        self.watches = Watches()
        self._counted_at = 0.0
        self._checking, self._pausing, self._closed = threading.Lock(), threading.Lock(), threading.Event()
        with ExitStack() as resources:
            try:
                folder.mkdir(parents=True, exist_ok=True, mode=0o700)
                flock(resources.enter_context((folder / "tracegrade.lock").open("w")), LOCK_EX | LOCK_NB)
                self._start()
            except BlockingIOError:
                raise FolderInUse(
                    f"The data folder {folder} is in use by another tracegrade. Stop that one, or use another folder."
                ) from None
            except OSError as error:
                raise StoreError(f"Cannot use {folder} as the data folder: {error.strerror}.") from None
            except ClickHouseError as error:
                raise translate(error) from error
            self._resources = resources.pop_all()
        self._watcher = threading.Thread(target=self._watch, name="disk", daemon=True)
        self._watcher.start()

    def connect(self, is_patient: bool = False, **options: Any) -> Client:
        return clickhouse_connect.get_client(interface="chdb", path=str(self.folder), chdb_options=_OPTIONS, **options)

    def require_room(self, size: int) -> None:
        if shutil.disk_usage(self.folder).free < size:
            raise DiskFull(f"The disk of {self.folder} is full. Make room, and try again.")

    def require_whole(self) -> None:
        """Raises unless all that the engine has written since its start is whole."""
        with self._checking:
            if not self.must_restart and self._count_failures():
                self._halt()
            if self.must_restart:
                raise self.failure()

    def failure(self) -> DiskFull:
        return DiskFull(f"A write to {self.folder} failed, as on a full disk. Make room, and try again.")

    @contextmanager
    def writing(self, table: str | None = None) -> Iterator[None]:
        """Name the table only for an insert."""
        self.require_room(LEAST_BYTES)
        try:
            yield
            self.require_whole()
        finally:
            self.watches.note_write(table)

    @contextmanager
    def without_merges(self, table: str) -> Iterator[None]:
        """For a block in which the table's old parts go at once, so that a failed merge could not be undone."""
        with self._pausing:
            self._command(f"SYSTEM STOP MERGES {table}")
            try:
                self.require_whole()
                yield
            except DiskFull:
                with self._checking:  # the block could not set the table back; a start does
                    self._halt()
                raise
            finally:
                self._command(f"SYSTEM START MERGES {table}")

    def restart(self) -> None:
        """Every other client must be closed."""
        with self._checking:
            self._keeper.close()
            try:
                self._start()
            except (ClickHouseError, OSError) as error:
                raise self.failure() from error
            finally:
                self.watches.note_write(None)  # parts that were cut short have gone

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()
        with suppress(StoreError, ClickHouseError):
            self.require_whole()  # so that the next start removes what failed
        self._keeper.close()
        self._resources.close()

    def _start(self) -> None:
        torn_files.mend(self.folder, self._make_store)
        self._keeper = self.connect()  # the engine stops when its last client closes
        try:
            self._keeper.command("SELECT count() FROM system.parts")  # every table has then checked its parts
            torn_files.remove_failed_parts(self.folder)
            self.must_restart = False
            # Nothing reads the engine's status file, and a store on a full disk must still answer.
            has_status = (self.folder / "status").read_bytes().count(b"\n") >= 3
            if self._count_failures() > (0 if has_status else 1):
                self._halt()
        except BaseException:
            self.must_restart = True
            self._keeper.close()
            raise

    def _count_failures(self) -> int:
        """Since the last count."""
        self._counted_at = time.monotonic()
        failures = int(self._keeper.raw_query(_FAILED_WRITES) or 0)  # there is no row before the first
        known, Embedded._known_failures = Embedded._known_failures, failures
        return Embedded._known_failures - known

    def _halt(self) -> None:
        if not self.must_restart:
            self.must_restart = True
            self._keeper.command("SYSTEM STOP CLEANUP")
            self._keeper.command("SYSTEM STOP MERGES")
            torn_files.note_failure(self.folder)

    def _command(self, sql: str) -> None:
        with self._checking:
            if not self.must_restart:
                self._keeper.command(sql)

    def _watch(self) -> None:
        pause = WATCH_SECONDS
        while not self._closed.wait(pause):
            if (pause := self._counted_at + WATCH_SECONDS - time.monotonic()) <= 0:  # each write counts too
                pause = WATCH_SECONDS
                with suppress(StoreError, ClickHouseError):
                    self.require_whole()
