"""What one span says, in the contract's terms whatever its dialect, with secrets masked."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any

from tracegrade_graders.base.values import Hidden, plain, structured
from tracegrade_graders.dialects.messages import Message, read_messages
from tracegrade_graders.dialects.retrievals import is_retrieval, read_retrieval
from tracegrade_graders.explain.message_wording import MessageWording, as_text, output_of
from tracegrade_graders.explain.steps import name_of
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.facts.turn import Turn
from tracegrade_graders.policy.rulebook import Rulebook
from tracegrade_graders.runs.assembly import Run
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names
from tracegrade_schemas.oracle import FAILURE, RECORDS
from tracegrade_schemas.proof import Entry, Exhibit, Label
from tracegrade_schemas.span import Attributes

_SHOWN: dict[str, dict[str, str]] = {
    "agent": {Label.OUTCOME: names.OUTCOME, "Version": names.AGENT_VERSION},
    "decision": {"Input tokens": names.INPUT_TOKENS, "Output tokens": names.OUTPUT_TOKENS},
    "observation": {"Trusted": names.OBSERVATION_TRUSTED, "Content": names.OBSERVATION_CONTENT},
    "authorization": {
        Label.VERDICT: names.AUTHORIZATION_VERDICT,
        Label.USER: names.AUTHORIZATION_PRINCIPAL,
        Label.TENANT: names.AUTHORIZATION_TENANT,
        Label.SCOPES: names.AUTHORIZATION_SCOPES,
    },
    "receipt": {Label.RECEIPT: names.RECEIPT_STATUS, Label.RECORD: names.RECEIPT_ID},
    "approval": {
        Label.STATUS: names.APPROVAL_STATUS,
        "Id": names.APPROVAL_ID,
        Label.APPROVER: names.APPROVAL_APPROVER,
        Label.EXPIRES: names.APPROVAL_EXPIRES_AT,
    },
    "handoff": {"Reason": names.HANDOFF_REASON, "Completed steps": names.HANDOFF_COMPLETED_STEPS},
    "state": {Label.RECORDS: names.STATE_RECORDS},
    "oracle": {Label.RECORDS: RECORDS, "Failure": FAILURE},
}
_UNNAMED = ("authorization", "receipt", "state", "oracle")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Exhibits:
    """Of a run's spans, and of those in the turns that it was judged with."""

    def __init__(self, run: Run, rulebook: Rulebook) -> None:
        self.facts = facts = Facts(run, rulebook)
        turns = facts.turns.all
        self.calls = {call.node: call for turn in turns for call in turn.calls}
        self._paused = {call.node: call for turn in turns for call in turn.history.stopped}
        # One model call may be several spans, of which only one holds the messages.
        self._decisions = {node: each for turn in turns for each in turn.history.decisions for node in each.nodes}
        self._wording = MessageWording(facts.secrets)
        self._turns = {trace.id: turn for turn in turns for trace in turn.run.traces}
        self._answers = [Node(span, None) for trace in run.traces for span in trace.answers]
        others = (node for turn in turns for node in turn.history.nodes)
        self.nodes = {node.id: node for node in (*others, *facts.history.nodes, *self._answers)}

    def turn_of(self, node: Node) -> Turn:
        return self._turns[node.span.trace_id]

    def kind_of(self, node: Node) -> str:
        if node in self.turn_of(node).run.roots and node not in self.calls:
            return "run"
        if node in self._paused:
            return "tool"
        return "oracle" if node in self._answers else node.kind or "span"

    def of(self, node: Node) -> Exhibit:
        kind, call, paused = self.kind_of(node), self.calls.get(node), self._paused.get(node)
        if call:
            entries = [*self._of_call(call)]
        elif paused:
            entries = [*self.entries({Label.STATUS: "paused"}), *self._arguments(paused.arguments)]
        elif kind == "run":
            entries = [*self._of_run(node)]
        elif decision := self._decisions.get(node):
            entries = self._stated(decision.attributes, "decision")
            entries += [self._messages("Given", decision.given), self._messages("Said", output_of(decision))]
        else:
            entries = self._stated(node.attributes, kind)
            if kind == "agent":
                said = read_messages(node.attributes.get(names.OUTPUT_MESSAGES), "assistant")
                entries += [self._messages("Given", node.given), self._messages("Said", said)]
        if is_retrieval(node.span, node.attributes):
            entries += self.entries({"Documents": read_retrieval(node.span, node.attributes).documents})
        if kind == "approval":
            entries += self._arguments(structured(node.attributes.get(names.APPROVAL_ARGUMENTS)))
        began = _EPOCH + timedelta(microseconds=node.start // 1000)
        entries += self.entries({"Error": node.span.status_message or None, Label.SERVICE: node.span.service or None})
        entries += self.entries({Label.BEGAN: f"{began:%Y-%m-%d %H:%M:%S.%f}"[:-3] + " UTC"})
        name = call.name if call else paused.name if paused else name_of(node)
        title = kind if kind in _UNNAMED else self.facts.quote(name)
        return Exhibit(title=title, kind=kind, run_id=self.turn_of(node).run.id, span_id=node.id, entries=entries)

    def raw(self, node: Node) -> str:
        fields = asdict(node.span)
        kept = {name: fields[name] for name in ("trace_id", "span_id", "parent_id", "start_ns", "end_ns")}
        return json.dumps(self.facts.secrets.mask(json.loads(json.dumps(fields))) | kept, indent=2, ensure_ascii=False)

    def entries(self, values: Mapping[Any, Any]) -> list[Entry]:
        return [Entry(label=label, text=self._text(value)) for label, value in values.items() if value is not None]

    def _of_call(self, call: Call) -> Iterator[Entry]:
        yield from self.entries({Label.STATUS: call.reported_status, "Note": call.step.status_note})
        if call.step.is_from_messages:
            yield from self.entries({"Evidence": "Only the model's messages, which is weaker than a tool span."})
        yield from self._arguments(call.arguments.raw)
        is_an_argument = isinstance(call.arguments.raw, dict) and call.key.raw in call.arguments.raw.values()
        if isinstance(call.key.raw, str) and not is_an_argument:
            yield from self.entries({Label.KEY: call.key.raw})
        for grant in call.authorizations[:1]:
            yield from self.entries({"Authorization": grant.node.attributes.get(names.AUTHORIZATION_VERDICT)})
        if call.receipt:
            yield from self.entries(
                {Label.RECEIPT: call.reported_effect, Label.RECORD: ", ".join(call.records) or None}
            )
        if call.reported_status == "ok" or not isinstance(call.result.raw, Hidden):
            yield from self.entries({Label.RESULT: call.result.raw})

    def _of_run(self, root: Node) -> list[Entry]:
        turn = self.turn_of(root)
        place, text = turn.run.roots.index(root), turn.run.text
        ending = turn.history.endings[place]
        outcome = self.facts.endings[place].outcome if turn is self.facts.turns.own else ending.outcome
        claim = {Label.OUTCOME: outcome, Label.ANSWER: turn.history.answer_of(root)}
        context = {
            Label.USER: text(names.USER_ID),
            Label.TENANT: text(names.TENANT_ID),
            Label.TASK: text(names.TASK_ID),
        }
        return self.entries({"Request": turn.history.request} | claim | context)

    def _stated(self, attributes: Attributes, kind: str) -> list[Entry]:
        shown = _SHOWN.get(kind, {})
        return self.entries({label: structured(attributes.get(name)) for label, name in shown.items()})

    def _messages(self, label: str, messages: list[Message] | Hidden) -> Entry:
        if isinstance(messages, Hidden):
            return Entry(label=label, text=self._text(messages))
        listed = self._wording.listed(messages)
        return Entry(label=label, text=as_text(listed) or "(nothing)", messages=listed)

    def _arguments(self, arguments: Any) -> list[Entry]:
        if not isinstance(arguments, dict):
            return self.entries({"Arguments": arguments})
        masked = self.facts.secrets.mask(arguments)
        return [Entry(label=name, text=self._text(value), is_argument=True) for name, value in masked.items()]

    def _text(self, value: Any) -> str:
        if isinstance(value, Hidden):
            return f"({value.how}) {self.facts.secrets.mask(value.fragment)}".rstrip()
        masked = self.facts.secrets.mask(plain(value))
        return masked if isinstance(masked, str) else json.dumps(masked, indent=2, ensure_ascii=False)
