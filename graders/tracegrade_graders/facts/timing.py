"""How old an answer was when a later call began, and how long a call was told to wait."""

from collections.abc import Iterable

from tracegrade_graders.base.durations import in_words
from tracegrade_graders.base.logic import Truth, Unknown, unknown
from tracegrade_graders.base.values import Hidden, instant_ns, number
from tracegrade_graders.facts.call import Call
from tracegrade_graders.history.order import ROUNDING_NS, Order
from tracegrade_schemas import attributes as names


class Timing:
    def __init__(self, order: Order) -> None:
        self._order = order

    def is_stale(self, read: Call, call: Call, limit_ns: int) -> Truth:
        """Whether what `read` returned was older than the limit when the call began."""
        if isinstance(true_at := _true_at(read), Hidden):
            message = f"{names.AS_OF} of {read.name} is {true_at.how}. Emit it as one."
            return unknown("value_missing", message, read.node.id)
        if any(each.step.attributes.get(names.TOOL_FROM_MESSAGES) for each in (read, call)):
            message = f"Messages do not say how old the result of {read.name} was. Record the calls as spans."
            return unknown("value_missing", message, read.node.id)
        if names.AS_OF not in read.step.attributes:
            return self._order.ended_earlier(read.node, call.node, limit_ns)
        return self._order.is_older(true_at, read.node, call.node, limit_ns)

    def has_waited(self, attempt: Call, retry: Call, wait_ns: int) -> Truth:
        return self._order.ended_earlier(attempt.node, retry.node, wait_ns - ROUNDING_NS)


def _true_at(read: Call) -> int | Hidden:
    as_of = instant_ns(read.step.attributes.get(names.AS_OF))
    return read.node.end if as_of is None else as_of


def age_in_words(read: Call, call: Call) -> str:
    true_at = _true_at(read)
    return "too" if isinstance(true_at, Hidden) else in_words(call.node.start - true_at)


def pause_in_words(attempt: Call, retry: Call) -> str:
    return in_words(max(retry.node.start - attempt.node.end, 0))


def waits_asked_of(calls: Iterable[Call]) -> dict[Call, int | Unknown]:
    """In nanoseconds, for each call whose answer asked for one."""
    waits: dict[Call, int | Unknown] = {}
    for call in calls:
        if names.RETRY_AFTER_MS in call.step.attributes:
            if (milliseconds := number(call.step.attributes[names.RETRY_AFTER_MS])) is None:
                waits[call] = unknown("value_missing", f"Set {names.RETRY_AFTER_MS} to a number.", call.node.id)
            elif milliseconds >= 1:
                waits[call] = int(milliseconds) * 1_000_000
    return waits
