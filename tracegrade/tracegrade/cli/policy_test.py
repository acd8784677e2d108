"""`tracegrade policy test`: runs the examples that stand beside a policy."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from tracegrade.cli.exit_codes import SOME_FAILED
from tracegrade.common.errors import UserError
from tracegrade.common.terminal import console, counted, safe, warn
from tracegrade.config.settings import ConfigOption, load_settings

if TYPE_CHECKING:
    from tracegrade.policy_tests.running import Tested


def test(
    path: Annotated[
        Path | None, typer.Argument(metavar="PATH", help="A policy, its .test.yaml file, or a folder of them.")
    ] = None,
    tasks: Annotated[Path | None, typer.Option(metavar="FILE", help="Task contracts that examples name.")] = None,
    config: ConfigOption = None,
) -> None:
    """Grade the example runs in POLICY.test.yaml, and compare with what they expect.

    Exits 1 if an example differs, and 2 if there is a mistake in a file or no example.
    """
    from tracegrade.policy_tests.files import find_examples, read_examples
    from tracegrade.policy_tests.running import Trial, never_fired

    settings = load_settings(config, policy=path, tasks=tasks)
    if not settings.policy:
        raise UserError("no policy given", "name a file or a folder: tracegrade policy test policy.yaml")
    files = [read_examples(file, settings.tasks) for file in find_examples(settings.policy)]
    trials = [[Trial(example, document, file) for example, document in file.examples] for file in files]
    failed = 0
    for file, own in zip(files, trials, strict=True):
        console.print(Text(safe(str(file.file)), "bold"), soft_wrap=True)
        tested = [trial.run() for trial in own]
        for each in tested:
            _show(each)
        failed += sum(bool(each.differences) for each in tested)
        if silent := never_fired(file, tested):
            warn(f"{file.file}: no example makes {', '.join(silent)} fire")
    total = sum(map(len, trials))
    console.print(f"{counted(total, 'example')}: {total - failed:,} passed, {failed:,} failed")
    if failed:
        raise typer.Exit(SOME_FAILED)


def _show(tested: "Tested") -> None:
    mark = ("  FAILED  ", "bold red") if tested.differences else ("  ok      ", "green")
    console.print(Text.assemble(mark, safe(tested.name)), soft_wrap=True)
    lines = []
    for difference in tested.differences:
        lines += [difference.place, f"  expected  {difference.expected}", f"  got       {difference.got}"]
    if lines:
        lines += [f"{place}: {remark.code}: {remark.message}" for place, remark in tested.remarks]
    for line in lines:
        console.print(f"          {safe(line)}", soft_wrap=True)
