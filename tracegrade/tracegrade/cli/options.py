"""Flags that several commands share. Unset is None, which leaves the setting to the environment or the file."""

from pathlib import Path
from typing import Annotated, Any

import typer

DataOption = Annotated[Path | None, typer.Option(metavar="DIR", help="The data folder.", show_default="./.tracegrade")]
ClickHouseOption = Annotated[
    str | None, typer.Option(metavar="URL", help="A ClickHouse server to use in place of the embedded engine.")
]
UrlOption = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="The service to ask.", show_default="the one that serves --data"),
]
KeyOption = Annotated[
    str | None, typer.Option("--key", metavar="KEY", help="An API key.", show_default="$TRACEGRADE_KEY")
]
CaOption = Annotated[Path | None, typer.Option(metavar="FILE", help="The authority of the service's certificate.")]
PolicyOption = Annotated[Path | None, typer.Option(metavar="PATH", help="A policy file, or a folder of them.")]
TasksOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Task contracts, YAML or JSON Lines.")]
FilesArgument = Annotated[
    list[Path] | None,
    typer.Argument(metavar="FILE...", help="Trace files, exports or message lists, or folders; - is stdin."),
]


def _filter(help: str, metavar: str = "TEXT") -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Filters")


StatusOption = Annotated[str | None, _filter("pass, fail, inconclusive or pending.")]
OutcomeOption = Annotated[str | None, _filter("completed, handed_off, abstained, failed or suspended.")]
CodeOption = Annotated[str | None, _filter("A finding or gap, such as state.duplicate_effect.")]
AgentOption = Annotated[str | None, _filter("The agent's name.")]
AgentVersionOption = Annotated[str | None, _filter("The agent's version.")]
TenantOption = Annotated[str | None, _filter("The tenant's id.")]
UserOption = Annotated[str | None, _filter("The user's id.")]
ConversationOption = Annotated[str | None, _filter("The conversation's id.")]
TaskOption = Annotated[str | None, _filter("The task's id.")]
SinceOption = Annotated[str | None, _filter("Received since: an age such as 15m, or an RFC 3339 time.", "TIME")]
UntilOption = Annotated[str | None, _filter("Received before: likewise.", "TIME")]
