"""`tracegrade policy`: working with policy files."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from tracegrade.cli import options, policy_test
from tracegrade.cli.policy_update import policy_and_traces, update_policies
from tracegrade.cli.traffic import DEFAULT_LIMIT, LimitOption, read_traffic
from tracegrade.common.errors import UserError
from tracegrade.common.terminal import console, counted, errors, safe, warn
from tracegrade.common.whole_files import FileExists, write_whole
from tracegrade.config.settings import ConfigOption, load_settings

app = typer.Typer(help="Draft, check and test policies, and print their schema.")


@app.command()
def init(
    files: options.FilesArgument = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Where to write.", show_default="stdout")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the output file if it exists.")] = False,
    update: Annotated[
        bool, typer.Option("--update", help="Add newly seen tools and agents to a policy, and keep all else.")
    ] = False,
    policy: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The file or folder to update.", show_default="policy.yaml")
    ] = None,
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
    """Draft a policy for each agent, with every guess marked for review.

    Reads trace files, or the stored runs when given none.
    """
    from tracegrade.drafting import draft_policies
    from tracegrade.drafting.updating import PolicyFiles

    if update and force:
        raise UserError("--update keeps a policy, and --force replaces it", "give one of them")
    if policy and not update:
        raise UserError("--policy names the policy to update", "add --update, or name a new file with --output")
    settings = load_settings(config, url=url, key=key, tls_ca=tls_ca, data=data, clickhouse=clickhouse)
    existing = None
    if update:
        policy, files = policy_and_traces(files or [], policy, output)
        existing = PolicyFiles(policy or settings.policy or Path("policy.yaml"), settings.tasks)
    # The policy that the settings name may be the very file that is yet to be written.
    settings = settings.model_copy(update={"policy": None, "tasks": None})
    traffic = read_traffic(files, settings, agent=agent, since=since, limit=limit)
    if traffic.file_rejections:
        warn(f"{counted(len(traffic.file_rejections), 'span')} rejected; `tracegrade doctor` says why")
    if existing:
        update_policies(existing, traffic.runs)
        return
    drafts = draft_policies(traffic.runs, always_match=agent is not None)
    if not drafts:
        raise UserError("no run to draft a policy from", "`tracegrade doctor` says how to get one")
    text = "---\n".join(draft.text() for draft in drafts)
    if output is None or output == Path("-"):
        sys.stdout.buffer.write(text.encode())
        return
    try:
        write_whole(output, text, replace=force)
    except FileExists:
        raise UserError(f"{output} exists", "add to it with --update, or replace it with --force") from None
    for draft in drafts:
        errors.print(safe(f"{draft.agent.name}: {draft.summary}"), soft_wrap=True)
    errors.print(safe(f"Wrote {output}. Check each REVIEW in it, then pass it as --policy."), soft_wrap=True)


@app.command()
def check(
    path: Annotated[Path | None, typer.Argument(metavar="PATH", help="A policy file, or a folder of them.")] = None,
    tasks: Annotated[Path | None, typer.Option(metavar="FILE", help="Task contracts to check too.")] = None,
    config: ConfigOption = None,
) -> None:
    """Check that policies and task contracts load, and warn of each key that can never take effect.

    Exits 2 at the first mistake.
    """
    from tracegrade.rules import load_with_documents
    from tracegrade.rules.idle import idle_keys
    from tracegrade.rules.slips import doubts_about

    settings = load_settings(config, policy=path, tasks=tasks)
    if not (settings.policy or settings.tasks):
        raise UserError("no policy given", "name a file or a folder: tracegrade policy check policy.yaml")
    rulebook, documents = load_with_documents(settings.policy, settings.tasks)
    for policy in rulebook.policies:
        stamp, tools = policy.stamp, counted(len(policy.tools), "tool")
        match = " and ".join(f"{key} is {' or '.join(values)}" for key, values in policy.spec.match if values)
        runs = f"runs whose {match}" if match else "any run"
        console.print(
            safe(f"ok  {stamp.name} version {stamp.version} ({stamp.digest}): {tools}, for {runs}"), soft_wrap=True
        )
    if settings.tasks:
        console.print(f"ok  {counted(len(rulebook.tasks), 'task')}")
    for doubt in (*doubts_about(rulebook, documents), *idle_keys(documents)):
        warn(doubt)


app.command()(policy_test.test)


@app.command()
def schema() -> None:
    """Print the JSON Schema of a policy, for editors."""
    from tracegrade.rules.schema import policy_schema

    print(json.dumps(policy_schema(), indent=2))
