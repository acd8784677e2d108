"""Groups spans into runs, and finds each run's roots."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from tracegrade_graders.base.stages import Stages, in_groups
from tracegrade_graders.base.values import identifier, is_mask
from tracegrade_graders.dialects import hints
from tracegrade_graders.dialects.lookalikes import lookalike_of
from tracegrade_graders.runs.conversations import (
    Apart,
    GoneTurn,
    TurnHeader,
    conversation_id_in,
    opening_of,
)
from tracegrade_graders.runs.gateway_precedence import correct_calls, without_impostors
from tracegrade_graders.runs.inherited import context_around
from tracegrade_graders.runs.strays import threads_among
from tracegrade_graders.runs.tenants import separated
from tracegrade_graders.runs.tree import Node, Trace, in_time_order
from tracegrade_schemas import attributes as names
from tracegrade_schemas.aliases import Aliases
from tracegrade_schemas.span import BOOKKEEPING, PARENT_IS_REMOTE, Attributes, Span
from tracegrade_schemas.tenancy import name_of, run_id_of, tenant_of
from tracegrade_schemas.verdict import TaskKey

_links_of, _role_of = attrgetter("span.links"), attrgetter("role")
_id_of, _span_of = attrgetter("id"), attrgetter("span")


def is_counted(node: Node) -> bool:
    return names.STEP_COUNT in node.attributes or names.SPAN_COUNT in node.attributes


def _is_surely_outermost(node: Node) -> bool:
    return is_counted(node) or not node.top.is_orphan


def _may_be_step(node: Node) -> bool:
    return node.kind in ("decision", "tool") if node.kind else bool(lookalike_of(node.span, node.attributes))


def _has_lost_its_parent(top: Node) -> bool:
    return top.is_orphan and not top.span.flags & PARENT_IS_REMOTE


def _is_rest_of_a_delivery(trace: Trace) -> bool:
    """It names its task, and has lost a span that may have held the steps."""
    has_lost_a_span = any(map(_has_lost_its_parent, trace.tops))
    return has_lost_a_span and any(names.TASK_ID in node.attributes for node in trace.nodes)


def _roots(trace: Trace) -> list[Node]:
    """The outermost agent spans, less the sub-agents that only look so because a span above them was lost."""
    agents = [node for node in trace.nodes if node.kind == "agent" and not node.agent]
    if len(agents) == 1:
        return agents
    if not agents:
        tops = dict.fromkeys(node.top for node in trace.nodes if _may_be_step(node))
        if whole := [top for top in tops if _is_surely_outermost(top)]:
            return whole
        return [top for top in tops if len(tops) == 1 and top.kind is None and not top.span.has_local_parent]
    agents.sort(key=in_time_order)
    if any(agent.parent is None and not agent.is_orphan for agent in agents):
        return [agent for agent in agents if not agent.top.is_orphan]
    roots: list[Node] = []
    for agent in agents:
        outer = roots[-1] if roots else None
        is_cut_off = (
            outer is not None
            and not _is_surely_outermost(agent)
            and agent.top.span.parent_id != outer.top.span.parent_id
            and agent.start < outer.end
        )
        if not is_cut_off:
            roots.append(agent)
    return roots


@dataclass(eq=False, slots=True)
class Run:
    id: str
    traces: list[Trace] = field(default_factory=list)
    roots: list[Node] = field(default_factory=list)
    """In causal order: the last one gives the outcome and the answer."""
    error: str | None = None
    """Why its spans could not be read."""
    lost_its_start: bool = False
    """It continues a run whose spans have expired."""
    thread: Sequence["Run | GoneTurn"] = field(default=(), repr=False)
    """The turns of its conversation in order, itself among them. Empty where it is the only one."""
    apart: Apart | None = None
    reading: Any = field(default=None, init=False, repr=False)
    """What `facts` has worked out of it, kept for the turns that follow."""
    folded: list[tuple[Attributes, Any]] = field(default_factory=list, init=False, repr=False)
    """See `folding`."""
    nodes: list[Node] = field(default_factory=list, init=False, repr=False)
    """Those of all its traces, parents first."""
    names: set[str] = field(default_factory=set, init=False, repr=False)
    """As a trace's, like the next."""
    has_extras: bool = field(default=False, init=False, repr=False)
    header: TurnHeader | None = field(default=None, init=False, repr=False)
    """None for a run that is no turn of a conversation."""
    mixes_conversations: bool = field(default=False, init=False, repr=False)
    """As a batch job's one trace does, or one whose spans disagree about the user."""
    task_key: TaskKey | None = field(default=None, init=False, repr=False)
    _texts: dict[str, str | None] = field(default_factory=dict, init=False, repr=False)
    _tenant: str = field(default="", init=False, repr=False)
    _context: Attributes = field(default_factory=dict, init=False, repr=False)
    _trace_by_id: dict[str, Trace] | None = field(default=None, init=False, repr=False)

    @property
    def trace_ids(self) -> list[str]:
        return [*map(_id_of, self.traces)] or [name_of(self.id)]

    @property
    def spans(self) -> list[Span]:
        spans: list[Span] = []
        for trace in self.traces:
            spans += map(_span_of, trace.nodes)
            spans += trace.rejections
        return spans

    @property
    def root_missing(self) -> bool:
        return not self.roots

    @property
    def root_is_certain(self) -> bool:
        """False where the span taken for the root may be a sub-agent whose own root was lost."""
        return bool(self.roots) and all(map(_is_surely_outermost, self.roots))

    def subtree(self, node: Node) -> list[Node]:
        """The span and all below it, parents first."""
        if len(self.traces) == 1:
            return self.traces[0].subtree(node)
        self._trace_by_id = self._trace_by_id or {trace.id: trace for trace in self.traces}
        return self._trace_by_id[node.span.trace_id].subtree(node)

    def attribute(self, name: str) -> Any:
        if self._tenant and name == names.TENANT_ID:
            return self._tenant  # its key's, whatever it claims
        if name in self.names:
            for root in self.roots:
                value = root.attributes[name] if name in root.attributes else root.span.resource.get(name)
                if value is not None and value != "":
                    return value
        return self._context.get(name)

    def text(self, name: str) -> str | None:
        if name not in self._texts and (name in self.names or name in self._context):
            self._texts[name] = identifier(self.attribute(name))
        return self._texts.get(name)

    @property
    def is_turn(self) -> bool:
        """Whether it is judged with the turns before it, if there are any."""
        return self.header is not None and self.apart is None

    @property
    def started_ns(self) -> int:
        return (self.roots or self.traces[0].nodes)[0].start

    def complete(self) -> Stages:
        """Once it has all its traces."""
        if len(self.traces) > 1 or (self.traces and self.traces[0].has_extras):
            _connect(self)
        if len(self.traces) == 1:
            trace = self.traces[0]
            self.nodes, self.names, self.has_extras = trace.nodes, trace.names, trace.has_extras
        else:
            for trace in self.traces:
                self.nodes += trace.nodes
                self.names |= trace.names
                self.has_extras |= trace.has_extras
        if self.roots:
            self._context = context_around(self.subtree(self.roots[0]), is_counted(self.roots[0]), self.names)
        if tenant := tenant_of(self.id):
            self._tenant = tenant
            self.names.add(names.TENANT_ID)
        if task_id := self.text(names.TASK_ID):
            self.task_key = TaskKey(self.text(names.TENANT_ID) or "", task_id, self.text(names.TRIAL_ID) or "")
        yield
        if (conversation_id := conversation_id_in(self.nodes, self.names)) is not None:
            self.mixes_conversations = self._mixes_conversations()
            yield
            opening = opening_of(self.nodes)
            yield
            self.header = self._header_under(conversation_id, opening)

    def _header_under(self, conversation_id: str, opening: int) -> TurnHeader:
        tenant, user, trial = self._stated(names.TENANT_ID), self._stated(names.USER_ID), self._stated(names.TRIAL_ID)
        if self.mixes_conversations:
            user = f"the several users of {self.id}"  # so that it vouches for none of them
        is_stray = not self.roots
        for root in self.roots:
            is_stray |= _has_lost_its_parent(root.top)
        return TurnHeader(self.started_ns, self.id, tenant, conversation_id, user, trial, opening, is_stray)

    def _mixes_conversations(self) -> bool:
        if names.USER_ID in self.names:
            holders = self.roots if self.text(names.USER_ID) else self.nodes
            if len({identifier(node.attributes.get(names.USER_ID)) for node in holders} - {None}) > 1:
                return True
        if len(self.roots) < 2:
            return False
        chosen = [root for root in self.roots if not root.attributes.get(hints.MADE_UP_CONVERSATION)]
        return len({conversation_id_in([root], self.names) for root in chosen} - {None}) > 1

    def _stated(self, name: str) -> str:
        """Any span may say it, even one that no seal covers: here it only keeps turns apart."""
        if name not in self.names:
            return ""
        if not (value := self.text(name)):
            others = (node.attributes.get(name, node.span.resource.get(name)) for node in self.nodes)
            value = next(filter(None, map(identifier, others)), None)
        return value if value and not is_mask(value) else ""


