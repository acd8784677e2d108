"""The spans of one trace as a tree, whatever order and however often they were delivered."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from operator import attrgetter

from tracegrade_graders.base.values import Hidden, frozen, is_placeholder, word
from tracegrade_graders.dialects import canonical_attributes, hints
from tracegrade_graders.dialects.canonical import all_canonical_attributes
from tracegrade_graders.dialects.inputs import read_input
from tracegrade_graders.dialects.log_records import with_log_records
from tracegrade_graders.dialects.messages import Message
from tracegrade_graders.dialects.restating import restated
from tracegrade_schemas import attributes as names
from tracegrade_schemas.aliases import Aliases
from tracegrade_schemas.span import BOOKKEEPING, LONGEST_NS, ORACLE, Attributes, Span

_OPERATION_KINDS = {
    "invoke_agent": "agent",
    "invoke_workflow": "agent",
    "execute_tool": "tool",
    "chat": "decision",
    "generate_content": "decision",
    "text_completion": "decision",
    "realtime_inference": "decision",
}
_DECLARED_KINDS = frozenset({"observation", "authorization", "receipt", "approval", "handoff", "state"})
STEP_KINDS = frozenset({"decision", "tool", "observation", "approval", "handoff", "state"})
in_time_order = attrgetter("at", "depth", "id")


def by_time(nodes: "list[Node]") -> "list[Node]":
    """Sorted by `in_time_order`. Most lists are so already, and are then given back themselves."""
    last = -1
    for node in nodes:
        if node.at <= last:
            return sorted(nodes, key=in_time_order)
        last = node.at
    return nodes


class Node:
    """A span in its place. It points up and never down, so a graded run is freed without a search for cycles."""

    __slots__ = (
        *("agent", "at", "attributes", "clock", "depth", "end", "farthest_ancestor", "id", "kind", "links"),
        *(
            "known_input",
            "is_timed",
            "parent",
            "position",
            "request",
            "requested_by",
            "size",
            "span",
            "start",
            "stated_kind",
        ),
    )

    def __init__(self, span: Span, clock: Hashable, attributes: Attributes | None = None) -> None:
        """`attributes` are the span's in our names, where they are at hand."""
        self.span, self.id, self.clock = span, span.span_id, clock
        start, end = span.start_ns, span.end_ns
        self.is_timed = 0 < start <= end < start + LONGEST_NS or span.is_timed
        if not self.is_timed:
            start = end = start or end
        self.start, self.end = start, end
        self.attributes = attributes = canonical_attributes(span) if attributes is None else attributes
        kind: str | None
        if names.KIND not in attributes or (kind := word(attributes[names.KIND])) not in _DECLARED_KINDS:
            operation = attributes.get(names.OPERATION)
            kind = _OPERATION_KINDS.get(str(operation)) or _OPERATION_KINDS.get(word(operation) or "")
        self.kind = self.stated_kind = kind
        self.parent: Node | None = None
        self.links: Sequence[Node] = ()
        self.depth = 0
        self.farthest_ancestor: Node | None = None
        self.position, self.size = 0, 1  # where its subtree lies among the trace's nodes
        self.agent: Node | None = None  # the nearest agent span above
        self.requested_by: Node | None = None  # for a call, the decision that requested it
        self.request: object = None  # and which of its requests: a framework's retries share one
        self.at = start  # the start on the top span's clock, roughly: for sorting, never for deciding order
        self.known_input: list[Message] | Hidden | None = None

    def given_after(self, earlier: list[Message] | Hidden | None = None) -> list[Message] | Hidden:
        """Its input. `earlier` is one that it likely continues, and only saves looking for that."""
        if self.known_input is None:
            self.known_input = read_input(self.attributes.get(names.INPUT_MESSAGES), earlier)
        return self.known_input

    @property
    def given(self) -> list[Message] | Hidden:
        return self.known_input or self.given_after()

    @property
    def node(self) -> "Node":
        """So that a bare span can stand wherever a step can."""
        return self

    @property
    def top(self) -> "Node":
        return self.farthest_ancestor or self

    @property
    def is_orphan(self) -> bool:
        return self.parent is None and bool(self.span.parent_id)

    def is_within(self, other: "Node") -> bool:
        """Whether this is the other span or lies below it."""
        node = self
        while node.depth > other.depth and node.parent:
            node = node.parent
        return node is other


def merged_attributes(nodes: list[Node]) -> Attributes:
    """One step's attributes: the outermost span's, completed from those inside it."""
    if len(nodes) == 1:
        return nodes[0].attributes
    merged: Attributes = {}
    for node in reversed(nodes):
        merged |= {
            key: value for key, value in node.attributes.items() if not (key in merged and is_placeholder(value))
        }
    return merged


