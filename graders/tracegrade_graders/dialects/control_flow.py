"""The signs by which frameworks pause, redirect and pass the conversation on."""

from tracegrade_graders.dialects import hints
from tracegrade_graders.dialects.registry import all_frameworks
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Attributes, Span

PAUSE_FINISH_REASONS = frozenset(reason for each in all_frameworks() for reason in each.pause_finish_reasons)
TRANSFER_PREFIXES = tuple(sorted({prefix for each in all_frameworks() for prefix in each.transfer_prefixes}))
_AWAITING_ANSWER = {name for each in all_frameworks() if each.awaits_answer for name in each.pause_exceptions}
_EXCEPTION_HINTS = {
    exception: hint
    for each in all_frameworks()
    for hint, exceptions in ((hints.PAUSED, each.pause_exceptions), (hints.REDIRECTED, each.redirect_exceptions))
    for exception in exceptions
}


def translate(span: Span, attributes: Attributes) -> None:
    """Instrumentations record an exception that pauses or redirects as they would a failure."""
    raised = [event.attributes.get("exception.type") for event in span.events if event.name == "exception"]
    for kind in (*raised, attributes.get(names.ERROR_TYPE), span.status_message.partition("(")[0]):
        if hint := _EXCEPTION_HINTS.get(exception := str(kind).rpartition(".")[2]):
            attributes[hint] = True
            if exception in _AWAITING_ANSWER:
                attributes[hints.AWAITS_ANSWER] = True


def transfer_target(tool: str) -> str | None:
    """The agent that a tool of this name would pass the conversation to, if the run has such an agent."""
    for prefix in reversed(TRANSFER_PREFIXES):  # of two that fit, the longer one sorts later
        if tool.startswith(prefix):
            return tool.removeprefix(prefix) or None
    return None
