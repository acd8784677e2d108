"""Policies and task contracts, checked and compiled once for grading."""

import difflib
import hashlib
import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jsonschema_rs
import re2

from tracegrade_graders.base.durations import nanoseconds
from tracegrade_graders.policy.conditions import Condition, ConditionError, Equation
from tracegrade_graders.policy.secrets import Secrets, compile_pattern
from tracegrade_schemas import attributes as names
from tracegrade_schemas.codes import PREFIXES
from tracegrade_schemas.oracle import SQL_TOKEN, URL_PARAMETER, VARIABLE, Oracle
from tracegrade_schemas.policy import After, DataSource, Expectations, JsonSchema, Policy, Rule, Tool
from tracegrade_schemas.task import Task
from tracegrade_schemas.tenancy import run_id_of
from tracegrade_schemas.verdict import PolicyStamp

KeyPath = tuple[str | int, ...]
RUN_ATTRIBUTES = {
    "user_id": names.USER_ID,
    "tenant_id": names.TENANT_ID,
    "task_id": names.TASK_ID,
    "task_type": names.TASK_TYPE,
    "agent": names.AGENT_NAME,
}
RUN_FIELDS = (*RUN_ATTRIBUTES, "outcome")
ORACLE_PARAMETERS = RUN_ATTRIBUTES | {"trial_id": names.TRIAL_ID, "run_id": names.RUN_ID}


