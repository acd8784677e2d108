"""Whether what must come before a call did, and recently enough."""

from tracegrade_graders.base.durations import in_words, nanoseconds
from tracegrade_graders.base.logic import Truth, both, negate
from tracegrade_graders.checks import Call, Code, Facts, Ledger, Lookback, check
from tracegrade_graders.facts.timing import age_in_words
from tracegrade_graders.policy.rules import Prerequisite

STEP_MISSING = Code(
    "planning.required_step_missing",
    "critical",
    advice="Make that call first, wait for its result, then call this one again.",
)
STALE_DATA = Code("planning.stale_data", "error", advice="Read it again, then call this one again.")
_HISTORY = Lookback(
    calls=lambda past: (
        call for entry in past.tool.rules.after for call in past.latest_successes(entry.spec.tool, entry)
    ),
    results_of=lambda policy: (entry.spec.tool for tool in policy.tools.with_cases for entry in tool.rules.after),
)


@check(STEP_MISSING, STALE_DATA, gateway=True, history=_HISTORY)
def prerequisites(facts: Facts, ledger: Ledger) -> None:
    for call in facts.calls:
        for entry in call.tool.rules.after:
            is_met = facts.priors.is_met(entry, call)
            # An answer that was garbled has a finding of its own.
            is_missing = is_met is not True and both(
                negate(is_met), negate(facts.priors.garbled_answer(entry, call)[0])
            )
            if finding := ledger.check(STEP_MISSING, is_missing, call):
                finding.explain(*_why_not_met(facts, call, entry))
            if entry.spec.max_age is not None and is_met is not False:
                _check_age(facts, ledger, call, entry, nanoseconds(entry.spec.max_age))


def _check_age(facts: Facts, ledger: Ledger, call: Call, entry: Prerequisite, limit: int) -> None:
    priors, candidates = facts.priors, facts.priors.candidates(entry, call)

    def is_fresh(prior: Call) -> Truth:
        return both(priors.meets(entry, call, prior), negate(facts.timing.is_stale(prior, call, limit)))

    is_stale = both(priors.is_met(entry, call), negate(candidates.any_before(call, is_fresh)))
    if finding := ledger.check(STALE_DATA, is_stale, call):
        prior = candidates.latest(call, lambda prior: priors.meets(entry, call, prior)).candidates[0]
        message = (
            f"{call.name} relied on data from {entry.spec.tool} that was {age_in_words(prior, call)} old; the policy "
            f"allows {in_words(limit)}. It should have been read again first."
        )
        finding.explain(message, prior)


def _why_not_met(facts: Facts, call: Call, entry: Prerequisite) -> tuple[str, Call | None]:
    needs = f"{call.name} needs a successful {entry.spec.tool} first"
    if entry.where:
        needs += f", where `{entry.where.text}`"
    calls = facts.calls.of(entry.spec.tool)
    if prior := next((prior for prior, _ in calls.earlier(call)), None):
        if prior.succeeded is False:
            return f"{needs}. The last one before it did not succeed ({prior.reported_status}).", prior
        shown = f"{facts.quote(prior.arguments)} and gave {facts.quote(prior.result)}"
        return f"{needs}. The last one before it was for {shown}.", prior
    if (prior := next(iter(calls), call)) is call:
        return f"{needs}, and there was none.", None
    if prior.node.requested_by and prior.node.requested_by is call.node.requested_by:
        return f"{needs}. The model requested both at once, so it had not seen the result.", prior
    when = "only came afterwards" if facts.before(call, prior) is True else "had not ended by then"
    return f"{needs}. That call {when}.", prior
