"""Puts the roles together into one running service."""

import ipaddress
import secrets
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from tracegrade.access.authenticator import Authenticator
from tracegrade.access.opening import keys_of, open_database
from tracegrade.api.app import create_app
from tracegrade.common.data_folder import DataFolder, Note
from tracegrade.common.errors import UserError
from tracegrade.common.terminal import counted
from tracegrade.config.settings import Settings
from tracegrade.privacy.janitor import Janitor
from tracegrade.privacy.raw import RawPayloads
from tracegrade.rules.live_rules import LiveRules
from tracegrade.server.listeners import Listeners, bind_http, refuse_exposure
from tracegrade.server.metrics import Metrics, count_unadmitted
from tracegrade.server.outlets import outlets_of
from tracegrade.server.readiness import Readiness
from tracegrade.server.warming import warm
from tracegrade.worker.fleet import Fleet
from tracegrade.worker.loop import Worker
from tracegrade_collector import http
from tracegrade_collector.collector import Collector
from tracegrade_collector.redaction import Redactor
from tracegrade_graders.policy.rulebook import Rulebook
from tracegrade_store.engine.database import StoreError

RULES_POLL_SECONDS = 0.3


@dataclass(frozen=True)
class Service:
    settings: Settings
    rules: LiveRules
    address: ipaddress.IPv4Address | ipaddress.IPv6Address
    http_port: int
    grpc_port: int | None
    threads: list[threading.Thread]
    has_keys: bool

    @property
    def on_loopback(self) -> bool:
        return self.address.is_loopback

    @property
    def url(self) -> str:
        """Where a client on this machine reaches it."""
        return f"{'https' if self.settings.tls_cert else 'http'}://{self._host}:{self.http_port}"

    @property
    def _host(self) -> str:
        if self.address.version == 6:
            return "[::1]" if self.address.is_unspecified else f"[{self.address}]"
        return "127.0.0.1" if self.address.is_unspecified else str(self.address)

    def describe(self) -> dict[str, str]:
        lines: dict[str, str] = {}
        if "collector" in self.settings.roles:
            lines |= {"OTLP/HTTP": f"{self.url}/v1/traces", "OTLP/gRPC": f"{self._host}:{self.grpc_port}"}
        lines |= {"API": f"{self.url}/api/v1/" + ("runs" if "api" in self.settings.roles else "status")}
        if "api" in self.settings.roles:
            lines["Console"] = f"{self.url}/"
        server = self.settings.clickhouse and urlsplit(self.settings.clickhouse).netloc.rpartition("@")[2]
        lines["Store"] = f"ClickHouse at {server}" if server else str(self.settings.data)
        if "worker" in self.settings.roles:
            lines["Retention"] = self.settings.retention
        if self.has_keys:
            lines["Access"] = "by key"
        rulebook = self.rules.rulebook
        if rulebook.policies:
            lines["Policy"] = ", ".join(f"{p.stamp.name} version {p.stamp.version}" for p in rulebook.policies)
        if rulebook.tasks:
            lines["Tasks"] = counted(len(rulebook.tasks), "contract")
        return lines | {"Ready": ", ".join(sorted(self.settings.roles))}

    def wait(self, stop: threading.Event) -> None:
        """Until `stop` is set. Raises if a part has died, so that a supervisor restarts the whole."""
        while not stop.is_set():
            if dead := [thread.name for thread in self.threads if not thread.is_alive()]:
                raise RuntimeError(f"the {dead[0]} thread has ended")
            time.sleep(0.1)  # not stop.wait: a signal handler that sets it would need the lock that wait holds


