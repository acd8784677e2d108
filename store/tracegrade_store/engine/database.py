"""Opens the store, embedded or on a server."""

from collections.abc import Callable
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import clickhouse_connect
from clickhouse_connect.driver.binding import quote_identifier
from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import ClickHouseError

from tracegrade_store.engine.cluster import Cluster
from tracegrade_store.engine.connection import Connection
from tracegrade_store.engine.embedded import Embedded
from tracegrade_store.engine.errors import FolderInUse, StoreError, StoreUnavailable, translate
from tracegrade_store.engine.fitness import Problem, Unfit, server_problems, version_problems
from tracegrade_store.engine.migrate import migrate

__all__ = ["Database", "FolderInUse", "StoreError", "StoreUnavailable"]

DEFAULT_NAME = "tracegrade"
SILENCE_SECONDS = 40  # then a server counts as down; one that works on a long query reports its progress
PATIENT_SECONDS = 3600
_HOW_MADE = """
SELECT if(engine = 'Distributed', splitByChar('\\'', engine_full)[2], '')
FROM system.tables WHERE database = {db:String} AND name = 'schema_migrations'
"""
_DATABASE = "SELECT 1 FROM system.databases WHERE name = {db:String}"


class Survey(NamedTuple):
    version: str
    problems: list[Problem]
    cluster: Cluster | None = None
    has_store: bool = False
    is_new: bool = False
    """The database has yet to be created."""


class Database(Connection):
    """A connection to a store that exists and is up to date."""

    def __init__(
        self,
        connect: Callable[..., Client],
        name: str,
        resources: ExitStack,
        engine: Embedded | None,
        cluster: str = "",
    ) -> None:
        super().__init__(connect, name, resources, engine, cluster)
        try:
            self._create()
            migrate(self)
        except BaseException:
            self.close()
            raise

    @classmethod
    def embedded(cls, folder: Path) -> Self:
        """Opens ClickHouse inside this process, which can have one folder open at a time."""
        engine, resources = Embedded(folder, lambda model: cls.embedded(model).close()), ExitStack()
        resources.callback(engine.close)
        return cls(engine.connect, DEFAULT_NAME, resources, engine)

    @classmethod
    def server(cls, url: str) -> Self:
        """Connects to `http[s]://[user:password@]host[:port][/database][?cluster=name]`."""
        connect, name, cluster = _address(url)
        return cls(connect, name, ExitStack(), engine=None, cluster=cluster)

    def _create(self) -> None:
        try:
            with closing(self._connect()) as client:
                found = _survey(client, self.name, self.cluster, is_embedded=self.is_embedded)
                if found.problems:
                    raise Unfit(found.problems)
                self.cluster = found.cluster
                if found.is_new:
                    alone = f"CREATE DATABASE IF NOT EXISTS {quote_identifier(self.name)}"
                    with self.engine.writing() if self.engine else nullcontext():
                        for statement in self.cluster.databases() if self.cluster else [alone]:
                            client.command(statement)
        except (ClickHouseError, OSError) as error:
            raise translate(error) from error


def survey_server(url: str) -> Survey:
    """What opening the store there would find. It changes nothing."""
    connect, name, cluster = _address(url)
    try:
        with closing(connect()) as client:
            return _survey(client, name, Cluster(cluster, name) if cluster else None, is_embedded=False)
    except (ClickHouseError, OSError) as error:
        raise translate(error) from error


def _survey(client: Client, name: str, cluster: Cluster | None, *, is_embedded: bool) -> Survey:
    version = str(client.server_version)
    if problems := version_problems(client):
        return Survey(version, problems)
    made = client.query(_HOW_MADE, {"db": name}).result_rows
    if made:  # The store says whether it is on a cluster. A process that missed that would acknowledge spans too early.
        if cluster and not made[0][0]:
            remedy = "Restore a backup into a new one on the cluster."
            return Survey(version, [Problem(f"The database {name} was made for one server.", remedy)])
        cluster = Cluster(made[0][0], name) if made[0][0] else None
    is_new = not made and bool(cluster or not client.query(_DATABASE, {"db": name}).result_rows)
    problems = [] if is_embedded else server_problems(client, name, cluster, is_new=is_new)
    return Survey(version, problems, cluster, has_store=bool(made), is_new=is_new)


def _address(url: str) -> tuple[Callable[..., Client], str, str]:
    """How to connect, the database, and the cluster if the URL names one."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise StoreError(
            "A ClickHouse URL has the form http[s]://[user:password@]host[:port][/database][?cluster=name]."
        )

    query = dict(parse_qsl(parts.query))
    cluster = query.pop("cluster", "")

    def connect(is_patient: bool = False, **options: Any) -> Client:
        return clickhouse_connect.get_client(
            dsn=parts._replace(path="", query=urlencode(query)).geturl(),
            interface=parts.scheme,
            autogenerate_session_id=False,
            connect_timeout=3,
            send_receive_timeout=PATIENT_SECONDS if is_patient else SILENCE_SECONDS,
            **options,
        )

    return connect, unquote(parts.path.strip("/")) or DEFAULT_NAME, cluster
