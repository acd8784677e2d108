"""A borrowed client of the embedded engine, whose writes end well only if they are whole."""

import re
import tempfile
from collections.abc import Generator, Sequence
from typing import Any

from clickhouse_connect.driver.client import Client

from tracegrade_store.engine.binding import Parameters
from tracegrade_store.engine.embedded import Embedded
from tracegrade_store.engine.session import Session

_INSERT = re.compile(r"INSERT INTO (\w+) ")


class EmbeddedSession(Session):
    def __init__(self, client: Client, engine: Embedded) -> None:
        super().__init__(client)
        self._engine = engine

    def command(self, sql: str, parameters: Parameters = None) -> None:
        insert = _INSERT.match(sql)
        with self._engine.writing(insert[1] if insert else None):
            super().command(sql, parameters)

    def insert(self, table: str, rows: Sequence[Sequence[Any]], column_names: Sequence[str]) -> None:
        with self._engine.writing(table):
            super().insert(table, rows, column_names)

    def raw_insert(self, table: str, *, insert_block: bytes | Generator[bytes, None, None], fmt: str) -> None:
        # The client's own file has a name, so a kill would leave these rows where no erasure looks.
        # chdb's `send_insert` needs no file, but reports success for rows that the table has refused.
        with self._engine.writing(table), tempfile.TemporaryFile(buffering=2**18) as file:
            file.writelines([insert_block] if isinstance(insert_block, bytes) else insert_block)
            file.seek(0)
            self._client.command(f"INSERT INTO {table} FROM INFILE '/dev/fd/{file.fileno()}' FORMAT {fmt}")
