"""One session with ZooKeeper or ClickHouse Keeper. All that it holds there ends with it.

<store>            holds the team's name, which is new if the coordinator has lost its data
<store>/workers/   a node for each worker
<store>/claims/    a node for each claim, with its subjects. As with a lock, the oldest node that names one has it
<store>/fencing/   the lock under which lost workers' writes are fenced off
"""

import logging
import math
import secrets
import threading
import time
from array import array
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from kazoo.client import KazooClient
from kazoo.exceptions import AuthFailedError, KazooException, NoAuthError, NodeExistsError, NoNodeError
from kazoo.handlers.threading import KazooTimeoutError
from kazoo.protocol.states import KazooState
from kazoo.retry import KazooRetry
from kazoo.security import CREATOR_ALL_ACL

from tracegrade.config.zookeeper import Address
from tracegrade_store.engine.database import StoreUnavailable

SESSION_SECONDS = 10.0
CONNECT_SECONDS = 5.0
PATIENCE_SECONDS = 0.5  # with any one claim of another worker
KEYS_PER_NODE = 50_000  # a node holds 1 MB
SHARED = 1
"""The lowest bit of a key. The others are its subject's digest."""

_client_log = logging.getLogger(f"{__name__}.kazoo")
_client_log.setLevel(logging.CRITICAL)  # it reports each attempt to connect, and the worker reports the outage once


class NotOwner(StoreUnavailable):
    """This worker may not write now. It is waited out like any outage."""


Ticket = dict[str, frozenset[int]]
"""A claim's nodes, each with its keys."""


@dataclass
class _Rival:
    made_at: int
    """In the coordinator's order, which unlike its sequence numbers does not run out."""
    keys: frozenset[int]
    waited_until: float = math.inf


