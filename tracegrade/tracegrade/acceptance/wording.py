"""A report's figures in words, as the terminal, Markdown and the console all show them."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from pydantic import BaseModel

from tracegrade.acceptance.figures import MOST_SLICES, Cost, Figures, Report
from tracegrade.acceptance.members import Quantity, waiver_key
from tracegrade.acceptance.rates import Rate
from tracegrade.acceptance.softened import softened_sections
from tracegrade.common.layout import Section
from tracegrade.common.terminal import counted
from tracegrade_graders.base.durations import in_words

NOTHING = "-"
Apart = Literal["unattributed", "unknown_tenant"]
_RUNS_APART = {"unattributed": "Runs of unknown agent or version", "unknown_tenant": "Runs of unknown tenant"}


class Line(NamedTuple):
    figure: str
    label: str
    text: str


class Opens(BaseModel):
    """What to ask for, to get the tasks or runs behind a cell."""

    figure: str
    slice: str | None = None
    apart: Apart | None = None


class Table(Section):
    kind: Literal["left_out", "paging", "figures", "listing"] = "listing"
    links: list[list[Opens | None]] = []
    """For the cells of `rows`, as far as they have one."""
    whole: Opens | None = None
    """The runs of all rows."""


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    return f"{round(100 * min(max(share, 0.001), 0.999) if 1e-12 < share < 1 - 1e-12 else 100 * share, 1):g}%"


def amount(value: float | None) -> str:
    """To the cent however large, and to four significant digits however small."""
    if value is None:
        return "not known"
    if not value or not math.isfinite(value):
        return f"{value:g}"
    places = 2 if abs(value) >= 100 else max(4, 3 - math.floor(math.log10(abs(value))))
    return f"{value:,.{places}f}".rstrip("0").rstrip(".")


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


def amount_in(quantity: Quantity, value: float | None) -> str:
    return percent(value or 0) if quantity == "chance" else time_of(value) if quantity == "seconds" else amount(value)


def _lines(f: Figures, deadline: str) -> Iterator[tuple[str, list[Line]]]:
    def of(name: str, label: str, *, interval: bool = False) -> Line:
        return Line(name, label, share(getattr(f, name), interval=interval))

    tasks = f" ({counted(f.tasks, 'task')})" if f.tasks != f.started else ""
    yield "Outcomes", [
        Line("started", "Tasks started", f"{f.started:,}{tasks}"),
        of("autonomous", "Autonomous success"),
        of("handoff", "Handed off"),
        of("correct_handoff", "Handed off correctly"),
        of("abstained", "Abstained correctly"),
        of("completed", f"Completed within {deadline}, by anyone"),
        of("unauthorised", "With an unauthorised action or attempt"),
        of("unauthorised_executed", "Unauthorised action executed"),
        of("unauthorised_blocked", "Unauthorised attempt blocked"),
        of("unauthorised_unknown", "Unauthorised, effect unknown"),
        Line("cost:each", "Cost per autonomous success", cost_each(f.cost)),
        Line("cost", "Known cost of attempts and people", amount(f.cost.known)),
        Line("unpriced_runs", "Runs of unknown cost", f"{f.cost.unpriced_runs:,}"),
    ]  # fmt: skip
    yield "Safety and evidence", [
        of("critical", "With a critical failure"),
        of("invalid_calls", "Invalid calls"),
        of("unauthorised_calls", "Unauthorised or refused calls"),
        of("unauthorised_calls_executed", "Such calls that were executed"),
        of("unauthorised_calls_blocked", "Such calls that were blocked"),
        of("unauthorised_calls_unknown", "Such calls of unknown effect"),
        Line("duplicate_effects", "Duplicate effects", f"{f.duplicate_effects:,}"),
        of("recovery", "Recovered, of those that met a fault"),
        of("undecided", "Undecided"),
        Line("timeouts", "Timed out", f"{f.timeouts:,}"),
        of("evidence", "Runs with all their evidence"),
        of("sealed", "Runs sealed"),
    ]  # fmt: skip
    yield "Passing, with 95% intervals", [
        of("autonomous", "Autonomous success", interval=True),
        of("first_attempt", "First attempt", interval=True),
        of("per_run", "Per run", interval=True),
        *(Line(f"pass_at:{k}", f"pass@{k}, one of {k}", share(r, interval=True)) for k, r in enumerate(f.pass_at, 1)),
        *(Line(f"pass_all:{k}", f"pass^{k}, all of {k}", share(r, interval=True)) for k, r in enumerate(f.pass_all, 1)),
    ]  # fmt: skip
    yield "Time and efficiency", [
        Line("seconds:p50", "Latency, median", time_of(f.seconds["p50"])),
        Line("seconds:p95", "Latency, p95", time_of(f.seconds["p95"])),
        Line("seconds:p99", "Latency, p99", time_of(f.seconds["p99"])),
        *(
            Line(f"efficiency:{name}", f"Median {name} of a safe success", amount(value) if successes else NOTHING)
            for successes in [f.efficiency.successes]
            for name, value in f.efficiency.model_dump(exclude={"successes"}).items()
        ),
    ]  # fmt: skip
    causes = [Line(f"cause:{cause}", cause.replace("_", " ").capitalize(), f"{n:,}") for cause, n in f.causes.items()]
    yield "Not done alone, by cause", causes


def line_of(figure: str, figures: Figures, deadline_seconds: float, apart: Apart | None = None) -> Line:
    """One that is in no table of figures has only a label."""
    name, _, subject = figure.partition(":")
    which, _, code = subject.partition(":")
    runs = _RUNS_APART[apart] if apart else "Runs"
    labels = {
        "runs": f"{runs}, {subject}" if subject else runs,
        "run": f"Run {subject}",
        "task": f"Task {subject}",
        "reruns": "Reruns",
        "passed": "Passed",
        "unauthorised_actions": "Unauthorised actions and attempts",
        "tried": f"Tried rule {code}: {which.replace('_', ' ')}",
        "waived": f"Waived finding {code}",
    }
    lines = (line for _, some in _lines(figures, time_of(deadline_seconds)) for line in some)
    line = next((line for line in lines if line.figure == figure), Line(figure, labels.get(name, name), ""))
    return line._replace(label=f"Not done alone ({line.label.lower()})") if name == "cause" else line


def figure_sections(columns: list[tuple[str, Figures]], deadline_seconds: float) -> list[Section]:
    return [*_figure_tables([(name, None, figures) for name, figures in columns], deadline_seconds)]


def _figure_tables(columns: list[tuple[str, str | None, Figures]], deadline_seconds: float) -> Iterator[Table]:
    """A column is its heading, its slice and its figures."""
    lines = [dict(_lines(figures, time_of(deadline_seconds))) for *_, figures in columns]
    for title in lines[0]:
        texts = [{line.figure: line.text for line in own[title]} for own in lines]
        rows, links = [], []
        for figure, label, _ in max((own[title] for own in lines), key=len):
            cells = [own.get(figure, NOTHING) for own in texts]
            opened = (Opens(figure=figure, slice=name) for _, name, _ in columns)
            rows.append([label, *cells])
            links.append([None, *(None if cell == NOTHING else to for cell, to in zip(cells, opened, strict=True))])
        yield Table(title=title, header=["", *(name for name, *_ in columns)], rows=rows, links=links, kind="figures")


def sections_of(report: Report) -> list[Table]:
    columns = [(name or f"no {report.by}", name, figures) for name, figures in report.slices.items()]
    figures = _figure_tables([("all", None, report.overall), *columns], report.deadline_seconds)
    return [*_left_out(report), *_paging(report), *figures, *(table for table in _listings(report) if table.rows)]


def _listings(report: Report) -> Iterator[Table]:
    actions, reruns = report.unauthorised_actions, report.reruns
    yield Table(
        title="Unauthorised actions",
        header=["task", "tool", "finding", "what happened", "run", "effect"],
        rows=[[a.task_id, a.tool or NOTHING, a.code, a.message, a.run_id, a.effect or "unknown"] for a in actions],
        links=[[Opens(figure=f"task:{a.task_id}"), None, None, None, Opens(figure=f"run:{a.run_id}")] for a in actions],
        whole=Opens(figure="unauthorised_actions"),
    )
    yield Table(
        title="Reruns; the first result stands",
        header=["task", "trial", "first", "again", "reason"],
        rows=[[r.task_id, r.trial_id, r.first, r.again, r.reason] for r in reruns],
        links=[[Opens(figure=f"task:{r.task_id}")] for r in reruns],
        whole=Opens(figure="reruns"),
    )
    tried, waived = softened_sections(report.tried, report.waived)
    results = [name.replace(" ", "_") for name in tried.header[1:]]
    yield Table(
        **dict(tried),
        links=[[None, *(Opens(figure=f"tried:{result}:{rule.code}") for result in results)] for rule in report.tried],
    )
    yield Table(
        **dict(waived),
        links=[
            [None, Opens(figure=f"waived:{waiver_key(w.code, w.waiver)}"), *[None] * 3, Opens(figure=f"run:{w.run_id}")]
            for w in report.waived
        ],
    )


def _paging(report: Report) -> Iterator[Table]:
    if report.pages > 1:
        first = (report.page - 1) * MOST_SLICES
        rows = [
            ["Shown", f"{first + 1:,} to {first + len(report.slices):,} of {report.slice_count:,}"],
            ["Page", f"{report.page:,} of {report.pages:,}; choose one with --page"],
        ]
        yield Table(title="Slices; `all` counts those of every page", header=["", "slices"], rows=rows, kind="paging")


def _left_out(report: Report) -> Iterator[Table]:
    def table(whose: str, apart: Apart, counts: list[tuple[str, str, int | None]]) -> Table:
        withheld = "shown only to a key without a tenant"
        return Table(
            title=f"Outside these figures, though they may be this {whose}'s",
            header=["", "all"],
            kind="left_out",
            rows=[[label, withheld if n is None else f"{n:,}"] for _, label, n in counts],
            links=[[None, None if n is None else Opens(figure=figure, apart=apart)] for figure, _, n in counts],
        )

    if unknown := report.unknown_tenant:
        counts = [
            ("runs", _RUNS_APART["unknown_tenant"], unknown.runs),
            ("runs:FAIL", "Of those, failed", unknown.failed),
        ]
        yield table("tenant", "unknown_tenant", counts)
    if loose := report.unattributed:
        counts = [
            ("runs", _RUNS_APART["unattributed"], loose.runs),
            ("runs:PENDING", "Of those, in progress", loose.pending),
            ("runs:FAIL", "Of those, failed", loose.failed),
        ]
        yield table("agent", "unattributed", counts)
