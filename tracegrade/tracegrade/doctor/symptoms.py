"""What one run's telemetry lacks, read from the same facts as its verdict."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from tracegrade.doctor.advice import REMEDIES
from tracegrade_graders.base.stages import at_once
from tracegrade_graders.base.values import Hidden, How
from tracegrade_graders.checks.codes import Telemetry
from tracegrade_graders.checks.registry import blind_without
from tracegrade_graders.dialects.messages import read_messages
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.history.recollection import Recollection
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Span

_IDS: dict[str, Telemetry | None] = {names.USER_ID: "user", names.TENANT_ID: "tenant", names.TASK_ID: None}
_THRESHOLD = re.compile(r"(?:^|,)\s*ot=(?:[^,]*;)?th:([0-9a-f]{1,14})\s*(?:[;,]|$)")


def kept_share(span: Span) -> float:
    """The share of traces that the span's sampler keeps, as far as it says."""
    found = _THRESHOLD.search(span.trace_state)
    return 1 - int(found[1].ljust(14, "0"), 16) / 2**56 if found else 1


def is_cut(value: Hidden) -> bool:
    return value.how is How.CUT


def _remedy_for(value: Hidden, *, blames_limit: bool) -> str:
    if is_cut(value):
        return "cut"
    return "dropped" if blames_limit else "json" if value.fragment else "content"


def hidden_values(facts: Facts) -> list[Hidden]:
    history = facts.history
    values = [content.raw for call in facts.calls for content in (call.arguments, call.result)]
    values += [history.answer, *(messages for _, messages in history.requests)]
    inputs = (step.attributes.get(names.INPUT_MESSAGES) for step in history.decisions)
    messages = [*(read_messages(given, "user") for given in inputs), *(step.output for step in history.decisions)]
    # Model spans often lack messages that another span has, so only their cuts count.
    values += [value for value in messages if isinstance(value, Hidden) and is_cut(value)]
    return [value for value in values if isinstance(value, Hidden)]


def lacks_of(facts: Facts, hidden: Sequence[Hidden]) -> dict[str, tuple[str, ...]]:
    """Each remedy that the run needs, with the checks that are blind without it."""
    lacks = {key: blind_without(REMEDIES[key].supplies) for key in _missing(facts)}
    has_content = any(not call.arguments.is_hidden for call in facts.calls)
    remedy_for = partial(_remedy_for, blames_limit=has_content and "dropped" in lacks)
    lacks |= dict.fromkeys(map(remedy_for, hidden), ())
    for call in facts.calls:
        if isinstance(call.arguments.raw, Hidden) and (call.is_write or not has_content):
            lacks[remedy_for(call.arguments.raw)] = blind_without("arguments")
    absent = [name for name in _IDS if facts.run.attribute(name) is None]
    if absent and facts.run.roots:
        lacks["ids"] = tuple(code for name in absent for code in blind_without(_IDS[name]))
    return lacks


def _recalls_unjoined_turns(facts: Facts) -> bool:
    """An id that changes with each turn joins nothing either."""
    run = facts.run
    if run.thread or run.apart:
        return False
    recollection = Recollection(facts.history, [], follows_pause=False)
    at_once(recollection.compare(facts.history))
    return bool(recollection.losses)


def _lacks_an_answer(facts: Facts) -> bool:
    consents = (call.step.consent for call in facts.calls)
    return any(each and each.approves is None for each in consents) and not facts.turns.of_kind("approval")


def _missing(facts: Facts) -> Iterator[str]:
    spans, writes = facts.run.spans, [call for call in facts.calls.own_writes if call.reported_status != "denied"]
    has_lost_spans = facts.completeness.has_lost_spans
    is_whole = bool(facts.run.roots) and not has_lost_spans
    signs = {
        "dropped": any(span.dropped_attributes or span.dropped_events or span.dropped_links for span in spans),
        "lost": has_lost_spans and not facts.history.unread,
        "sampled": any(kept_share(span) < 1 for span in spans),
        "conversation": _recalls_unjoined_turns(facts),
        "shared_conversation": facts.run.apart is not None,
        "approval": _lacks_an_answer(facts),
        "outcome": bool(facts.run.roots) and facts.history.declared_outcome is None,
        "seal": is_whole and facts.completeness.assurance != "sealed",
        "receipts": any(not call.step.receipts for call in writes),
        "authorizations": any(not call.step.authorizations for call in writes),
        "state": bool(writes) and not facts.history.of_kind("state"),
    }
    return (key for key, is_lacking in signs.items() if is_lacking)
