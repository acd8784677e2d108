"""The `tracegrade` command. Each command imports its heavy parts when it runs, so that the others start quickly."""

import errno
import io
import os
import signal
import sys
import traceback
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from tracegrade.cli import (
    approvals,
    case,
    demo,
    doctor,
    gate,
    gateway,
    grade,
    history,
    keys,
    policy,
    privacy,
    report,
    review,
    runs,
    scaling,
    serve,
    show,
    sql,
    stops,
    suite,
    transfer,
)
from tracegrade.cli.exit_codes import BAD_INPUT, CRASHED
from tracegrade.common.errors import UserError
from tracegrade.common.garbage import collect_rarely
from tracegrade.common.terminal import print_error

app = typer.Typer(add_completion=False)
app.command()(demo.demo)
app.command()(grade.grade)
app.command()(serve.serve)
app.command()(runs.runs)
app.command()(show.show)
app.command()(sql.sql)
app.command()(sql.query)
app.command("import")(transfer.import_files)
app.command()(transfer.export)
app.command("backtest")(history.backtest)
app.command("regrade")(history.regrade)
app.command()(privacy.erase)
app.command()(privacy.raw)
app.command()(privacy.backup)
app.command()(privacy.restore)
app.command()(scaling.move)
app.command()(scaling.cluster_schema)
app.command()(doctor.doctor)
app.command()(gateway.gateway)
app.command()(report.report)
app.command()(gate.gate)
app.command()(stops.stops)
app.command()(review.judge)
app.command()(review.calibrate)
app.add_typer(case.app, name="case")
app.add_typer(approvals.app, name="approvals")
app.add_typer(keys.app, name="keys")
app.add_typer(suite.app, name="suite")
app.add_typer(policy.app, name="policy")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tracegrade {version('tracegrade')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    """Collect the OpenTelemetry traces of AI agents, and grade what the agents did."""


def main() -> NoReturn:
    """Exit codes 0, 1 and 3 are verdicts, so no mishap may end in one. Typer's own handler would exit 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    collect_rarely()
    try:
        code = _run(sys.argv[1:] or ["--help"])
        sys.stdout.flush()
    except UserError as error:
        print_error(error)
        code = BAD_INPUT
    except (KeyboardInterrupt, typer.Abort):
        code = 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        code = 128 + signal.SIGPIPE
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            _discard_output()  # which may be the file that is full
            print_error(UserError(f"cannot write {error.filename or 'the output'}: {error.strerror}"))
            code = BAD_INPUT
        elif isinstance(error, FileNotFoundError) and "No usable temporary directory" in str(error):
            print_error(UserError("no temporary folder has room", "make room, or name another in TMPDIR"))
            code = BAD_INPUT
        else:
            traceback.print_exc()
            code = CRASHED
    sys.exit(code)


def _run(arguments: list[str]) -> int:
    command = typer.main.get_command(app)
    try:
        with command.make_context("tracegrade", arguments) as context:
            command.invoke(context)
    except typer.Exit as done:
        return done.exit_code
    except typer.TyperException as error:
        path = getattr(getattr(error, "ctx", None), "command_path", "tracegrade")
        raise UserError(" ".join(error.format_message().split()), f"see `{path} --help`") from None
    return 0


def _discard_output() -> None:
    """Python flushes once more as it exits, and would complain again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
