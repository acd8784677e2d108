"""`tracegrade gate`."""

from pathlib import Path
from typing import Annotated

import typer

from tracegrade.cli.exit_codes import SOME_FAILED, SOME_UNDECIDED
from tracegrade.cli.suite import SuiteArgument
from tracegrade.common.errors import UserError
from tracegrade.common.terminal import console, safe
from tracegrade.config.settings import ConfigOption, load_settings

EXIT_CODES = {"PROMOTE": 0, "BLOCK": SOME_FAILED, "INCONCLUSIVE": SOME_UNDECIDED}


def gate(
    file: SuiteArgument,
    candidate: Annotated[Path, typer.Option(metavar="DIR", help="The candidate's results.")],
    baseline: Annotated[Path, typer.Option(metavar="PATH", help="An earlier bundle's results, or people's as CSV.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For the record.", show_default="--candidate")] = None,
    config: ConfigOption = None,
) -> None:
    """Decide whether a bundle may ship, and write the decision record.

    Exits 0 for PROMOTE, 1 for BLOCK, 3 for INCONCLUSIVE, and 2 on bad input.
    """
    from tracegrade.acceptance.decision_files import save_decision, withdraw_decision
    from tracegrade.acceptance.gate import case_of
    from tracegrade.acceptance.record import record_of, sections_of, title_of
    from tracegrade.acceptance.results import load_results, results_or_rows
    from tracegrade.common.layout import markdown, print_sections
    from tracegrade.suite.loading import Suite

    folder = candidate.parent if candidate.is_file() else candidate
    withdraw_decision(out := out or folder)
    suite, ours, theirs = Suite(file), load_results(candidate), results_or_rows(baseline)
    if not suite.criteria:
        raise UserError(f"{suite.file}: the suite has no `criteria`", "write them first, and then run the suite")
    case = case_of(suite.gate_inputs(ours, folder), ours, theirs)
    record = record_of(case, load_settings(config).public_url)
    title, sections = title_of(record), sections_of(record)
    page = save_decision(out, record.model_dump_json(indent=1) + "\n", markdown(title, sections))
    print_sections(title, sections[:1])
    console.print(f"\nThe record is {safe(str(page))}, and decision.json beside it.", soft_wrap=True)
    raise typer.Exit(EXIT_CODES[record.decision])
