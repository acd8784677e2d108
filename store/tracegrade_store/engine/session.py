"""The calls that callers can make on a borrowed client. Each binds its parameters, and waits its turn on a cluster."""

import random
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, BinaryIO, TypeVar, cast

from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import ClickHouseError
from clickhouse_connect.driver.query import QueryResult

from tracegrade_store.engine.binding import Parameters, bind
from tracegrade_store.engine.errors import StoreUnavailable

T = TypeVar("T")

WAIT_SECONDS = 20.0
LONGEST_PAUSE_SECONDS = 0.1
_NOT_YET = {
    286: "another insert is still waiting for its quorum",
    289: "a replica lacks the latest insert",
    369: "every replica that answers is behind",
}


class Session:
    def __init__(self, client: Client) -> None:
        self._client = client

    def query(self, sql: str, parameters: Parameters = None) -> QueryResult:
        bound = bind(sql, parameters)
        return _in_turn(lambda: self._client.query(*bound))

    def command(self, sql: str, parameters: Parameters = None) -> None:
        bound = bind(sql, parameters)
        _in_turn(lambda: self._client.command(*bound))

    def raw_query(self, sql: str, parameters: Parameters = None, *, fmt: str | None = None) -> bytes:
        bound = bind(sql, parameters)
        return _in_turn(lambda: self._client.raw_query(*bound, fmt=fmt))

    def raw_stream(self, sql: str, parameters: Parameters = None, *, fmt: str) -> BinaryIO:
        bound = bind(sql, parameters)
        return cast(BinaryIO, _in_turn(lambda: self._client.raw_stream(*bound, fmt=fmt)))

    def insert(self, table: str, rows: Sequence[Sequence[Any]], column_names: Sequence[str]) -> None:
        _in_turn(lambda: self._client.insert(table, rows, column_names=list(column_names)))

    def raw_insert(self, table: str, *, insert_block: bytes | Generator[bytes, None, None], fmt: str) -> None:
        def send() -> None:
            self._client.raw_insert(table, insert_block=insert_block, fmt=fmt)

        # A stream can be read only once.
        _in_turn(send, can_repeat=isinstance(insert_block, bytes))


def _in_turn(call: Callable[[], T], *, can_repeat: bool = True) -> T:
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            return call()
        except ClickHouseError as error:
            if (code := getattr(error, "code", None)) not in _NOT_YET:
                raise
            if not can_repeat or time.monotonic() > deadline:
                raise StoreUnavailable(f"ClickHouse is unavailable: {_NOT_YET[code]}.", code) from error
        time.sleep(random.uniform(0, LONGEST_PAUSE_SECONDS))  # so that rivals do not meet again
