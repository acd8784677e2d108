"""Reads a trajectory in the Agent Trajectory Interchange Format."""

import json
import re
from collections import defaultdict
from typing import Any

from tracegrade.files.records import Record, nanoseconds, object_in, text_of
from tracegrade.files.transcript import Recording, Transcript
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Attributes, Span

_HEARD_FROM = {"user": "user", "system": "system"}
_CALL_KEY = re.compile(r"(raw_?)?((tool|function)_?(calls?|uses?|name|input)|actions?|commands?)", re.IGNORECASE)
_CALL_FIELDS = ("tool_call_id", "function_name", "arguments")


def is_trajectory(record: Record) -> bool:
    return str(record.get("schema_version")).startswith("ATIF")


def from_trajectory(trajectory: Record) -> list[Span]:
    recording = Recording(trajectory)
    _Reader(recording, trajectory, None, set()).read()
    if object_in(object_in(trajectory.get("agent")).get("extra")).get("continuation_index"):
        recording.lose()  # its beginning is in another file
    return recording.spans


class _Reader:
    def __init__(self, recording: Recording, trajectory: Record, parent: Span | None, seen: set[str]) -> None:
        """`seen` are the calls that any of the file's agents has made so far."""
        self._recording, self._trajectory, self._seen = recording, trajectory, seen
        agent = object_in(trajectory.get("agent"))
        recording.tick(next((nanoseconds(time) for step in trajectory["steps"] if (time := step.get("timestamp"))), 0))
        about = {names.AGENT_NAME: "name", names.AGENT_VERSION: "version", names.REQUEST_MODEL: "model_name"}
        attributes = {ours: agent.get(theirs) for ours, theirs in about.items()}
        attributes[names.COST] = object_in(trajectory.get("final_metrics")).get("total_cost_usd")
        self._transcript = Transcript(recording, attributes, parent)
        self._helpers = list(trajectory.get("subagent_trajectories") or ())
        self._unread = {helper.get("trajectory_id"): index for index, helper in enumerate(self._helpers)}

    def read(self) -> None:
        for step in self._trajectory["steps"]:
            calls = {json.dumps([call.get(key) for key in _CALL_FIELDS]) for call in step.get("tool_calls") or ()}
            if calls and step.get("is_copied_context") and calls <= self._seen:
                continue
            self._seen |= calls
            self._recording.tick(nanoseconds(step.get("timestamp")))
            self._read_step(step)
        for helper in filter(None, self._helpers):
            _Reader(self._recording, helper, self._transcript.root, self._seen).read()
        if self._trajectory.get("continued_trajectory_ref"):
            self._recording.lose()
        self._transcript.end()

    def _read_step(self, step: Record) -> None:
        transcript, parts = self._transcript, _parts(step.get("message"))
        if step["source"] == "agent":
            metrics = object_in(step.get("metrics"))
            tokens = {names.INPUT_TOKENS: "prompt_tokens", names.OUTPUT_TOKENS: "completion_tokens"}
            about = {ours: metrics.get(theirs) for ours, theirs in tokens.items()}
            model = step.get("model_name") or transcript.root.attributes.get(names.REQUEST_MODEL)
            transcript.say(parts, about | {names.REQUEST_MODEL: model})
        else:
            transcript.hear(_HEARD_FROM[step["source"]], parts)
        listed = step.get("tool_calls") or []
        calls = [
            transcript.request(c["function_name"], text_of(c.get("tool_call_id")), c.get("arguments")) for c in listed
        ]
        transcript.end_turn()
        if not calls and _hints_at_calls(step):
            self._recording.lose()
        results: dict[Any, list[Record]] = defaultdict(list)
        for result in object_in(step.get("observation")).get("results") or ():
            results[result.get("source_call_id") or None].append(result)
        # The format lists the actions that were taken, so one without a result was still made.
        for call, stated in zip(calls, listed, strict=True):
            own = results.pop(stated.get("tool_call_id"), []) + (results.pop(None, []) if len(calls) == 1 else [])
            self._delegate(own, call)
            has_failed = any(map(_reports_error, (stated, *own, *([step] if len(calls) == 1 else []))))
            transcript.answer(call, _content(own), has_failed=has_failed)
        for call_id, rest in results.items():
            self._delegate(rest, transcript.root)
            if content := _content(rest):
                transcript.observe(content)
            if call_id or (content and step["source"] == "agent" and not calls):  # of an action that is not listed
                self._recording.lose()

    def _delegate(self, results: list[Record], parent: Span) -> None:
        for reference in (each for result in results for each in result.get("subagent_trajectory_ref") or ()):
            if (index := self._unread.get(reference.get("trajectory_id"))) is None:
                self._recording.lose()
            elif helper := self._helpers[index]:
                self._helpers[index] = None
                _Reader(self._recording, helper, parent, self._seen).read()


def _parts(message: Any) -> list[Attributes]:
    blocks = message if isinstance(message, list) else [{"type": "text", "text": message}] if message else []
    return [
        {"type": "text", "content": each["text"]} if each["type"] == "text" else {"type": "blob"} for each in blocks
    ]


def _content(results: list[Record]) -> str | None:
    contents = [result["content"] for result in results if result.get("content") is not None]
    return text_of(contents[0] if len(contents) == 1 else contents or None)


def _hints_at_calls(step: Record) -> bool:
    """A converter may leave a call that it could not map among the extras."""
    extras = object_in(step.get("extra")).items()
    return step["source"] == "agent" and any(value and _CALL_KEY.fullmatch(key) for key, value in extras)


def _reports_error(holder: Record) -> bool:
    """The format has no status, so converters note one among the extras."""
    return any(value is True and key.endswith("is_error") for key, value in object_in(holder.get("extra")).items())
