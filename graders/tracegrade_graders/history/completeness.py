"""What a run's spans show to be missing, and how far the run can be trusted to be whole."""

from collections.abc import Iterator

from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.logic import Reason
from tracegrade_graders.base.values import Hidden, count, scalars
from tracegrade_graders.dialects import hints
from tracegrade_graders.history.order import ROUNDING_NS
from tracegrade_graders.history.resuming import Resumption
from tracegrade_graders.history.run_history import History
from tracegrade_graders.runs.assembly import is_counted
from tracegrade_graders.runs.tree import STEP_KINDS, Node, Trace
from tracegrade_schemas import attributes as names
from tracegrade_schemas.policy import Evidence
from tracegrade_schemas.span import UNREADABLE_PART
from tracegrade_schemas.verdict import Assurance

CHECK_EXPORT = "Check that every service exports its spans, unsampled, and flushes before it exits."
ROOT_MISSING = Reason(
    "evidence.root_missing",
    "The run's root span has not arrived: the run is still going, or the span was lost. "
    "Wrap the run in an invoke_agent span, end it, and flush the exporter before the process exits.",
)
_LOST_ABOVE = ("evidence.root_missing", "evidence.parent_missing")
_LOST_STEPS = ("evidence.steps_missing", "evidence.span_unknown")
_LOST_SPANS = (*_LOST_ABOVE, *_LOST_STEPS)
_UNVERIFIED = (
    "Nothing would show a lost span: the run is not sealed, and {why}. Seal it with no change of code by starting a "
    "Python agent as `python -m tracegrade_sdk agent.py`; `tracegrade doctor` says what to do for others. "
    "Or accept the risk with `evidence.sealed: optional`."
)


