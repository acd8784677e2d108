"""Where checks are recorded. The guarantees are kept here, so that no check handles a loss or a doubt by hand."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from tracegrade_graders.base.logic import Reason, Truth, Unknown, both
from tracegrade_graders.checks.codes import Code
from tracegrade_graders.checks.merging import merged, without
from tracegrade_graders.checks.tally import Tally
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.turns import Turns
from tracegrade_graders.facts.waivers import Waivers
from tracegrade_graders.history.timeline import Placed
from tracegrade_schemas.codes import PREFIXES, Dimension, Severity
from tracegrade_schemas.verdict import DimensionVerdict, Finding, FirstWrite, Gap, Result, Waived
from tracegrade_schemas.waivers import Waiver

ALL_DIMENSIONS = tuple(PREFIXES)


Decidable = Literal["all", "those that stand on loss", "none"]
"""Which codes a run's spans are whole enough to decide."""
_NOT_APPLICABLE = dict.fromkeys(ALL_DIMENSIONS, DimensionVerdict(verdict="NOT_APPLICABLE", score=None))
_FLAWLESS = DimensionVerdict(verdict="PASS", score=1.0)


class Accusation:
    """A finding that has yet to say why."""

    def __init__(self, finding: Finding, turns: Turns | None) -> None:
        self._finding, self._turns = finding, turns

    def explain(self, message: str, *proof: Placed | None) -> None:
        """`proof` is the steps that it rests on, beside the accused one."""
        finding = self._finding
        nodes = {step.node.id: step.node for step in proof if step is not None and step.node.id not in finding.span_ids}
        finding.message, finding.span_ids = message, [*finding.span_ids, *nodes]
        if self._turns and len(self._turns.all) > 1:
            runs = {span_id: self._turns.other_run_of(node) for span_id, node in nodes.items()}
            finding.other_turns = {span_id: run_id for span_id, run_id in runs.items() if run_id}

    def repeats(self, run_id: str, span_id: str, record_id: str | None) -> None:
        self._finding.repeats = FirstWrite(run_id=run_id, span_id=span_id, record_id=record_id)

    def cite(self, spans: Mapping[str, str | None]) -> None:
        """Adds spans by their ids, each with its run's where that is another."""
        new = {span_id: run_id for span_id, run_id in spans.items() if span_id not in self._finding.span_ids}
        self._finding.span_ids += new
        self._finding.other_turns |= {span_id: run_id for span_id, run_id in new.items() if run_id}


