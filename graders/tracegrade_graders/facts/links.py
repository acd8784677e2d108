"""The calls that a call's `followed_by` and `since` entries are about."""

from collections.abc import Iterable

from tracegrade_graders.base.logic import Truth, both, either, negate
from tracegrade_graders.base.name_patterns import fits
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.views import Views
from tracegrade_graders.history.execution import as_they_ran
from tracegrade_graders.history.order import Order
from tracegrade_graders.history.timeline import Timeline
from tracegrade_graders.policy.rules import Link, Obligation

COMPARISONS_PER_CONDITION = 10


def has_acted(call: Call) -> Truth:
    """A write that timed out counts, since the agent has to reckon with it."""
    return either(call.succeeded, call.took_effect, call.uncertain)


class Linked:
    """The calls that may meet one entry, in the order that they ran."""

    def __init__(self, link: Link, calls: Iterable[Call], views: Views, order: Order) -> None:
        self._link, self._views, self._order = link, views, order
        of_tool = [call for call in calls if fits(call.name, link.tool)]
        # Most conditions speak only of the other call, and are then asked once for each.
        is_about_both = link.where is not None and "args" in link.where.variables
        self._answers = {} if is_about_both else {other: self._where(other, other) for other in of_tool}
        candidates = [other for other in of_tool if self._answers.get(other) is not False]
        self.timeline: Timeline[Call] = as_they_ran(candidates, order)

    def fits(self, call: Call, other: Call) -> Truth:
        if other in self._answers:
            return self._answers[other]
        self._order.spend(COMPARISONS_PER_CONDITION)
        return self._where(call, other)

    def any_between(self, first: Call, call: Call) -> Truth:
        return self.timeline.any_between(first, call, lambda other: self.counts(call, other))

    def counts(self, call: Call, other: Call) -> Truth:
        return (acted := has_acted(other)) is not False and both(acted, self.fits(call, other))

    def _where(self, call: Call, other: Call) -> Truth:
        if self._link.where is None:
            return True
        shown = {"args": other.arguments.with_unknowns(), "result": other.result.with_unknowns()}
        return self._views.ask(self._link.where, call, other, **{self._link.variable: shown}).truth


class Followers:
    def __init__(self, views: Views, calls: list[Call], order: Order) -> None:
        self._views, self._calls, self._order = views, calls, order
        self._linked: dict[Obligation, Linked] = {}

    def any_after(self, call: Call, entry: Obligation) -> Truth:
        if entry not in self._linked:
            self._linked[entry] = Linked(entry, self._calls, self._views, self._order)
        linked = self._linked[entry]

        def meets(later: Call) -> Truth:
            is_late = entry.within_ns is not None and self._order.ended_earlier(call.node, later.node, entry.within_ns)
            is_fit = both(later.succeeded, negate(is_late))
            return is_fit is not False and both(is_fit, linked.fits(call, later))

        return linked.timeline.any_after(call, meets)

    def next_try(self, call: Call, entry: Obligation) -> Call | None:
        """One that came too late, failed or was about something else."""
        return next((later for later, _ in self._linked[entry].timeline.later(call)), None)
