"""How commands reach the API: through the running service, or in this process when none runs."""

import asyncio
import ssl
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self
from urllib.parse import quote, urlencode

import httpx2
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tracegrade.common.data_folder import INSTANCE_HEADER, DataFolder
from tracegrade.common.errors import UserError
from tracegrade.common.tls import is_certificate_untrusted, trusting
from tracegrade.config.settings import Settings
from tracegrade_collector.otlp.spans import sender_in
from tracegrade_collector.senders import FIRST_SENDER
from tracegrade_schemas.span import Sender

CONNECT_SECONDS, ANSWER_SECONDS = 5, 120
PROTOBUF = "application/x-protobuf"
SEND_ATTEMPTS = 30


class Client:
    """Its methods give the decoded answer, and raise UserError for a refusal."""

    def __init__(
        self,
        url: str,
        transport: httpx2.AsyncBaseTransport | None = None,
        key: str | None = None,
        verify: ssl.SSLContext | bool = True,
    ) -> None:
        self._url, self._transport, self._verify = url, transport, verify
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

    @classmethod
    def local(cls, url: str, key: str | None = None, certificate: Path | None = None) -> Self:
        """`certificate` is the service's own, which need not name a loopback address."""
        verify = trusting(certificate)
        if isinstance(verify, ssl.SSLContext):
            verify.check_hostname = False
            verify.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return cls(url, httpx2.AsyncHTTPTransport(verify), key)  # with its own transport it uses no proxy

    def instance(self) -> str:
        """Which start of a service answers."""
        return str(self._send("GET", "healthz", "").headers.get(INSTANCE_HEADER))

    def get(self, route: str, **parameters: Any) -> Any:
        given = {name: value for name, value in parameters.items() if value is not None}
        return self._decode(self._send("GET", route, params=given))

    def post(self, route: str, body: Mapping[str, Any], *, timeout: float | None = ANSWER_SECONDS) -> Any:
        """With no timeout, it waits for as long as the service works."""
        return self._decode(self._send("POST", route, timeout=timeout, json=body))

    def download(self, route: str, into: IO[bytes], missing: str) -> None:
        """Waits for as long as the service works. `missing` is the message for a 404."""

        async def fetch() -> httpx2.Response:
            async with self._http(timeout=None) as http, http.stream("GET", f"{self._url}/api/v1/{route}") as reply:
                if reply.is_success:
                    async for block in reply.aiter_bytes():
                        into.write(block)
                else:
                    await reply.aread()
                return reply

        try:
            reply = asyncio.run(fetch())
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise UserError(f"no whole answer from {self._url}: {str(error) or type(error).__name__}") from None
        if reply.status_code == httpx2.codes.NOT_FOUND:
            raise UserError(missing)
        if not reply.is_success:
            self._decode(reply)

    def of_run(self, route: str, run_id: str, **parameters: Any) -> Any:
        """None for an unknown run or conversation."""
        given = {name: value for name, value in parameters.items() if value is not None}
        # Dots are escaped too, or the id `..` would be read as a step up the path.
        reply = self._send(
            "GET", f"{route}/{quote(run_id, safe='', errors='replace').replace('.', '%2E')}", params=given
        )
        return None if reply.status_code == httpx2.codes.NOT_FOUND else self._decode(reply)

    def send_spans(self, body: bytes) -> ExportTracePartialSuccess:
        """Posts a trace request in protobuf, and tells what was rejected. Exported spans keep their first sender."""
        answers = [self._send_as(sender, part) for sender, part in _by_sender(body).items()]
        return ExportTracePartialSuccess(
            rejected_spans=sum(answer.rejected_spans for answer in answers),
            error_message="; ".join(answer.error_message for answer in answers if answer.error_message),
        )

    def _send_as(self, sender: Sender, body: bytes) -> ExportTracePartialSuccess:
        headers = {"Content-Type": PROTOBUF} | ({FIRST_SENDER: urlencode(sender._asdict())} if any(sender) else {})
        for _ in range(SEND_ATTEMPTS):
            reply = self._send("POST", "traces", "v1/", content=body, headers=headers)
            if reply.status_code != httpx2.codes.SERVICE_UNAVAILABLE:
                break
            time.sleep(1)
        if reply.headers.get("content-type") != PROTOBUF:
            hint = "give the HTTP port of a `tracegrade serve` that has the collector role"
            raise UserError(f"{self._url} takes no spans (HTTP {reply.status_code})", hint)
        if not reply.is_success:
            raise UserError(f"the spans were refused: {Status.FromString(reply.content).message}")
        return ExportTraceServiceResponse.FromString(reply.content).partial_success

    def _http(self, timeout: float | None) -> httpx2.AsyncClient:
        timeouts = httpx2.Timeout(timeout, connect=CONNECT_SECONDS)
        return httpx2.AsyncClient(
            transport=self._transport, timeout=timeouts, headers=self._headers, verify=self._verify
        )

    def _send(
        self, method: str, route: str, prefix: str = "api/v1/", timeout: float | None = ANSWER_SECONDS, **options: Any
    ) -> httpx2.Response:
        async def send() -> httpx2.Response:
            async with self._http(timeout) as http:
                return await http.request(method, f"{self._url}/{prefix}{route}", **options)

        try:
            return asyncio.run(send())
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            cause = str(error) or type(error).__name__
            is_untrusted = is_certificate_untrusted(error)
            hint = "name its authority with --tls-ca" if is_untrusted else "is `tracegrade serve` running there?"
            raise UserError(f"no answer from {self._url}: {cause}", hint) from None

    def _decode(self, reply: httpx2.Response) -> Any:
        try:
            answer = reply.json()
            if reply.is_success:
                return answer
            if reply.status_code == httpx2.codes.UNAUTHORIZED:
                raise UserError(str(answer["detail"]), "give a key with --key or TRACEGRADE_KEY")
            if reply.status_code != httpx2.codes.NOT_FOUND:
                raise UserError(str(answer["detail"]))
        except (ValueError, KeyError, TypeError):
            pass
        hint = "give the HTTP port of a `tracegrade serve` that has the api role"
        raise UserError(f"{self._url} does not answer as tracegrade's API (HTTP {reply.status_code})", hint)


