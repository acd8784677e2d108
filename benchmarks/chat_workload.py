"""Chats as a service emits them: a trace for each turn, and the whole history in every model span."""

import json
import random
from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import Any, NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from workload import BEGAN_NS, STEP_NS, Call, Run, call_attributes, set_attributes

CALLS_BY_TURN = (0, 1, 2, 2, 1, 2)
CALLS = sum(CALLS_BY_TURN)
_TURN_NS = 30 * 10**9
_SYLLABLES = [first + second for first in "bdfgklmnprstv" for second in ("a", "e", "i", "o", "u", "an", "er")]
_WORDS = ["".join(random.Random(number).choices(_SYLLABLES, k=1 + number % 3)) for number in range(2000)]

Message = dict[str, Any]


class Turn(NamedTuple):
    run_id: str
    spans: list[Span]


def _prose(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(_WORDS, k=words)) + "."


def _said(role: str, text: str) -> Message:
    return {"role": role, "parts": [{"type": "text", "content": text}]}


_INSTRUCTIONS = _said("system", "\n".join(_prose(random.Random(line), 20) for line in range(40)))


class Chat:
    """Spreads the calls of a run over turns. The chat has that run's id, and its faults."""

    def __init__(self, run: Run) -> None:
        self._run, self._rng = run, random.Random(run.id)
        self._history = [_INSTRUCTIONS]

    def turns(self) -> Iterator[Turn]:
        calls = iter(self._run.calls)
        for number, share in enumerate(CALLS_BY_TURN):
            yield self._turn(BEGAN_NS + number * _TURN_NS, islice(calls, share))

    def _turn(self, began_ns: int, calls: Iterable[Call]) -> Turn:
        rng = self._rng
        asked, answer = _said("user", _prose(rng, 25)), _said("assistant", _prose(rng, 60))
        self._history.append(asked)
        steps = [step for call in calls for step in self._call(call)] + [self._decision(answer)]
        root = Span(trace_id=rng.randbytes(16), span_id=rng.randbytes(8), name="invoke_agent support")
        spans = []
        for start_ns, (name, attributes) in zip(count(began_ns + STEP_NS, STEP_NS), steps):
            span = Span(trace_id=root.trace_id, span_id=rng.randbytes(8), parent_span_id=root.span_id, name=name)
            span.start_time_unix_nano, span.end_time_unix_nano = start_ns, start_ns + STEP_NS // 2
            set_attributes(span, attributes)
            spans.append(span)
        root.start_time_unix_nano, root.end_time_unix_nano = began_ns, spans[-1].end_time_unix_nano + STEP_NS
        set_attributes(
            root,
            {
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.agent.name": "support",
                "gen_ai.conversation.id": self._run.id,
                "gen_ai.input.messages": json.dumps([asked]),
                "gen_ai.output.messages": json.dumps([answer]),
                "user.id": f"U-{self._run.id[:4]}",
                "trajectory.tenant.id": "acme",
                "trajectory.outcome": "completed",
                "trajectory.step.count": len(steps),
            },
        )
        return Turn(root.trace_id.hex(), [*spans, root])

    def _call(self, call: Call) -> Iterator[tuple[str, dict[str, Any]]]:
        call = call._replace(result=call.result | {"details": _prose(self._rng, 80)})
        attributes = call_attributes(call, self._rng)
        call_id = attributes["gen_ai.tool.call.id"]
        request = {"type": "tool_call", "id": call_id, "name": call.name, "arguments": call.arguments}
        yield self._decision({"role": "assistant", "parts": [request]})
        response = {"type": "tool_call_response", "id": call_id, "response": call.result}
        self._history.append({"role": "tool", "parts": [response]})
        yield f"execute_tool {call.name}", attributes

    def _decision(self, output: Message) -> tuple[str, dict[str, Any]]:
        given = json.dumps(self._history)
        self._history.append(output)
        return "chat model-1", {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "model-1",
            "gen_ai.input.messages": given,
            "gen_ai.output.messages": json.dumps([output]),
        }


def encoded(turns: Iterable[Turn]) -> bytes:
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add()
    set_attributes(group.resource, {"service.name": "support", "service.version": "1.4.0"})
    group.scope_spans.add().spans.extend(span for turn in turns for span in turn.spans)
    return bytes(request.SerializeToString())
