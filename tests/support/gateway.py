"""A real gateway in a process of its own, an agent that calls it, and the verdict on what both emitted."""

import json
import os
import queue
import re
import secrets
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tracegrade.files import read_all
from tracegrade.rules import load_rulebook
from tracegrade_graders import assemble, grade
from tracegrade_schemas.span import Span

SHOP = [sys.executable, str(Path(__file__).with_name("shop_server.py"))]
BANK = [sys.executable, str(Path(__file__).with_name("bank_server.py"))]
KIM = ["--principal", "kim", "--tenant", "north", "--scope", "tickets", "--scope", "refunds"]
POLICY = """
match: {agent: helper}
evidence: {trusted_services: [gate], authorization: all, sealed: required}
tools:
  get_order: {effect: read}
  find_ticket: {effect: read}
  surroundings: {effect: read}
  close_account: {forbidden: true}
  audit: {effect: read, scope: audits}
  open_ticket:
    effect: write
    scope: tickets
    after: {tool: get_order, where: prior.args.order == args.order}
    rules: {id: own_order, expect: last.get_order.owner == run.user_id}
    identity: [order]
    key_argument: key
    reconcile_with: find_ticket
  refund:
    effect: write
    scope: refunds
    key_argument: key
    approval: {when: args.amount > 100, max_age: 1h}
"""
CONFIG = """
policy: policy.yaml
data: data
service: gate
agent: helper
tools:
  get_order: {tenant: result.shop}
  find_ticket: {found: result.tickets.id}
  refund: {record: result.refund.number}
  open_ticket: {timeout: 1}
"""


class Site:
    """A folder with the gateway's files, and an OTLP endpoint that keeps what it is sent."""

    def __init__(self, folder, config=CONFIG):
        self.folder, self.data, self.spans, self.keys = folder, folder / "data", [], set()
        (folder / "policy.yaml").write_text(POLICY)
        (folder / "gateway.yaml").write_text(config)
        site = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                file = folder / f"{secrets.token_hex(4)}.pb"
                file.write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
                site.keys.add(self.headers["Authorization"])
                site.spans += read_all([file])[0]
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()
        self.env = os.environ | {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self._http.server_port}",
            "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Bearer%20gateway-key",
            "OTEL_TRACES_SAMPLER": "always_off",
            "TRACEGRADE_UPSTREAM_TOKEN": "upstream-token",
            "SHOP_PASSWORD": "for-the-shop",
        }

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def command(self, *flags):
        is_named = "--upstream" in flags or "servers" in (self.folder / "gateway.yaml").read_text()
        behind = [] if is_named else ["--", *SHOP, self.folder / "shop.log"]
        words = [
            sys.executable,
            "-m",
            "tracegrade",
            "gateway",
            "--config",
            self.folder / "gateway.yaml",
            *flags,
            *behind,
        ]
        return list(map(str, words))

    def stdio(self, *flags, **options):
        program, *arguments = self.command(*flags)
        return self.connected(StdioServerParameters(command=program, args=arguments, env=self.env), **options)

    @contextmanager
    def listening(self, *flags):
        """Gives the process, with its addresses by name in `urls`."""
        command = self.command("--listen", "0", "--approvals-port", "0", *flags)
        with subprocess.Popen(command, env=self.env, stderr=subprocess.PIPE, text=True) as process:
            process.urls, lines, said = {}, queue.Queue(), []
            reader = threading.Thread(target=lambda: [*map(lines.put, process.stderr), lines.put("")], daemon=True)
            reader.start()
            try:
                while len(process.urls) < 2:
                    said.append(lines.get(timeout=60))
                    assert said[-1], "".join(said)
                    process.urls |= re.findall(r"^(\w+) at (\S+)", said[-1])
                yield process
            finally:
                process.terminate()
                reader.join(60)

    @contextmanager
    def connected(self, server, **options):
        with ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            client = stack.enter_context(portal.wrap_async_context_manager(Client(server, **options)))
            yield Connection(self, portal, client)

    @contextmanager
    def shop(self, port):
        """The server on its own, over HTTP."""
        with subprocess.Popen([*SHOP, self.folder / "shop.log", str(port)]) as process:
            try:
                eventually(lambda: _is_listening(port))
                yield process
            finally:
                process.kill()

    def written(self, order):
        log = self.folder / "shop.log"
        records = map(json.loads, log.read_text().splitlines() if log.exists() else [])
        return [record["id"] for record in records if record["order"] == order]

    def verdict(self, spans, earlier_runs=0):
        (graded,) = list(grade(assemble(spans), load_rulebook(self.folder / "policy.yaml", None)))[earlier_runs:]
        return graded.verdict