def _by_sender(body: bytes) -> dict[Sender, bytes]:
    parts: dict[Sender, ExportTraceServiceRequest] = defaultdict(ExportTraceServiceRequest)
    for group in ExportTraceServiceRequest.FromString(body).resource_spans:
        for scope in group.scope_spans:
            parts[sender_in(scope.scope)].resource_spans.add(resource=group.resource, scope_spans=[scope])
    return {sender: part.SerializeToString() for sender, part in parts.items()}


def key_in(settings: Settings) -> str | None:
    return settings.key.get_secret_value() if settings.key else None


@contextmanager
def connect(settings: Settings) -> Iterator[Client]:
    if client := running_service(settings):
        yield client
    else:
        from tracegrade.access.authenticator import Authenticator
        from tracegrade.access.keys import new_secret
        from tracegrade.access.opening import keys_of, open_database
        from tracegrade.api.app import create_app
        from tracegrade.rules.live_rules import LiveRules

        require_data(settings)
        rules = LiveRules(settings.policy, settings.tasks)
        with closing(open_database(settings)) as db:
            secret = new_secret()  # whoever can open the store needs no key, but is held to one that is given
            authenticator = Authenticator(keys_of(db, settings), secret)
            app = create_app(db, rules, settings.model_copy(update={"roles": {"api"}}), authenticator)
            yield Client("http://localhost", httpx2.ASGITransport(app), key_in(settings) or secret)


def require_data(settings: Settings) -> None:
    if not settings.clickhouse and not DataFolder(settings.data).engine.is_dir():
        raise UserError(f"no data in {settings.data}", "start `tracegrade serve`, or give --data or --url")


def running_service(settings: Settings) -> Client | None:
    if settings.url:
        return Client(settings.url, key=key_in(settings), verify=trusting(settings.tls_ca))
    return None if settings.clickhouse else _noted_service(DataFolder(settings.data), key_in(settings))


def _noted_service(folder: DataFolder, key: str | None) -> Client | None:
    """A killed service leaves its note behind, and its port may since have gone to one with other data."""
    if note := folder.read_note():
        with suppress(UserError):
            if Client.local(note.url, None, note.certificate).instance() == note.instance:
                return Client.local(note.url, key, note.certificate)
    return None
