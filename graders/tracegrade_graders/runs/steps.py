"""What a tool span says, before any policy is applied, and which spans are steps."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from tracegrade_graders.base.tokens import holds_credential
from tracegrade_graders.base.values import (
    NOT_CAPTURED,
    Hidden,
    How,
    frozen,
    identifier,
    reads_as_written,
    structured,
    text_of,
    word,
)
from tracegrade_graders.dialects import hints
from tracegrade_graders.dialects.payloads import from_repr, payload, tool_result
from tracegrade_graders.runs.call_status import STATUSES, inferred_status
from tracegrade_graders.runs.decisions import Decision, answer_tools_in, decisions_of
from tracegrade_graders.runs.tree import Node, merged_attributes
from tracegrade_graders.runs.twins import differ_in_common, is_prefixed, twin_calls
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Attributes

_NO_TOOLS = frozenset[str]()
Models = dict[Node, list[Node]]
"""The model spans, each with those right inside it."""


class Consent(NamedTuple):
    """What a person said of a call that its framework had paused."""

    approves: bool | None
    """None where that is not known."""
    arguments: Any
    node: Node
    may_have_stopped: bool = False
    """The tool itself heard the answer, and may have returned without acting."""


class ToolCall:
    """One call of a tool, which may show as several nested spans."""

    __slots__ = (
        *("arguments", "attributes", "authorizations", "call_id", "consent", "is_declared", "name"),
        *(
            "is_from_messages",
            "is_transfer",
            "lacks_span",
            "node",
            "nodes",
            "receipts",
            "_result",
            "unread_result",
            "status",
            "status_note",
        ),
    )

    name: str
    call_id: str | None
    status: str
    status_note: str | None
    attributes: Attributes
    unread_result: str
    """The text of its result, until that is asked for. Of a call that declares success, it seldom is."""
    _result: Any

    def __init__(self, node: Node) -> None:
        self.node, self.nodes = node, [node]
        self.authorizations: Sequence[Node] = ()
        self.receipts: Sequence[Node] = ()
        self.is_transfer = False
        self.lacks_span = False
        """The application ran it, and only the model's messages show that."""
        self.consent: Consent | None = None
        self._read()

    def absorbs(self, inner: "ToolCall") -> bool:
        """Takes in a span below this one if it shows the same call."""
        has_prefix = names.MCP_METHOD in inner.attributes and is_prefixed(self.name, inner.name)
        if inner.name != self.name and inner.name and self.name and not has_prefix:
            return False
        outer_arguments, inner_arguments = self.arguments, inner.arguments
        if isinstance(outer_arguments, dict) and isinstance(inner_arguments, dict):
            if differ_in_common(outer_arguments, inner_arguments):
                return False
        elif self.call_id and inner.call_id and self.call_id != inner.call_id:
            return False
        self.nodes.append(inner.node)
        self.attributes = inner.attributes | self.attributes
        return True

    def absorb_twin(self, twin: "ToolCall", requested: set[str | None]) -> None:
        """Takes in another instrumentation's record of the same call."""
        twin.node.kind = None
        has_models_name = twin.name in requested and self.name not in requested
        self.nodes = twin.nodes + self.nodes if has_models_name else self.nodes + twin.nodes
        self.authorizations = [*self.authorizations, *twin.authorizations]
        self.receipts = [*self.receipts, *twin.receipts]
        self._read()

    def finish(self) -> None:
        """Once it has taken in the spans below it."""
        self._read()

    @property
    def result(self) -> Any:
        if self.unread_result:
            self._result, self.unread_result = tool_result(self.unread_result), ""
        return self._result

    @property
    def withholds_arguments(self) -> bool:
        return type(self.arguments) is Hidden and self.arguments.how is How.WITHHELD

    @property
    def is_whole(self) -> bool:
        return not (isinstance(self.arguments, Hidden) or isinstance(self.result, Hidden))

    def fits(self, arguments: Any) -> bool:
        """Whether these are the call's arguments, though its spans may not name them."""
        if not isinstance(self.arguments, Hidden) or hints.UNNAMED_ARGUMENTS not in self.attributes:
            return frozen(arguments) == frozen(self.arguments)
        positional, named = self.attributes[hints.UNNAMED_ARGUMENTS]
        if not isinstance(arguments, dict):
            return False
        others = Counter(frozen(payload(value)) for name, value in arguments.items() if name not in named)
        are_named_alike = all(frozen(arguments.get(name)) == frozen(value) for name, value in named.items())
        in_order = Counter(frozen(payload(value)) for value in positional)
        # A password is hidden where it has its name, and not where it has only its place.
        is_rest_alike = others.total() == in_order.total() and all(map(holds_credential, others - in_order))
        return are_named_alike and is_rest_alike

    def complete(self, arguments: Any, result: Any) -> None:
        """Takes what the model requested and what it was shown, for the values that no span of the call holds."""
        found: Attributes = {}
        if isinstance(self.arguments, Hidden) and isinstance(arguments, dict) and not self.arguments.digest:
            is_contradicted = hints.UNNAMED_ARGUMENTS in self.attributes and not self.fits(arguments)
            found |= {} if is_contradicted else {names.TOOL_ARGUMENTS: arguments}
        if isinstance(self.result, Hidden) and not isinstance(tool_result(result), Hidden):
            found[names.TOOL_RESULT] = result
        self._read(found)

    def _read(self, found: Attributes | None = None) -> None:
        attributes = self.node.attributes if len(self.nodes) == 1 else merged_attributes(self.nodes)
        self.attributes = attributes = attributes | found if found else attributes
        name, call_id = attributes.get(names.TOOL_NAME), attributes.get(names.TOOL_CALL_ID)
        self.name = (name if type(name) is str else identifier(name)) or _name_in(self.node.span.name)
        self.call_id = (call_id if type(call_id) is str else identifier(call_id)) or None
        self.is_from_messages = (
            names.TOOL_FROM_MESSAGES in attributes and word(attributes[names.TOOL_FROM_MESSAGES]) == "true"
        )
        arguments = structured(attributes.get(names.TOOL_ARGUMENTS, NOT_CAPTURED))
        if type(arguments) is not dict:
            arguments = from_repr(arguments) if isinstance(arguments, str) else arguments
            arguments = _what_is_left(arguments, attributes) if isinstance(arguments, Hidden) else arguments
        self.arguments: Any = arguments
        given, declared = attributes.get(names.TOOL_RESULT, NOT_CAPTURED), attributes.get(names.TOOL_STATUS)
        if declared == "ok" and type(given) is str and given and reads_as_written(given):
            self.is_declared, self.status, self.status_note = True, declared, None
            self._result, self.unread_result = None, given
            return
        self._result, self.unread_result = (result := tool_result(given)), ""
        if declared is not None and (declared := word(declared)) in STATUSES:
            self.is_declared, self.status, self.status_note = True, declared, None
        else:
            self.is_declared = False
            self.status, self.status_note = inferred_status(self.nodes, attributes, result, self.name, arguments)
        if result is NOT_CAPTURED and self.status != "ok":
            self._result = None


