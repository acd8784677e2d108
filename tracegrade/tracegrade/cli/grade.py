"""`tracegrade grade`: trace files in, verdicts out, with no server."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tracegrade.cli.exit_codes import SOME_FAILED, SOME_UNDECIDED
from tracegrade.cli.options import FilesArgument, PolicyOption, TasksOption
from tracegrade.common.errors import UserError
from tracegrade.common.terminal import warn
from tracegrade.config.settings import ConfigOption

if TYPE_CHECKING:
    from tracegrade_schemas.verdict import Verdict

Format = Literal["text", "json", "junit"]


def grade(
    files: FilesArgument = None,
    policy: PolicyOption = None,
    tasks: TasksOption = None,
    output: Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to report.")] = "text",
    config: ConfigOption = None,
) -> None:
    """Grade the runs in trace files, with no server.

    Exits 0 if every run passes, 1 if any fails, 3 if any other is inconclusive, and 2 on bad input or no run.
    """
    from tracegrade.library.grading import Grader
    from tracegrade.library.results import Graded
    from tracegrade.library.sharing import grade_files

    grader = Grader(policy=policy, tasks=tasks, config=config)
    entries, rejections = grade_files(grader, given_files(files), partial(_entry, output))
    graded = Graded([verdict for verdict, _ in entries], rejections, grader.doubts)
    _report(graded.runs, [part for _, part in entries], rejections, output)
    for warning in graded.warnings:
        warn(warning)
    raise typer.Exit({"PASS": 0, "FAIL": SOME_FAILED, "INCONCLUSIVE": SOME_UNDECIDED}[graded.verdict])


def given_files(files: list[Path] | None) -> list[Path]:
    from tracegrade.files import STANDARD_INPUT

    if not files and sys.stdin.isatty():
        raise UserError("no trace file given", "name a file or a folder, or pipe one in")
    return files or [STANDARD_INPUT]


def _entry(output: Format, verdict: "Verdict", is_alone: bool) -> tuple["Verdict", Any]:
    """The verdict less the bulk that no summary needs, and its part of the report."""
    from tracegrade.acceptance.verdict_text import report_text
    from tracegrade.cli.junit import case_of

    brief = verdict.model_copy(update={"steps": [], "dimensions": {}})
    if output == "json":
        return brief, verdict.model_dump_json(ensure_ascii=True).encode() + b"\n"
    return brief, case_of(verdict) if output == "junit" else report_text(verdict, compact=not is_alone)


def _report(verdicts: Sequence["Verdict"], parts: Sequence[Any], rejections: Sequence[str], output: Format) -> None:
    from tracegrade.acceptance.verdict_text import print_report
    from tracegrade.cli.junit import to_junit

    if output == "json":
        sys.stdout.buffer.writelines(parts)
    elif output == "junit":
        sys.stdout.buffer.write(to_junit(verdicts, parts, rejections))
    else:
        print_report(verdicts, parts)
