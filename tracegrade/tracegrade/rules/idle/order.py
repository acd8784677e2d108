"""Orders of calls that no run can keep."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from tracegrade.rules.idle.keys import Idle
from tracegrade.rules.idle.tool_keys import is_banned
from tracegrade_graders.base.name_patterns import is_pattern
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_schemas.rules import OtherCall
from tracegrade_schemas.walking import KeyPath, models_in

MOST_NAMED = 5
_CIRCLES = {"after": ("needs", "none can come first"), "followed_by": ("must be followed by", "none can come last")}


def impossible_orders(policy: CompiledPolicy) -> Iterator[Idle]:
    for path, link in models_in(policy.spec):
        if isinstance(link, OtherCall) and is_banned(policy, link.tool):
            fate = "has no effect" if path[-2] == "since" else "cannot be met"
            yield Idle((*path, "tool"), f"`{path[-2]}` of `{path[1]}` {fate}: `{link.tool}` is forbidden")
    for key in _CIRCLES:
        yield from _circles(policy, key)


def _circles(policy: CompiledPolicy, key: str) -> Iterator[Idle]:
    needs: dict[str, dict[str, KeyPath]] = {name: {} for name in policy.tools}
    for name, tool in policy.spec.tools.items():
        for index, link in enumerate(getattr(tool, key)):
            if link.when is None and not is_pattern(link.tool) and (other := policy.tools.listed(link.tool)):
                needs[name].setdefault(other.name, ("tools", name, key, index))
    verb, upshot = _CIRCLES[key]
    while circle := _a_circle(needs):
        chain = f", which {verb} ".join(f"`{name}`" for name in circle[1 : MOST_NAMED + 1])
        chain += f", and so on back to `{circle[0]}`" if len(circle) > MOST_NAMED + 1 else ""
        yield Idle(needs[circle[0]].pop(circle[1]), f"`{key}` cannot be met: `{circle[0]}` {verb} {chain}, so {upshot}")


def _a_circle(needs: dict[str, dict[str, KeyPath]]) -> list[str]:
    """Each name needs the next, and the last is the first."""
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []
