"""ClickHouse inside this process, and the care that its disk needs.

This engine, unlike a server, goes on after a failed write as if it had worked, and only counts it. So each write is
followed by a look at that count. If it has risen, the write is refused, and the engine is started again: it then checks
its parts, and those that are cut short give way to the ones before.
"""

import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fcntl import LOCK_EX, LOCK_NB, flock
from pathlib import Path
from typing import Any

import clickhouse_connect
from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import ClickHouseError

from tracegrade_store.engine.errors import DiskFull, FolderInUse, StoreError, translate
from tracegrade_store.engine.torn_files import TornFiles

RESERVE_BYTES = 16 * 2**20  # new spans leave it to verdicts, erasure and retention
LEAST_BYTES = 2**20
WATCH_SECONDS = 2.0  # for merges, whose sources are kept for 10 s or more
_FAILED_WRITES = "SELECT sum(value) FROM system.events WHERE event = 'WriteBufferFromFileDescriptorWriteFailed'"
_OPTIONS = {"merge_tree.max_suspicious_broken_parts_bytes": 2**62}  # a merge that failed can be of any size


class Embedded:
    def __init__(self, folder: Path) -> None:
        if "?" in str(folder.resolve()):  # the engine would take the rest for options, and use another folder
            raise StoreError(f"Cannot use {folder} as the data folder: its path holds a question mark.")
        self.folder, self._files = folder, TornFiles(folder)
        self.must_restart = False
        self._checking, self._defining, self._closed = threading.Lock(), threading.Lock(), threading.Event()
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

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.folder).free

    def require_room(self, size: int) -> None:
        if self.free_bytes() < size:
            raise DiskFull(f"The disk of {self.folder} is full. Make room, and try again.")

    @contextmanager
    def writing(self, sql: str) -> Iterator[None]:
        """Ends well only if all that the engine wrote meanwhile is whole."""
        if not sql.lstrip().startswith(("CREATE", "ALTER")):
            yield
            self._require_whole()
            return
        with self._defining:
            self._require_whole()
            self.require_room(LEAST_BYTES)
            self._files.keep_definitions()
            try:
                yield
            finally:
                self._require_whole()
                self._files.drop_definitions()

    def restart(self) -> None:
        """Every other client must be closed."""
        with self._checking:
            self._keeper.close()
            self._start()

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()
        self._keeper.close()
        self._resources.close()

    def _start(self) -> None:
        self._files.mend()
        self._keeper = self.connect()  # the engine stops when its last client closes
        self._failed_writes = self._keeper.command(_FAILED_WRITES)
        self._files.remove_failed_parts()
        self.must_restart = False

    def _require_whole(self) -> None:
        with self._checking:
            if not self.must_restart and self._keeper.command(_FAILED_WRITES) != self._failed_writes:
                self.must_restart = True
                self._files.note_failure()
                self._keeper.command("SYSTEM STOP CLEANUP")
                self._keeper.command("SYSTEM STOP MERGES")
            if self.must_restart:
                raise self.failure()

    def failure(self) -> DiskFull:
        return DiskFull(f"A write to {self.folder} failed, as on a full disk. Make room, and try again.")

    def _watch(self) -> None:
        while not self._closed.wait(WATCH_SECONDS):
            with suppress(StoreError, ClickHouseError):
                self._require_whole()
