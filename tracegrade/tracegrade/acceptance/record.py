"""The decision record: what was decided about which bundle, on what evidence, and who answers for it."""

from datetime import UTC, datetime
from urllib.parse import urlencode

from pydantic import BaseModel

from tracegrade.acceptance.attempts import Attempt, Trial
from tracegrade.acceptance.authority import WHOLE_POLICY, Authority
from tracegrade.acceptance.criteria import StopCondition
from tracegrade.acceptance.figures import USUAL_DEADLINE, Action, Figures, actions_in, figures_of
from tracegrade.acceptance.gate import Case, Check, Decision, checks_of, decide
from tracegrade.acceptance.prices import Prices
from tracegrade.acceptance.results import Bundle, Results, Rollback, digest
from tracegrade.acceptance.softened import TriedRule, WaivedCode, softened_sections, tried_in, waived_in
from tracegrade.acceptance.wording import amount, cost_each, share, time_of
from tracegrade.common.layout import Link, Section


class Serious(Action):
    url: str | None


class Side(BaseModel):
    name: str
    bundle: Bundle | None
    evidence: str
    """The digest of its results."""
    figures: Figures
    retries: int
    """Deliveries after a trial's first, and reruns."""
    failures: int


class Record(BaseModel):
    decision: Decision
    decided_at: datetime
    suite: str
    agent: str
    version: str
    bundle_digest: str
    allowed_actions: Authority
    task_set: str
    task_counts: dict[str, int]
    checks: list[Check]
    candidate: Side
    baseline: Side
    serious_findings: list[Serious]
    tried: list[TriedRule] = []
    waived: list[WaivedCode] = []
    rollback: Rollback | None
    approver: str
    recovery_owner: str
    retest: str
    stop_conditions: list[StopCondition]


def _side(results: Results | list[Attempt], trials: list[Trial], prices: Prices) -> Side:
    name, bundle, attempts = "recorded results", None, results
    if isinstance(attempts, Results):
        name, bundle, attempts = f"{attempts.agent} {attempts.version}".strip(), attempts.bundle, attempts.attempts
    return Side(
        name=name,
        bundle=bundle,
        evidence=digest([attempt.model_dump() for attempt in attempts]),
        figures=figures_of(trials, prices, USUAL_DEADLINE.total_seconds()),
        retries=sum(len(trial.attempts) - 1 for trial in trials),
        failures=sum(not (trial.has_passed or trial.is_undecided) for trial in trials),
    )


def record_of(case: Case, console_url: str | None) -> Record:
    checks, candidate, trials = checks_of(case), case.candidate, case.trials
    sets = list({trial.first.task_id: trial.first.slices.get("set", "") for trial in trials}.values())
    return Record(
        decision=decide(checks),
        decided_at=datetime.now(UTC).replace(microsecond=0),
        suite=candidate.suite,
        agent=candidate.agent,
        version=candidate.version,
        bundle_digest=case.bundle.digest,
        allowed_actions=candidate.authority,
        task_set=digest(case.tasks),
        task_counts={name: sets.count(name) for name in sorted({*sets})},
        checks=checks,
        candidate=_side(candidate, trials, candidate.prices),
        baseline=_side(case.baseline, case.baseline_trials, case.baseline_prices),
        serious_findings=[
            Serious(**dict(action), url=console_url and f"{console_url}/run?{urlencode({'id': action.run_id})}")
            for action in actions_in(trials, lambda a: [each for each in a.findings if each.severity != "warning"])
        ],
        tried=tried_in(case.attempts),
        waived=waived_in(case.attempts),
        rollback=case.rollback,
        **{name: getattr(case.criteria, name) for name in ("approver", "recovery_owner", "retest", "stop_conditions")},
    )


def title_of(record: Record) -> str:
    return f"{record.decision}: {record.candidate.name}, bundle {record.bundle_digest}"


def _column(side: Side) -> dict[str, str]:
    f = side.figures
    return {
        "Trials": f"{f.started:,}",
        "Passed": share(f.passed),
        "Passed at the first attempt": share(f.first_attempt),
        "Autonomous success": share(f.autonomous),
        "Retries": f"{side.retries:,}",
        "Handoffs": share(f.handoff),
        "Failures": f"{side.failures:,}",
        "Undecided": share(f.undecided),
        "Time, median and p95": f"{time_of(f.seconds['p50'])}, {time_of(f.seconds['p95'])}",
        "Known cost": amount(f.cost.known),
        "Cost per autonomous success": cost_each(f.cost),
        **{f"Digest of the {part}": getattr(side.bundle, part, "-") for part in Bundle.model_fields},
        "Digest of the results": side.evidence,
    }


def sections_of(record: Record) -> list[Section]:
    ours, theirs = _column(record.candidate), _column(record.baseline)
    counts = ", ".join(f"{count} {name}" for name, count in record.task_counts.items())
    people = {
        "Decided": f"{record.decided_at:%Y-%m-%d %H:%M} UTC",
        "Task set": f"{record.suite}, digest {record.task_set}: {counts or 'no results'}",
        "Scopes": ", ".join(record.allowed_actions.scopes) or "none",
        "Approver": record.approver,
        "Recovery owner": record.recovery_owner,
        "Retest": record.retest,
    }
    checks = sorted(record.checks, key=lambda check: ("missed", "unknown", "met").index(check.state))
    findings: list[list[str | Link]] = [
        [each.task_id, each.code, each.message, Link(text=each.run_id, url=each.url) if each.url else each.run_id]
        for each in record.serious_findings
    ]
    writes = [[tool, "; ".join(limits) or "nothing"] for tool, limits in record.allowed_actions.writes.items()]
    allowed = record.allowed_actions
    policy = [*allowed.settings.items(), *(("rule", each) for each in allowed.limits.get(WHOLE_POLICY, ()))]
    policy += [("allowance", each) for each in allowed.allowances]
    sections = [
        Section(title="Checks", header=["state", "check", "why"], rows=[[c.state, c.name, c.detail] for c in checks]),
        Section(title="Serious findings", header=["task", "finding", "what happened", "run"], rows=findings),
        *softened_sections(record.tried, record.waived),
        Section(
            title="Results",
            header=["", f"candidate: {record.candidate.name}", f"baseline: {record.baseline.name}"],
            rows=[[label, ours[label], theirs[label]] for label in ours],
        ),
        Section(title="Allowed writes", header=["tool", "limited by"], rows=writes),
        Section(title="Policy", header=["key", "value"], rows=policy),
        Section(
            title="Stop conditions", header=["id", "condition"], rows=[[c.id, c.text] for c in record.stop_conditions]
        ),
        Section(title="Responsibility", header=["", ""], rows=list(people.items())),
    ]
    return [section for section in sections if section.rows]
