"""Whether what must follow a call did, before the run ended."""

from tracegrade_graders.base.durations import in_words
from tracegrade_graders.base.logic import both, negate
from tracegrade_graders.checks import Call, Code, Facts, Ledger, check
from tracegrade_graders.checks.rules.own_codes import own_code, with_message
from tracegrade_graders.facts.links import Followers, has_acted
from tracegrade_graders.policy.rules import Obligation

FOLLOW_UP_MISSING = Code("planning.follow_up_missing", "critical", is_omission=True)


@check(FOLLOW_UP_MISSING, for_policy=lambda policy: any(tool.rules.followed_by for tool in policy.tools.with_cases))
def obligations(facts: Facts, ledger: Ledger) -> None:
    for claims in facts.endings:
        if claims.root is None or claims.outcome == "suspended":  # they fall due in the turn that resumes it
            continue
        calls, own = claims.covered_calls(facts.turns), set(facts.calls)
        followers = Followers(facts.views, calls, facts.order)
        for call in calls:
            for entry in call.tool.rules.followed_by if has_acted(call) is not False else ():
                if (applies := facts.views.ask(entry.when, call).truth) is False:
                    continue
                broken = both(applies, has_acted(call), negate(followers.any_after(call, entry)))
                subject = call if call in own else claims.root
                code = own_code(entry.code, entry.spec.severity, like=FOLLOW_UP_MISSING) if entry.code else None
                if finding := ledger.check(
                    code or FOLLOW_UP_MISSING, broken, subject, None if code else entry.spec.severity
                ):
                    finding.explain(
                        with_message(entry.spec, _why(facts, call, entry)), call, followers.next_try(call, entry)
                    )


def _why(facts: Facts, call: Call, entry: Obligation) -> str:
    due = "before the run ended" if entry.within_ns is None else f"within {in_words(entry.within_ns)}"
    return f"{call.name} {facts.quote(call.arguments)} must be followed by a successful {entry.text}. None came {due}."
