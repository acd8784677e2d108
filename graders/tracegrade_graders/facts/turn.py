"""One turn of a conversation, read once and kept for the turns that follow."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from operator import attrgetter
from typing import Any

from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.logic import Reason
from tracegrade_graders.base.stages import Stages
from tracegrade_graders.base.values import holds_mask, may_spell_mask
from tracegrade_graders.dialects.provider_parts import BUILT_IN_TOOLS
from tracegrade_graders.facts.call import TRANSFER, Call, Reading
from tracegrade_graders.facts.policy_choice import choose
from tracegrade_graders.facts.sources import Sources, Trust
from tracegrade_graders.history.completeness import Completeness
from tracegrade_graders.history.order import Order
from tracegrade_graders.history.recollection import Loss, Recollection
from tracegrade_graders.history.resuming import Resumption
from tracegrade_graders.history.run_history import History
from tracegrade_graders.policy.rulebook import CompiledPolicy, Rulebook
from tracegrade_graders.policy.tools import CompiledTool
from tracegrade_graders.runs.assembly import Run
from tracegrade_graders.runs.conversations import MOST_TURNS, MOST_TURNS_PAUSED, Apart, GoneTurn
from tracegrade_graders.runs.folding import unfold
from tracegrade_graders.runs.steps import ToolCall
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names
from tracegrade_schemas.policy import Evidence, Policy

NO_POLICY = CompiledPolicy(Policy(evidence=Evidence(authorization="none", receipt="optional")), ())
_record_of = attrgetter("recollection.record")
_OWN_EVIDENCE = Evidence(authorization="none")
_STRAY = Reason(
    "evidence.turn_missing",
    "A run with this conversation id has lost a span that may have named its tenant, trial or user, so it may be a "
    "turn of this conversation. Check that every turn's outermost span is exported.",
)
_APART = {
    Apart.TOO_MANY_TURNS: (
        f"Over {MOST_TURNS} runs share this conversation id, so earlier ones were not consulted. Give each "
        f"conversation an id of its own, in {names.CONVERSATION_ID}.",
        frozenset[str](),
    ),
    Apart.OWNER_UNKNOWN: (
        "The run has lost a span that may have named its tenant or trial, so its earlier turns were not consulted.",
        None,
    ),
    Apart.USER_UNKNOWN: (
        f"Several users share this conversation id, and this run does not say whose it is. Set {names.USER_ID}.",
        None,
    ),
}


class Turn:
    """All that one run shows by itself, under its own policy."""

    __slots__ = (
        *("__dict__", "_choice_losses", "_completeness", "_has_gone_turns", "_viewed", "_views", "_waited", "apart"),
        *("by_tool", "calls", "evidence", "gone", "has_policy", "history", "judged", "lost_before", "paused"),
        *("policy", "policy_is_certain", "previous", "recollection", "rulebook", "run", "spent", "sub_agent_spans"),
        *("task", "task_doubt"),
    )

    def __init__(self, run: Run, rulebook: Rulebook, gone: Sequence[GoneTurn]) -> None:
        """`gone` are the turns since the last earlier one whose spans cannot be had. It is of no use before `read`."""
        self.run, self.rulebook, self.gone, self.apart = run, rulebook, gone, run.apart

    def read(self, earlier: "Sequence[Turn]", is_first_hand: bool = False) -> Stages:
        run, rulebook, gone = self.run, self.rulebook, self.gone
        unfold(run)
        self.previous: Turn | None = earlier[-1] if earlier else None
        previous = self.previous
        self.paused: Turn | None = previous._still_paused if previous and not gone else None
        """The earlier turn that waits for a person."""
        self.history: History = History(run, self.paused.history.pause if self.paused else None, in_stages=True)
        yield from self.history.read()
        yield
        policy, self.task, self.task_doubt, self.policy_is_certain, self._choice_losses = choose(self.history, rulebook)
        self.has_policy, self.policy = policy is not None, policy or NO_POLICY
        self.evidence = _OWN_EVIDENCE if is_first_hand else self.policy.spec.evidence
        self._read_calls(entry_for, self.policy, is_first_hand)
        self._completeness: Completeness | None = None
        self.judged = self.calls
        """The calls that its policy is responsible for."""
        self.sub_agent_spans: Mapping[Node, str] = {}
        """Under a sub-agent's policy: where that agent began, with its name."""
        self._views: dict[CompiledPolicy, Turn] = {}
        self._viewed: Turn | None = None
        self.spent: dict[object, Any] = {}
        """What it adds to its conversation's totals, kept for the turns that follow."""
        self._waited: int = previous._waited + 1 if previous and self.paused not in (None, previous) else 1
        self.recollection: Recollection | None = None
        if run.is_turn:
            yield
            self.recollection = Recollection(self.history, list(map(_record_of, earlier)), self.paused is not None)
            yield from self.recollection.compare(self.history)
        self._has_gone_turns: bool = bool(gone) or (previous is not None and previous._has_gone_turns)
        self.lost_before: list[Loss] = self._lost_before()

    @cached_property
    def order(self) -> Order:
        return Order(self.history.nodes, self.policy.clock_skew_ns)

    @cached_property
    def sources(self) -> Sources:
        policy = self.policy
        return Sources(self.history, self.calls, policy.follow_words, Trust(policy.tools, policy.spec.data_sources))

    @property
    def recalled(self) -> Recollection:
        assert self.recollection
        return self.recollection

    @property
    def _still_paused(self) -> "Turn | None":
        """A few turns about something else, such as one that writes the chat's title, leave a pause as it was."""
        if self.history.pause:
            return self
        return None if self._waited >= MOST_TURNS_PAUSED or self.history.resumption.is_resumed else self.paused

    @property
    def next_if_gone(self) -> GoneTurn | None:
        thread = self.run.thread
        if not thread or thread[-1] is self.run:
            return None
        after = thread[thread.index(self.run) + 1] if self.run in thread else None
        return after if isinstance(after, GoneTurn) else None

    @property
    def follows_previous(self) -> bool:
        """Whether its content, and not only the clocks, shows that it came after the turn before."""
        resumes_it = self.history.resumption.is_resumed and self.paused is self.previous
        return resumes_it or self.recalled.shows_previous_turn

    def completeness(self, following: "Turn | None") -> Completeness:
        """Takes the last later turn that could have resumed it."""
        resumption = following.history.resumption if following and following.paused is self else None
        if (after := self.next_if_gone) or resumption:
            return self._completeness_with(resumption, after)
        if self._completeness is None:  # the next turn asks again
            self._completeness = self._completeness_with(None, None)
        return self._completeness

    def _completeness_with(self, resumption: Resumption | None, after: GoneTurn | None) -> Completeness:
        # Turns that are gone were graded in their time, so a history that shows them is no news.
        recalled = self.recollection.losses if self.recollection and not self._has_gone_turns else []
        losses = [*[loss.reason for loss in recalled], *self._choice_losses]
        if (after and after.is_stray) or (self.gone and any(turn.is_stray for turn in self.gone)):
            losses.append(_STRAY._replace(span_ids=(self.history.nodes[0].id,)))
        return Completeness(self.history, self.evidence, resumption, losses)

    def under(self, policy: CompiledPolicy) -> "Turn":
        """As a turn of another agent sees it: by that agent's entries, and untrusted where either policy says so."""
        if self._viewed:
            return self._viewed.under(policy)
        if policy is self.policy:
            return self
        if policy not in self._views:
            self._views[policy] = view = copy(self)
            view._viewed, view.order = self, self.order
            view._read_calls(self._seen_by, policy, False)
            view.judged = view.calls
            view.sources = Sources(self.history, view.calls, self.policy.follow_words, self._trust_with(policy))
        return self._views[policy]

    def for_sub_agent(self, policy: CompiledPolicy, spans: Mapping[Node, str], calls: Mapping[Node, str]) -> "Turn":
        """These calls under a sub-agent's policy. The others are their history, as another agent's turn would be."""
        view, own = copy(self), policy.spec.evidence
        view.policy, view.has_policy, view.task, view.sub_agent_spans = policy, True, None, spans
        view.evidence = self.evidence.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})
        if not self.has_policy:
            view.evidence = own
        view.order, view._completeness = self.order, None
        view._read_calls(
            lambda step, _: (entry_for if step.node in calls else self._seen_by)(step, policy), policy, False
        )
        view.judged = [call for call in view.calls if call.node in calls]
        trust = self._trust_with(policy)
        view.sources = Sources(self.history, view.calls, policy.follow_words, trust, set(spans.values()))
        return view

    def _trust_with(self, other: CompiledPolicy) -> Trust:
        tools = {name: tool for name in BUILT_IN_TOOLS if (tool := self._listed_by(other, name))}
        own = self.policy.spec.data_sources
        return Trust(
            tools, own | other.spec.data_sources | {name: each for name, each in own.items() if each.untrusted}
        )

    def _seen_by(self, step: ToolCall, other: CompiledPolicy) -> CompiledTool:
        tool = self._listed_by(other, step.name)
        return entry_for(step, self.policy) if tool is None or (step.is_transfer and tool.name == "*") else tool

    def _listed_by(self, other: CompiledPolicy, name: str) -> CompiledTool | None:
        own, theirs = self.policy.tools.listed(name), other.tools.listed(name)
        if own and (theirs is None or theirs.name == "*" or any(each.spec.untrusted for each in own.with_cases)):
            return own
        return theirs

    def _read_calls(
        self, entry_of: Callable[[ToolCall, CompiledPolicy], CompiledTool], policy: CompiledPolicy, is_verbatim: bool
    ) -> None:
        steps = self.history.calls
        has_no_mask = is_verbatim or not (steps and _may_hold_mask(steps))
        self.calls: list[Call] = []
        self.by_tool: dict[str, list[Call]] = {}
        reading = Reading(self.history, self.evidence, is_verbatim, has_no_mask)
        for step in steps:
            self.calls.append(call := Call(step, entry_of(step, policy), reading))
            if step.name in self.by_tool:
                self.by_tool[step.name].append(call)
            else:
                self.by_tool[step.name] = [call]

    def _lost_before(self) -> list[Loss]:
        if self.run.header is None:
            return []
        if self.run.mixes_conversations:
            message = "The run's spans name several users or conversations. Give each turn a trace of its own."
            return [Loss(Reason("evidence.turn_missing", message), frozenset())]
        if self.run.apart in _APART:
            message, tools = _APART[self.run.apart]
            return [Loss(Reason("evidence.turn_missing", message), tools)]
        lost = self.previous.lost_before if self.previous else []
        new = [_loss_of(turn) for turn in self.gone]
        if (previous := self.previous) and (
            (whole := previous.completeness(self)).may_hide_steps or whole.is_unverified
        ):
            fate = "lacks spans" if whole.may_hide_steps else "is neither sealed nor cross-checked"
            new.append(_lost(previous.run.id, fate, None))
        elif previous and not previous._has_gone_turns:
            new += [
                _lost(previous.run.id, "recalls what never arrived", each.tools) for each in previous.recalled.losses
            ]
        if self._has_gone_turns:
            recalled = (loss.tools for loss in self.recalled.losses if loss.tools)
            new += [_lost(self.run.id, "recalls calls that are gone", tools) for tools in recalled]
        return _merged([*lost, *new]) if new else lost