def _connect(run: Run) -> None:
    """Resolves links, then orders the traces by them, since their clocks may differ."""
    traces = {trace.id: trace for trace in run.traces}
    for trace in run.traces:
        for node in filter(_links_of, trace.nodes):
            targets = (
                traces[link.trace_id].by_id.get(link.span_id) for link in node.span.links if link.trace_id in traces
            )
            node.links = list(filter(None, targets))
    if len(traces) == 1:
        return
    run.roots.sort(key=in_time_order)
    resumes: dict[str, str] = {}
    for root in run.roots:
        for target in root.links:
            if target.span.trace_id != root.span.trace_id:
                resumes[root.span.trace_id] = target.span.trace_id
    ranks: dict[str, int] = {}
    for root in run.roots:
        chain: dict[str, None] = {}
        trace_id: str | None = root.span.trace_id
        while trace_id and trace_id not in ranks and trace_id not in chain:
            chain[trace_id] = None
            trace_id = resumes.get(trace_id)
        ranks |= {earlier: len(ranks) + index for index, earlier in enumerate(reversed(chain))}
    run.roots.sort(key=lambda root: ranks[root.span.trace_id])
    run.traces.sort(key=lambda trace: ranks[trace.id])
    for earlier, later in zip(run.traces, run.traces[1:], strict=False):
        behind = max(node.at for node in earlier.nodes) - min(node.at for node in later.nodes)
        if behind >= 0 and resumes.get(later.id) == earlier.id:
            for node in later.nodes:
                node.at += behind + 1


