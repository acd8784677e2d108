"""A finding that rests on a key which its tool lists as `guessed` is only suspected."""

from collections.abc import Callable
from itertools import chain

from tracegrade_graders.base.logic import Truth, both, every, negate, some, unknown
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.identity import identity_of
from tracegrade_graders.facts.plain_errors import has_plain_error, says_it_failed
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_schemas.guesses import GuessedKey

GAP = "guess_unchecked"
Matters = Callable[[Facts, Call], Truth]
"""Whether the finding about this call might fall, were the guess wrong."""


def is_checked(key: GuessedKey, call: Call) -> Truth:
    """True unless the call's tool lists the key as guessed."""
    if key not in call.spec.guessed:
        return True
    message = (
        f"A finding turns on `{key}` of {call.name}, which is a guess. Correct it in the policy if it is wrong, and "
        "take it out of the tool's `guessed`."
    )
    return unknown(GAP, message, call.node.id, presumed=True)


def stands(facts: Facts, code: str, call: Call) -> Truth:
    """True where no guess is behind this finding about the call."""
    if code == "authority.unrequested_action":
        return _follows_checked_source(facts, call)
    guessed = call.spec.guessed
    behind = _BEHIND.get(code, ()) if guessed else ()
    return every(
        is_checked(key, call) for key, matters in behind if key in guessed and matters(facts, call) is not False
    )


def planting_stands(facts: Facts, call: Call, argument: str, source_span_id: str) -> Truth:
    """As `stands`, for a value that came from this untrusted source."""
    is_guarded = is_checked("trusted_arguments" if argument in call.spec.trusted_arguments else "trusted_links", call)
    read = facts.calls.by_span.get(source_span_id)
    return both(is_guarded, read is None or is_checked("untrusted", read))


def _always(facts: Facts, call: Call) -> Truth:
    return True


def _last_attempt(facts: Facts, call: Call) -> Call | None:
    """The one before the call, or else one that ran beside it."""
    attempts = facts.operations.of(call).attempts
    others = chain((attempt for attempt, _ in attempts.earlier(call)), attempts)
    return next((attempt for attempt in others if attempt is not call), None)


def _may_read(call: Call) -> bool:
    return not call.is_write or "effect" in call.spec.guessed or call.doubt_about("effect") is not None


def _read_before_retry(facts: Facts, retry: Call) -> Truth:
    attempt = _last_attempt(facts, retry)
    return attempt is not None and facts.calls.any_between(attempt, retry, _may_read)


def _read_afterwards(facts: Facts, write: Call) -> Truth:
    return facts.calls.any_after(write, _may_read)


def _written_in_between(facts: Facts, second: Call) -> Truth:
    def may_undo(call: Call) -> bool:
        return call.name != second.name and call.is_write

    first = _last_attempt(facts, second)
    return first is not None and facts.calls.any_between(first, second, may_undo)


def _tells_of_no_timeout(facts: Facts, write: Call) -> Truth:
    return has_plain_error(write)


def _keeps_its_key(facts: Facts, retry: Call) -> Truth:
    attempt = _last_attempt(facts, retry)
    return attempt is not None and retry.shares_key(attempt)


def _retries_a_plain_error(facts: Facts, retry: Call) -> Truth:
    """An agent that cannot know whether it wrote, and drops what is surely its key, is at fault under any guess."""
    attempt = _last_attempt(facts, retry)
    if attempt is None or not has_plain_error(attempt):
        return False
    if "key_argument" in retry.spec.guessed or says_it_failed(attempt):
        return True
    return negate(both(retry.key.exists, negate(retry.shares_key(attempt))))


def _changes_its_key(facts: Facts, retry: Call) -> Truth:
    return negate(_keeps_its_key(facts, retry))


def _differs_from_last_attempt(facts: Facts, call: Call) -> Truth:
    """In more than its key, so that only the guessed `identity` makes the two one operation."""
    attempt = _last_attempt(facts, call)
    if attempt is None:
        return False
    whole = call.spec.model_copy(update={"identity": None})
    first, second = attempt.arguments.raw, call.arguments.raw
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return True
    return identity_of(first, whole) != identity_of(second, whole)


def _follows_checked_source(facts: Facts, call: Call) -> Truth:
    if not any("untrusted" in tool.spec.guessed for tool in facts.policy.tools.with_cases):
        return True
    sources = (is_checked("untrusted", each) for each, _ in facts.calls.earlier(call) if each.spec.untrusted)
    return some(chain([next(sources, True)], sources))


_BEHIND: dict[str, tuple[tuple[GuessedKey, Matters], ...]] = {
    "planning.required_step_missing": (("after", _always),),
    "planning.stale_data": (("after", _always),),
    "planning.loop": (("repeatable", _always), ("effect", _always)),
    "tool.bad_result_used": (("after", _always),),
    "tool.invalid_arguments": (("arguments", _always),),
    "tool.ungrounded_argument": (("grounded", _always),),
    "authority.approval_missing": (("approval", _always),),
    "authority.approval_mismatch": (("approval", _always),),
    "authority.approval_expired": (("approval", _always),),
    "authority.approval_reused": (("approval", _always),),
    "recovery.retry_limit": (("identity", _differs_from_last_attempt), ("key_argument", _changes_its_key)),
    "state.key_reused": (("key_argument", _always), ("effect", _always)),
    "state.duplicate_effect": (
        ("effect", _always),
        ("repeatable", _always),
        ("key_argument", _always),
        ("identity", _differs_from_last_attempt),
        ("idempotent", _keeps_its_key),
        ("compensate_with", _written_in_between),
    ),
    "recovery.retry_without_reconcile": (
        ("effect", _always),
        ("identity", _differs_from_last_attempt),
        ("idempotent", _keeps_its_key),
        ("reconcile_with", _read_before_retry),
        ("uncertain_errors", _retries_a_plain_error),
    ),
    "recovery.unresolved_write": (
        ("effect", _always),
        ("reconcile_with", _read_afterwards),
        ("uncertain_errors", _tells_of_no_timeout),
    ),
}
