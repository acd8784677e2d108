"""`tracegrade import` and `tracegrade export`: runs from files or a table into the store, and back to files."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from tracegrade.cli import options
from tracegrade.cli.exit_codes import SOME_UNDECIDED
from tracegrade.cli.grade import given_files
from tracegrade.cli.show import find_run_or_conversation
from tracegrade.common.errors import UserError
from tracegrade.common.terminal import console, counted, errors, progress, safe, warn
from tracegrade.common.whole_files import FileExists, whole_file
from tracegrade.config.settings import ConfigOption, Settings, load_settings

if TYPE_CHECKING:
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    from rich.progress import Progress

    from tracegrade.client.connection import Client
    from tracegrade.client.sending import Delivery
    from tracegrade.files import Part

PASSWORD_VARIABLE = "TRACEGRADE_FROM_PASSWORD"
_URL = re.compile(r"\w{2,}:/|[^/:]+:.*@")  # with a scheme, or with a password


def _table_option(*names: str, **options: Any) -> Any:
    return typer.Option(*names, rich_help_panel="From an otel_traces table", **options)


def import_files(
    files: options.FilesArgument = None,
    source: Annotated[
        str | None,
        _table_option(
            "--from",
            metavar="URL",
            help=f"The ClickHouse server and database to read. The password may be in ${PASSWORD_VARIABLE}.",
        ),
    ] = None,
    table: Annotated[str | None, _table_option(metavar="NAME", help="The table.", show_default="otel_traces")] = None,
    services: Annotated[
        list[str] | None, _table_option("--service", metavar="NAME", help="Only this service's spans. Repeatable.")
    ] = None,
    since: Annotated[
        str | None,
        _table_option(metavar="TIME", help="Only spans begun since: an age such as 2d, or a time."),
    ] = None,
    follow: Annotated[bool, _table_option("--follow", help="Keep reading new rows into a running service.")] = False,
    policy: options.PolicyOption = None,
    tasks: options.TasksOption = None,
    url: options.UrlOption = None,
    key: options.KeyOption = None,
    tls_ca: options.CaOption = None,
    data: options.DataOption = None,
    clickhouse: options.ClickHouseOption = None,
    config: ConfigOption = None,
) -> None:
    """Store the spans of trace files or of an otel_traces table, and grade their runs. No span is stored twice.

    Exits 0 whatever the verdicts, 3 if a span was rejected, and 2 on bad input.
    """
    settings = load_settings(
        config, policy=policy, tasks=tasks, url=url, key=key, tls_ca=tls_ca, data=data, clickhouse=clickhouse
    )
    if source is None:
        # Before any file is opened: the error for a missing one would repeat the URL's password.
        if (
            table
            or services
            or since
            or follow
            or any(_URL.match(str(file)) and not file.exists() for file in files or ())
        ):
            raise UserError("a table is named with --from URL, which --table, --service, --since and --follow need")
        _import_files(given_files(files), settings)
    if files:
        raise UserError("give files or --from, not both")
    _import_table(source, table or "otel_traces", services or [], since, settings, follow=follow)


def _import_files(files: list[Path], settings: Settings) -> NoReturn:
    from tracegrade.client.sending import bodies_of
    from tracegrade.files import read_requests

    with progress() as bars:
        # All is read first, so that a broken file does not leave half a run behind.
        bodies = list(bodies_of(_without_answers(read_requests(files, bars))))
    if not bodies:
        raise UserError("nothing was imported: there is no span in the input")
    _store(settings, lambda delivery, bars: delivery.send(bars.track(bodies, description="Storing")))


def _import_table(
    url: str, name: str, services: list[str], since: str | None, settings: Settings, *, follow: bool
) -> NoReturn:
    from tracegrade.following import importing
    from tracegrade.following.table import Choice, Table

    choice = Choice(_nanoseconds(since) if since else Choice().since_ns, tuple(services))
    with closing(Table(url, name, os.environ.get(PASSWORD_VARIABLE), choice)) as table:
        if follow:
            _compare_rules(client := importing.service_to_feed(settings), settings)
            importing.follow(table, settings, client)

        def send(delivery: "Delivery", bars: "Progress") -> None:
            bars.add_task("Storing", total=None)
            importing.import_once(table, settings, delivery)

        _store(settings, send)


def _nanoseconds(since: str) -> int:
    from pydantic import TypeAdapter, ValidationError

    from tracegrade.api.filters import Moment, nanoseconds_of

    try:
        return nanoseconds_of(TypeAdapter(Moment).validate_python(since))
    except ValidationError:
        raise UserError("--since: expected an age such as 2d, or a time such as 2026-01-31T09:00:00Z") from None


def _store(settings: Settings, send: Callable[["Delivery", "Progress"], None]) -> NoReturn:
    from tracegrade.client.grading_service import policies_in, reach_service, wait_until_graded
    from tracegrade.client.sending import Delivery

    with progress() as bars, reach_service(settings) as (client, _):
        _compare_rules(client, settings)
        delivery = Delivery(client)
        try:
            send(delivery, bars)
        finally:  # also after a fault, since a table's rows are not read a second time
            for rejection in delivery.rejections:
                warn(rejection)
        if (status := client.get("status"))["worker"]:
            bars.add_task("Grading", total=None)
            wait_until_graded(client)
    grading = (
        f"Their runs are graded by {policies_in(status)}" if status["worker"] else "The store's worker grades them"
    )
    stored = counted(delivery.stored, "span")
    console.print(safe(f"Imported {stored}. {grading}; see `tracegrade runs`."), soft_wrap=True)
    raise typer.Exit(SOME_UNDECIDED if delivery.rejections else 0)


def _compare_rules(client: "Client", settings: Settings) -> None:
    from tracegrade.client.grading_service import has_rules

    if not has_rules(client, settings):
        warn("the running service has other rules than those given here, and it redacts and grades by its own")


def _without_answers(parts: Iterable["Part"]) -> Iterator["ExportTraceServiceRequest"]:
    answers = 0
    for part in parts:
        answers += len(part.answers)
        yield part.request
    if answers:
        warn(f"{counted(answers, 'oracle answer')} left out: a store believes only those that its own worker got")


def export(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Ids of runs, traces or conversations, as for show.")
    ],
    tenant: options.TenantOption = None,
    user: options.UserOption = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Where to write.", show_default="stdout")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the output file if it exists.")] = False,
    url: options.UrlOption = None,
    key: options.KeyOption = None,
    tls_ca: options.CaOption = None,
    data: options.DataOption = None,
    clickhouse: options.ClickHouseOption = None,
    config: ConfigOption = None,
) -> None:
    """Write stored runs as OTLP JSON Lines that grade the same. Their tasks and conversations come whole."""
    from tracegrade.client.connection import connect
    from tracegrade.client.stored import whole_runs
    from tracegrade.files.writing import json_line

    with connect(load_settings(config, url=url, key=key, tls_ca=tls_ca, data=data, clickhouse=clickhouse)) as client:
        found = [find_run_or_conversation(client, run, tenant, user) for run in runs]
        named = dict.fromkeys(run["run_id"] for each in found for run in each.get("turns") or [each["verdict"]])
        batches, others = whole_runs(client, named)
    try:
        with whole_file(output, replace=force) if output else nullcontext(sys.stdout.buffer) as stream:
            stream.writelines(map(json_line, batches))
    except FileExists:
        raise UserError(f"{output} exists", "name another file, or replace it with --force") from None
    if others:
        whose = "of the same tasks, conversations or totals"
        note = f"Including {counted(len(others), 'other run')} {whose}, which verdicts rest on."
        errors.print(note, style="dim", soft_wrap=True)
