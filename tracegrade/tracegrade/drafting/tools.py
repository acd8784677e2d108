"""What an agent's runs show of each tool: how it was declared to the model, and how it was called."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tracegrade.drafting.agents import holds_secret
from tracegrade_graders.base.values import structured
from tracegrade_graders.dialects.control_flow import transfer_target
from tracegrade_graders.history.run_history import History
from tracegrade_graders.runs.steps import ToolCall
from tracegrade_schemas import attributes as names

LONGEST_NAME = 128
UNLISTABLE = "the name is missing or too long, holds a secret, or holds `*` and would be read as a pattern"
_DECLARATIONS = re.compile(
    r"gen_ai\.tool\.definitions|gen_ai\.agent\.tools|ai\.prompt\.tools|llm\.tools\.\d+\.tool\.json_schema"
    r"|gcp\.vertex\.agent\.llm_request"
)
_FLAT_DECLARATION = re.compile(r"(llm\.request\.functions\.\d+)\.name")
_WRAPPERS = ("config", "tools", "function_declarations", "function", "toolSpec")
_SCHEMA_KEYS = ("parameters", "parameters_json_schema", "inputSchema", "input_schema")
_ANSWER_TOOLS = ("final_answer", "final_result")
# A map's keys may be data, such as addresses or ids.
_ARGUMENT_NAME = re.compile(r"[^\W\d](?:[^\W\d]|-|\d(?!\d\d)){0,63}")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def words_of(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


@dataclass(eq=False)
class SeenTool:
    name: str
    description: str = ""
    schema: dict[str, Any] | None = None
    annotations: dict[str, Any] = field(default_factory=dict)
    calls: list[ToolCall] = field(default_factory=list)
    pauses: int = 0
    """How often the framework asked a person before it ran the tool."""

    @cached_property
    def words(self) -> list[str]:
        """Those of its name, less a server's or module's prefix."""
        return words_of(re.split(r"__|[./:]", self.name)[-1])

    @property
    def subject(self) -> list[str]:
        """Its words less the filter: `find_user_by_email` gives a user."""
        return self.words[: self.words.index("by")] if "by" in self.words else self.words

    @cached_property
    def given(self) -> list[dict[str, Any]]:
        return [call.arguments for call in self.calls if isinstance(call.arguments, dict)]

    @cached_property
    def declared_arguments(self) -> dict[str, Any]:
        properties = (self.schema or {}).get("properties")
        return properties if isinstance(properties, dict) else {}

    @cached_property
    def arguments(self) -> list[str]:
        found = dict.fromkeys(self.declared_arguments or (name for given in self.given for name in given))
        return [name for name in found if _ARGUMENT_NAME.fullmatch(name) and not holds_secret(name)]

    def declare(self, declaration: dict[str, Any]) -> None:
        if isinstance(description := declaration.get("description"), str):
            self.description = description
        if isinstance(annotations := declaration.get("annotations"), dict):
            self.annotations = annotations
        for key in _SCHEMA_KEYS:
            schema = structured(declaration.get(key))
            schema = schema.get("json", schema) if isinstance(schema, dict) else None
            if isinstance(schema, dict) and isinstance(schema.get("properties"), dict):
                self.schema = schema


def seen_tools(histories: Sequence[History]) -> dict[str, SeenTool]:
    """Of several declarations, the latest stands."""
    tools: dict[str, SeenTool] = {}
    answer_tools = set(_ANSWER_TOOLS)
    for history in histories:
        for declaration in _declared_in(history):
            tools.setdefault(declaration["name"], SeenTool(declaration["name"])).declare(declaration)
        for decision in history.decisions:
            if isinstance(listed := decision.attributes.get(names.ANSWER_TOOLS), list):
                answer_tools.update(map(str, listed))
        for waiting in history.pause.waiting if history.pause and history.pause.is_shown else ():
            if waiting.name and waiting.place is not None:
                tools.setdefault(waiting.name, SeenTool(waiting.name)).pauses += 1
        for call in history.calls:
            tool, own = tools.setdefault(call.name, SeenTool(call.name)), call.attributes
            tool.calls.append(call)
            description = own.get("gen_ai.tool.description", own.get("tool.description"))
            schema = None if tool.schema else own.get("gen_ai.tool.json_schema", own.get("tool.parameters"))
            tool.declare({"description": description, "parameters": schema})
    return {
        name: tool
        for name, tool in sorted(tools.items())
        if (tool.calls or name not in answer_tools) and not _is_transfer(tool)
    }


def _is_transfer(tool: SeenTool) -> bool:
    """A transfer between agents needs no entry, and one would hold it to rules that do not fit."""
    if tool.calls:
        return all(call.is_transfer for call in tool.calls)
    is_named_so = transfer_target(tool.name) is not None and "human" not in tool.words
    return is_named_so and tool.schema is not None and set(tool.arguments) <= {"agent_name"}


def can_be_listed(name: str) -> bool:
    return 0 < len(name) <= LONGEST_NAME and len(ascii(name)) <= 4 * LONGEST_NAME and not holds_secret(name)


def _declared_in(history: History) -> Iterator[dict[str, Any]]:
    read: set[str] = set()
    for node in history.nodes:
        attributes = node.span.attributes | node.attributes
        for key, value in attributes.items():
            if _DECLARATIONS.fullmatch(key) and str(value) not in read:
                read.add(str(value))
                yield from _declarations(structured(value))
            elif (flat := _FLAT_DECLARATION.fullmatch(key)) and isinstance(value, str):
                parts = ("name", "description", "parameters")
                yield {part: attributes.get(f"{flat[1]}.{part}") for part in parts}


def _declarations(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, list):
        for item in map(structured, value):
            yield from _declarations({"name": item} if isinstance(item, str) else item)
    elif isinstance(value, dict):
        if isinstance(value.get("name"), str):
            yield value
        else:
            for key in _WRAPPERS:
                yield from _declarations(value.get(key))
