"""Lets a process read a store that another one has open. Rows travel as the engine's bytes, and are parsed once."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple, cast

from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.ctypes import RespBuffCls
from clickhouse_connect.driver.query import QueryContext
from clickhouse_connect.driver.transform import NativeTransform

from tracegrade_store.engine.connection import Connection, Settings
from tracegrade_store.engine.database import Database


class Read(NamedTuple):
    sql: str
    parameters: dict[str, Any]
    fmt: str | None
    settings: Settings

    def answer(self, db: Database) -> bytes:
        """In the process that has the store open."""
        with db.client(self.settings) as client:
            return client.raw_query(self.sql, self.parameters, fmt=self.fmt)


class StoreKind(NamedTuple):
    """All that queries need to know of the store that they are for."""

    name: str
    is_embedded: bool
    cluster: str

    @classmethod
    def of(cls, db: Database) -> "StoreKind":
        return cls(db.name, db.is_embedded, db.cluster.name if db.cluster else "")


class RelayedDatabase(Database):
    """It cannot write."""

    def __init__(self, kind: StoreKind, ask: Callable[[Read], bytes]) -> None:
        def connect(settings: Settings, **_: object) -> Client:
            return cast(Client, _Client(ask, settings))

        Connection.__init__(self, connect, kind.name, ExitStack(), None, kind.cluster)
        self.is_embedded = kind.is_embedded


class _Client(NamedTuple):
    ask: Callable[[Read], bytes]
    settings: Settings

    def raw_query(self, sql: str, parameters: dict[str, Any], fmt: str | None) -> bytes:
        return self.ask(Read(sql, parameters, fmt, self.settings))

    def query(self, sql: str, parameters: dict[str, Any]) -> object:
        response = RespBuffCls(_Response(self.raw_query(sql, parameters, "Native")))  # type: ignore[no-untyped-call]
        return NativeTransform.parse_response(response, QueryContext(apply_server_tz=True))


class _Response:
    """What clickhouse-connect's parser reads from."""

    def __init__(self, body: bytes) -> None:
        self.gen: Iterator[bytes] = iter([body])

    def close(self) -> None:
        pass
