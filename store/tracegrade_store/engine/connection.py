"""Runs statements on ClickHouse through a pool of clients."""

import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, Self

from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import ClickHouseError

from tracegrade_store.engine.binding import Parameters
from tracegrade_store.engine.cluster import Cluster
from tracegrade_store.engine.embedded import Embedded
from tracegrade_store.engine.embedded_session import EmbeddedSession
from tracegrade_store.engine.errors import StoreUnavailable, translate
from tracegrade_store.engine.session import Session
from tracegrade_store.engine.settings import Settings, usual_settings
from tracegrade_store.engine.watches import Watch

__all__ = ["Connection", "Settings"]

RESTART_WAIT_SECONDS = 2.0
_VIEWS = "SELECT name, dependencies_table, target_table FROM system.tables WHERE database = currentDatabase()"
_DELETING = "SELECT 1 FROM system.mutations WHERE NOT is_done AND table IN {tables:Array(String)} LIMIT 1"


class Connection:
    """Safe to share between threads: each call borrows a client of its own. Queries bind `{name:Type}` of any size."""

    def __init__(
        self, connect: Callable[..., Client], name: str, resources: ExitStack, engine: Embedded | None, cluster: str
    ) -> None:
        self.name = name
        self.engine = engine
        self.is_embedded = engine is not None
        self.cluster = Cluster(cluster, name) if cluster else None
        self._connect = connect
        self._resources = resources
        self._idle: dict[tuple[object, ...], list[Client]] = {}
        self._steady: dict[str, tuple[Watch, list[tuple[Any, ...]]]] = {}
        self._borrowed = 0
        self._closed = False
        self._changed = threading.Condition()

    def rows(self, sql: str, parameters: Parameters = None) -> list[tuple[Any, ...]]:
        with self.client() as client:
            return list(map(tuple, client.query(sql, parameters).result_rows))

    def steady_rows(self, table: str, sql: str) -> list[tuple[Any, ...]]:
        """For a fixed query of one table that seldom changes. The embedded store is asked again only once it has."""
        if not self.engine:
            return self.rows(sql)
        if not (known := self._steady.get(sql)) or known[0].is_spoiled:
            known = self._steady[sql] = self.watch(table), self.rows(sql)
        return known[1]

    def watch(self, *tables: str) -> Watch:
        """Begin it before reading. Only the embedded store has them."""
        assert self.engine
        watch = self.engine.watches.begin({*tables, *(source for table in tables for source in self._sources[table])})
        if self.rows(_DELETING, {"tables": list(tables)}):  # that goes on after its statement, even after a restart
            watch.is_spoiled = True
        return watch

    def command(self, sql: str, parameters: Parameters = None) -> None:
        with self.client() as client:
            client.command(sql, parameters)

    def insert(self, table: str, rows: Sequence[Sequence[Any]], columns: Sequence[str]) -> None:
        """Returns once the rows are written; synced too, where the table sets `fsync_after_insert`."""
        if rows:
            with self.client() as client:
                client.insert(table, rows, columns)

    def insert_block(self, chunks: Generator[bytes, None, None]) -> bytes | Generator[bytes, None, None]:
        """The embedded client streams to a file, which spares memory. The HTTP client retries only a whole body."""
        return chunks if self.is_embedded else b"".join(chunks)

    def stored(self, table: str) -> str:
        """How ALTER and DELETE must name a table."""
        return self.cluster.stored(table) if self.cluster else table

    @contextmanager
    def client(self, settings: Settings | None = None, *, is_patient: bool = False) -> Iterator[Session]:
        """Lends a client that always runs under these settings, and turns its failures into StoreError.

        A patient one is for work that a server does in silence, such as rewriting a table.
        """
        with self._changed:
            self._restart_if_needed()
            if self._closed:
                raise StoreUnavailable("The store is closed.")
            idle = self._idle.setdefault((is_patient, *(settings or {}).items()), [])
            client = idle.pop() if idle else None
            self._borrowed += 1
        try:
            if not client:
                usual = usual_settings(is_embedded=self.is_embedded, is_cluster=bool(self.cluster))
                client = self._connect(
                    database=self.name, settings={**usual, **(settings or {})}, is_patient=is_patient
                )
            yield EmbeddedSession(client, self.engine) if self.engine else Session(client)
        except (ClickHouseError, OSError) as error:
            if self.engine:
                with suppress(ClickHouseError):
                    self.engine.require_whole()  # a part that is cut short fails a read in many ways
            raise translate(error) from error
        finally:
            with self._changed:
                if client:
                    idle.append(client)
                self._borrowed -= 1
                self._changed.notify_all()

    def close(self) -> None:
        """Waits for calls that are under way."""
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not self._borrowed)
            self._close_idle()
            self._resources.close()

    @cached_property
    def _sources(self) -> dict[str, list[str]]:
        """For each table, those whose inserts a view passes on to it."""
        found = defaultdict(list)
        rows = self.rows(_VIEWS)
        targets = {name: target for name, _, target in rows}
        for name, views, _ in rows:
            for view in views:
                found[targets.get(view, "")].append(name)
        return found

    def _restart_if_needed(self) -> None:
        if (engine := self.engine) and engine.must_restart:
            if not self._changed.wait_for(lambda: not (self._borrowed and engine.must_restart), RESTART_WAIT_SECONDS):
                raise engine.failure()
            if engine.must_restart and not self._closed:
                self._close_idle()
                engine.restart()

    def _close_idle(self) -> None:
        for clients in self._idle.values():
            while clients:
                clients.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
