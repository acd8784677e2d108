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


@check()
def python_checks(facts: Facts, ledger: Ledger) -> None:
    if (checks := facts.policy.python) is None:
        return
    judge_calls(facts, ledger)
    is_of_sub_agent = facts.turns.own.judged is not facts.turns.own.calls
    for claims in [facts.claims] if is_of_sub_agent else facts.endings:
        if claims.root and (is_of_sub_agent or claims.outcome != "suspended"):  # the turn that resumes it is checked
            for each in checks.all:
                if not each.tools:
                    facts.order.renew_budget()
                    _RunCheck(facts, ledger, checks, each, claims, is_of_sub_agent).judge(claims.root)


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
        self,
        facts: Facts,
        ledger: Ledger,
        checks: PythonChecks,
        each: PythonCheck,
        claims: Claims,
        is_of_sub_agent: bool,
    ) -> None:
        self._facts, self._ledger, self._checks, self._check, self._claims = facts, ledger, checks, each, claims
        self._is_of_sub_agent = is_of_sub_agent
        self._calls = calls_until_end(facts, claims)
        self._own = dict.fromkeys(self._calls if is_of_sub_agent else claims.covered_calls(facts.turns))
        if not is_of_sub_agent:
            self._calls[:0] = [call for turn in facts.turns.earlier for call in turn.calls]
        self._earlier = [call for call in self._calls if call not in self._own]

    def judge(self, root: Placed) -> None:
        code, whole = _code_of_run(self._check.code, self._check.spec.severity), root
        if self._is_of_sub_agent:
            whole = self._calls[-1]  # its caller's root is not its to answer for
        judgement, view = self._judged(self._calls)
        if self._is_of_sub_agent and not view.asked.isdisjoint(OF_THE_ENDING):
            return
        findings = list(judgement.findings)
        if self._earlier and view.asked.isdisjoint(OF_THE_ENDING):
            findings = self._news(judgement, code, whole)
        for found in findings:
            accused = view.calls[found.named[0]] if found.named else None
            _accuse(self._ledger, code, accused if accused and self._ledger.judges(accused) else whole, found, view)
        _note_rest(self._ledger, code, whole, self._check, judgement._replace(findings=findings), view)

    def _judged(self, calls: Sequence[Call]) -> tuple[Judgement, PythonView]:
        view = PythonView(self._facts, self._claims, calls)
        return self._checks.judge(self._check, [None], view)[0], view

    def _news(self, judgement: Judgement, code: Code, whole: Placed) -> list[Found]:
        def accused(found: Found, calls: Sequence[Call]) -> Call | None:
            return calls[found.named[0]] if found.named else None

        findings = list(judgement.findings)
        if all(accused(found, self._calls) in self._own for found in findings):
            return findings
        before, view = self._judged(self._earlier)
        old = {accused(found, self._earlier) for found in before.findings}
        if not old and (before.doubt is not None or before.error):
            _note_rest(self._ledger, code, whole, self._check, before, view)
            return [found for found in findings if accused(found, self._calls) in self._own]
        if news := [found for found in findings if accused(found, self._calls) not in old]:
            return news
        if None in old or not judgement.is_exhaustive:  # the old finding may hide a new one
            again, view = self._judged(list(self._own))
            for found in again.findings:
                call = accused(found, view.calls)
                _accuse(self._ledger, code, call if call and self._ledger.judges(call) else whole, found, view)
            _note_rest(self._ledger, code, whole, self._check, again, view)
        return []
