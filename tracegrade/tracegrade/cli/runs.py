"""`tracegrade runs`."""

import difflib
import json
from datetime import datetime
from typing import Annotated, Any, Literal

import typer
from rich.text import Text

from tracegrade.cli import options
from tracegrade.cli.options import CaOption, ClickHouseOption, DataOption, KeyOption, UrlOption
from tracegrade.common.errors import UserError
from tracegrade.common.terminal import errors, safe
from tracegrade.config.settings import ConfigOption, load_settings


def runs(
    status: options.StatusOption = None,
    code: options.CodeOption = None,
    agent: options.AgentOption = None,
    agent_version: options.AgentVersionOption = None,
    tenant: options.TenantOption = None,
    user: options.UserOption = None,
    conversation: options.ConversationOption = None,
    task: options.TaskOption = None,
    outcome: options.OutcomeOption = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    limit: Annotated[int, typer.Option(min=1, help="The most runs to list.")] = 20,
    format: Annotated[
        Literal["table", "json"], typer.Option(case_sensitive=False, help="json: one run a line.")
    ] = "table",
    url: UrlOption = None,
    key: KeyOption = None,
    tls_ca: CaOption = None,
    data: DataOption = None,
    clickhouse: ClickHouseOption = None,
    config: ConfigOption = None,
) -> None:
    """List the latest runs and their verdicts."""
    from tracegrade.client.connection import connect
    from tracegrade.client.stored import listed_runs
    from tracegrade_graders.checks.registry import CODES

    filters = {"status": status, "code": code, "agent": agent, "agent_version": agent_version}
    filters |= {"tenant_id": tenant, "user_id": user, "task_id": task, "since": since, "until": until}
    filters |= {"conversation_id": conversation, "outcome": outcome}
    with connect(load_settings(config, url=url, key=key, tls_ca=tls_ca, data=data, clickhouse=clickhouse)) as client:
        found = list(listed_runs(client, limit + 1, **filters))
    has_more, found = len(found) > limit, found[:limit]
    if format == "json":
        for run in found:
            print(json.dumps(run))
    elif not found:
        errors.print("No runs match." if any(filters.values()) else "No runs yet.")
        if code and code not in CODES and (close := difflib.get_close_matches(code, CODES, n=1, cutoff=0.85)):
            raise UserError(f"no finding is called `{code}`", f"did you mean `{close[0]}`?")
    else:
        _print_table(found)
        if has_more:
            errors.print("There are more. Raise --limit to see them.", style="dim")


def _print_table(found: list[dict[str, Any]]) -> None:
    from tracegrade.acceptance.verdict_text import STYLES
    from tracegrade.common.tables import print_table

    chats = ["conversation"] if any(run["conversation_id"] for run in found) else []
    rows = [
        [
            Text(run["status"], STYLES.get(run["status"], "cyan")),
            Text(safe(run["run_id"])),
            Text(f"{datetime.fromisoformat(run['received_at']).astimezone():%Y-%m-%d %H:%M:%S}"),
            Text(safe(run["agent"])),
            *(Text(safe(run["conversation_id"])) for _ in chats),
            Text(safe(run["task_id"])),
            Text(safe(_why(run))),
        ]
        for run in found
    ]
    print_table(["status", "run", "received", "agent", *chats, "task", "why"], rows)


def _why(run: dict[str, Any]) -> str:
    if run["status"] == "PENDING":
        return "waiting: " + ", ".join(run["gap_codes"])
    codes = run["gap_codes" if run["status"] == "INCONCLUSIVE" else "finding_codes"]
    return ", ".join([*codes, *(f"{code} (waived)" for code in run.get("waived_codes", ()))])
