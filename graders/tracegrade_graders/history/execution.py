"""Which calls ran before which, whether or not the agent had seen their results."""

from collections.abc import Sequence
from functools import partial

from tracegrade_graders.base.logic import Truth, unknown
from tracegrade_graders.history.order import ROUNDING_NS, Order
from tracegrade_graders.history.timeline import T, Timeline
from tracegrade_graders.runs.tree import Node

_OVERLAP = "A rule turns on which of two calls came first, and they ran at the same time. Run them one after the other."


def ran_before(order: Order, first: Node, second: Node) -> Truth:
    """Calls that a model requests at once often run in turn. Where they overlap, either may have acted first."""
    if first is second or first.is_within(second) or second.is_within(first):
        return False
    if (is_before := order.before(first, second)) is not False:
        return is_before
    if order.began_first(second, first) and not _overlap(first, second):
        return False
    if first.clock == second.clock and first.is_timed and second.is_timed and _ends_first(first, second):
        return True
    return unknown("value_missing", _OVERLAP, first.id, second.id)


def _ends_first(first: Node, second: Node) -> bool:
    return first.start < second.start and first.end <= second.start + ROUNDING_NS


def _overlap(first: Node, second: Node) -> bool:
    return first.clock == second.clock and not _ends_first(first, second) and not _ends_first(second, first)


def as_they_ran(steps: Sequence[T], order: Order) -> Timeline[T]:
    return Timeline(steps, order, partial(ran_before, order))
