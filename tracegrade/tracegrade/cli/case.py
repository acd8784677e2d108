"""`tracegrade case`."""

import random
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracegrade.cli import options
from tracegrade.cli.exit_codes import SOME_FAILED
from tracegrade.cli.show import find_run
from tracegrade.common.errors import UserError
from tracegrade.common.terminal import console, counted, safe
from tracegrade.config.settings import ConfigOption, Settings, load_settings

if TYPE_CHECKING:
    from tracegrade_graders import Rulebook
    from tracegrade_schemas.span import Span

app = typer.Typer(help="Keep an incident as a regression case.")


@app.command()
def from_run(
    run: Annotated[str, typer.Argument(help="A run's id; a unique beginning will do.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, whose name the task takes.")],
    keep: Annotated[list[str] | None, typer.Option(metavar="WORD", help="Leave this as it is. Repeatable.")] = None,
    traces: Annotated[Path | None, typer.Option(metavar="FILE", help="Find the run here, not in the store.")] = None,
    policy: options.PolicyOption = None,
    tasks: options.TasksOption = None,
    url: options.UrlOption = None,
    key: options.KeyOption = None,
    tls_ca: options.CaOption = None,
    data: options.DataOption = None,
    clickhouse: options.ClickHouseOption = None,
    config: ConfigOption = None,
) -> None:
    """Write a failed run with its words, numbers, ids and times replaced, once it is seen to fail the same way."""
    from tracegrade.cases.folder import TASK, write_case
    from tracegrade.cases.making import Incident, reasons_of
    from tracegrade.rules import load_rulebook

    settings = load_settings(
        config, policy=policy, tasks=tasks, url=url, key=key, tls_ca=tls_ca, data=data, clickhouse=clickhouse
    )
    rulebook = load_rulebook(settings.policy, settings.tasks)
    run_id, spans = _from_file(traces, run, settings, rulebook) if traces else _from_store(run, settings)
    incident = Incident(spans, run_id, rulebook, settings.attributes)
    made = incident.case(keep or [], random.SystemRandom())
    write_case(made, out)
    left = sorted(word for word in made.names.left - incident.known if len(word) > 1)
    lines = [
        f"Wrote {out}. It fails with {', '.join(reasons_of(made.grade.verdict))}, as the run did.",
        f"Replaced {counted(len(made.names.replaced), 'word or number', 'words and numbers')}, and every id and time.",
        f"Left, beside common words and the policy's: {', '.join(left) or 'nothing'}. Read it before you commit it.",
        f"To try an agent on it, add {out / TASK} to a suite's `tasks`, and put what the user says into plain words.",
    ]
    for line in lines:
        console.print(safe(line), soft_wrap=True)


@app.command()
def check(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Cases, or a folder of them.")],
    policy: options.PolicyOption = None,
    config: ConfigOption = None,
) -> None:
    """See that a policy and this grader still fail each case for its reason. Exits 1 if not."""
    from tracegrade.cases.folder import CASE, regraded
    from tracegrade.cases.making import reasons_of

    settings, is_any_lost = load_settings(config, policy=policy), False
    if not (cases := sorted(file.parent for folder in folders for file in folder.rglob(CASE))):
        raise UserError(f"there is no {CASE} in {', '.join(map(str, folders))}")
    for folder in cases:
        expected, verdict = regraded(folder, settings.policy, settings.attributes)
        lost = [code for code in expected.fails_with if not verdict or code not in reasons_of(verdict)]
        is_any_lost |= bool(lost)
        line = f"MISSED  {folder}  {', '.join(lost)}" if lost else f"caught  {folder}  {', '.join(expected.fails_with)}"
        console.print(safe(line), soft_wrap=True)
    raise typer.Exit(SOME_FAILED if is_any_lost else 0)


def _from_store(run: str, settings: Settings) -> tuple[str, list["Span"]]:
    from tracegrade.client.connection import connect
    from tracegrade.client.stored import whole_runs

    with connect(settings) as client:
        run_id = find_run(client, run)["verdict"]["run_id"]
        return run_id, [span for spans in whole_runs(client, [run_id])[0] for span in spans]


def _from_file(file: Path, prefix: str, settings: Settings, rulebook: "Rulebook") -> tuple[str, list["Span"]]:
    from tracegrade.files import read_all
    from tracegrade_graders import Run, assemble
    from tracegrade_graders.grading import in_totals_of

    spans = read_all([file])[0]
    runs = assemble(spans, aliases=settings.attributes)
    found = [run for run in runs if run.id == prefix] or [run for run in runs if run.id.startswith(prefix)]
    if len(found) != 1:
        raise UserError(f"{file} has {counted(len(found), 'run')} whose id begins with `{prefix}`")
    own, task = found[0], found[0].task_key
    deliveries = [run for run in runs if run is own or (task and run.task_key == task)]
    turns = (
        turn
        for run in (*deliveries, *in_totals_of(own, runs, rulebook))
        for turn in run.thread or [run]
        if isinstance(turn, Run)
    )
    wanted = {trace for turn in turns for trace in turn.trace_ids}
    return own.id, [span for span in spans if span.trace_id in wanted]
