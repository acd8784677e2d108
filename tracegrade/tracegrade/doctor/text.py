"""The doctor's report, for people."""

import textwrap

from tracegrade.common.terminal import console, counted, safe
from tracegrade.doctor.diagnosis import Advice, AgentReport, Check, Report, Telemetry
from tracegrade.doctor.server import ServerReport

WIDEST = 110


def print_report(report: Report) -> None:
    if report.server:
        _print_server(report.server)
        if report.server.problems:
            return
    for agent in report.agents:
        _print_agent(agent)
    if report.help:
        console.print(f"{report.help}\n", soft_wrap=True)
    _say(f"Rejected spans: {sum(each.spans for each in report.rejected):,}", style="bold")
    for rejection in report.rejected:
        _say(f"{rejection.spans:,}  {rejection.reason}", 2)


def _say(text: str, indent: int = 0, style: str = "", hang: int = 0) -> None:
    width, margin = min(console.width, WIDEST), " " * indent
    lines = textwrap.fill(safe(text), width, initial_indent=margin, subsequent_indent=margin + " " * hang)
    console.print(lines, style=style, soft_wrap=True)


def _print_server(server: ServerReport) -> None:
    state = "is not ready" if server.problems else "is ready: its version, grants and settings fit"
    _say(f"ClickHouse {server.version} {state}.", style="bold")
    for problem in server.problems:
        _say(problem.what, 2, "red")
        for line in problem.remedy.splitlines():  # not wrapped, so that a statement can be copied
            console.print(safe(f"    {line}"), soft_wrap=True)
    console.print()


def _print_agent(agent: AgentReport) -> None:
    verdicts = ", ".join(f"{number:,} {verdict}" for verdict, number in agent.verdicts.items())
    _say(f"{agent.agent}: {agent.framework}", style="bold")
    _say(f"{counted(agent.runs, 'run')}: {verdicts}. Policy: {', '.join(agent.policies) or 'none'}.", 2)
    _say(_health(agent.telemetry), 2)
    for gap in agent.gaps:
        _say(f"{gap.code} in {counted(gap.runs, 'run')}: {gap.example}", 2, "yellow", hang=2)
    console.print()
    has_draft = any(advice.id == "policy" for advice in agent.advice)
    _say("Checks, under a drafted policy where none matches" if has_draft else "Checks", 2, "bold")
    for status, label, style in (
        ("decided", "Can decide", "green"),
        ("partly", "Can decide in some runs", "yellow"),
        ("undecided", "Cannot decide", "red"),
        ("unused", "Nothing to judge in this policy and these runs", "dim"),
    ):
        if checks := [_described(check) for check in agent.checks if check.status == status]:
            _say(f"{label}: {', '.join(checks)}", 4, style, hang=2)
    console.print()
    _say("What to add, most useful first" if agent.advice else "Nothing to add.", 2, "bold")
    for number, advice in enumerate(agent.advice, 1):
        _print_advice(number, advice)
    console.print()


def _health(telemetry: Telemetry) -> str:
    rate = telemetry.lowest_sampling_rate
    sampling = "No span says that it was sampled." if rate is None else f"Sampled: as few as {rate * 100:.3g}% kept."
    losses = {
        "runs with lost spans": telemetry.runs_with_lost_spans,
        "dropped attributes": telemetry.dropped_attributes,
        "dropped events": telemetry.dropped_events,
        "dropped links": telemetry.dropped_links,
        "cut values": telemetry.cut_values,
    }
    lost = ", ".join(f"{name}: {number:,}" for name, number in losses.items() if number)
    return f"{sampling} {lost.capitalize() or 'No sign of lost spans, dropped attributes or cut values'}."


def _described(check: Check) -> str:
    total = check.decided_runs + check.undecided_runs
    return f"{check.code} ({check.decided_runs:,}/{total:,})" if check.status == "partly" else check.code


def _print_advice(number: int, advice: Advice) -> None:
    console.print()
    blocked = f", {advice.inconclusive_runs:,} INCONCLUSIVE for it" if advice.inconclusive_runs else ""
    _say(f"{number}. {advice.title} ({counted(advice.runs, 'run')}{blocked})", 2, "bold")
    _say(advice.why, 5)
    if advice.checks:
        _say(f"Needed for: {', '.join(advice.checks)}", 5)
    for line in advice.lines.split("\n"):
        console.print(f"       {safe(line)}".rstrip(), style="cyan", soft_wrap=True)