class Ledger:
    def __init__(
        self,
        severities: Mapping[str, Severity],
        decidable: Decidable,
        only: str | None = None,
        turns: Turns | None = None,
        waivers: Waivers | None = None,
        stands: Callable[[str, Call], Truth] | None = None,
        tally: Tally | None = None,
    ) -> None:
        """With `only`, it keeps the checks of the one span that has this id. Those of other turns it never keeps."""
        self._severities, self._decidable, self._only = severities, decidable, only
        self._waivers, self._stands, self._tally = waivers, stands, tally
        self.tallies = [tally] if tally else []
        self._turns, self._trace_id = turns, turns.own.run.traces[0].id if turns else None
        self._among: set[Placed] | None = None
        if turns and turns.own.sub_agent_spans:
            self._among = {*turns.own.sub_agent_spans, *(call.node for call in turns.own.judged)}
        self._is_choosy = only is not None or self._among is not None or (turns is not None and len(turns.all) > 1)
        self._lost_turn = turns.doubt_from(turns.lost[0]).presuming(True) if turns and turns.lost else None
        self._passed: dict[Code, int] = {}
        self._broken: set[Code] = set()
        self._doubted: set[Code] = set()
        self._gaps: dict[tuple[str, str], tuple[dict[str, None], set[Dimension]]] = {}
        self.findings: list[Finding] = []
        self.suspected: list[Finding] = []

    def check(self, code: Code, broken: Truth, subject: Placed, severity: Severity | None = None) -> Accusation | None:
        """Records whether the subject, a call or the run's root, has this fault. Unknown leaves a gap.

        Where it has or seems to have, returns the accusation for the caller to explain.
        """
        if self._is_choosy and not self.judges(subject):
            return None
        if type(subject) is Call and subject.went_ahead is not True and not code.counts_blocked:
            if subject.went_ahead is False:
                return None
            broken = both(subject.went_ahead, broken)
        if broken is False:
            self._passed[code] = self._passed.get(code, 0) + 1
            if self._tally and self._tally.keeps(gravity := severity or self._severity_of(code)):
                self._tally.note(code.name, gravity, subject, False, self._can_decide(code))
            return None
        if self._lost_turn is not None and not (code.stands_on_loss or code.stands_on_lost_turn):
            broken = both(broken, self._lost_turn)
        severity = severity or self._severity_of(code)
        if broken is not True and not isinstance(broken, Unknown):
            raise TypeError(f"{code.name} was given a {type(broken).__name__}, which is not True, False or Unknown")
        if broken is True and severity != "warning" and self._stands and type(subject) is Call:
            broken = self._stands(code.name, subject)  # it may rest on a guess
        is_waived, waiver = self._waiver_for(code, broken, subject)
        if isinstance(is_waived, Unknown) and severity != "warning":
            broken = both(broken, is_waived.presuming(True))
        # Messages prove that a call was tried. Its lost span might show other arguments, or that it was stopped.
        is_hearsay = type(subject) is Call and subject.step.lacks_span and not code.counts_blocked
        stands = self._decidable == "all" if is_hearsay else self._can_decide(code)
        if self._tally:
            self._tally.note(code.name, severity, subject, broken, stands, waiver)
        if isinstance(broken, Unknown):
            self._doubted.add(code)
            if severity == "warning":  # it could not have failed the run, so it leaves nothing open
                return None
            if waiver is None:
                self.leave_open(broken.reasons, code.dimension)
            if not broken.presumed:
                return None
        else:
            self._broken.add(code)
        finding = Finding(
            code=code.name,
            severity=severity,
            dimension=code.dimension,
            span_ids=[subject.node.id],
            message="",
            other_turns={},
        )
        if waiver:
            finding.waiver = Waived(owner=waiver.owner, reason=waiver.reason, expires=waiver.expires, severity=severity)
            finding.severity = "warning"
        (self.findings if broken is True and stands else self.suspected).append(finding)
        return Accusation(finding, self._turns)

    def passes(self, code: Code, calls: Sequence[Call]) -> None:
        """Records that none of these has the fault."""
        if self._tally and self._tally.keeps(self._severity_of(code)):
            for call in calls:
                self.check(code, False, call)
            return
        if self._is_choosy:
            calls = list(filter(self.judges, calls))
        number = len(calls)
        for call in () if code.counts_blocked else calls:
            if call.went_ahead is False:
                number -= 1
        if number:
            self._passed[code] = self._passed.get(code, 0) + number

    def exempt(self, code: Code, call: Call) -> None:
        """Records a call that passes because the rule does not apply to it."""
        if call.went_ahead is not False and self.judges(call):
            self._passed[code] = self._passed.get(code, 0) + 1

    def _severity_of(self, code: Code) -> Severity:
        return self._severities.get(code.name.lower()) or code.severity

    def _waiver_for(self, code: Code, broken: Truth, subject: Placed) -> tuple[Truth, Waiver | None]:
        if self._waivers is None:
            return False, None
        is_waived, waiver = self._waivers.covering(code.name, subject)
        # A doubt about an approval is filed under its likeliest flaw, and may as well be that there was none.
        if is_waived is True and broken is not True and code.is_cured_by_approval:
            return self._waivers.covering("authority.approval_missing", subject)
        return is_waived, waiver

    def judges(self, subject: Placed) -> bool:
        """False for what is only history here."""
        if self._among is not None:
            return subject.node in self._among
        node = subject.node
        if self._only is not None and self._only != node.id:
            return False
        return self._turns is None or node.span.trace_id == self._trace_id or self._turns.other_run_of(node) is None

    def leave_open(self, reasons: Iterable[Reason], *dimensions: Dimension) -> None:
        """Records a gap that belongs to no one code. With no dimensions, it leaves all undecided."""
        for reason in reasons:
            span_ids, undecided = self._gaps.setdefault((reason.code, reason.message), ({}, set()))
            span_ids.update(dict.fromkeys(reason.span_ids))
            undecided.update(dimensions or ALL_DIMENSIONS)

    def add(self, other: "Ledger", whose: Callable[[Finding], str]) -> None:
        """Takes in what was found under a sub-agent's policy."""
        self.findings = merged(self.findings, ((each, whose(each)) for each in other.findings))
        suspected = merged(self.suspected, ((each, whose(each)) for each in other.suspected))
        self.suspected = without(suspected, self.findings)
        for gap in other.gaps:
            self.leave_open([Reason(gap.code, gap.message, tuple(gap.span_ids))], *gap.dimensions)
        for code, number in other._passed.items():
            self._passed.setdefault(code, number)
        self._broken |= other._broken
        self._doubted |= other._doubted
        self.tallies += other.tallies

    def _can_decide(self, code: Code) -> bool:
        return self._decidable == "all" or (code.stands_on_loss and self._decidable != "none")

    @property
    def asked(self) -> set[str]:
        """The codes that had anything to judge."""
        return {code.name for code in (*self._passed, *self._broken, *self._doubted)}

    @property
    def undecided(self) -> set[str]:
        lost = (code for code in (*self._passed, *self._broken) if not self._can_decide(code))
        return {code.name for code in (*self._doubted, *lost)}

    @property
    def gaps(self) -> list[Gap]:
        if not self._gaps:
            return []
        return [
            Gap(
                code=code, message=message, span_ids=list(ids), dimensions=[d for d in ALL_DIMENSIONS if d in undecided]
            )
            for (code, message), (ids, undecided) in self._gaps.items()
        ]

    @property
    def result(self) -> Result:
        for finding in self.findings:
            if finding.severity != "warning":
                return "FAIL"
        return "INCONCLUSIVE" if self._gaps else "PASS"

    def dimensions(self) -> dict[Dimension, DimensionVerdict]:
        passed: dict[Dimension, int] = {}
        for code, number in self._passed.items():
            if self._decidable == "all" or self._can_decide(code):
                passed[code.dimension] = passed.get(code.dimension, 0) + number
        verdicts = _NOT_APPLICABLE | dict.fromkeys(passed, _FLAWLESS)
        if not (self.findings or self._gaps):
            return verdicts
        undecided = {dimension for _, dimensions in self._gaps.values() for dimension in dimensions}
        for dimension in undecided.union(finding.dimension for finding in self.findings):
            found = [finding.severity for finding in self.findings if finding.dimension == dimension]
            result: Result = "INCONCLUSIVE" if dimension in undecided else "PASS"
            passes = passed.get(dimension, 0)
            verdicts[dimension] = DimensionVerdict(
                verdict="FAIL" if found.count("warning") < len(found) else result,
                score=passes / (passes + len(found)) if passes or found else None,
            )
        return verdicts
