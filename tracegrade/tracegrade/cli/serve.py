"""`tracegrade serve`."""

from pathlib import Path
from typing import Annotated

import typer

from tracegrade.cli.options import ClickHouseOption, DataOption
from tracegrade.config.settings import ConfigOption, load_settings


def serve(
    data: DataOption = None,
    policy: Annotated[Path | None, typer.Option(metavar="PATH", help="A policy file, or a folder of them.")] = None,
    tasks: Annotated[Path | None, typer.Option(metavar="FILE", help="Task contracts, YAML or JSON Lines.")] = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")] = None,
    http_port: Annotated[int | None, typer.Option(help="For OTLP/HTTP and the API.", show_default="4318")] = None,
    grpc_port: Annotated[int | None, typer.Option(help="For OTLP/gRPC.", show_default="4317")] = None,
    clickhouse: ClickHouseOption = None,
    zookeeper: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="ZooKeeper or ClickHouse Keeper, for several workers.")
    ] = None,
    roles: Annotated[
        str | None, typer.Option(metavar="LIST", help="What this process does.", show_default="collector,worker,api")
    ] = None,
    settle: Annotated[
        str | None,
        typer.Option(metavar="SECONDS", help="How long a run with gaps waits for more spans.", show_default="30"),
    ] = None,
    max_run_spans: Annotated[
        int | None, typer.Option(help="A run with more spans is not graded.", show_default="100000")
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(metavar="FILE", help="A PEM certificate, for both ports.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    allow_open: Annotated[bool, typer.Option("--allow-open", help="Listen beyond loopback without keys.")] = False,
    metrics_port: Annotated[int | None, typer.Option(help="Also serve /metrics here, without a key.")] = None,
    log_format: Annotated[str | None, typer.Option(metavar="FORMAT", help="text or json.", show_default="text")] = None,
    drain_notice: Annotated[
        str | None,
        typer.Option(metavar="SECONDS", help="How long /readyz fails before the ports close.", show_default="0"),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Receive OTLP traces, grade runs as they arrive, and answer the API."""
    from tracegrade.cli.serve_output import announce, logged
    from tracegrade.common.allocators import reuse_freed_memory
    from tracegrade.common.garbage import collect_rarely
    from tracegrade.server.service import running, stop_signal

    settings = load_settings(
        config,
        data=data,
        policy=policy,
        tasks=tasks,
        host=host,
        http_port=http_port,
        grpc_port=grpc_port,
        clickhouse=clickhouse,
        zookeeper=zookeeper,
        roles=roles,
        settle=settle,
        max_run_spans=max_run_spans,
        tls_cert=tls_cert,
        tls_key=tls_key,
        allow_open=allow_open or None,
        metrics_port=metrics_port,
        log_format=log_format,
        drain_notice=drain_notice,
    )
    reuse_freed_memory()
    with logged(settings), stop_signal() as stop, running(settings) as service:
        collect_rarely()  # again, now that the service's modules and rules are loaded
        announce(service)
        service.wait(stop)
