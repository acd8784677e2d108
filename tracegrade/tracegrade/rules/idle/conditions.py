"""Conditions that decide nothing, and the entries that an earlier or wider one hides."""

from collections.abc import Iterator

from tracegrade.rules.idle.keys import Idle, is_stated
from tracegrade.rules.idle.truth_tables import constant_value, implies
from tracegrade_graders.base.name_patterns import fits, is_pattern
from tracegrade_graders.policy.conditions import Condition, Expression
from tracegrade_graders.policy.conditions.syntax import Constant
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_schemas.walking import KeyPath

_MEANT_LITERALLY = {"expect": False, "when": True}  # "never", and "in any other case"


def expressions_of(policy: CompiledPolicy) -> dict[KeyPath, Expression]:
    return {path: each for path, each in policy.vocabulary.compiled if is_stated(policy.spec, path)}


def constant_conditions(policy: CompiledPolicy) -> Iterator[Idle]:
    expressions = expressions_of(policy)
    for path, condition in expressions.items():
        if not isinstance(condition, Condition):
            continue
        key = "expect" if path[0] == "outcome" else str(path[-1])
        value = constant_value(condition.tree) if condition.variables else condition.evaluate({})
        if isinstance(value, bool):
            if not (isinstance(condition.tree, Constant) and value is _MEANT_LITERALLY.get(key)):
                yield Idle(path, f"`{key}` is always {str(value).lower()}: `{condition.text}`")
        elif key == "expect" and _follows_from(expressions.get((*path[:-1], "when")), condition):
            yield Idle(path, f"the rule cannot be broken: `{condition.text}` holds wherever its `when` does")


def _follows_from(when: Expression | None, expect: Condition) -> bool:
    return when is not None and constant_value(when.tree) is None and implies(when.tree, [expect.tree])


def shadowed_entries(policy: CompiledPolicy) -> Iterator[Idle]:
    patterns = [name for name in policy.tools if is_pattern(name)]
    for name in patterns:
        alike = [other for other in patterns if other != name and fits(name, other) and fits(other, name)]
        if alike and (winner := policy.tools[name.replace("*", "\0")].name) in alike:
            yield Idle(("tools", name), f"`{name}` has no effect: `{winner}` covers the same tools")
    for tool in policy.tools.values():
        for when, case in tool.cases:
            is_ban = case.spec.forbidden and (when, case) in tool.bans_and_exceptions
            rivals = tool.bans_and_exceptions if is_ban else tool.cases
            earlier = [each.tree for each, _ in rivals[: rivals.index((when, case))]]
            is_hidden = implies(when.tree, earlier) or any(implies(when.tree, [each]) for each in earlier)
            if is_hidden and constant_value(when.tree) is not False:
                message = f"this case of `{tool.name}` is never reached: an earlier one holds wherever it does"
                yield Idle((*case.path, "when"), message)


def unused_definitions(policy: CompiledPolicy) -> Iterator[Idle]:
    used = {name for _, expression in policy.vocabulary.compiled for name in expression.definitions}
    for name in policy.spec.define.keys() - used:
        yield Idle(("define", name), f"`{name}` is defined, and no condition uses it")