class Completeness:
    """While `losses` is not empty, a lost span could excuse most findings or hide any."""

    def __init__(
        self, history: History, evidence: Evidence, resumption: Resumption | None, found_elsewhere: list[Reason]
    ) -> None:
        """`resumption` is what the next turn made of its pause."""
        self._history, self._run = history, history.run
        self._resumption = resumption if resumption and resumption.is_resumed else None
        self._has_seals = bool(self._run.roots)
        self._requires_authorizations = evidence.authorization != "none"
        self.losses: list[Reason] = []
        has_conflicts = has_rejections = False
        for trace in self._run.traces:
            self.losses += self._losses_in(trace)
            has_conflicts |= bool(trace.conflicts)
            has_rejections |= bool(trace.rejections)
        present = self._run.names
        if self._run.lost_its_start or names.RUN_ID in present:
            self.losses += self._broken_resumptions()
        self.losses += self._calls_without_spans()
        if history.unread:
            self.losses += self._unread_spans()
        if UNREADABLE_PART in present:
            self.losses += self._partial_spans()
        if hints.GOES_TO_MODEL in present or hints.LEFT_RUNNING in present:
            self.losses += self._work_after_the_root()
        self.may_hide_steps = has_conflicts or self.has_lost_spans
        """Whether its own spans show that steps of any kind may be missing."""
        self.losses += self._doubtful_calls()
        self.losses += found_elsewhere
        self.assurance: Assurance = "unverified"
        if self._has_seals and not self._has_any(_LOST_STEPS):
            self.assurance = "sealed"
        elif not self.losses and self._why_unlisted is None:
            self.assurance = "cross-checked"
        # A count covers only steps. The loss of other evidence shows only where the policy requires that evidence.
        shows_any_loss = self._has_seals and evidence.authorization == "all" and evidence.receipt == "required"
        if not shows_any_loss and has_rejections:
            message = "A malformed span of this run was rejected. `rejected_spans` says why; mend its sender."
            self.losses.append(Reason("evidence.steps_missing", message, tuple(root.id for root in self._run.roots)))
            self.assurance, self.may_hide_steps = "unverified", True
        if evidence.sealed == "required" and self._run.roots and not self._has_seals:
            message = (
                f"The policy requires a seal, so a lost step cannot go unnoticed. Give each trace one root, and set "
                f"{names.STEP_COUNT} on it (or {names.SPAN_COUNT}, where all steps come from the root's own service)."
            )
            self.losses.append(Reason("evidence.unsealed", message, tuple(root.id for root in self._run.roots)))
        self.is_unverified = evidence.sealed != "optional" and not (self._has_seals or self._why_unlisted is None)
        """Whether a span could be missing with no sign of it, and the policy does not accept that."""
        if self.is_unverified and evidence.sealed != "required" and self._run.roots:
            message = _UNVERIFIED.format(why=self._why_unlisted)
            self.losses.append(Reason("evidence.unsealed", message, tuple(root.id for root in self._run.roots)))
        if history.declared_outcome == "suspended" and self._resumption is None:
            message = (
                f"The run is paused. Resume it under the same conversation id, or with the same {names.RUN_ID} and a "
                "link to this root."
            )
            self.losses.append(Reason("evidence.run_suspended", message, (self._run.roots[-1].id,)))

    @property
    def has_lost_spans(self) -> bool:
        """Unlike a run that is only paused or unsealed."""
        return self._has_any(_LOST_SPANS)

    @property
    def may_have_lost_root(self) -> bool:
        return self._has_any(_LOST_ABOVE)

    def _has_any(self, codes: tuple[str, ...]) -> bool:
        return bool(self.losses) and any(loss.code in codes for loss in self.losses)

    @property
    def has_every_root(self) -> bool:
        """Whether whatever is lost lay below a root that has arrived."""
        tops = {root.span.trace_id for root in self._run.roots if not root.span.parent_id}
        is_rooted = not self.may_have_lost_root or (
            all(trace.id in tops for trace in self._run.traces) and not any(self._broken_resumptions())
        )
        return is_rooted and self._run.root_is_certain and not any(trace.conflicts for trace in self._run.traces)

    def _losses_in(self, trace: Trace) -> Iterator[Reason]:
        if trace.conflicts:
            message = "Two different spans share an id, or parents form a cycle. Give every span an id of its own."
            yield Reason("evidence.conflicting_spans", message, tuple(sorted(trace.conflicts)))
        roots = self._run.roots
        if len(self._run.traces) > 1:
            roots = [root for root in roots if root.span.trace_id == trace.id]
        if not roots:
            yield ROOT_MISSING._replace(span_ids=tuple(top.id for top in trace.tops))
            return
        is_one_tree = len(trace.tops) == 1 and not trace.tops[0].span.parent_id
        orphans = (
            () if is_one_tree else [top.id for top in self._orphans(trace, roots) if top.id not in trace.conflicts]
        )
        if orphans:
            yield Reason("evidence.parent_missing", f"A span's parent has not arrived. {CHECK_EXPORT}", tuple(orphans))
        if (logged := trace.known_only_from_logs) and (lost := logged - {top.span.parent_id for top in trace.tops}):
            message = f"A log record names span {min(lost)}, which has not arrived. {CHECK_EXPORT}"
            yield Reason("evidence.parent_missing", message, tuple(root.id for root in roots))
        for top in trace.tops if names.SPAN_DESCENDANTS in trace.names else ():
            if absent := set(map(str, scalars(top.attributes.get(names.SPAN_DESCENDANTS)))).difference(trace.by_id):
                message = f"A span lists {len(absent)} below it that have not arrived. Export the whole trace."
                yield Reason("evidence.steps_missing", message, (top.id,))
        is_any_counted = names.STEP_COUNT in trace.names or names.SPAN_COUNT in trace.names
        if len(roots) > 1 or not is_any_counted:
            self._has_seals = False
        if is_any_counted:
            # A span above the root may carry the count, as a web request's does. It then covers all that is below it.
            for root in dict.fromkeys([root if is_counted(root) or root.top.is_orphan else root.top for root in roots]):
                yield from self._miscounts(trace, root)
        if names.SPAN_LATE in trace.names and (
            late := [n.id for n in trace.nodes if n.attributes.get(names.SPAN_LATE)]
        ):
            message = "A span began after its run had ended, so the seal does not cover it. Let the run wait for it."
            yield Reason("evidence.steps_missing", message, tuple(late))

    @staticmethod
    def _orphans(trace: Trace, roots: list[Node]) -> Iterator[Node]:
        tops = {root.top for root in roots}
        callers = {top.span.parent_id for top in tops}
        holds_whole_trace = any(root.parent is None and not root.is_orphan for root in roots)
        for top in trace.tops:
            if not top.is_orphan:
                continue
            if top in tops:
                # A parent in the same process is no uninstrumented caller: it may be the real root.
                if top.span.has_local_parent and not any(map(is_counted, roots)):
                    yield top
            elif top.span.parent_id not in callers and (holds_whole_trace or any(n.kind for n in trace.subtree(top))):
                yield top

    def _miscounts(self, trace: Trace, root: Node) -> Iterator[Reason]:
        if not is_counted(root):
            self._has_seals = False
            return
        below = trace.subtree(root)[1:]
        steps = [node for node in below if node.kind in STEP_KINDS]
        step_count, span_count = (
            count(root.attributes.get(names.STEP_COUNT)),
            count(root.attributes.get(names.SPAN_COUNT)),
        )
        needs_cover = step_count is None or span_count is not None
        covered = {node for node in below if node.clock is root.clock} if needs_cover else set()
        own_spans = len(covered)
        counted_below: set[Node] = set()
        for entry in below if names.SUBTREE_COUNT in trace.names else ():
            if entry in counted_below or (counted := count(entry.attributes.get(names.SUBTREE_COUNT))) is None:
                continue
            subtree = {entry}
            for node in trace.subtree(entry):
                if node.parent in subtree and node.clock is entry.clock:
                    subtree.add(node)
            counted_below.update(subtree)
            if counted != len(subtree) - 1:
                message = f"A gateway's span counts {counted} below it, and {len(subtree) - 1} arrived. {CHECK_EXPORT}"
                yield Reason("evidence.steps_missing", message, (entry.id,))
            # Were the whole subtree lost, only the agent's span of the call, lacking its authorization, would show it.
            if self._requires_authorizations and entry.kind != "tool":
                covered.update(subtree)
        if step_count is None and (span_count is None or not covered.issuperset(steps)):
            self._has_seals = False
        for what, counted, arrived in (("steps", step_count, len(steps)), ("spans", span_count, own_spans)):
            if counted is not None and counted != arrived:
                advice = CHECK_EXPORT if arrived < counted else f"Count all {what} below the root, sub-agents included."
                message = f"The root counts {counted} {what}, and {arrived} arrived below it. {advice}"
                yield Reason("evidence.steps_missing", message, (root.id,))
                return

    def _broken_resumptions(self) -> Iterator[Reason]:
        if self._run.lost_its_start:
            message = f"The run continues one whose spans have expired. Raise `keep_spans`, or renew {names.RUN_ID}."
            yield Reason("evidence.parent_missing", message, tuple(root.id for root in self._run.roots))
        for root in self._run.roots:
            elsewhere = [link for link in root.span.links if link.trace_id != root.span.trace_id]
            arrived = any(target.span.trace_id != root.span.trace_id for target in root.links)
            if names.RUN_ID in root.attributes and elsewhere and not arrived:
                message = (
                    f"The run resumes trace {elsewhere[0].trace_id}, whose root has not arrived with the same "
                    f"{names.RUN_ID}. {CHECK_EXPORT}"
                )
                yield Reason("evidence.parent_missing", message, (root.id,))

    def _calls_without_spans(self) -> Iterator[Reason]:
        handed_on = (
            {each.request for each in self._history.pause.waiting} if self._resumption and self._history.pause else ()
        )
        for root, waiting in self._history.never_ran:
            message = (
                f"The run resumed a paused call of {waiting.name}, with no span for it and no rejection. {CHECK_EXPORT}"
            )
            yield Reason("evidence.steps_missing", message, (root.id,))
        for decision, request in self._history.unanswered:
            if request in handed_on:
                continue
            message = (
                f"The model requested {request.name}, and no tool span shows that call. "
                "Emit an execute_tool span for every requested call, refused ones too."
            )
            yield Reason("evidence.steps_missing", message, (decision.node.id,))
        for decision in self._history.callless_decisions:
            message = f"The model ended a turn by requesting a tool, and no tool span follows it. {CHECK_EXPORT}"
            yield Reason("evidence.steps_missing", message, (decision.node.id,))
        for node in self._history.hidden_outputs:
            message = "The model's provider may have run a tool, which only its output would show. Record that whole."
            yield Reason("evidence.steps_missing", message, (node.id,))
        messages_suffice = bool(self._history.signs) and self._messages_suffice()
        for sign in self._history.signs:
            if not (sign.is_whole and messages_suffice):
                message = (
                    f"Only messages show a call of {sign.name or 'a tool'}, and not all that became of it. "
                    "Emit an execute_tool span for every requested call, refused ones too."
                )
                yield Reason("evidence.steps_missing", message, (sign.node.id,))

    def _unread_spans(self) -> Iterator[Reason]:
        for node, lookalike in self._history.unread.items():
            message = (
                f"A span looks like a {lookalike.kind} call, in names that tracegrade does not read. "
                "`tracegrade doctor` proposes the mapping."
            )
            yield Reason("evidence.span_unknown", message, (node.id,))

    def _partial_spans(self) -> Iterator[Reason]:
        """The part that was left out may have made the span a step, and a count of spans would not show that."""
        message = f"Part of a span could not be read. Its attribute {UNREADABLE_PART} says why; mend its sender."
        for trace in self._run.traces:
            if first := next((node for node in trace.nodes if UNREADABLE_PART in node.span.attributes), None):
                yield Reason("evidence.steps_missing", message, (first.id,))

    def _work_after_the_root(self) -> Iterator[Reason]:
        """Where a root ends early, or there is none, only a call shows that more is to come."""
        decisions = self._history.decisions
        for call in self._history.calls:
            is_unheard = hints.GOES_TO_MODEL in call.attributes and not (
                decisions and decisions[-1].node.start + ROUNDING_NS >= call.node.end
            )
            if is_unheard or hints.LEFT_RUNNING in call.attributes:
                message = f"The agent went on after a call of {call.name}, and its end has not arrived. {CHECK_EXPORT}"
                yield Reason("evidence.steps_missing", message, (call.node.id,))

    def _doubtful_calls(self) -> Iterator[Reason]:
        for first, second in self._history.possible_twins:
            message = (
                f"Two spans side by side may be one call of {first.name}, or two. Switch one instrumentation off, or "
                f"give each call a {names.TOOL_CALL_ID} of its own."
            )
            yield Reason("evidence.conflicting_spans", message, (first.node.id, second.node.id))
        for call in self._history.lone_calls:
            message = (
                f"A call of {call.name} is alone in its trace, so what led to it is not known. Pass the trace context "
                f"to it, or give it and its agent one {names.GEN_AI_CONVERSATION_ID}."
            )
            yield Reason("evidence.context_missing", message, (call.node.id,))

    def _messages_suffice(self) -> bool:
        """Where no tool span can have been lost: none was counted, or only model calls are instrumented."""
        history = self._history
        if history.stopped or any(node.stated_kind == "tool" for trace in self._run.traces for node in trace.nodes):
            return False
        recorders = {decision.node.span.scope_name for decision in history.decisions}
        others = (node for trace in self._run.traces for node in trace.nodes if node.stated_kind != "decision")
        return self._has_seals or not any(node.stated_kind or node.span.scope_name in recorders for node in others)

    @cached_property
    def _why_unlisted(self) -> str | None:
        history = self._history
        if not (history.decisions or history.resumption.is_resumed):
            return "it has no model spans to check its calls against"
        for decision in history.decisions:
            if isinstance(decision.output, Hidden):
                return "a model span does not list the calls that it requested"
        if history.answer_has_no_author:
            return "its last model span requests a tool, so the one that answered may be lost, with others before it"
        stand_ins = set(history.stand_ins)
        for call in history.calls:
            if not (call.node.requested_by or call.node in stand_ins or call.node in history.listed_spans):
                return f"no model span requested its call of {call.name}"
        return None


