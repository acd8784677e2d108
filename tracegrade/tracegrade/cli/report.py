"""`tracegrade report`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tracegrade.cli import options
from tracegrade.common.errors import UserError
from tracegrade.config.settings import ConfigOption, load_settings
from tracegrade_schemas.fields import parse_duration

Format = Annotated[Literal["text", "json", "markdown"], typer.Option("--format", case_sensitive=False)]


def report(
    results: Annotated[
        Path | None, typer.Argument(help="A suite's results, or recorded ones as CSV or JSON Lines; else the store.")
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="SLICE", help="day, agent, version, model, tenant, task_type; set, fault, a tag."),
    ] = None,
    deadline: Annotated[str, typer.Option(metavar="TIME", help="Within which a task counts as completed.")] = "24h",
    prices: Annotated[Path | None, typer.Option(metavar="FILE", help="A price table.")] = None,
    page: Annotated[int, typer.Option(min=1, help="Of the slices, 100 to a page.")] = 1,
    output: Format = "text",
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    agent: options.AgentOption = None,
    agent_version: options.AgentVersionOption = None,
    tenant: options.TenantOption = None,
    url: options.UrlOption = None,
    key: options.KeyOption = None,
    tls_ca: options.CaOption = None,
    data: options.DataOption = None,
    clickhouse: options.ClickHouseOption = None,
    config: ConfigOption = None,
) -> None:
    """Report success, safety, reliability and cost, over every task that was started."""
    from tracegrade.acceptance.figures import Report, report_of
    from tracegrade.acceptance.prices import Prices
    from tracegrade.acceptance.results import Results, results_or_rows
    from tracegrade.acceptance.wording import sections_of
    from tracegrade.client.connection import connect
    from tracegrade.common.layout import markdown, print_sections
    from tracegrade.rules.records import load_one

    try:
        within = parse_duration(deadline)
    except ValueError as error:
        raise UserError(f"--deadline: {error}") from None
    filters = {"since": since, "until": until, "agent": agent, "agent_version": agent_version, "tenant_id": tenant}
    table = load_one(prices, Prices) if prices else None
    if results is None:
        settings = load_settings(config, url=url, key=key, tls_ca=tls_ca, data=data, clickhouse=clickhouse)
        with connect(settings) as client:
            asked = {**filters, "by": by, "deadline": deadline, "prices": table and table.model_dump(), "page": page}
            made = Report.model_validate(client.post("report", asked))
    elif any(filters.values()):
        raise UserError("filters choose among stored runs; results are reported whole", "slice them with --by")
    elif isinstance(found := results_or_rows(results), Results):
        made = report_of(found.title, found.attempts, by or "set", table or found.prices, within, page)
    else:
        made = report_of(results.name, found, by, table or Prices(), within, page)
    if output == "json":
        print(made.model_dump_json(ensure_ascii=True))
    elif output == "markdown":
        print(markdown(made.title, sections_of(made)), end="")
    else:
        print_sections(made.title, sections_of(made))