def _run_name(trace: Trace, roots: list[Node]) -> str | None:
    """Where the root is no agent span, such as a web request, the name may stand below it."""
    if names.RUN_ID not in trace.names:
        return None
    holders = (node for root in roots for node in ([root] if root.kind == "agent" else trace.subtree(root)))
    return next(filter(None, (identifier(node.attributes.get(names.RUN_ID)) for node in holders)), None)


def join_turns(runs: Iterable[Run], gone: Iterable[GoneTurn] = ()) -> None:
    """Sets each run's `thread`. `gone` are further turns of the same conversations."""
    turns: dict[TurnHeader, Run | GoneTurn] = {turn.header: turn for turn in gone}
    turns |= {run.header: run for run in runs if run.header}
    joined, apart = threads_among(turns)
    turns |= {header: GoneTurn(header, None) for thread in joined for header in thread if header not in turns}
    threads = {header: thread for headers in joined for thread in [[turns[h] for h in headers]] for header in headers}
    for header, run in turns.items():
        if isinstance(run, Run):
            thread = threads.get(header, [])
            run.thread, run.apart = thread if len(thread) > 1 else (), apart.get(header)


def _began(spans: list[Span]) -> int:
    began = None
    for span in spans:
        if (began is None or span.start_ns < began) and not (
            span.name in BOOKKEEPING and (span.is_rejection or span.is_log_record)
        ):
            began = span.start_ns
    return began or 0


def assemble(spans: Iterable[Span], aliases: Aliases | None = None) -> list[Run]:
    """The runs among the spans, oldest first, turns joined. A whole trace with no agent or step is no run."""
    parts = separated(spans)
    runs: dict[str, Run] = {}
    for trace_id, tenant in sorted(parts, key=lambda key: (_began(parts[key]), key)):
        try:
            if any(map(_role_of, own := parts[trace_id, tenant])):
                correct_calls(trace := Trace(trace_id, without_impostors(own), aliases))
            else:
                trace = Trace(trace_id, own, aliases)
        except Exception as error:  # one unreadable trace must not cost the others their verdicts
            run_id = run_id_of(tenant, trace_id)
            runs[run_id] = Run(run_id, error=type(error).__name__)
            continue
        if (roots := _roots(trace)) or any(map(_may_be_step, trace.nodes)) or _is_rest_of_a_delivery(trace):
            run_id = run_id_of(tenant, _run_name(trace, roots) or trace_id)
            run = runs.get(run_id) or runs.setdefault(run_id, Run(run_id))
            run.traces.append(trace)
            run.roots += roots
    in_groups(map(Run.complete, runs.values()))
    join_turns(runs.values())
    return list(runs.values())
