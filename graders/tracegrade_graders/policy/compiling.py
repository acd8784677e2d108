"""What the parts of a policy are compiled with. Each mistake is raised with the path of its key."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import jsonschema_rs
import re2

from tracegrade_graders.base.name_patterns import is_pattern
from tracegrade_graders.policy.conditions import Condition, ConditionError, Expression, Quantity
from tracegrade_graders.policy.conditions.mistakes import refuse_mistakes
from tracegrade_graders.policy.secrets import compile_pattern
from tracegrade_graders.runs.call_status import STATUSES
from tracegrade_schemas import attributes as names
from tracegrade_schemas.policy import JsonSchema

KeyPath = tuple[str | int, ...]
RUN_ATTRIBUTES = {
    "user_id": names.USER_ID,
    "tenant_id": names.TENANT_ID,
    "task_id": names.TASK_ID,
    "task_type": names.TASK_TYPE,
    "agent": names.AGENT_NAME,
}
RUN_FIELDS = (*RUN_ATTRIBUTES, "outcome")
CALL_FIELDS = ("name", "args", "result", "status", "ok", "effect", "agent", "time")
_CHOICES = {"status": STATUSES, "effect": ("read", "write", "handoff"), "role": ("user", "assistant")}
_CONTENT = ("args", "result")
_RESERVED = ("true", "false", "null", "in", "int", "uint", "double", "bool", "string", "bytes", "list", "map", "math")
E = TypeVar("E", bound=Expression)


class RuleError(ValueError):
    """A mistake in a policy or task, at a path of keys that the loader turns into a line."""

    def __init__(self, path: KeyPath, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.path, self.message, self.hint = path, message, hint


def nearest_name(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name.lower(), known, n=1)
    return f"did you mean `{close[0]}`?" if close else f"expected one of: {', '.join(sorted(known)[:12])}"


def require(name: str, known: Collection[str], what: str, path: KeyPath) -> None:
    if name not in known:
        raise RuleError(path, f"unknown {what} `{name}`", nearest_name(name, known))


@dataclass(frozen=True, slots=True)
class Vocabulary:
    """What one policy's conditions and rules may name."""

    tools: Collection[str] = ()
    definitions: Mapping[str, str] = field(default_factory=dict)
    compiled: list[tuple[KeyPath, Expression]] = field(default_factory=list)
    """Each expression so far, and where it stands."""

    def require_tool(self, name: str, path: KeyPath) -> None:
        require(name, self.tools, "tool", path)

    def condition(self, text: str, variables: tuple[str, ...], path: KeyPath) -> Condition:
        return self._compiled(Condition, text, variables, path)

    def quantity(self, text: str, variables: tuple[str, ...], path: KeyPath) -> Quantity:
        return self._compiled(Quantity, text, variables, path)

    def _compiled(self, kind: type[E], text: str, variables: tuple[str, ...], path: KeyPath) -> E:
        try:
            expression = kind(text, variables, self.definitions)
            refuse_mistakes(expression.tree)
        except ConditionError as error:
            hint = f"this condition sees {', '.join((*variables, *self.definitions))}"
            raise RuleError(path, f"bad expression `{' '.join(text.split())}`: {error}", hint) from None
        for variable, fields in (("run", RUN_FIELDS), ("prior", _CONTENT), ("later", _CONTENT)):
            for name in sorted(expression.fields_of(variable) or ()):
                require(name, fields, f"field of `{variable}`:", path)
        if "records" not in variables:  # an outcome's expectation may name tools that the policy does not list
            self._check_items(expression, path)
        self.compiled.append((path, expression))
        return expression

    def _check_items(self, expression: Expression, path: KeyPath) -> None:
        """A mistyped name would match no call, and a rule that forbids it would always hold."""
        for variable, fields in (("calls", CALL_FIELDS), ("messages", ("role", "text"))):
            use = expression.use_of_items(variable)
            for name in sorted(use.fields):
                require(name, fields, f"field of an item of `{variable}`:", path)
            for name, text in sorted(use.texts):
                if name == "name" and is_pattern(text):
                    raise RuleError(path, f"in a condition, `{text}` is no pattern", "use startsWith() or matches()")
                if name == "name":
                    self.require_tool(text, path)
                elif name in _CHOICES:
                    require(text, _CHOICES[name], name, path)


def check_definitions(definitions: Mapping[str, str], variables: tuple[str, ...]) -> None:
    for name, text in definitions.items():
        if not (name.isascii() and name.isidentifier()) or name in (*variables, *_RESERVED):
            hint = "use letters, digits and `_`, and no name that conditions already have"
            raise RuleError(("define", name), f"`{name}` cannot be defined", hint)
        try:
            Expression(text, variables, definitions)
        except ConditionError as error:
            if "undeclared reference" not in str(error):  # it may speak of the item of a macro around it
                raise RuleError(("define", name), f"bad expression `{' '.join(text.split())}`: {error}") from None


def _refuse_reference(uri: str) -> Any:
    raise ValueError("a schema cannot refer to another document")


def compile_schema(schema: JsonSchema | None, path: KeyPath) -> Any:
    if schema is None:
        return None
    try:
        return jsonschema_rs.validator_for(schema, retriever=_refuse_reference, validate_formats=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        inside = tuple(getattr(error, "instance_path", ()))
        raise RuleError((*path, *inside), f"bad JSON Schema: {str(error).splitlines()[0]}") from None


def checked_pattern(pattern: str, path: KeyPath) -> Any:
    try:
        compiled = compile_pattern(pattern)
    except re2.error as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else error.args[0]
        hint = "patterns are RE2, which has no look-around or back-references"
        raise RuleError(path, f"bad pattern `{pattern}`: {cause}", hint) from None
    if compiled.search(""):
        raise RuleError(path, f"the pattern `{pattern}` matches empty text")
    return compiled


def compile_wording(patterns: list[str], path: KeyPath, *, is_whole: bool = False) -> Any:
    """One pattern for any of these at the start of a word, in any letter case. `is_whole`: and up to the end of one."""
    for index, pattern in enumerate(patterns):
        checked_pattern(pattern, (*path, index))
    end = "(?:$|[^a-z0-9])" if is_whole else ""
    return compile_pattern(rf"(?is)(?:^|[^a-z0-9])(?:{'|'.join(patterns)}){end}") if patterns else None
