"""Happens-before, from the tree, the clocks and the links. No transitive closure is built for the common run."""

from collections import defaultdict
from collections.abc import Hashable

from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.logic import Truth, Unknown, unknown
from tracegrade_graders.runs.tree import Node

ROUNDING_NS = 1_000_000  # some SDKs keep whole milliseconds
MOST_SPANS_CHAINED = 200
BASE_COMPARISONS, COMPARISONS_PER_SPAN = 1_000_000, 100
_UNTIMED = "A span's start or end is unset, or its end comes first. Set both."


class TooTangled(Exception):
    """The run needs far more comparisons than its size explains."""


def clocks_leave_open(what: str, *nodes: Node) -> Unknown:
    message = (
        f"Only the clocks of different services tell {what}, and they may be limits.clock_skew apart. "
        "Link the later span to the earlier one, or lower the skew if the clocks are closer."
    )
    return unknown("clock_uncertain", message, *(node.id for node in nodes))


def _ends_first(a: Node, b: Node) -> bool:
    return a.start < b.start and a.end <= b.start + ROUNDING_NS


def _nearest_on(clock: Hashable, node: Node) -> Node:
    while node.clock != clock and node.parent:
        node = node.parent
    return node


class Order:
    def __init__(self, nodes: list[Node], skew_ns: int) -> None:
        self._nodes, self._skew = nodes, skew_ns
        self._budget = self._whole_budget = BASE_COMPARISONS + COMPARISONS_PER_SPAN * len(nodes)
        self._reached: dict[Node, set[int]] = {}
        self._feeding: dict[Node, set[int]] = {}
        self._entered: dict[Node, set[int]] = {}
        self._successors: dict[Node, list[Node]] = {}

    def renew_budget(self) -> None:
        self._budget = self._whole_budget

    def spend(self, comparisons: int) -> None:
        self._budget -= comparisons
        if self._budget < 0:
            raise TooTangled

    def before(self, a: Node, b: Node) -> Truth:
        are_timed_siblings = a.parent is b.parent and a.clock is b.clock and a.is_timed and b.is_timed
        are_requested_apart = a.requested_by is None or a.requested_by is not b.requested_by
        if are_timed_siblings and are_requested_apart and a.start < b.start and a.end <= b.start and not self._links:
            self.spend(1)
            return True  # as for most pairs
        found: Truth | None = self._shown(a, b)
        if found is None:
            found = self._across_clocks(a, b)
        if (a.is_timed and b.is_timed) or a.is_within(b) or b.is_within(a) or self._links_to(b, a):
            return found
        # Such a span stands at the one time that it has, so only some answers hold.
        has_end = a.is_timed or (a.span.end_ns and not a.span.start_ns)
        holds = has_end and b.span.start_ns if found is True else a.start and b.start
        return found if holds else unknown("value_missing", _UNTIMED, (b if has_end else a).id)

    def _across_clocks(self, a: Node, b: Node) -> Truth:
        if self._shown(b, a):
            return False
        if len(self._nodes) <= MOST_SPANS_CHAINED and (forward := self._chains(a, b)) != self._chains(b, a):
            return forward
        return clocks_leave_open("which of two spans came first", a, b)

    def informs(self, source: Node, call: Node) -> Truth:
        """Whether what `source` was given was at hand when the call was made."""
        return (
            source is call.requested_by or (source is not call and call.is_within(source)) or self.before(source, call)
        )

    def began_first(self, a: Node, b: Node) -> bool:
        """Whether `a` surely began before `b` did. The two may overlap."""
        self.spend(1)
        if a.clock == b.clock and a.start != b.start:
            return a.start < b.start
        return b.is_within(a) or a.start + self._skew < b.start or self.before(a, b) is True

    def is_older(self, instant_ns: int, timed_by: Node, later: Node, age_ns: int) -> Truth:
        """Whether more than `age_ns` had passed since the instant when `later` began."""
        excess = later.start - instant_ns - age_ns
        if timed_by.clock == later.clock or abs(excess) > self._skew:
            return excess > 0
        return clocks_leave_open("how much time had passed", timed_by, later)

    def ended_earlier(self, node: Node, later: Node, age_ns: int) -> Truth:
        """Whether more than `age_ns` lay between the span's end and the start of `later`."""
        is_older = self.is_older(node.end, node, later, age_ns)
        if node.is_timed or (is_older is False and node.span.start_ns):  # it cannot have ended before it began
            return is_older
        return unknown("value_missing", _UNTIMED, node.id)

    def _shown(self, a: Node, b: Node) -> bool | None:
        timed = self._timed(a, b)
        if not self._links or a.is_within(b) or b.is_within(a):
            return timed
        if self._links_to(b, a):
            return True
        if self._links_to(a, b):
            return False
        return True if timed or not self._reach(a).isdisjoint(self._feeds(b)) else timed

    def _timed(self, a: Node, b: Node) -> bool | None:
        """What the times say, comparing the two branches where the spans' paths part. None where clocks differ."""
        self.spend(1)
        first, second, first_call, second_call = a, b, a, b
        while first.parent is not second.parent:
            self._budget -= 1
            if first.depth >= second.depth and first.parent:
                first = first.parent
                first_call = first if first.requested_by else first_call
            elif second.parent:
                second = second.parent
                second_call = second if second.requested_by else second_call
        if first is second:
            return a.depth < b.depth and a.clock == b.clock and a.start < a.end <= b.start
        if (
            first_call.requested_by
            and first_call.requested_by is second_call.requested_by
            and first_call.request is not second_call.request
        ):
            return False
        shares_clock = a.clock == b.clock
        if shares_clock and _ends_first(a, b):
            return True
        end, node = first.end, a
        while node is not first and node.parent:
            if node.clock == first.clock:
                end = max(end, node.end)
            node = node.parent
        if first.clock == second.clock:
            shown = first.start < second.start and end <= second.start + ROUNDING_NS
            if not shown and not shares_clock:  # the branches overlap; the nearest callers on their clock may not
                shown = _ends_first(_nearest_on(first.clock, a), _nearest_on(first.clock, b))
        elif end + self._skew < second.start:
            shown = True
        else:
            return False if shares_clock or end - self._skew > second.start + ROUNDING_NS else None
        # Work that outlives its caller on another service: that service's own clock contradicts the branches.
        return shown and not (shares_clock and b.start < a.start and b.end <= a.start)

    @cached_property
    def _links(self) -> list[tuple[Node, Node]]:
        """Each link as (earlier, later), less those that order nothing or only repeat what the times say."""
        return [
            (target, node)
            for node in self._nodes
            if node.links
            for target in node.links
            if not (node.is_within(target) or target.is_within(node) or self._is_implied(target, node))
        ]

    def _is_implied(self, target: Node, node: Node) -> bool:
        return (
            target.parent is node.parent
            and target.clock == node.clock
            and self._timed(target, node) is True
            and all(child.size == 1 and child.end <= target.end for child in self._children.get(target, ()))
        )

    @cached_property
    def _children(self) -> dict[Node | None, list[Node]]:
        children = defaultdict(list)
        for node in self._nodes:
            children[node.parent].append(node)
        return children

    def _links_to(self, later: Node, earlier: Node) -> bool:
        node: Node | None = later
        while node and not earlier.is_within(node):
            self.spend(1 + len(node.links))
            if any(earlier.is_within(target) and not node.is_within(target) for target in node.links):
                return True
            node = node.parent
        return False

    def _enters(self, node: Node) -> set[int]:
        """The links whose earlier end the span lies in or precedes."""
        if node not in self._entered:
            self._entered[node] = {
                index
                for index, (target, _) in enumerate(self._links)
                if self._timed(node, target) or node.is_within(target)
            }
        return self._entered[node]

    def _reach(self, node: Node) -> set[int]:
        """The links that the span precedes, through any chain of links."""
        if node not in self._reached:
            reached = set(self._enters(node))
            pending = list(reached)
            while pending:
                later = self._links[pending.pop()][1]
                self.spend(len(self._links) // 8)
                inside = {
                    i for i, (target, _) in enumerate(self._links) if i not in reached and target.is_within(later)
                }
                found = (self._enters(later) - reached) | inside
                reached |= found
                pending += found
            self._reached[node] = reached
        return self._reached[node]

    def _feeds(self, node: Node) -> set[int]:
        """The links whose later end the span lies in or follows."""
        if node not in self._feeding:
            self._feeding[node] = {
                index
                for index, (_, later) in enumerate(self._links)
                if self._timed(later, node) or node.is_within(later)
            }
        return self._feeding[node]

    def _chains(self, a: Node, b: Node) -> bool:
        """Whether spans in between settle an order that two clocks leave open."""
        reached, pending = {a}, [a]
        while pending and b not in reached:
            node = pending.pop()
            if node not in self._successors:
                self._successors[node] = [other for other in self._nodes if self._shown(node, other)]
            pending += [other for other in self._successors[node] if other not in reached]
            reached.update(self._successors[node])
        return b in reached
