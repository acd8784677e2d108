"""`tracegrade gateway`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from tracegrade.cli.options import DataOption, PolicyOption


def _option(help: str, metavar: str, *names: str, default: str | bool = False) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=default)


def gateway(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="The MCP server to start, on stdio.")
    ] = None,
    upstream: Annotated[str | None, _option("The MCP server to reach over HTTP instead.", "URL")] = None,
    policy: PolicyOption = None,
    mode: Annotated[str | None, _option("observe records; enforce also refuses.", "TEXT", default="observe")] = None,
    config: Annotated[Path | None, _option("Settings as YAML; flags win over it.", "FILE")] = None,
    data: DataOption = None,
    service: Annotated[str | None, _option("Its own service.name.", "NAME", default="tracegrade-gateway")] = None,
    principal: Annotated[str | None, _option("The user on whose behalf calls are made.", "USER")] = None,
    tenant: Annotated[str | None, _option("That user's tenant.", "ID")] = None,
    scopes: Annotated[list[str] | None, _option("A scope that the user holds. Repeatable.", "TEXT", "--scope")] = None,
    agent: Annotated[str | None, _option("The agent's name, to choose the policy.", "NAME")] = None,
    agent_service: Annotated[str | None, _option("The agent's service.name, likewise.", "NAME")] = None,
    task_type: Annotated[str | None, _option("The kind of task, likewise.", "NAME")] = None,
    timeout: Annotated[str | None, _option("How long a call may take.", "SECONDS", default="60")] = None,
    read_only: Annotated[list[str] | None, _option("Refuse this write. Repeatable.", "TOOL")] = None,
    draft_only: Annotated[list[str] | None, _option("Allow this write only as a draft. Repeatable.", "TOOL")] = None,
    stops_from: Annotated[str | None, _option("Refuse the writes that this service has stopped.", "URL")] = None,
    listen: Annotated[int | None, _option("Serve streamable HTTP at /mcp, not stdio.", "PORT")] = None,
    approvals_port: Annotated[int | None, _option("Serve the approvals API.", "PORT")] = None,
    host: Annotated[str | None, _option("Where both ports listen.", "ADDRESS", default="127.0.0.1")] = None,
    tls_cert: Annotated[Path | None, _option("A PEM certificate, for both ports.", "FILE")] = None,
    tls_key: Annotated[Path | None, _option("Its private key.", "FILE")] = None,
    public_url: Annotated[str | None, _option("The MCP address as clients know it, behind a proxy.", "URL")] = None,
    allow_open: Annotated[
        bool | None, typer.Option("--allow-open", help="Listen beyond loopback without tokens.")
    ] = None,
) -> None:
    """Stand in front of an MCP server: record the evidence for each call, and refuse what the policy forbids."""
    flags = dict(locals())
    from tracegrade.gateway.config import load_config

    del flags["config"], flags["read_only"], flags["draft_only"]
    authorities = dict.fromkeys(draft_only or [], "draft-only") | dict.fromkeys(read_only or [], "read-only")
    settings = load_config(config, flags, authorities)
    from tracegrade.gateway.serving import run_gateway

    run_gateway(settings)
