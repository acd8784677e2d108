"""`tracegrade suite`."""

import shlex
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from tracegrade.cli import options
from tracegrade.cli.exit_codes import SOME_FAILED, SOME_UNDECIDED
from tracegrade.common.errors import UserError
from tracegrade.common.terminal import console, counted, errors, safe, warn
from tracegrade.common.whole_files import write_whole
from tracegrade.config.settings import ConfigOption, load_settings

app = typer.Typer(help="Run an agent over task contracts, with injected faults.")
SuiteArgument = Annotated[Path, typer.Argument(metavar="SUITE", help="A suite.yaml, or its folder.")]
ResultsArgument = Annotated[Path, typer.Argument(metavar="RESULTS", help="The folder that `suite run` wrote.")]


@app.command()
def run(
    file: SuiteArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where results and traces go.")],
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Which of the suite's agents.")] = None,
    trials: Annotated[
        int | None,
        typer.Option("--trials", "-k", min=1, help="Of each task.", show_default="as the criteria ask, or 1"),
    ] = None,
    sets: Annotated[list[str] | None, typer.Option("--set", metavar="SET", help="Only this set. Repeatable.")] = None,
    tasks: Annotated[list[str] | None, typer.Option("--task", metavar="ID", help="Only this task. Repeatable.")] = None,
    rerun: Annotated[
        str | None, typer.Option(metavar="REASON", help="Finish --out, and repeat what did not pass.")
    ] = None,
    controls: Annotated[bool, typer.Option(help="First check the grader on the two known records.")] = True,
) -> None:
    """Run each task several times, from its own initial state, and report each set apart.

    Exits 0 if every trial passes, 1 if any fails, 3 if any other is undecided, and 2 on bad input.
    """
    from tracegrade.acceptance.attempts import trials_of
    from tracegrade.acceptance.decision_files import withdraw_decision
    from tracegrade.acceptance.figures import USUAL_DEADLINE, ending_of, report_of
    from tracegrade.acceptance.wording import sections_of
    from tracegrade.common.layout import print_sections
    from tracegrade.rules.slips import doubts_about
    from tracegrade.suite import recording
    from tracegrade.suite.loading import Suite

    suite = Suite(file)
    for doubt in doubts_about(suite.rulebook):
        warn(doubt)
    if controls:
        suite.check_controls()
    if rerun is None:
        name, chosen = suite.agent_named(agent), suite.chosen(sets or [], tasks or [])
        count = trials or (suite.criteria.trials if suite.criteria else 1)
        results = recording.begin(suite, name, chosen, count, out, has_controls=controls)
    elif agent or trials or sets or tasks or not rerun.strip():
        raise UserError("--rerun takes a reason, and keeps the agent, tasks and trials of the first run")
    else:
        results = recording.resume(suite, out)
        results.has_controls &= controls
    withdraw_decision(out)
    for attempts in recording.record(suite, results, out, rerun):
        for each in attempts:
            errors.print(
                safe(f"{ending_of(each):<12}  {each.task_id}  {recording.described(each)}".rstrip()), soft_wrap=True
            )
    report = report_of(results.title, results.attempts, "set", results.prices, USUAL_DEADLINE)
    print_sections(report.title, sections_of(report))
    if any(each.has_failed for each in results.attempts):
        raise typer.Exit(SOME_FAILED)
    raise typer.Exit(0 if all(trial.went_as_planned for trial in trials_of(results.attempts)) else SOME_UNDECIDED)


@app.command()
def rollback(
    folder: ResultsArgument,
    by: Annotated[str, typer.Option(metavar="NAME", help="Who tried it.")],
    command: Annotated[list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="Tries the rollback.")] = None,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Instead: how it was tried, and seen to work.")
    ] = None,
) -> None:
    """Record that going back from this bundle was tried. The gate asks for that."""
    from tracegrade.acceptance.decision_files import withdraw_decision
    from tracegrade.acceptance.results import ROLLBACK, Rollback, load_results, load_rollback

    bundle = load_results(folder).bundle.digest
    if bool(command) == bool((note or "").strip()) or not by.strip() or not folder.is_dir():
        raise UserError("give the results' folder, --by NAME, and either `-- COMMAND` or --note")
    earlier = load_rollback(folder)
    if earlier and not (earlier.worked or command):
        raise UserError("the last drill failed, and a note cannot undo that", "mend it, and run it again")
    if command and not shutil.which(command[0]):
        raise UserError(f"cannot start the command: there is no program `{command[0]}`")
    how = f"ran {shlex.join(command)}" if command else f"by their own word: {note}"
    check = Rollback(bundle=bundle, by=by, at=datetime.now(UTC), how=how, worked=False)
    check.earlier_failures = earlier.earlier_failures + (not earlier.worked) if earlier else 0
    withdraw_decision(folder)
    if command:  # it has failed until it is known to have worked, or an earlier success could outlast a failure
        write_whole(folder / ROLLBACK, check.model_dump_json(indent=1))
    try:
        check.worked = worked = not command or subprocess.run(command, check=False).returncode == 0
    except OSError as error:
        raise UserError(f"cannot start the command: {error.strerror}") from None
    write_whole(folder / ROLLBACK, check.model_dump_json(indent=1))
    console.print(f"Recorded that the rollback {'worked' if worked else 'failed'}.")
    raise typer.Exit(0 if worked else SOME_FAILED)


@app.command()
def publish(
    folder: ResultsArgument,
    suite: Annotated[
        Path | None, typer.Option("--suite", metavar="SUITE", help="Its suite, so that the console can show the gate.")
    ] = None,
    url: options.UrlOption = None,
    key: options.KeyOption = None,
    tls_ca: options.CaOption = None,
    data: options.DataOption = None,
    clickhouse: options.ClickHouseOption = None,
    config: ConfigOption = None,
) -> None:
    """Put a suite's results on the console's Report and Compare pages.

    Its traces stay in the folder; `import` takes them.
    """
    from tracegrade.acceptance.results import load_results
    from tracegrade.client.connection import connect
    from tracegrade.suite.loading import Suite

    results = load_results(folder)
    own_folder = folder.parent if folder.is_file() else folder
    results.gate_inputs = Suite(suite).gate_inputs(results, own_folder) if suite else None
    with connect(load_settings(config, url=url, key=key, tls_ca=tls_ca, data=data, clickhouse=clickhouse)) as client:
        client.post("suites", results.model_dump(mode="json"))
    console.print(safe(f"Published {counted(len(results.attempts), 'run')} at /report?suite={results.id}"))
    if suite:
        errors.print(safe(f"The gate's decision is at /compare?source=suites&candidate={results.id}"), soft_wrap=True)
    else:
        errors.print("Add --suite SUITE, and the Compare page shows the gate's decision too.", soft_wrap=True)
