"""`tracegrade demo`: the whole path, from an agent's spans to its verdicts."""

import os
import shlex
import shutil
import socket
import sys
import time
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from tracegrade.common.errors import UserError
from tracegrade.common.terminal import console, errors, safe
from tracegrade.config.settings import Settings

if TYPE_CHECKING:
    from tracegrade_schemas.verdict import Verdict

SETTLE_SECONDS = 1
PATIENCE_SECONDS = 30
QUERY = "SELECT code, count() FROM findings GROUP BY code"


def demo(
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the data here.", show_default="a temporary folder")
    ] = None,
    history: Annotated[
        bool | None, typer.Option(help="Add a made-up day with an incident.", show_default="in a terminal")
    ] = None,
    http_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="For the console.", show_default="4318, or any free one")
    ] = None,
    grpc_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="For OTLP/gRPC.", show_default="4317, or any free one")
    ] = None,
) -> None:
    """Start the service, send it five runs and a chat of an example agent, and print their verdicts."""
    from tracegrade.acceptance.verdict_text import print_verdict
    from tracegrade.demo.desk import DATABASE_VARIABLE, POLICY, Desk
    from tracegrade.demo.scenarios import SCENARIOS
    from tracegrade.demo.tickets import TicketSystem
    from tracegrade.server.service import running, stop_signal

    with stop_signal() as stop, TemporaryDirectory(prefix="tracegrade-demo-") as scratch, ExitStack() as stack:
        folder = data.expanduser() if data else Path(scratch, "data")
        settings = _settings(folder, POLICY.parent, {"http_port": http_port, "grpc_port": grpc_port})
        if has_history := sys.stdout.isatty() if history is None else history:
            _add_history(settings)
        service = stack.enter_context(running(settings))
        tickets = TicketSystem(Path(scratch, "tickets.db"))
        os.environ[DATABASE_VARIABLE] = str(tickets.database)
        console.print("A support agent works through `tracegrade gateway` against an MCP ticket server.")
        console.print(f"Their spans go to {service.url}/v1/traces", soft_wrap=True)
        console.print(f"The policy: {safe(str(POLICY))}", soft_wrap=True)
        with errors.status("Waiting for the verdicts"):
            desk = Desk(tickets, service.url)
            stories = {run_id: scenario.story for run_id, scenario in desk.play(SCENARIOS).items()} | desk.chat()
            verdicts = _await_verdicts(service.url, stories)
        for verdict in verdicts:
            console.print(f"\n# {stories[verdict.run_id]}", style="bold", soft_wrap=True)
            print_verdict(verdict, compact=True)
        run_id = max(verdicts, key=lambda verdict: len(verdict.findings)).run_id
        if sys.stdout.isatty():
            _suggest("Try these in another terminal:", run_id, ["--url", service.url])
            incident = " It also has a made-up day in which an agent refunded twice." if has_history else ""
            console.print(f"\nThe console is at {service.url}/{incident}", soft_wrap=True)
            console.print(f"Serving on {service.url} until Ctrl-C.", soft_wrap=True)
            service.wait(stop)
        elif data:
            _suggest("Try these:", run_id, ["--data", str(data)])
        else:
            console.print("\nTo explore these runs, start the demo in a terminal or give it --data DIR.")


def _settings(folder: Path, policy: Path, ports: dict[str, int | None]) -> Settings:
    """Built without the user's own settings, which may name a production store."""
    settings = Settings.model_construct(data=folder, policy=policy, settle=SETTLE_SECONDS)
    taken = {name: 0 for name in ports if not _is_free(settings.host, getattr(settings, name))}
    return settings.model_copy(update=taken | {name: port for name, port in ports.items() if port is not None})


def _add_history(settings: Settings) -> None:
    from tracegrade.access.opening import open_database
    from tracegrade.common.data_folder import DataFolder
    from tracegrade.demo.history import store_history
    from tracegrade_store.engine.errors import StoreError

    DataFolder(settings.data).create()
    with errors.status("Making up a day of traffic"), open_database(settings) as db:
        try:
            store_history(db)
        except StoreError as error:
            raise UserError(str(error)) from None


def _is_free(host: str, port: int) -> bool:
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return False
    return True


def _await_verdicts(url: str, run_ids: Collection[str]) -> list["Verdict"]:
    from tracegrade.client.connection import Client
    from tracegrade.client.grading_service import wait_until_graded
    from tracegrade_schemas.verdict import Verdict

    client, deadline = Client.local(url), time.monotonic() + PATIENCE_SECONDS
    wait_until_graded(client)
    while True:
        found = [client.of_run("runs", run_id) for run_id in run_ids]
        verdicts = [Verdict.model_validate(verdict) for verdict in found if verdict]
        if not (missing := len(found) - sum(map(_is_final, verdicts))):
            return verdicts
        if time.monotonic() > deadline:
            raise UserError(
                f"{missing} of {len(found)} verdicts did not arrive within {PATIENCE_SECONDS} s",
                "check that no OTEL_* or proxy variable keeps the exporter from sending",
            )
        time.sleep(0.2)


def _is_final(verdict: "Verdict") -> bool:
    """A FAIL is published before the oracle has answered, and a pause before the turn that ends it."""
    return not any(gap.is_awaited or gap.code == "evidence.run_suspended" for gap in verdict.gaps)


def _suggest(heading: str, run_id: str, source: list[str]) -> None:
    console.print(f"\n{heading}")
    for arguments in (["runs"], ["show", run_id], ["sql", QUERY]):
        console.print(f"  {safe(shlex.join([*_program(), *arguments, *source]))}", soft_wrap=True)


def _program() -> list[str]:
    """How to call this installation, which after `make demo` is not on the PATH."""
    script = Path(sys.argv[0]).absolute()
    if script.name != "tracegrade":
        return [sys.executable, "-m", "tracegrade"]
    return ["tracegrade" if shutil.which("tracegrade") == str(script) else str(script)]