@contextmanager
def running(settings: Settings, *, is_temporary: bool = False, owner_secret: str | None = None) -> Iterator[Service]:
    """Runs the service on threads of this process. It is ready inside the block, and drains when the block ends."""
    with ExitStack() as stack:
        rules = LiveRules(settings.policy, settings.tasks)
        folder = DataFolder(settings.data)
        if not settings.clickhouse or ("collector" in settings.roles and not settings.redaction_key):
            folder.create()
        db = stack.enter_context(open_database(settings))
        authenticator = Authenticator(keys_of(db, settings), owner_secret)
        if not authenticator.has_keys:
            refuse_exposure(settings)
        listener = stack.enter_context(bind_http(settings))
        threads = []

        def start(name: str, run: Callable[[], None], stop: Callable[[], None]) -> None:
            thread = threading.Thread(target=run, name=name, daemon=True)
            thread.start()
            threads.append(thread)
            stack.callback(thread.join)
            stack.callback(stop)

        worker = redactor = collector = None
        if "worker" in settings.roles:
            try:
                worker = Worker(db, lambda: rules.rulebook, settings, is_temporary=is_temporary)
            except StoreError as error:
                raise UserError(str(error)) from None
            start("worker", worker.run, worker.stop)
            if not is_temporary:
                janitor = Janitor(db, settings)
                start("janitor", janitor.run, janitor.stop)
                for outlet in outlets_of(db, settings, worker, lambda: rules.rulebook):
                    start(outlet.name, outlet.run, outlet.stop)
        instance = secrets.token_hex(8)
        has_fleet = settings.clickhouse and "api" in settings.roles and not is_temporary
        grading = Fleet(db, lambda: rules.rulebook) if has_fleet else worker
        app = create_app(db, rules, settings, authenticator, instance, grading)
        if "collector" in settings.roles:
            key = settings.redaction_key.get_secret_value() if settings.redaction_key else folder.redaction_key()
            redactor = Redactor(key.encode(), rules.rulebook.secret_patterns, settings.personal)
            payloads = RawPayloads.if_kept(db, settings)
            collector = Collector(
                db,
                redactor,
                settings.collector_limits(),
                on_stored=worker.wake if worker else None,
                identify=authenticator.sender,
                keep_raw=payloads.keep if payloads else None,
                recent=worker.recent if worker else None,
            )
            count_unadmitted(collector)
            app.include_router(http.router(collector))
        metrics, readiness = Metrics(rules, worker, collector), Readiness(db)
        app.include_router(metrics.router())
        app.include_router(readiness.router())
        if settings.metrics_port and not is_temporary:
            stack.enter_context(metrics.on_own_port(settings.host, settings.metrics_port))
        if not is_temporary:
            warm(app, db, settings)
        stopped = threading.Event()
        start("rules", lambda: _follow_rules(rules, redactor, stopped), stopped.set)

        listeners = Listeners(app, listener, collector, settings)
        host, http_port = listener.getsockname()[:2]
        grpc_port = listeners.start()
        stack.callback(listeners.stop)
        stack.callback(readiness.drain, 0 if is_temporary else settings.drain_notice)
        threads.append(listeners.thread)
        service = Service(
            settings, rules, ipaddress.ip_address(host), http_port, grpc_port, threads, authenticator.has_keys
        )
        if not is_temporary and "api" in settings.roles and folder.path.is_dir():
            note = Note(
                url=service.url, instance=instance, certificate=settings.tls_cert and settings.tls_cert.absolute()
            )
            folder.write_note(note)
            stack.callback(folder.remove_note, note)
        yield service


def _follow_rules(rules: LiveRules, redactor: Redactor | None, stopped: threading.Event) -> None:
    def feed_redactor(rulebook: Rulebook) -> None:
        if redactor:
            redactor.set_patterns(rulebook.secret_patterns)

    while not stopped.wait(RULES_POLL_SECONDS):
        rules.refresh(feed_redactor)


@contextmanager
def stop_signal() -> Iterator[threading.Event]:
    """An event that SIGTERM or Ctrl-C sets. A second signal ends the process at once, which loses nothing."""
    stop = threading.Event()
    signals = (signal.SIGINT, signal.SIGTERM)

    def handle(*_: object) -> None:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
        stop.set()

    earlier = {number: signal.signal(number, handle) for number in signals}
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