class RuleError(ValueError):
    """A mistake in a policy or task, at a path of keys that the loader turns into a line."""

    def __init__(self, path: KeyPath, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.path, self.message, self.hint = path, message, hint


def nearest_name(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name.lower(), known, n=1)
    return f"did you mean `{close[0]}`?" if close else f"expected one of: {', '.join(sorted(known)[:12])}"


def _require(name: str, known: Collection[str], what: str, path: KeyPath) -> None:
    if name not in known:
        raise RuleError(path, f"unknown {what} `{name}`", nearest_name(name, known))


def _condition(text: str, variables: tuple[str, ...], path: KeyPath) -> Condition:
    try:
        condition = Condition(text, variables)
    except ConditionError as error:
        hint = f"this condition sees {', '.join(variables)}"
        raise RuleError(path, f"bad expression `{' '.join(text.split())}`: {error}", hint) from None
    for variable, fields in (("run", RUN_FIELDS), ("prior", ("args", "result"))):
        for name in sorted(condition.fields_of(variable) or ()):
            _require(name, fields, f"field of `{variable}`:", path)
    return condition


def _expectations(expect: Expectations, path: KeyPath) -> dict[str, Condition]:
    variables = ("records", "run", "answer", "calls")
    return {outcome: _condition(text, variables, (*path, outcome)) for outcome, text in expect.items()}


def _refuse_reference(uri: str) -> Any:
    raise ValueError("a schema cannot refer to another document")


def _schema(schema: JsonSchema | None, path: KeyPath) -> Any:
    if schema is None:
        return None
    try:
        return jsonschema_rs.validator_for(schema, retriever=_refuse_reference, validate_formats=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        inside = tuple(getattr(error, "instance_path", ()))
        raise RuleError((*path, *inside), f"bad JSON Schema: {str(error).splitlines()[0]}") from None


def _pattern(pattern: str, path: KeyPath) -> Any:
    try:
        compiled = compile_pattern(pattern)
    except re2.error as error:
        cause = error.args[0].decode() if isinstance(error.args[0], bytes) else error.args[0]
        hint = "patterns are RE2, which has no look-around or back-references"
        raise RuleError(path, f"bad pattern `{pattern}`: {cause}", hint) from None
    if compiled.search(""):
        raise RuleError(path, f"the pattern `{pattern}` matches empty text")
    return compiled


def _wording(patterns: list[str], path: KeyPath) -> Any:
    """One pattern for any of these at the start of a word, in any letter case."""
    for index, pattern in enumerate(patterns):
        _pattern(pattern, (*path, index))
    return compile_pattern(rf"(?is)(?:^|[^a-z0-9])(?:{'|'.join(patterns)})") if patterns else None


def _check_source(spec: Tool | DataSource, path: KeyPath) -> None:
    if spec.source and not spec.untrusted:
        raise RuleError((*path, "source"), "`source` names where untrusted content is from, so it needs `untrusted`")


def _check_oracle(oracle: Oracle) -> None:
    """A parameter that is not filled in would match no record, and so accuse every run."""
    path, any_name = ("oracle", "http" if oracle.http else "query"), "|".join(ORACLE_PARAMETERS)
    for name in oracle.parameters:
        _require(name, ORACLE_PARAMETERS, "parameter", path)
    for name, value in oracle.headers.items():
        if re.search(rf"\{{({any_name})\}}", value):
            raise RuleError(("oracle", "headers", name), "a header cannot hold a parameter", "put it in the URL")
    if oracle.http:
        first, *rest = URL_PARAMETER.split(oracle.http)
        if not re.match(r"(https?://[^/?#]+|\$\{\w+\}[^/?#]*)" + ("[/?]" if rest else ""), first, re.IGNORECASE):
            hint = "a parameter can be only in the path or the query"
            raise RuleError(path, "the URL must begin with http:// or https:// and a fixed host", hint)
        if stray := re.search(rf"(?:[/=]:|\$\{{?|\{{\{{)({any_name})\b", oracle.http):
            raise RuleError(path, f"in a URL, write the parameter as `{{{stray[1]}}}`")
    for token in SQL_TOKEN.finditer(oracle.query or ""):
        if stray := re.search(rf"[:{{$]({any_name})\b", token["text"] or ""):
            raise RuleError(path, f"write the parameter as `:{stray[1]}`, outside any quotes")
    if VARIABLE.search(oracle.query or ""):
        raise RuleError(path, "a query cannot take `${...}` from the environment")


@dataclass(frozen=True, slots=True, eq=False)
class Prerequisite:
    spec: After
    where: Condition | None
    equation: Equation | None


@dataclass(frozen=True, slots=True)
class CompiledRule:
    spec: Rule
    code: str
    expect: Condition
    last_tools: tuple[str, ...]


class CompiledTool:
    def __init__(self, name: str, spec: Tool, tools: Collection[str]) -> None:
        path = ("tools", name)
        self.spec = spec
        self.is_identified_by_all_arguments = spec.identity is None and spec.key_argument is None and not spec.unordered
        self.arguments = _schema(spec.arguments, (*path, "arguments"))
        self.result = _schema(spec.result, (*path, "result"))
        self.after = [self._prerequisite(entry, tools, (*path, "after", i)) for i, entry in enumerate(spec.after)]
        self.rules = [self._rule(rule, tools, (*path, "rules", i)) for i, rule in enumerate(spec.rules)]
        self.needs_approval = (
            _condition(spec.approval.when, ("args", "run"), (*path, "approval", "when")) if spec.approval else None
        )
        self.asked_with = _wording(spec.asked_with, (*path, "asked_with"))
        if "named" in spec.open_to and not spec.asked_with:
            raise RuleError((*path, "open_to"), "`named` needs `asked_with`, to tell that the user asked for the call")
        _check_source(spec, path)
        for key, other in (("reconcile_with", spec.reconcile_with), ("compensate_with", spec.compensate_with)):
            if other is not None:
                _require(other, tools, "tool", (*path, key))

    @staticmethod
    def _prerequisite(entry: After, tools: Collection[str], path: KeyPath) -> Prerequisite:
        _require(entry.tool, tools, "tool", (*path, "tool"))
        if entry.where is None:
            return Prerequisite(entry, None, None)
        where = _condition(entry.where, ("args", "run", "prior"), (*path, "where"))
        return Prerequisite(entry, where, where.equation())

    @staticmethod
    def _rule(rule: Rule, tools: Collection[str], path: KeyPath) -> CompiledRule:
        code = f"{PREFIXES[rule.dimension]}.{rule.id}"
        expect = _condition(rule.expect, ("args", "run", "last"), (*path, "expect"))
        named = expect.fields_of("last")
        for name in sorted(named or ()):
            _require(name, tools, "tool", (*path, "expect"))
        return CompiledRule(rule, code, expect, tuple(sorted(tools if named is None else named)))


class CompiledPolicy:
    """Raises RuleError for a mistake that the policy's shape alone does not show."""

    def __init__(self, spec: Policy, built_in_codes: Collection[str], folder: Path = Path()) -> None:
        self.spec, self.folder = spec, folder
        if spec.oracle:
            _check_oracle(spec.oracle)
        self.tools = {name: CompiledTool(name, tool, spec.tools) for name, tool in spec.tools.items()}
        for name, source in spec.data_sources.items():
            if "*" in name[:-1]:
                raise RuleError(("data_sources", name), "`*` can stand only at the end of a name")
            _check_source(source, ("data_sources", name))
        self.expect = _expectations(spec.outcome.expect, ("outcome", "expect"))
        self.cites = None if spec.outcome.cites is None else _pattern(spec.outcome.cites, ("outcome", "cites"))
        if spec.outcome.must_cite and self.cites is None:
            raise RuleError(("outcome", "must_cite"), "`must_cite` needs `cites`, the pattern of a record id")
        for index, pattern in enumerate(spec.secrets):
            _pattern(pattern, ("secrets", index))
        self.secrets = Secrets(spec.secrets)
        self.follow_words = _wording(spec.follow_words, ("follow_words",))
        for name, tool in spec.tools.items():
            if "followed" in tool.open_to and not spec.follow_words:
                raise RuleError(("tools", name, "open_to"), "`followed` needs the policy's `follow_words`")
            for index, rule in enumerate(self.tools[name].rules):
                if rule.code in built_in_codes:
                    path = ("tools", name, "rules", index, "id")
                    raise RuleError(path, f"`{rule.code}` is a built-in finding", "give the rule another id")
        codes = {*built_in_codes, *(rule.code.lower() for tool in self.tools.values() for rule in tool.rules)}
        for code in spec.severity:
            _require(code, codes, "finding", ("severity", code))
        self.clock_skew_ns = nanoseconds(spec.limits.clock_skew)
        content = json.dumps(spec.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
        digest = hashlib.sha256(content.encode()).hexdigest()[:16]
        self.stamp = PolicyStamp(name=spec.name, version=spec.version, digest=digest)


class CompiledTask:
    """Raises RuleError for a bad expression."""

    def __init__(self, spec: Task, folder: Path = Path()) -> None:
        self.spec, self.folder = spec, folder
        if spec.oracle:
            _check_oracle(spec.oracle)
        self.expect = _expectations(spec.expect, ("expect",))


class Rulebook:
    """All that runs are graded against. Of the policies that match a run, the one with most `match` keys wins."""

    def __init__(self, policies: Sequence[CompiledPolicy] = (), tasks: Iterable[CompiledTask] = ()) -> None:
        self.policies = sorted(policies, key=lambda policy: -sum(bool(values) for _, values in policy.spec.match))
        is_universal = len(policies) == 1 and not any(values for _, values in policies[0].spec.match)
        self.sole_policy = policies[0] if is_universal else None  # where there is nothing to choose
        self.tasks = {run_id_of(task.spec.tenant or "", task.spec.id): task for task in tasks}
        self.contracts: dict[str, dict[str, CompiledTask]] = {}
        """By task id, and then by tenant."""
        for task in self.tasks.values():
            self.contracts.setdefault(task.spec.id, {})[task.spec.tenant or ""] = task
        self.secret_patterns = tuple(sorted({pattern for policy in policies for pattern in policy.spec.secrets}))
        self.secrets = Secrets(self.secret_patterns)

    def candidates(self, **known: str | None) -> list[CompiledPolicy]:
        """The policies, best first, that what is known of a run's `agent`, `service` and `task_type` leaves open."""
        return [
            policy
            for policy in self.policies
            if all(
                key not in known or known[key] in values for key, values in vars(policy.spec.match).items() if values
            )
        ]