class Trace:
    def __init__(self, trace_id: str, spans: list[Span], aliases: Aliases | None = None) -> None:
        self.id = trace_id
        self.conflicts: set[str] = set()
        self.rejections: list[Span] = []
        self.answers: list[Span] = []  # an oracle's: kept out of the tree, its counts and order
        self.known_only_from_logs: set[str] = set()
        self.names: set[str]
        """Of all attributes on its spans and their resources, and maybe more. It saves looking for one that is not."""
        self.has_extras = False
        """Whether any span has events or links, or says that something was dropped from it."""
        self.by_id = by_id = self._nodes_of(spans, aliases)
        self.tops: list[Node] = []
        self.nodes: list[Node] = []  # parents first
        children: dict[Node | None, list[Node]] = defaultdict(list)
        for node in by_id.values():
            node.parent = parent = by_id.get(node.span.parent_id)
            children[parent].append(node)
        for top in by_time(children[None]):
            self._add_tree(top, children)
        if len(self.nodes) < len(by_id):
            self._break_cycles(children)
        for node in reversed(self.nodes):
            if node.parent:
                node.parent.size += node.size

    def subtree(self, node: Node) -> list[Node]:
        """The span and all below it, parents first."""
        return self.nodes[node.position : node.position + node.size]

    def _nodes_of(self, spans: list[Span], aliases: Aliases | None) -> dict[str, Node]:
        chosen: dict[str, Span] = {}
        records = []
        for span in spans:
            if span.sender == ORACLE:
                self.answers.append(span)
            elif span.name in BOOKKEEPING and span.is_rejection:
                self.rejections.append(span)
            elif span.name in BOOKKEEPING and span.is_log_record:
                records.append(span)
            elif (first := chosen.setdefault(span.span_id, span)) is not span and _differ(first, span):
                self.conflicts.add(span.span_id)
                chosen[span.span_id] = min(first, span, key=_content)
        if records:
            chosen, self.known_only_from_logs = with_log_records(chosen, records)
        if draft := restated(chosen, records):
            chosen = draft.spans
        attributes, self.names = all_canonical_attributes(chosen.values(), aliases)
        nodes: dict[str, Node] = {}
        clocks: dict[int, Hashable] = {}
        interned: dict[Hashable, Hashable] = {}
        resource = clock = None
        for span, own in zip(chosen.values(), attributes, strict=True):
            if span.resource is not resource and (clock := clocks.get(id(resource := span.resource))) is None:
                clock = clocks[id(resource)] = interned.setdefault(clock := frozen(resource), clock)
                self.names.update(span.resource)
            nodes[span.span_id] = Node(span, clock, own)
            if span.events or span.links or span.dropped_attributes or span.dropped_events or span.dropped_links:
                self.has_extras = True
        for span_id, own in draft.hints.items() if draft else ():
            nodes[span_id].attributes = nodes[span_id].attributes | own
            self.names.update(own)
        return nodes

    def _add_tree(self, top: Node, children: dict[Node | None, list[Node]]) -> None:
        self.tops.append(top)
        nodes, pending = self.nodes, [top]
        while pending:
            node = pending.pop()
            node.position = len(nodes)
            nodes.append(node)
            if node in children:
                self._place_below(node, below := by_time(children[node]), top)
                if children.keys().isdisjoint(below):  # none has any of its own
                    for position, leaf in enumerate(below, len(nodes)):
                        leaf.position = position
                    nodes += below
                else:
                    pending += reversed(below)

    def _place_below(self, parent: Node, children: list[Node], top: Node) -> None:
        depth, agent = parent.depth + 1, parent if parent.kind == "agent" else parent.agent
        may_suppose = agent and hints.SUPPOSED_AGENT in self.names
        for node in children:
            node.depth, node.farthest_ancestor, node.agent = depth, top, agent
            if may_suppose and node.attributes.get(hints.SUPPOSED_AGENT):
                node.kind = None
            if node.clock is not parent.clock:
                node.at = parent.at + min(max(node.start - parent.start, 0), parent.end - parent.start)
            elif parent.at != parent.start:
                node.at += parent.at - parent.start

    def _break_cycles(self, children: dict[Node | None, list[Node]]) -> None:
        reached = set(self.nodes)
        for node in sorted(self.by_id.values(), key=in_time_order):
            if node in reached:
                continue
            climbed = set()
            while node not in climbed and node.parent:
                climbed.add(node)
                node = node.parent
            children[node.parent].remove(node)
            node.parent = None
            self.conflicts.add(node.id)
            self._add_tree(node, children)
            reached.update(self.nodes[len(reached) :])


def _differ(first: Span, second: Span) -> bool:
    return first != second and _content(first) != _content(second)


def _content(span: Span) -> str:
    """Compares where `==` cannot (NaN), and picks the same one of two conflicting spans in any delivery order."""
    attributes, resource = sorted(span.attributes.items()), sorted(span.resource.items())
    fields = (span.parent_id, span.name, span.start_ns, span.end_ns, span.status, span.events, span.links)
    return repr((fields, attributes, resource, span.dropped_attributes))