def _what_is_left(arguments: Hidden, attributes: Attributes) -> Hidden:
    if arguments is NOT_CAPTURED and hints.UNNAMED_ARGUMENTS in attributes:
        arguments = Hidden(How.UNNAMED, text_of(attributes[hints.UNNAMED_ARGUMENTS]))
    digest = identifier(attributes.get(names.TOOL_ARGUMENTS_HASH))
    return Hidden(How.HASHED, arguments.fragment, digest) if digest else arguments


def _name_in(span_name: str) -> str:
    return span_name.removeprefix("execute_tool ") if span_name.startswith("execute_tool ") else ""


def read_calls(nodes: list[Node]) -> tuple[list[ToolCall], Models]:
    """Takes spans with parents first. A span that only repeats the call above it loses its kind."""
    calls: list[ToolCall] = []
    models: Models = {}
    wrapping: dict[ToolCall, None] = {}
    nearest: dict[Node | None, tuple[ToolCall | None, Node | None]] = {None: (None, None)}  # call, and agent or step
    for node in nodes:
        call, actor = nearest[node.parent]
        if node.kind == "tool":
            own = ToolCall(node)
            if call and actor is call.node and call.absorbs(own):
                node.kind = wrapping[call] = None
            else:
                calls.append(call := own)
        elif node.kind == "decision":
            models[node] = []
            if actor in models:
                models[actor].append(node)
        elif call and node.kind == "receipt":
            call.receipts = _with(call.receipts, node)
        elif call and node.kind == "authorization":
            call.authorizations = _with(call.authorizations, node)
        if node.size > 1:
            nearest[node] = call, node if node.kind in ("agent", "tool", "decision") else actor
    for call in wrapping:
        call.finish()
    return calls, models


def _with(nodes: Sequence[Node], node: Node) -> list[Node]:
    """Most calls have none, and need no list."""
    nodes = nodes if isinstance(nodes, list) else []
    nodes.append(node)
    return nodes


def read_decisions(nodes: list[Node], models: Models, present: set[str]) -> list[Decision]:
    """`present` are the names in the spans."""
    return decisions_of(models, _answer_tools(nodes, models) if names.ANSWER_TOOLS in present else _NO_TOOLS)


def without_twins(calls: list[ToolCall], decisions: list[Decision]) -> list[ToolCall]:
    if len(calls) > 1 and (twins := twin_calls(calls)):
        requested = {request.name for decision in decisions for request in decision.requested}
        for call, twin in twins:
            call.absorb_twin(twin, requested)
        calls = [call for call in calls if call.node.kind]
    return calls


def _answer_tools(nodes: list[Node], models: Models) -> frozenset[str]:
    """On any span but a model's, the list holds for the whole run."""
    return frozenset(name for node in nodes if node not in models for name in answer_tools_in(node.attributes))
