"""What the parts of a policy are compiled with. Each mistake is raised with the path of its key."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import jsonschema_rs
import re2

from tracegrade_graders.policy.conditions import Condition, ConditionError
from tracegrade_graders.policy.secrets import compile_pattern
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

    def require_tool(self, name: str, path: KeyPath) -> None:
        require(name, self.tools, "tool", path)

    def condition(self, text: str, variables: tuple[str, ...], path: KeyPath) -> Condition:
        try:
            condition = Condition(text, variables)
        except ConditionError as error:
            hint = f"this condition sees {', '.join(variables)}"
            raise RuleError(path, f"bad expression `{' '.join(text.split())}`: {error}", hint) from None
        for variable, fields in (("run", RUN_FIELDS), ("prior", ("args", "result"))):
            for name in sorted(condition.fields_of(variable) or ()):
                require(name, fields, f"field of `{variable}`:", path)
        return condition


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


def compile_wording(patterns: list[str], path: KeyPath) -> Any:
    """One pattern for any of these at the start of a word, in any letter case."""
    for index, pattern in enumerate(patterns):
        checked_pattern(pattern, (*path, index))
    return compile_pattern(rf"(?is)(?:^|[^a-z0-9])(?:{'|'.join(patterns)})") if patterns else None
