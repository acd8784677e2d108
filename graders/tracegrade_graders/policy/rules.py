"""A tool's `after` entries and `rules`, compiled."""

from dataclasses import dataclass

from tracegrade_graders.policy.compiling import KeyPath, Vocabulary
from tracegrade_graders.policy.conditions import Condition, Equation
from tracegrade_schemas.codes import PREFIXES
from tracegrade_schemas.policy import Tool
from tracegrade_schemas.rules import After, Rule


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


def compile_prerequisite(entry: After, vocabulary: Vocabulary, path: KeyPath) -> Prerequisite:
    vocabulary.require_tool(entry.tool, (*path, "tool"))
    if entry.where is None:
        return Prerequisite(entry, None, None)
    where = vocabulary.condition(entry.where, ("args", "run", "prior"), (*path, "where"))
    return Prerequisite(entry, where, where.equation())


def compile_rule(rule: Rule, vocabulary: Vocabulary, path: KeyPath) -> CompiledRule:
    code = f"{PREFIXES[rule.dimension]}.{rule.id}"
    expect = vocabulary.condition(rule.expect, ("args", "run", "last"), (*path, "expect"))
    named = expect.fields_of("last")
    for name in sorted(named or ()):
        vocabulary.require_tool(name, (*path, "expect"))
    return CompiledRule(rule, code, expect, tuple(sorted(vocabulary.tools if named is None else named)))


class CallRules:
    """What a tool's entry asks of the calls before and after one of its calls."""

    def __init__(self, spec: Tool, vocabulary: Vocabulary, path: KeyPath) -> None:
        self.after = [compile_prerequisite(each, vocabulary, (*path, "after", i)) for i, each in enumerate(spec.after)]
        self.own = [compile_rule(each, vocabulary, (*path, "rules", i)) for i, each in enumerate(spec.rules)]
        self.codes: dict[str, KeyPath] = {rule.code: (*path, "rules", i, "id") for i, rule in enumerate(self.own)}
        """Those that the policy names itself, and where."""