def _may_hold_mask(steps: list[ToolCall]) -> bool:
    values, texts = [], []
    for step in steps:
        values.append(step.arguments)
        if step.unread_result:
            texts.append(step.unread_result)
        else:
            values.append(step.result)
    return holds_mask(values) or (bool(texts) and may_spell_mask("\n".join(texts)))


def entry_for(step: ToolCall, policy: CompiledPolicy) -> CompiledTool:
    tool = policy.tools.by_name.get(step.name) or policy.tools.listed(step.name)
    if step.is_transfer and (tool is None or tool.name == "*"):
        return TRANSFER
    return tool or policy.tools.unlisted


def _loss_of(turn: GoneTurn) -> Loss:
    if turn.is_stray:
        return Loss(_STRAY)
    return _lost(turn.header.run_id, "has expired, was erased or cannot be read", turn.tools)


def _lost(run_id: str, fate: str, tools: frozenset[str] | None) -> Loss:
    return Loss(
        Reason("evidence.turn_missing", f"A check turns on the conversation's run {run_id}, which {fate}."), tools
    )


def _merged(losses: list[Loss]) -> list[Loss]:
    """Keeps only those that leave something more open, so that the list stays short."""
    kept: list[Loss] = []
    covered: set[str] = set()
    for loss in losses:
        if loss.tools is None:
            return [*kept, loss]
        if not kept or not loss.tools <= covered:
            kept.append(loss)
            covered |= loss.tools
    return kept