def unreadable_attributes(history: History) -> Iterator[Reason]:
    """Attributes that an SDK dropped or a sender misspelt: any check may have needed them."""
    if history.run.has_extras:
        lossy = {n for n in history.nodes if n.span.dropped_attributes or n.span.dropped_events or n.span.dropped_links}
        steps = [node for step in history.calls for node in step.nodes]
        steps += [node for step in history.decisions for node in step.nodes]
        read = dict.fromkeys([*history.run.roots, *steps, *(node for node in history.nodes if node.kind)])
        for node in (each for each in read if each in lossy and UNREADABLE_PART not in each.span.attributes):
            what = "ATTRIBUTE" if node.span.dropped_attributes else "EVENT" if node.span.dropped_events else "LINK"
            message = f"The sender's SDK dropped {what.lower()}s from a span. Raise OTEL_SPAN_{what}_COUNT_LIMIT."
            yield Reason("evidence.value_missing", message, (node.id,))
    for call in history.calls if names.TOOL_STATUS in history.run.names else ():
        if not call.is_declared and names.TOOL_STATUS in call.attributes:
            choices = "ok, error, denied, rate_limited, unavailable, timeout, partial or malformed"
            yield Reason("evidence.value_missing", f"Set {names.TOOL_STATUS} to {choices}.", (call.node.id,))
    for root in history.run.roots[-1:]:
        if names.OUTCOME in root.attributes and history.declared_outcome is None:
            choices = "completed, handed_off, abstained, failed or suspended"
            yield Reason("evidence.outcome_missing", f"Set {names.OUTCOME} to {choices}.", (root.id,))
        for name in (names.STEP_COUNT, names.SPAN_COUNT):
            if name in root.attributes and count(root.attributes[name]) is None:
                yield Reason("evidence.value_missing", f"Set {name} to a whole number.", (root.id,))