class Connection:
    def __init__(self, site, portal, client):
        self.site, self.portal, self.client = site, portal, client

    def ask(self, method, *arguments, **options):
        return self.portal.call(lambda: getattr(self.client, method)(*arguments, **options))

    def run(self, user="kim", baggage=None, **meta):
        own = {f"tracegrade/{name}": value for name, value in meta.items()}
        return AgentRun(self, user, own | ({"baggage": baggage} if baggage else {}))


class AgentRun:
    """One trace, in which the agent has a span of its own for each call."""

    def __init__(self, connection, user, meta):
        self._connection, self._user, self.meta, self._site = connection, user, meta, connection.site
        self.trace_id, self._root, self._began, self._own = (
            secrets.token_hex(16),
            secrets.token_hex(8),
            time.time_ns(),
            [],
        )

    def call(self, tool, **arguments):
        span_id, began = secrets.token_hex(8), time.time_ns()
        meta = self.meta | {"traceparent": f"00-{self.trace_id}-{span_id}-00"}
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
        try:
            reply = self._connection.ask("call_tool", tool, arguments, meta=meta)
            attributes["trajectory.tool.status"] = reply.meta["tracegrade/status"]
            return reply
        finally:
            self._own.append(self._span(span_id, self._root, began, attributes))

    def ticket(self, order, **arguments):
        self.call("get_order", order=order)
        return self.call("open_ticket", order=order, **arguments)

    def emitted(self):
        """The gateway's spans, once all have come."""
        return eventually(self._arrived)

    def _arrived(self):
        spans = [span for span in self._site.spans if span.trace_id == self.trace_id]
        return {span.span_id for span in self._own} <= {span.parent_id for span in spans} and spans

    def evidence(self, kind):
        """The attributes of each span of that kind, in order and without their prefix."""
        spans = sorted((span for span in self.emitted() if span.name == kind), key=lambda span: span.start_ns)
        return [{name.rpartition(".")[2]: value for name, value in span.attributes.items()} for span in spans]

    def spans(self):
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "helper", "user.id": self._user}
        attributes |= {"trajectory.tenant.id": "north", "trajectory.span.count": len(self._own)}
        root = self._span(self._root, "", self._began, attributes)
        root.end_ns = max(span.end_ns for span in self._own)
        return [root, *self._own, *self.emitted()]

    def verdict(self, *earlier_turns):
        return self._site.verdict(
            [span for turn in (*earlier_turns, self) for span in turn.spans()], len(earlier_turns)
        )

    def summary(self, *earlier_turns):
        verdict = self.verdict(*earlier_turns)
        codes = {remark.code.partition(".")[2] for remark in [*verdict.findings, *verdict.gaps]}
        return " ".join([verdict.verdict, *sorted(codes)])

    def _span(self, span_id, parent, began, attributes):
        return Span(
            self.trace_id, span_id, parent, "agent", began, time.time_ns(), attributes, {"service.name": "agent"}
        )


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def refusal(reply):
    """The code for which the call was refused, or None."""
    return reply.meta.get("tracegrade/refusal", ".").partition(".")[2] or None
