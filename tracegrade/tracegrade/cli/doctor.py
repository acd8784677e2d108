"""`tracegrade doctor`: what each agent's telemetry can decide, and what to add."""

import shlex
from collections import Counter
from typing import Annotated, Literal

import typer

from tracegrade.cli import options
from tracegrade.cli.exit_codes import BAD_INPUT
from tracegrade.cli.traffic import DEFAULT_LIMIT, LimitOption, Traffic, has_store, read_traffic
from tracegrade.common.terminal import counted, warn
from tracegrade.config.settings import ConfigOption, Settings, load_settings

Format = Literal["text", "json"]
MOST_REASONS = 20
_REJECTED = "SELECT service, reason, sum(spans) AS total FROM rejected_spans GROUP BY ALL ORDER BY total DESC LIMIT 500"


def doctor(
    files: options.FilesArgument = None,
    policy: options.PolicyOption = None,
    tasks: options.TasksOption = None,
    output: Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to report.")] = "text",
    agent: options.AgentOption = None,
    since: options.SinceOption = None,
    limit: LimitOption = DEFAULT_LIMIT,
    url: options.UrlOption = None,
    key: options.KeyOption = None,
    tls_ca: options.CaOption = None,
    data: options.DataOption = None,
    clickhouse: options.ClickHouseOption = None,
    config: ConfigOption = None,
) -> None:
    """Say which checks each agent's telemetry can decide, and what to add for the rest.

    Reads trace files, or the stored runs when given none. With --clickhouse, it first checks that server.
    """
    from tracegrade.doctor import advice
    from tracegrade.doctor.diagnosis import Rejection, Report, diagnose
    from tracegrade.doctor.server import examine_server
    from tracegrade.doctor.text import print_report
    from tracegrade.rules import load_rulebook

    settings = load_settings(
        config, policy=policy, tasks=tasks, url=url, key=key, tls_ca=tls_ca, data=data, clickhouse=clickhouse
    )
    rulebook = load_rulebook(settings.policy, settings.tasks)
    server = examine_server(settings.clickhouse) if settings.clickhouse and not (files or settings.url) else None
    is_readable = not server or (server.has_store and not server.problems)  # to open a store would create it
    traffic = read_traffic(files, settings, agent=agent, since=since, limit=limit) if is_readable else Traffic([])
    spans, rejected = traffic.file_spans, Counter(traffic.file_rejections)
    if is_readable and not files and has_store(settings):
        spans, rejected = _stored_counts(settings)
    listed = [Rejection(reason=reason, spans=number) for reason, number in rejected.most_common(MOST_REASONS)]
    if others := rejected.total() - sum(each.spans for each in listed):
        listed.append(Rejection(reason="others", spans=others))
    report = Report(agents=diagnose(traffic.runs, rulebook), rejected=listed, help=None, server=server)
    same_runs = [*(files or ()), "--policy", settings.policy, *(["--data", data] if data else ())]
    for each in (each for examined in report.agents for each in examined.advice if each.id == "tools"):
        each.lines += f" {shlex.join(map(str, same_runs))}"
    is_unfit = bool(server and server.problems)
    if not (report.agents or is_unfit):
        report.help = f"No run among {counted(spans, 'span')}.\n{advice.NO_RUNS if spans else advice.NO_SPANS}"
    if output == "json":
        print(report.model_dump_json(ensure_ascii=True))
    else:
        print_report(report)
    if is_unfit:
        raise typer.Exit(BAD_INPUT)


def _stored_counts(settings: Settings) -> tuple[int, Counter[str]]:
    """How many spans are stored, and how many were rejected for each reason."""
    from tracegrade.client.connection import connect

    with connect(settings) as client:
        ((spans,),) = client.post("sql", {"query": "SELECT count() FROM otel_traces"})["rows"]
        if not settings.policy and client.get("status")["rules"]["policies"]:
            warn("the service grades with a policy that doctor was not given; pass the same --policy")
        rows = client.post("sql", {"query": _REJECTED})["rows"]
    return int(spans), Counter({f"{service or 'unnamed service'}: {reason}": int(n) for service, reason, n in rows})
