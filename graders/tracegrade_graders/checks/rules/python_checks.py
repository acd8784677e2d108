"""The policy's checks in Python. Each has a code of its own."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from tracegrade_graders.base.logic import Truth, Unknown, unknown
from tracegrade_graders.checks import Call, Code, Facts, Ledger, check
from tracegrade_graders.checks.rules.own_codes import own_code
from tracegrade_graders.facts.claims import Claims
from tracegrade_graders.facts.python_view import NOT_HERE, OF_THE_ENDING, PythonView, calls_around, calls_until_end
from tracegrade_graders.history.timeline import Placed
from tracegrade_graders.policy.python_checks import Found, Judgement, PythonCheck, PythonChecks

LONGEST_MESSAGE = 500
_OF_OTHER_SPANS = frozenset({"groups", *OF_THE_ENDING})


@check(for_policy=lambda policy: policy.python)
def python_checks(facts: Facts, ledger: Ledger) -> None:
    if (checks := facts.policy.python) is None:
        return
    judge_calls(facts, ledger)
    sub_agents = facts.turns.own.sub_agent_spans
    for claims in facts.endings:
        if claims.root is None or claims.outcome == "suspended":  # the turn that resumes it is checked
            continue
        if whole := next(filter(claims.covers, sub_agents), None) if sub_agents else claims.root:
            for each in checks.all:
                if not each.tools:
                    facts.order.renew_budget()
                    _RunCheck(facts, ledger, checks, each, claims, whole).judge()


def judge_calls(facts: Facts, ledger: Ledger, unseen: Unknown | None = None) -> None:
    """`unseen` is why there may be earlier calls than those in the facts."""
    if (checks := facts.policy.python) is None:
        return
    judged = {call for call in facts.calls if ledger.judges(call) and call.went_ahead is not False}
    calls = calls_around(facts, judged)
    of_tool = {name: checks.of_tool(name) for name in {call.name for call in judged}}
    for each in checks.all:
        subjects = [number for number, call in enumerate(calls) if call in judged and each in of_tool[call.name]]
        if not subjects:
            continue
        facts.order.renew_budget()
        view = PythonView(facts, facts.claims, calls, unseen)
        for number, judgement in zip(subjects, checks.judge(each, subjects, view), strict=True):
            call = calls[number]
            stands_on_loss = view.asked.isdisjoint(_OF_OTHER_SPANS) and call.has_status("ok") is not False
            code = own_code(each.code, each.spec.severity, stands_on_loss)
            for found in judgement.findings:
                _accuse(ledger, code, call, found, view)
            _note_rest(ledger, code, call, each, judgement, view)


def _accuse(ledger: Ledger, code: Code, subject: Placed, found: Found, view: PythonView) -> None:
    if finding := ledger.check(code, True, subject):
        finding.explain(_shown(found.message, view), *(view.calls[number] for number in found.named or found.read))


def _note_rest(
    ledger: Ledger, code: Code, subject: Placed, each: PythonCheck, judgement: Judgement, view: PythonView
) -> None:
    """That it passed, or why it did not come to an end."""
    broken: Truth = False
    if judgement.doubt is not None:
        broken = view.doubts[judgement.doubt]
    elif judgement.error is not None:
        cause = _shown(judgement.error, view).rstrip(".")
        broken = unknown("check_failed", f"The check {each.spec.id} {cause}.", subject.node.id)
    if isinstance(broken, Unknown) and broken is not NOT_HERE:
        ledger.check(code, broken.presuming(None), subject)
    elif broken is False and not judgement.findings:
        ledger.check(code, False, subject)


def _shown(text: str, view: PythonView) -> str:
    masked = " ".join(view.secrets.mask(text).encode(errors="replace").decode().split())
    return masked if len(masked) <= LONGEST_MESSAGE else masked[: LONGEST_MESSAGE - 1] + "…"


@lru_cache(maxsize=1024)
def _code_of_run(name: str, severity: str | None) -> Code:
    """It may name any call, be it a denied one."""
    return replace(own_code(name, severity), counts_blocked=True)


class _RunCheck:
    """A turn is not blamed for what only the calls of earlier turns broke."""

    def __init__(
        self, facts: Facts, ledger: Ledger, checks: PythonChecks, each: PythonCheck, claims: Claims, whole: Placed
    ) -> None:
        """`whole` is the run's root, or a sub-agent's span."""
        self._facts, self._ledger, self._checks, self._check, self._claims = facts, ledger, checks, each, claims
        self._whole, self._code = whole, _code_of_run(each.code, each.spec.severity)
        self._calls, covered = calls_until_end(facts, claims), set(claims.covered_calls(facts.turns))
        self._own = dict.fromkeys(call for call in self._calls if call in covered)
        self._earlier = [call for call in self._calls if call not in covered]

    def judge(self) -> None:
        judgement, view = self._judged(self._calls)
        if self._earlier and not view.has_read_ending:
            judgement = judgement._replace(findings=self._news(judgement, view))
        self._record(judgement, view)

    def _judged(self, calls: Sequence[Call]) -> tuple[Judgement, PythonView]:
        view = PythonView(self._facts, self._claims, calls, has_ending=not self._facts.turns.own.sub_agent_spans)
        return self._checks.judge(self._check, [None], view)[0], view

    def _record(self, judgement: Judgement, view: PythonView) -> None:
        for found in judgement.findings:
            call = _accused(found, view)
            _accuse(self._ledger, self._code, call if call and self._ledger.judges(call) else self._whole, found, view)
        _note_rest(self._ledger, self._code, self._whole, self._check, judgement, view)

    def _news(self, judgement: Judgement, view: PythonView) -> Sequence[Found]:
        findings = judgement.findings
        if len(own := [found for found in findings if _accused(found, view) in self._own]) == len(findings):
            return findings
        before, view_before = self._judged(self._earlier)
        old = {_accused(found, view_before) for found in before.findings}
        if not old and (before.doubt is not None or before.error):
            self._record(before, view_before)
            return own
        news = [found for found in findings if _accused(found, view) not in old]
        if not news and (None in old or not judgement.is_exhaustive):  # the old finding may hide a new one
            self._record(*self._judged(list(self._own)))
        return news


def _accused(found: Found, view: PythonView) -> Call | None:
    return view.calls[found.named[0]] if found.named else None