class Session:
    """Any thread may use it. After any error it is over: a node that it failed to delete would hold up the others."""

    def __init__(self, address: Address, store: str) -> None:
        self._address, self.store, self._root = address, store, f"{address.folder}/{store}"
        self._claims, self._own = f"{self._root}/claims", secrets.token_hex(8)
        self._rivals: dict[str, _Rival] = {}
        self._member = ""
        self.is_over, self._closing = False, threading.Lock()
        self._client = KazooClient(
            address.hosts,
            SESSION_SECONDS,
            # It gives up, for a client that has seen more than a coordinator still has is refused for ever.
            connection_retry=KazooRetry(max_tries=-1, max_delay=1, deadline=SESSION_SECONDS),
            logger=_client_log,
            auth_data={("digest", address.login)} if address.login else None,
            default_acl=CREATOR_ALL_ACL if address.login else None,
            use_ssl=address.has_tls,
            check_hostname=address.has_tls,
            ca=address.ca,
            certfile=address.cert,
            keyfile=address.key or address.cert,
        )
        with self._ending_on_error():
            self._client.start(CONNECT_SECONDS)
            self._client.add_listener(self._on_state)
            with suppress(NodeExistsError):
                self._client.create(self._root, secrets.token_hex(8).encode(), makepath=True)
            self.team: str = self._client.get(self._root)[0].decode()
            self._client.ensure_path(self._claims)

    def close(self) -> None:
        self.is_over = True
        if not self._closing.acquire(blocking=False):  # only once: the client refuses a second close during the first
            return
        with suppress(KazooException):  # its thread may hang on a dead connection, and then the session just expires
            self._client.stop()
            self._client.close()

    def join(self, member: str) -> None:
        """In place of its former name, if it had one."""
        with self._ending_on_error():
            if (node := f"{self._root}/workers/{member}") != (former := self._member):
                self._member = self._client.create(node, ephemeral=True, makepath=True)
                if former:
                    self._client.delete(former)

    def members(self) -> tuple[list[str], int]:
        """The number changes whenever one comes or goes."""
        with self._ending_on_error():
            members, stat = self._client.get_children(f"{self._root}/workers", include_data=True)
        return members, stat.cversion

    def confirm(self) -> None:
        """By a transaction, since a server that is cut off from the others may still answer a read."""
        with self._ending_on_error():
            transaction = self._client.transaction()
            transaction.check(self._member, 0)
            if isinstance(result := transaction.commit()[0], Exception):
                raise result

    @contextmanager
    def fencing(self) -> Iterator[None]:
        with self._ending_on_error():
            if not (lock := self._client.Lock(f"{self._root}/fencing")).acquire():
                raise KazooException
        try:
            yield
        finally:
            with suppress(NotOwner), self._ending_on_error():
                lock.release()

    def enqueue(self, keys: Iterable[int]) -> Ticket:
        listed = list(keys)
        parts = (listed[first : first + KEYS_PER_NODE] for first in range(0, len(listed), KEYS_PER_NODE))
        ticket = {f"{self._own}-{secrets.token_hex(8)}": frozenset(part) for part in parts}
        with self._ending_on_error():
            for node, some in ticket.items():
                self._client.create(f"{self._claims}/{node}", array("q", some).tobytes(), ephemeral=True)
        return ticket

    def withdraw(self, nodes: Collection[str]) -> None:
        with suppress(NotOwner), self._ending_on_error():
            for answer in [self._client.delete_async(f"{self._claims}/{node}") for node in nodes]:
                answer.get()

    def refused(self, ticket: Ticket, *, waits: bool = False) -> set[int]:
        """Those of its keys that an older claim of another session excludes."""
        refused: set[int] = set()
        with self._ending_on_error():
            rivals = self._list_rivals()
            for node, keys in ticket.items() if rivals else ():
                if not (stat := self._client.exists(f"{self._claims}/{node}")):
                    raise NoNodeError
                for name, rival in rivals.items():
                    met = _excluded(keys, rival.keys) if rival.made_at < stat.czxid else None
                    if met and not (waits and not refused and self._ends_soon(name, rival)):
                        refused |= met
        return refused

    def _list_rivals(self) -> dict[str, _Rival]:
        known = self._rivals
        names = [name for name in self._client.get_children(self._claims) if not name.startswith(self._own)]
        rivals = {name: known[name] for name in names if name in known}
        asked = {name: self._client.get_async(f"{self._claims}/{name}") for name in names if name not in known}
        for name, answer in asked.items():
            with suppress(NoNodeError):
                data, stat = answer.get()
                rivals[name] = _Rival(stat.czxid, frozenset(array("q", data)))
        self._rivals = rivals
        return rivals

    def _ends_soon(self, name: str, rival: _Rival) -> bool:
        rival.waited_until = min(rival.waited_until, time.monotonic() + PATIENCE_SECONDS)
        if (seconds := rival.waited_until - time.monotonic()) <= 0:
            return False
        ended, node = threading.Event(), f"{self._claims}/{name}"
        try:
            self._client.get(node, lambda _: ended.set())
        except NoNodeError:
            return True
        return ended.wait(seconds) and not self._client.exists(node)  # a lost connection sets it too

    @contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        try:
            if self.is_over:
                raise KazooException
            yield
        except (KazooException, KazooTimeoutError) as error:
            self.close()
            hosts = self._address.hosts
            raise NotOwner(f"there is no session with the coordinator at {hosts}{self._cause(error)}") from None

    def _cause(self, error: Exception) -> str:
        if isinstance(error, NoAuthError | AuthFailedError):
            return ": it refuses this worker. Give all workers the same user and password"
        if isinstance(error, KazooTimeoutError):
            return ": it does not answer" + ", or a certificate was refused" * self._address.has_tls
        return "" if type(error) is KazooException else f" ({type(error).__name__})"

    def _on_state(self, state: str) -> None:
        if state == KazooState.LOST:
            self.is_over = True


def _excluded(keys: frozenset[int], older: frozenset[int]) -> set[int]:
    return {key for key in keys if key & ~SHARED in older or (not key & SHARED and key | SHARED in older)}
