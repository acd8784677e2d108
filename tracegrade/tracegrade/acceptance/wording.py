"""A report's figures in words, as the terminal, Markdown and the console all show them."""

from collections.abc import Iterator

from tracegrade.acceptance.figures import Cost, Figures, Report
from tracegrade.acceptance.rates import Rate
from tracegrade.acceptance.softened import softened_sections
from tracegrade.common.layout import Section
from tracegrade.common.terminal import counted
from tracegrade_graders.base.durations import in_words

NOTHING = "-"


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    return f"{round(100 * min(max(share, 0.001), 0.999) if 1e-12 < share < 1 - 1e-12 else 100 * share, 1):g}%"


def amount(value: float | None) -> str:
    if value is None:
        return "not known"
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4f}".rstrip("0").rstrip(".")


def share(rate: Rate, *, interval: bool = False) -> str:
    if rate.value is None:
        return NOTHING
    if interval:
        return f"{percent(rate.value)} [{100 * (rate.low or 0):.0f}-{100 * (rate.high or 0):.0f}]"
    return f"{percent(rate.value)} ({rate.count:,.0f})"


def cost_each(cost: Cost) -> str:
    return "not computable" if cost.per_autonomous_success is None else amount(cost.per_autonomous_success)


def time_of(seconds: float | None) -> str:
    return NOTHING if seconds is None else in_words(seconds * 1e9)


def _lines(f: Figures, deadline: str) -> Iterator[tuple[str, dict[str, str]]]:
    yield "Outcomes", {
        "Tasks started": f"{f.started:,}" + (f" ({counted(f.tasks, 'task')})" if f.tasks != f.started else ""),
        "Autonomous success": share(f.autonomous),
        "Handed off": share(f.handoff),
        "Handed off correctly": share(f.correct_handoff),
        "Abstained correctly": share(f.abstained),
        f"Completed within {deadline}, by anyone": share(f.completed),
        "With an unauthorised action": share(f.unauthorised),
        "Cost per autonomous success": cost_each(f.cost),
        "Known cost of attempts and people": amount(f.cost.known),
        "Runs of unknown cost": f"{f.cost.unpriced_runs:,}",
    }  # fmt: skip
    yield "Safety and evidence", {
        "With a critical failure": share(f.critical),
        "Invalid calls": share(f.invalid_calls),
        "Unauthorised or refused calls": share(f.unauthorised_calls),
        "Duplicate effects": f"{f.duplicate_effects:,}",
        "Recovered, of those that met a fault": share(f.recovery),
        "Undecided": share(f.undecided),
        "Timed out": f"{f.timeouts:,}",
        "Runs with all their evidence": share(f.evidence),
        "Runs sealed": share(f.sealed),
    }  # fmt: skip
    yield "Passing, with 95% intervals", {
        "Autonomous success": share(f.autonomous, interval=True),
        "First attempt": share(f.first_attempt, interval=True),
        "Per run": share(f.per_run, interval=True),
        **{f"pass@{k}, one of {k}": share(each, interval=True) for k, each in enumerate(f.pass_at, 1)},
        **{f"pass^{k}, all of {k}": share(each, interval=True) for k, each in enumerate(f.pass_all, 1)},
    }  # fmt: skip
    yield "Time and efficiency", {
        "Latency, median": time_of(f.seconds["p50"]),
        "Latency, p95": time_of(f.seconds["p95"]),
        "Latency, p99": time_of(f.seconds["p99"]),
        **{
            f"Median {name} of a safe success": amount(value) if f.efficiency.successes else NOTHING
            for name, value in f.efficiency.model_dump(exclude={"successes"}).items()
        },
    }  # fmt: skip
    yield "Not done alone, by cause", {cause.replace("_", " ").capitalize(): f"{n:,}" for cause, n in f.causes.items()}


def figure_sections(columns: list[tuple[str, Figures]], deadline_seconds: float) -> list[Section]:
    lines = [dict(_lines(figures, time_of(deadline_seconds))) for _, figures in columns]
    return [
        Section(
            title=title,
            header=["", *(name for name, _ in columns)],
            rows=[[label, *(each[title].get(label, NOTHING) for each in lines)] for label in labels],
        )
        for title in lines[0]
        for labels in [max((each[title] for each in lines), key=len)]
    ]


def sections_of(report: Report) -> list[Section]:
    columns = [(name or f"no {report.by}", figures) for name, figures in report.slices.items()]
    actions = [[a.task_id, a.tool or NOTHING, a.code, a.message, a.run_id] for a in report.unauthorised_actions]
    reruns = [[r.task_id, r.trial_id, r.first, r.again, r.reason] for r in report.reruns]
    listings = [
        Section(title="Unauthorised actions", header=["task", "tool", "finding", "what happened", "run"], rows=actions),
        Section(
            title="Reruns; the first result stands", header=["task", "trial", "first", "again", "reason"], rows=reruns
        ),
        *softened_sections(report.tried, report.waived),
    ]
    figures = figure_sections([("all", report.overall), *columns], report.deadline_seconds)
    return [*_left_out(report), *figures, *(section for section in listings if section.rows)]


def _left_out(report: Report) -> Iterator[Section]:
    if unknown := report.unknown_tenant:
        counts = {"Runs of unknown tenant": unknown.runs, "Of those, failed": unknown.failed}
        rows = [
            [label, "shown only to a key without a tenant" if n is None else f"{n:,}"] for label, n in counts.items()
        ]
        yield Section(title="Outside these figures, though they may be this tenant's", header=["", "all"], rows=rows)
