"""An example's steps, as the spans that an agent would send."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from tracegrade.policy_tests.spec import Context, Step
from tracegrade_graders.base.durations import nanoseconds
from tracegrade_graders.dialects.common import HIDDEN
from tracegrade_graders.policy.compiling import RUN_ATTRIBUTES, KeyPath, RuleError
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Attributes, Span

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
START = datetime(2027, 1, 4, 12, tzinfo=UTC)
_LATEST = datetime(2250, 1, 1, tzinfo=UTC)  # a span's time is 64 bits of nanoseconds
STEP_NS = 10_000_000  # a step's length, and the pause after it
TURN_NS = 1_000_000_000  # between two turns
REQUEST, ANSWER = "Hello.", "Done."


def _instant_ns(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(microseconds=1) * 1000


def _messages(role: str, text: str) -> str:
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@dataclass(slots=True)
class Turn:
    """One run."""

    root: Span
    below: list[Span] = field(default_factory=list)
    outcome: str | None = None
    records: list[Any] | None = None

    def add(self, parent: Span, start_ns: int, end_ns: int, attributes: Attributes) -> Span:
        root, name = self.root, str(attributes.get(names.OPERATION) or attributes[names.KIND])
        span_id = f"{root.span_id[:8]}{len(self.below) + 1:08x}"
        self.below.append(
            Span(root.trace_id, span_id, parent.span_id, name, start_ns, end_ns, attributes, root.resource)
        )
        root.attributes[names.SPAN_COUNT] = len(self.below)
        return self.below[-1]


class Story:
    """Raises RuleError for steps that cannot follow each other."""

    def __init__(self, steps: Sequence[Step], context: Context) -> None:
        self.turns: list[Turn] = []
        self.calls: dict[str, Step] = {}
        self.paths: dict[str, KeyPath] = {}
        """Where the step that each span shows is written."""
        self._defaults, self._contexts, self._conversation = context, {"first": context}, "first"
        self._now = _instant_ns(START)
        self._open: Turn | None = None
        self._sub_agent: Span | None = None
        for index, step in enumerate(steps):
            self._path: KeyPath = ("steps", index)
            self._take(step)
            if self._now > _instant_ns(_LATEST):
                raise RuleError(self._path, f"the steps run past the year {_LATEST.year}")
        if not self.turns:
            raise RuleError(("steps",), "nothing happens in these steps", "add a `user`, `agent` or `call` step")

    @property
    def spans(self) -> list[Span]:
        lost = {span_id for span_id, step in self.calls.items() if step.lost}
        return [span for turn in self.turns for span in (turn.root, *turn.below) if span.span_id not in lost]

    def _take(self, step: Step) -> None:
        if step.wait is not None:
            self._now += nanoseconds(step.wait)
        elif step.at is not None:
            if self.turns and _instant_ns(step.at) < self._now:
                reached = f"{_EPOCH + timedelta(microseconds=self._now // 1000):%Y-%m-%dT%H:%M:%SZ}"
                raise RuleError(self._path, f"the steps before this one end at {reached}", "put an `at` before them")
            self._now = _instant_ns(step.at)
        elif step.conversation is not None or step.user is not None:
            self._open, self._conversation = None, step.conversation or self._conversation
            context = self._contexts.get(self._conversation, self._defaults)
            self._contexts[self._conversation] = context.with_changes(step.run)
            if step.user is not None:
                self._begin(HIDDEN if step.hidden else step.user)
        else:
            turn = self._open or self._begin(REQUEST)
            self._act(turn, step)
            turn.root.end_ns = self._now

    def _begin(self, request: str) -> Turn:
        number, context = len(self.turns) + 1, self._contexts[self._conversation]
        attributes: Attributes = {
            name: value for key, name in RUN_ATTRIBUTES.items() if (value := getattr(context, key))
        }
        attributes |= {
            names.OPERATION: "invoke_agent",
            names.CONVERSATION_ID: f"conversation-{self._conversation}",
            names.INPUT_MESSAGES: _messages("user", request),
            names.OUTPUT_MESSAGES: _messages("assistant", ANSWER),
            **dict.fromkeys((names.SPAN_COUNT, names.INPUT_TOKENS, names.OUTPUT_TOKENS, names.COST), 0),
        }
        start = max(self._now, self.turns[-1].root.end_ns + TURN_NS) if self.turns else self._now
        self._now, self._sub_agent = start + STEP_NS, None
        resource = {"service.name": context.service}
        root = Span(
            f"{number:032x}", f"{number:08x}{0:08x}", "", "invoke_agent", start, self._now, attributes, resource
        )
        self._open = Turn(root)
        self.turns.append(self._open)
        self.paths[root.span_id] = self._path
        return self._open

    def _act(self, turn: Turn, step: Step) -> None:
        root = turn.root
        if step.call is not None:
            self._now = self._call(turn, step, self._path).end_ns + STEP_NS
            return
        self._sub_agent = None
        if step.parallel:
            calls = [self._call(turn, each, (*self._path, "parallel", i)) for i, each in enumerate(step.parallel)]
            self._now = max(call.end_ns for call in calls) + STEP_NS
        elif attributes := self._attributes_of(step, root):
            self.paths[turn.add(root, self._now, self._now + STEP_NS, attributes).span_id] = self._path
            self._now += 2 * STEP_NS
        if step.agent is not None:
            root.attributes[names.OUTPUT_MESSAGES] = turn.below[-1].attributes[names.OUTPUT_MESSAGES]
        root.attributes[names.OUTPUT_TOKENS] += step.tokens or 0
        root.attributes[names.COST] += step.cost or 0
        turn.outcome = step.outcome or turn.outcome
        turn.records = turn.records if step.records is None else step.records

    def _attributes_of(self, step: Step, root: Span) -> Attributes:
        if step.agent is not None:
            return {
                names.OPERATION: "chat",
                names.INPUT_MESSAGES: root.attributes[names.INPUT_MESSAGES],
                names.OUTPUT_MESSAGES: _messages("assistant", HIDDEN if step.hidden else step.agent),
            }
        if step.approval is not None:
            latest = sum(span.attributes.get(names.APPROVAL_STATUS) == "granted" for span in self._marks(step.approval))
            return {
                names.KIND: "approval",
                names.APPROVAL_ID: f"{step.approval}-{latest if step.status == 'revoked' else latest + 1}",
                names.APPROVAL_STATUS: step.status or "granted",
                names.APPROVAL_TOOL: step.approval,
                names.APPROVAL_ARGUMENTS: _as_text(step.args),
            }
        if step.retrieve is not None:
            documents = step.result if isinstance(step.result, list) else [step.result] if step.result else []
            return {
                names.OPERATION: "retrieval",
                names.DATA_SOURCE_ID: step.retrieve,
                names.RETRIEVAL_DOCUMENTS: HIDDEN if step.hidden else _as_text(documents),
            }
        if step.handoff is not None:
            reasons = {names.HANDOFF_REASON: "example", names.HANDOFF_COMPLETED_STEPS: "[]"}
            return {names.KIND: "handoff", names.HANDOFF_OWNER: step.handoff, **reasons}
        return {}

    def _marks(self, tool: str) -> list[Span]:
        return [span for turn in self.turns for span in turn.below if span.attributes.get(names.APPROVAL_TOOL) == tool]

    def _call(self, turn: Turn, step: Step, path: KeyPath) -> Span:
        # Calls that last a millisecond or less would not overlap, and so not be parallel.
        start, end = self._now, self._now + max(nanoseconds(step.takes or timedelta()), STEP_NS)
        attributes: Attributes = {names.OPERATION: "execute_tool", names.TOOL_NAME: step.call}
        has_failed = step.error is not None or step.status not in (None, "ok")
        if "args" not in step.hidden:
            attributes[names.TOOL_ARGUMENTS] = _as_text(step.args)
        if "result" in step.hidden:
            attributes[names.TOOL_RESULT] = HIDDEN
        elif step.error is not None or "result" in step.model_fields_set or not has_failed:
            attributes[names.TOOL_RESULT] = _as_text(step.result if step.error is None else step.error)
        if step.status:
            attributes[names.TOOL_STATUS] = step.status
        span = turn.add(self._caller(turn, step.by, start, end), start, end, attributes)
        span.status = "Error" if has_failed else "Unset"
        self.calls[span.span_id], self.paths[span.span_id] = step, path
        return span

    def _caller(self, turn: Turn, name: str | None, start: int, end: int) -> Span:
        """Calls in a row by one sub-agent are one run of it."""
        if name is None:
            self._sub_agent = None
            return turn.root
        if self._sub_agent is None or self._sub_agent.attributes[names.AGENT_NAME] != name:
            self._sub_agent = turn.add(turn.root, start, end, {names.OPERATION: "invoke_agent", names.AGENT_NAME: name})
        self._sub_agent.end_ns = max(self._sub_agent.end_ns, end)
        return self._sub_agent
