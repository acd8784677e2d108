"""`tracegrade sql` and `tracegrade query`."""

import csv
import json
import sys
from typing import Annotated, Literal

import typer
from rich.text import Text

from tracegrade.cli.options import CaOption, ClickHouseOption, DataOption, KeyOption, UrlOption
from tracegrade.common.errors import UserError
from tracegrade.common.spreadsheet import cell_text, csv_cell
from tracegrade.common.tables import print_table
from tracegrade.common.terminal import safe
from tracegrade.config.settings import ConfigOption, Settings, load_settings

Format = Literal["table", "json", "csv"]
FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False, help="json: one row a line.")]


def sql(
    query: Annotated[str, typer.Argument(help="One SELECT in ClickHouse SQL; - reads it from stdin.")],
    output: FormatOption = "table",
    url: UrlOption = None,
    key: KeyOption = None,
    tls_ca: CaOption = None,
    data: DataOption = None,
    clickhouse: ClickHouseOption = None,
    config: ConfigOption = None,
) -> None:
    """Run a read-only query over runs, steps, findings, tried_rules, verdicts and otel_traces."""
    try:
        query = (sys.stdin.buffer.read() if query == "-" else query.encode()).decode("utf-8-sig")
    except UnicodeError:
        raise UserError("the query is not UTF-8 text") from None
    settings = load_settings(config, url=url, key=key, tls_ca=tls_ca, data=data, clickhouse=clickhouse)
    _print_answer(settings, query, output)


def query(
    name: Annotated[str | None, typer.Argument(help="Without one, the queries are listed.")] = None,
    values: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="Its parameters.")] = None,
    show_sql: Annotated[bool, typer.Option("--sql", help="Print its SQL, and do not run it.")] = False,
    output: FormatOption = "table",
    url: UrlOption = None,
    key: KeyOption = None,
    tls_ca: CaOption = None,
    data: DataOption = None,
    clickhouse: ClickHouseOption = None,
    config: ConfigOption = None,
) -> None:
    """Run a ready query for an incident, such as duplicate-effects."""
    from tracegrade_store.queries.incident_queries import QUERIES

    if name is None:
        rows = [(q.name, " ".join(map("=".join, q.parameters.items())), q.title) for q in QUERIES.values()]
        print_table(("query", "parameters", "shows"), [list(map(Text, row)) for row in rows])
        return
    if not (ready := QUERIES.get(name.lower().replace("_", "-").replace("ized", "ised"))):
        raise UserError(f"there is no query `{name}`", f"there are: {', '.join(QUERIES)}")
    if bare := [value for value in values or () if "=" not in value]:
        raise UserError(f"`{bare[0]}` is not NAME=VALUE", f"try {next(iter(ready.parameters))}={bare[0]}")
    try:
        text = ready.filled(dict(value.split("=", 1) for value in values or ())).sql
    except ValueError as error:
        raise UserError(str(error)) from None
    if show_sql:
        print(text)
    else:
        settings = load_settings(config, url=url, key=key, tls_ca=tls_ca, data=data, clickhouse=clickhouse)
        _print_answer(settings, text, output)


def _print_answer(settings: Settings, query: str, output: Format) -> None:
    from tracegrade.client.connection import connect

    with connect(settings) as client:
        result = client.post("sql", {"query": query})
    columns, rows = result["columns"], result["rows"]
    if output == "json":
        for row in rows:
            print(json.dumps(dict(zip(columns, row, strict=True))))
    elif output == "csv":
        shown = safe if sys.stdout.isatty() else str
        csv.writer(sys.stdout).writerows([shown(csv_cell(value)) for value in row] for row in [columns, *rows])
    else:
        print_table(
            columns, [[Text("NULL", "dim") if v is None else Text(safe(cell_text(v))) for v in row] for row in rows]
        )
