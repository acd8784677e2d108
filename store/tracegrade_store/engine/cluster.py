"""Turns the migrations' statements into those for a sharded and replicated cluster.

Each table keeps its name and becomes a Distributed table over a replicated one in a second database, which callers'
SQL cannot name. Views, and the write path, stay as they are and so read and write the Distributed tables.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from clickhouse_connect.driver.binding import format_str, quote_identifier

from tracegrade_store.engine.errors import StoreError
from tracegrade_store.engine.statements import Action, Statement

_REPLICA = "'/clickhouse/tables/{shard}/{database}/{table}', '{replica}'"
_ENGINE = re.compile(r"ENGINE = (?P<kind>\w*MergeTree)(?:\((?P<arguments>[^)]*)\))?")


@dataclass(frozen=True)
class Cluster:
    name: str
    database: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.{}-]+", self.name, re.ASCII):
            raise StoreError("A cluster's name is one from ClickHouse's system.clusters, or a macro such as {cluster}.")

    @property
    def shard_database(self) -> str:
        return f"{self.database}_shard"

    def stored(self, table: str) -> str:
        return f"{quote_identifier(self.shard_database)}.{table} {self.everywhere}"

    def databases(self) -> list[str]:
        names = map(quote_identifier, (self.shard_database, self.database))
        return [f"CREATE DATABASE IF NOT EXISTS {name} {self.everywhere}" for name in names]

    def statements(self, statement: Statement, schema: Iterable[Statement]) -> list[str]:
        """What a cluster runs in place of one statement. `schema` is those of all migrations."""
        verb, name, rest = statement.verb, statement.name, statement.rest
        front = f"{verb} {quote_identifier(self.database)}.{name} {self.everywhere}"
        if statement.action is Action.TUNE:
            return [f"{verb} {self.stored(name)}{rest}"]
        if statement.action is Action.ADD_COLUMN and any(each.name == name and _engine(each) for each in schema):
            # The shards first: a Distributed table reads and writes each column that it has.
            return [f"{verb} {self.stored(name)}{rest}", front + rest]
        if not (engine := _engine(statement)):
            return [front + rest]
        columns, storage = rest[: engine.start()], rest[engine.end() :].rstrip()
        arguments = ", ".join(filter(None, (_REPLICA, engine["arguments"])))
        settings = "," if "SETTINGS" in storage else "\nSETTINGS"
        return [
            f"{verb} {self.stored(name)}{columns}ENGINE = Replicated{engine['kind']}({arguments}){storage}"
            f"{settings} replicated_deduplication_window = 0",
            f"{front} AS {quote_identifier(self.shard_database)}.{name}\nENGINE = Distributed("
            f"{format_str(self.name)}, {format_str(self.shard_database)}, '{name}', cityHash64({_key(storage)}))",
        ]

    @property
    def everywhere(self) -> str:
        return f"ON CLUSTER {format_str(self.name)}"


def _engine(statement: Statement) -> re.Match[str] | None:
    """The engine's clause, if the statement creates a table that holds rows."""
    return _ENGINE.search(statement.rest) if statement.action is Action.CREATE else None


def _key(storage: str) -> str:
    """The primary key. Rows that replace each other agree in it, so they meet on one shard and FINAL stays right."""
    clauses = dict(re.findall(r"(PRIMARY KEY|ORDER BY) (.*?)(?= SETTINGS|$)", storage, re.MULTILINE))
    key: str = clauses.get("PRIMARY KEY") or clauses["ORDER BY"]
    return key[1:-1] if key.startswith("(") else key
