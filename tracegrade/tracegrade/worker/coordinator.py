"""One session with ZooKeeper or ClickHouse Keeper: who the workers are, whose turn it is to write, and what each wrote.

<store>            holds the team's name, which is new if the coordinator has lost its data
<store>/workers/   an ephemeral node for each worker
<store>/lock/      the lock under which one writes
<store>/log        its version rises when a write begins and when it ends, so it is odd in between
<store>/log/<n>    the subjects of the latest writes, in a ring
"""

import itertools
import logging
import secrets
import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from kazoo.client import KazooClient
from kazoo.exceptions import KazooException, NodeExistsError, RolledBackError
from kazoo.handlers.threading import KazooTimeoutError
from kazoo.protocol.states import KazooState
from kazoo.retry import KazooRetry

from tracegrade_store.engine.database import StoreUnavailable

SESSION_SECONDS = 10.0
CONNECT_SECONDS = 5.0
RING = 128
LAST_VERSION = 2**29  # the coordinator counts in 32 bits
MOST_SUBJECTS = 50_000  # a node holds 1 MB

_client_log = logging.getLogger(f"{__name__}.kazoo")
_client_log.setLevel(logging.CRITICAL)  # it reports each attempt to connect, and the worker reports the outage once


class NotOwner(StoreUnavailable):
    """This worker may not write now. It is waited out like any outage."""


class Session:
    """After any error it is over: a node that it failed to delete would otherwise hold up all workers."""

    def __init__(self, address: str, store: str) -> None:
        self._hosts, _, folder = address.partition("/")
        self.store = store
        # It gives up, for a client that has seen more than a coordinator still has is refused for ever.
        retry = KazooRetry(max_tries=-1, max_delay=1, deadline=SESSION_SECONDS)
        self._client = KazooClient(self._hosts, SESSION_SECONDS, connection_retry=retry, logger=_client_log)
        self._node = ""
        self.is_over = False
        with self._ending_on_error():
            self._client.start(CONNECT_SECONDS)
            self._client.add_listener(self._on_state)
            for era in itertools.count():
                self._root = f"/{folder or 'tracegrade'}/{store}-{era}"
                self._log = f"{self._root}/log"
                with suppress(NodeExistsError):
                    self._client.create(self._root, secrets.token_hex(8).encode(), makepath=True)
                self._client.ensure_path(self._log)
                self._version: int = self._client.get(self._log)[1].version
                if self._version <= LAST_VERSION:
                    break
            self.team: str = self._client.get(self._root)[0].decode()
        self._read = self._version // 2
        self._lock = self._client.Lock(f"{self._root}/lock")

    @property
    def has_open_write(self) -> bool:
        """As of the last `news`."""
        return self._version % 2 == 1

    def close(self) -> None:
        self.is_over = True
        with suppress(KazooException):  # its thread may hang on a dead connection, and then the session just expires
            self._client.stop()
            self._client.close()

    def workers(self, own_name: str) -> tuple[list[str], int]:
        """Joins them. The number changes whenever one comes or goes."""
        with self._ending_on_error():
            folder = f"{self._root}/workers"
            if not self._node:
                self._node = self._client.create(f"{folder}/{own_name}-", ephemeral=True, sequence=True, makepath=True)
            nodes, stat = self._client.get_children(folder, include_data=True)
            if self._node.rpartition("/")[2] not in nodes or self._version > LAST_VERSION:
                raise KazooException
        return [node.partition("-")[0] for node in nodes], stat.cversion

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._ending_on_error():
            if not self._lock.acquire():
                raise KazooException
        try:
            yield
        finally:
            with suppress(NotOwner), self._ending_on_error():
                self._lock.release()

    def news(self) -> set[int] | None:
        """The subjects that others have written since the last call. None where that may be any."""
        with self._ending_on_error():
            self._version = self._client.get(self._log)[1].version
            first, self._read = self._read + 1, self._version // 2
            if not 0 <= self._read + 1 - first <= RING:
                return None
            asked = {n: self._client.get_async(f"{self._log}/{n % RING}") for n in range(first, self._read + 1)}
            entries = {number: answer.get()[0] for number, answer in asked.items()}
        subjects: set[int] = set()
        for number, entry in entries.items():
            values = struct.unpack(f">{len(entry) // 8}q", entry)
            if values[:1] != (number,):
                return None
            subjects.update(values[1:])
        return subjects

    def begin_write(self) -> None:
        """Under the lock, after `news`. It may take over a write that was left open."""
        with self._as_holder() as transaction:
            if not self.has_open_write:
                transaction.set_data(self._log, b"", self._version)
        self._version |= 1

    def end_write(self, subjects: Collection[int] | None) -> None:
        number = self._version // 2 + 1
        values = [] if subjects is None or len(subjects) > MOST_SUBJECTS else [number, *subjects]
        node = f"{self._log}/{number % RING}"
        with self._as_holder() as transaction:
            write = transaction.create if number <= RING else transaction.set_data
            write(node, struct.pack(f">{len(values)}q", *values))
            transaction.set_data(self._log, b"", self._version)
        self._version, self._read = self._version + 1, number

    @contextmanager
    def _as_holder(self) -> Iterator[Any]:
        """A transaction that the coordinator refuses unless the lock is still this session's."""
        with self._ending_on_error():
            transaction = self._client.transaction()
            transaction.check(f"{self._lock.path}/{self._lock.node}", 0)
            yield transaction
            for result in transaction.commit():
                if isinstance(result, Exception) and not isinstance(result, RolledBackError):
                    raise result

    @contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        try:
            if self.is_over:
                raise KazooException
            yield
        except (KazooException, KazooTimeoutError) as error:
            self.close()
            cause = "" if type(error) is KazooException else f" ({type(error).__name__})"
            raise NotOwner(f"there is no session with the coordinator at {self._hosts}{cause}") from None

    def _on_state(self, state: str) -> None:
        if state == KazooState.LOST:
            self.is_over = True
