"""`tracegrade show`."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich.text import Text

from tracegrade.cli.options import (
    CaOption,
    ClickHouseOption,
    DataOption,
    KeyOption,
    TenantOption,
    UrlOption,
    UserOption,
)
from tracegrade.common.errors import UserError
from tracegrade.common.terminal import console, counted, safe
from tracegrade.config.settings import ConfigOption, load_settings

if TYPE_CHECKING:
    from tracegrade.client.connection import Client
    from tracegrade_schemas.verdict import TreeRow, Verdict

Format = Literal["text", "json"]
CANDIDATES_NAMED = 5
DEEPEST_INDENT = 30


def show(
    run: Annotated[str, typer.Argument(help="A run's or trace's id, or a unique beginning; or a conversation's id.")],
    tenant: TenantOption = None,
    user: UserOption = None,
    output: Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to report.")] = "text",
    policy: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The policy to order spans by, when no service runs.")
    ] = None,
    url: UrlOption = None,
    key: KeyOption = None,
    tls_ca: CaOption = None,
    data: DataOption = None,
    clickhouse: ClickHouseOption = None,
    config: ConfigOption = None,
) -> None:
    """Show a run's verdict, and its causal tree with each finding at its spans; or each turn of a conversation.

    --tenant and --user say whose conversation, where several have its id.
    """
    from tracegrade.client.connection import connect

    with connect(
        load_settings(config, url=url, key=key, tls_ca=tls_ca, data=data, clickhouse=clickhouse, policy=policy)
    ) as client:
        found = find_run_or_conversation(client, run, tenant, user, trees=True)
    if output == "json":
        print(json.dumps(found))
    elif "trees" in found:
        _print_conversation(found)
    else:
        _print_run(found)


def _print_conversation(found: Any) -> None:
    if failed := [number for number, turn in enumerate(found["trees"], 1) if turn["verdict"]["verdict"] == "FAIL"]:
        console.print(f"It failed at turn {', '.join(map(str, failed))}.\n", style="bold red")
    for number, turn in enumerate(found["trees"], 1):
        console.print(f"Turn {number:,}", style="bold")
        _print_run(turn)
        console.print()
    console.print(_conversation_line(found, counted(len(found["turns"]), "turn")), soft_wrap=True)


def _conversation_line(conversation: Any, extent: str) -> Text:
    from tracegrade.acceptance.verdict_text import STYLES

    status = (conversation["status"], STYLES.get(conversation["status"], "bold cyan"))
    return Text.assemble(f"conversation {safe(conversation['conversation_id'])}: ", status, f", {extent}")


def _print_run(found: Any) -> None:
    from tracegrade.acceptance.verdict_text import print_verdict
    from tracegrade_schemas.verdict import TreeRow, Verdict

    verdict = Verdict.model_validate(found["verdict"])
    if found["settles_at"]:
        _print_pending(verdict, datetime.fromisoformat(found["settles_at"]))
    else:
        print_verdict(verdict)
    if place := found.get("conversation"):
        extent = f"turn {place['turn']:,} of {place['turns']:,}"
        console.print(Text("  ") + _conversation_line(place, extent), soft_wrap=True)
    for label, text in (("request", verdict.request), ("answer", verdict.answer)):
        if text:
            console.print(Text.assemble((f"  {label}: ", "dim"), safe(text)), soft_wrap=True)
    console.print()
    if found["spans_expired"]:
        console.print("Its spans have expired, so this verdict is final. --format json has its steps.", style="dim")
    _print_tree([TreeRow.model_validate(row) for row in found["tree"]], verdict)


def find_run(client: "Client", run: str) -> Any:
    if run and (found := client.of_run("tree", run)):
        return found
    return _by_beginning(client, run)


def find_run_or_conversation(
    client: "Client", asked: str, tenant: str | None, user: str | None, *, trees: bool = False
) -> Any:
    """A run's whole id comes first, then a conversation's. Only a conversation has `turns`."""
    if asked and (found := client.of_run("tree", asked)):
        return found
    if asked and (found := client.of_run("conversations", asked, tenant_id=tenant, user_id=user, trees=trees)):
        return found
    return _by_beginning(client, asked)


def _by_beginning(client: "Client", run: str) -> Any:
    for prefix in dict.fromkeys((run, run.strip().lower())):
        ids = [match["run_id"] for match in client.get("runs", id_prefix=prefix, limit=CANDIDATES_NAMED)["runs"]]
        if len(ids) > 1:
            raise UserError(f"several runs begin with `{run}`", "among them: " + ", ".join(ids))
        if ids and (found := client.of_run("tree", ids[0])):
            return found
    raise UserError(f"no run `{run}`", "`tracegrade runs` lists the latest")


def _print_pending(verdict: "Verdict", settles_at: datetime) -> None:
    console.print(Text.assemble(("PENDING", "bold cyan"), "  ", safe(verdict.run_id)), soft_wrap=True)
    when = f"{settles_at.astimezone():%Y-%m-%d %H:%M:%S}"
    console.print(f"  INCONCLUSIVE at {when} unless more spans arrive", style="dim", soft_wrap=True)
    for gap in verdict.gaps:
        console.print(Text.assemble("  waiting: ", (safe(gap.code), "bold"), "  ", safe(gap.message)), soft_wrap=True)


def _print_tree(rows: Sequence["TreeRow"], verdict: "Verdict") -> None:
    from tracegrade.acceptance.verdict_text import STYLES

    marks: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for label, code, span_ids in (
        *((finding.label, finding.code, finding.span_ids) for finding in verdict.findings),
        *(("gap", gap.code, gap.span_ids) for gap in verdict.gaps),
        *(("suspected", finding.code, finding.span_ids) for finding in verdict.suspected),
    ):
        for span_id in span_ids:
            marks[span_id][f"{label} {code}"] = STYLES[label]
    for row in rows:
        indent = "  " * min(row.depth, DEEPEST_INDENT)
        offset = "" if row.offset_ms is None else f"{row.offset_ms:+,.0f} ms"
        took = "" if row.duration_ms is None else f"{row.duration_ms:,.0f} ms"
        line = Text.assemble((f"{row.span_id:16} {offset:>10}  ", "dim"), indent, "|| " if row.concurrent else "")
        line.append(row.kind, "yellow" if row.kind == "missing" else "cyan")
        line.append("" if row.name == row.kind else f" {safe(row.name)}", "bold")
        line.append(f"  {safe(row.detail)}" if row.detail else "").append(f"  {took}" if took else "", "dim")
        console.print(line, soft_wrap=True)
        for mark, style in marks[row.span_id].items():
            console.print(Text(f"{'':29}{indent}^ {safe(mark)}", style), soft_wrap=True)
    if any(row.concurrent for row in rows):
        console.print("|| marks a span that did not wait for the one above it", style="dim")
