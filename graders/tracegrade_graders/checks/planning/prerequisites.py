"""Whether what must come before a call did, and recently enough."""

from collections.abc import Iterator

from tracegrade_graders.base.durations import in_words, nanoseconds
from tracegrade_graders.base.logic import Truth, both, negate
from tracegrade_graders.checks import Call, Code, Facts, Ledger, Lookback, Past, check
from tracegrade_graders.checks.ledger import Accusation
from tracegrade_graders.checks.lookback import PastCall
from tracegrade_graders.checks.rules.own_codes import own_code, with_message
from tracegrade_graders.facts.timing import age_in_words
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.policy.rules import AFTERWARDS, Prerequisite, reads

STEP_MISSING = Code(
    "planning.required_step_missing",
    "critical",
    advice="Make that call first, wait for its result, then call this one again.",
)
STALE_DATA = Code("planning.stale_data", "error", advice="Read it again, then call this one again.")


def _earlier_calls(past: Past) -> Iterator[PastCall]:
    for entry in past.tool.rules.after:
        if past.policy.tries(entry.spec):  # it refuses nothing, not even for lying too far back
            continue
        yield from (priors := past.latest_successes(entry.tool, entry))
        for link in entry.since if priors else ():
            yield from past.latest_since(link, min(prior.began for prior in priors))


def _results_read(policy: CompiledPolicy) -> Iterator[str]:
    for entry in (entry for tool in policy.tools.with_cases for entry in tool.rules.after):
        yield from (entry.tool, *(link.tool for link in entry.since if link.where))


@check(
    STEP_MISSING,
    STALE_DATA,
    gateway=True,
    history=Lookback(_earlier_calls, _results_read),
    for_tools=lambda tool: tool.rules.after,
)
def prerequisites(facts: Facts, ledger: Ledger) -> None:
    for call in [call for call in facts.calls.ruled if call.tool.rules.after and ledger.judges(call)]:
        for entry in call.tool.rules.after:
            applies = entry.when is None or facts.priors.holds_for(entry.when, call)
            if facts.is_first_hand and applies is not True and reads(AFTERWARDS, entry.when):
                continue  # a gateway cannot tell
            if applies is not False:
                _check_entry(facts, ledger, call, entry, applies)


def _check_entry(facts: Facts, ledger: Ledger, call: Call, entry: Prerequisite, applies: Truth) -> None:
    is_met = facts.priors.is_met(entry, call)
    # An answer that was garbled has a finding of its own.
    is_missing = is_met is not True and both(negate(is_met), negate(facts.priors.garbled_answer(entry, call)[0]))
    if finding := _record(ledger, call, entry, STEP_MISSING, is_missing is not False and both(applies, is_missing)):
        reason, prior = _why_not_met(facts, call, entry)
        finding.explain(with_message(entry.spec, reason), prior)
    if is_met is not False and (entry.since or entry.spec.max_age is not None):
        _check_freshness(facts, ledger, call, entry, applies, is_met)


def _record(ledger: Ledger, call: Call, entry: Prerequisite, like: Code, broken: Truth) -> Accusation | None:
    if entry.code:
        return ledger.check(own_code(entry.code, entry.spec.severity, like=like), broken, call)
    return ledger.check(like, broken, call, entry.spec.severity)


def _check_freshness(
    facts: Facts, ledger: Ledger, call: Call, entry: Prerequisite, applies: Truth, is_met: Truth
) -> None:
    priors, candidates = facts.priors, facts.priors.candidates(entry, call)

    def is_fresh(prior: Call) -> Truth:
        if (meets := priors.meets(entry, call, prior)) is False:
            return False
        return both(meets, negate(_is_old(facts, entry, call, prior)), negate(priors.is_spoiled(entry, call, prior)))

    is_stale = both(is_met, negate(candidates.any_before(call, is_fresh)))
    if finding := _record(ledger, call, entry, STALE_DATA, both(applies, is_stale)):
        prior = candidates.latest(call, lambda prior: priors.meets(entry, call, prior)).candidates[0]
        reason, spoiler = _why_stale(facts, call, entry, prior)
        finding.explain(with_message(entry.spec, reason), prior, spoiler)


def _is_old(facts: Facts, entry: Prerequisite, call: Call, prior: Call) -> Truth:
    return entry.spec.max_age is not None and facts.timing.is_stale(prior, call, nanoseconds(entry.spec.max_age))


def _why_stale(facts: Facts, call: Call, entry: Prerequisite, prior: Call) -> tuple[str, Call | None]:
    if entry.spec.max_age is not None and _is_old(facts, entry, call, prior) is not False:
        return (
            f"{call.name} relied on data from {entry.tool} that was {age_in_words(prior, call)} old; the policy "
            f"allows {in_words(nanoseconds(entry.spec.max_age))}. It should have been read again first."
        ), None
    spoiler = facts.priors.spoiler(entry, call, prior)
    since = f"{spoiler.name} {facts.quote(spoiler.arguments)}" if spoiler else entry.since[0].tool
    return f"{call.name} relied on {prior.name} {facts.quote(prior.arguments)}, but {since} came after that.", spoiler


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
