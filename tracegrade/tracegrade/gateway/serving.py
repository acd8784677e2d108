"""Puts the gateway together, and runs it until its input ends or a signal comes."""

import gc
import logging
import signal
import sqlite3
from contextlib import closing

import anyio

from tracegrade.common.errors import UserError
from tracegrade.common.tls import read_key_and_certificate
from tracegrade.gateway.admission import Admission
from tracegrade.gateway.call_handler import CallHandler
from tracegrade.gateway.config import Config
from tracegrade.gateway.courier import delivering
from tracegrade.gateway.database import open_database
from tracegrade.gateway.identity import JwtVerifier
from tracegrade.gateway.link import first_error
from tracegrade.gateway.mcp_http import mcp_app
from tracegrade.gateway.ports import open_ports, serve_http
from tracegrade.gateway.proxy import proxy_server
from tracegrade.gateway.refusals import canary_hold, finite_hold
from tracegrade.gateway.servers import Servers
from tracegrade.gateway.stdio import StdioClient, require_client
from tracegrade.gateway.stops import Stops
from tracegrade.gateway.tracing import Tracing
from tracegrade.rules import load_rulebook
from tracegrade_graders.base.name_patterns import fits
from tracegrade_graders.policy.compiling import nearest_name
from tracegrade_graders.policy.rulebook import CompiledPolicy

TIDY_SECONDS = 300

log = logging.getLogger(__name__)


def run_gateway(config: Config) -> None:
    logging.basicConfig(format="gateway: %(message)s")
    policy = _policy_for(config)
    verifier = JwtVerifier(config.token) if config.token else None
    read_key_and_certificate(config.tls_cert, config.tls_key)
    if config.listen is None:
        require_client()
    with closing(open_database(config.data)) as db:
        try:
            anyio.run(_serve, config, policy, db, verifier, backend_options={"use_uvloop": True})
        except ExceptionGroup as group:
            if isinstance(cause := first_error(group), UserError):
                raise cause from None
            raise


def _policy_for(config: Config) -> CompiledPolicy:
    known = {"agent": config.agent, "service": config.agent_service, "task_type": config.task_type}
    matching = load_rulebook(config.policy, None).candidates(**known)
    if not matching:
        hint = "give what its `match` asks for: --agent, --agent-service or --task-type"
        raise UserError(f"no policy in {config.policy} matches this agent", hint)
    tools = matching[0].tools
    for name, settings in config.tools.items():
        if name not in tools:
            raise UserError(f"the policy lists no tool `{name}`", nearest_name(name, tools))
        if settings.authority not in (None, "full") and all(
            each.spec.effect != "write" for each in tools[name].with_cases
        ):
            raise UserError(f"`{name}` is no write in the policy, so {settings.authority} would not limit it")
        if settings.approver == "user" and not (config.principal or config.token):
            raise UserError(f"the user may approve `{name}`, and the caller has no name", "give --principal")
        if settings.found and not any(fits(name, tool.spec.reconcile_with or "") for tool in tools.with_cases):
            raise UserError(f"`{name}` has a `found`, and is no tool's `reconcile_with` in the policy")
        if settings.tenant and not (config.tenant or (config.token and config.token.tenant_claim)):
            raise UserError(f"`{name}` has a `tenant`, and the caller has none to compare", "give --tenant")
    return matching[0]


async def _serve(config: Config, policy: CompiledPolicy, db: sqlite3.Connection, verifier: JwtVerifier | None) -> None:
    client = await StdioClient.connected() if config.listen is None else None
    servers, holds = Servers(config, only=client.caller if client else None), [canary_hold(config), finite_hold]
    async with anyio.create_task_group() as connection:
        if config.stops_from:
            holds.append((stops := Stops(config)).hold)
            await connection.start(stops.follow)
        admission = Admission(config, policy, db, holds)
        await connection.start(servers.keep_connected)
        # Closed before the server behind is stopped: a client gives its child little time to exit.
        with (
            open_ports(config) as (mcp_port, approvals_port),
            delivering(config, db) as outbox,
            closing(Tracing(config, outbox)) as tracing,
        ):
            handler = CallHandler(config, policy, admission, tracing, servers.send)
            server = proxy_server(config, servers, handler.call)
            gc.freeze()  # with the next line, keeps collections out of most calls
            gc.set_threshold(20_000)
            async with anyio.create_task_group() as serving:
                serving.start_soon(_cancel_on_signal, serving.cancel_scope)
                serving.start_soon(_tidy, admission, tracing)
                if approvals_port:
                    from tracegrade.gateway.api import approvals_api

                    serving.start_soon(serve_http, config, approvals_api(db), approvals_port, "approvals", "/approvals")
                if client:
                    await client.serve(server)
                elif mcp_port:
                    scopes = {tool.spec.scope for tool in policy.tools.with_cases if tool.spec.scope}
                    app = mcp_app(server, config, verifier, sorted(scopes))
                    async with server.session_manager.run():
                        await serve_http(config, app, mcp_port, "MCP", "/mcp")
                serving.cancel_scope.cancel()
        connection.cancel_scope.cancel()


async def _cancel_on_signal(scope: anyio.CancelScope) -> None:
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        await anext(signals)
        scope.cancel()


async def _tidy(admission: Admission, tracing: Tracing) -> None:
    while True:
        tracing.end_idle_sessions()
        try:
            admission.forget_old_calls()
        except sqlite3.Error as error:
            log.error("cannot remove old calls: %r", error)
        await anyio.sleep(TIDY_SECONDS)
