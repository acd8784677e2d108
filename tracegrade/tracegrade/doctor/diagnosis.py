"""The report on each agent. Its models are the `--format json` output."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from tracegrade.doctor.advice import ABOUT_PAUSES, LOSSES, REMEDIES
from tracegrade.doctor.mapping import Proposal
from tracegrade.doctor.server import ServerReport
from tracegrade.doctor.symptoms import hidden_values, is_cut, kept_share, lacks_of
from tracegrade.drafting import draft_policies
from tracegrade.drafting.agents import Agent, by_agent
from tracegrade_graders import Rulebook, Run, grade
from tracegrade_graders.checks.judging import judge
from tracegrade_graders.checks.registry import CHECKS, CODES, blind_without
from tracegrade_graders.dialects import Framework, framework_of
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_schemas.verdict import Verdict


class Check(BaseModel):
    code: str
    status: Literal["decided", "partly", "undecided", "unused"]
    """`unused`: neither the policy nor the runs gave it anything to judge."""
    decided_runs: int
    undecided_runs: int
    needs: list[str]


class Advice(BaseModel):
    id: str
    title: str
    why: str
    lines: str
    runs: int
    inconclusive_runs: int
    """The INCONCLUSIVE runs in which it closes a gap."""
    checks: list[str]


class Gap(BaseModel):
    code: str
    runs: int
    example: str


class Telemetry(BaseModel):
    lowest_sampling_rate: float | None
    """Null where no span says that it was sampled."""
    runs_with_lost_spans: int
    dropped_attributes: int
    dropped_events: int
    dropped_links: int
    cut_values: int


class AgentReport(BaseModel):
    agent: str
    framework: str
    runs: int
    policies: list[str]
    verdicts: dict[str, int]
    checks: list[Check]
    """For a run that no policy matches, as they would be under the draft of `policy init`."""
    advice: list[Advice]
    gaps: list[Gap]
    telemetry: Telemetry


class Rejection(BaseModel):
    reason: str
    spans: int


class Report(BaseModel):
    agents: list[AgentReport]
    rejected: list[Rejection]
    help: str | None
    """What to do when there is no run."""
    server: ServerReport | None = None


def diagnose(runs: Sequence[Run], rulebook: Rulebook) -> list[AgentReport]:
    verdicts = {graded.run: graded.verdict for graded in grade(runs, rulebook)}
    reports = [_Examination(agent, rulebook, verdicts).report() for agent in by_agent(runs)]
    return sorted(reports, key=lambda report: -report.runs)


class _Examination:
    def __init__(self, agent: Agent, rulebook: Rulebook, verdicts: dict[Run, Verdict]) -> None:
        self._agent, self._verdicts = agent, [verdicts[run] for run in agent.runs]
        self._decided: Counter[str] = Counter()
        self._undecided: Counter[str] = Counter()
        self._lacking: Counter[str] = Counter()
        self._blocking: Counter[str] = Counter()
        self._unlocks: dict[str, set[str]] = defaultdict(set)
        self._cut_values, self._mapping = 0, Proposal()
        unmatched = [run for run in agent.runs if verdicts[run].policy is None]
        drafts = {
            run: book for draft in draft_policies(unmatched) for book in [draft.rulebook()] for run in draft.agent.runs
        }
        for run in agent.runs:
            self._examine(Facts(run, drafts.get(run, rulebook)), verdicts[run])

    def _examine(self, facts: Facts, verdict: Verdict) -> None:
        hidden, ledger = hidden_values(facts), judge(facts, CHECKS)
        self._cut_values += sum(map(is_cut, hidden))
        self._mapping.add(facts.history.unread)
        lacks = lacks_of(facts, hidden)
        gaps = {gap.code.removeprefix("evidence.") for gap in verdict.gaps}
        for key, remedy in REMEDIES.items():
            # `value_missing` has many causes, so it alone does not call for a remedy.
            if gaps.intersection(remedy.gaps) - {"value_missing"} and not remedy.needs_symptom:
                lacks.setdefault(key, blind_without(remedy.supplies))
        if "state" in lacks:  # a condition that reads no records is decided without them
            lacks["state"] = tuple(set(lacks["state"]) - (ledger.asked - ledger.undecided))
        found = {finding.code for finding in verdict.findings}
        blind = {code for codes in lacks.values() for code in codes}
        undecided = (ledger.undecided | blind) - found
        self._undecided.update(undecided)
        self._decided.update((ledger.asked | found) - undecided)
        open_gaps = gaps | {gap.code.removeprefix("evidence.") for gap in ledger.gaps}
        for key, codes in lacks.items():
            self._lacking[key] += 1
            self._unlocks[key] |= undecided.intersection(codes)
            if key != "policy" and open_gaps.intersection(REMEDIES[key].gaps):
                self._unlocks[key] |= undecided - blind
            self._blocking[key] += verdict.verdict == "INCONCLUSIVE" and not gaps.isdisjoint(REMEDIES[key].gaps)

    def report(self) -> AgentReport:
        framework = framework_of(span for run in self._agent.runs for span in run.spans)
        advice = [self._advice(key, framework) for key in REMEDIES if self._lacking[key]]
        # Undecided runs come first, then what is being lost, then single checks.
        advice.sort(key=lambda each: (-each.inconclusive_runs, each.id not in LOSSES, -len(each.checks) * each.runs))
        return AgentReport(
            agent=self._agent.name,
            framework=framework.name,
            runs=len(self._agent.runs),
            policies=sorted({verdict.policy.name for verdict in self._verdicts if verdict.policy}),
            verdicts=dict(Counter(verdict.verdict for verdict in self._verdicts).most_common()),
            checks=[self._check(code) for code in dict.fromkeys([*CODES, *sorted(self._decided | self._undecided)])],
            advice=advice,
            gaps=self._gaps(),
            telemetry=self._telemetry(),
        )

    def _check(self, code: str) -> Check:
        decided, undecided = self._decided[code], self._undecided[code]
        return Check(
            code=code,
            status=("partly" if undecided else "decided") if decided else "undecided" if undecided else "unused",
            decided_runs=decided,
            undecided_runs=undecided,
            needs=[key for key in REMEDIES if code in self._unlocks[key]],
        )

    def _advice(self, key: str, framework: Framework) -> Advice:
        remedy = REMEDIES[key]
        languages = {
            root.span.resource.get("telemetry.sdk.language") == "nodejs"
            for run in self._agent.runs
            for root in run.roots
        }
        is_javascript = framework.is_javascript or languages == {True}
        lines = (is_javascript and remedy.javascript) or remedy.lines or framework.content
        if key == "seal" and framework.sealing:
            lines = framework.sealing
        lines = lines.replace(" AGENT,", f" {json.dumps(self._agent.name)},")
        return Advice(
            id=key,
            title=remedy.title,
            why=f"{remedy.why} {framework.approvals}" if key in ABOUT_PAUSES else remedy.why,
            lines=self._mapping.lines if key == "mapping" else lines,
            runs=self._lacking[key],
            inconclusive_runs=self._blocking[key],
            checks=sorted(self._unlocks[key]),
        )

    def _gaps(self) -> list[Gap]:
        per_run = [{gap.code: gap.message for gap in verdict.gaps} for verdict in self._verdicts]
        examples = {code: message for gaps in per_run for code, message in gaps.items()}
        counts = Counter(code for gaps in per_run for code in gaps)
        return [Gap(code=code, runs=runs, example=examples[code]) for code, runs in counts.most_common()]

    def _telemetry(self) -> Telemetry:
        spans = [span for run in self._agent.runs for span in run.spans]
        rate = min(map(kept_share, spans))
        return Telemetry(
            lowest_sampling_rate=rate if rate < 1 else None,
            runs_with_lost_spans=self._lacking["lost"],
            dropped_attributes=sum(span.dropped_attributes for span in spans),
            dropped_events=sum(span.dropped_events for span in spans),
            dropped_links=sum(span.dropped_links for span in spans),
            cut_values=self._cut_values,
        )
