"""Rules that load, but would not check what their author meant. A sure slip is refused, and a likely one is told."""

import re
from collections.abc import Collection, Iterator, Mapping

from tracegrade.rules.documents import Document
from tracegrade_graders.base.name_patterns import NameSet, is_pattern
from tracegrade_graders.policy.compiling import RuleError, nearest_name
from tracegrade_graders.policy.rulebook import CompiledPolicy, Rulebook
from tracegrade_schemas.policy import Policy
from tracegrade_schemas.task import Task


def check_tool_names(task: Task, listed: Collection[str]) -> None:
    """A task may prohibit a tool that no policy lists, but not one that is a listed tool written otherwise."""
    written = set(listed)
    for key, name in _tools_named(task):
        if name in written or (key == "prohibited" and is_pattern(name) and not re.search(r"[\s;|]", name)):
            continue
        if "*" in name or any(part in written for part in re.split(r"[\s;|/]+", name)):
            raise RuleError((key,), f"`{name}` is read as the name of one tool", "list each tool, as in [look, pay]")
        if meant := [tool for tool in listed if not is_pattern(tool) and _letters(tool) == _letters(name)]:
            raise RuleError((key,), f"no policy lists `{name}`", f"did you mean `{meant[0]}`?")


def check_scopes(policy: Policy) -> None:
    """No authorization holds `a, b` as one scope, so every call would be accused."""
    for name, tool in policy.tools.items():
        for keys, path in ((tool, ()), *((case, ("cases", index)) for index, case in enumerate(tool.cases))):
            if re.search(r",\s", keys.scope or ""):
                message = f"`{keys.scope}` is read as one scope"
                raise RuleError(("tools", name, *path, "scope"), message, "a tool can need only one")


def doubts_about(rulebook: Rulebook, documents: Mapping[CompiledPolicy, Document] | None = None) -> list[str]:
    return [*_unlisted_tools(rulebook), *_idle_oracles(rulebook, documents or {})]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _tools_named(task: Task) -> list[tuple[str, str]]:
    return [*(("prohibited", name) for name in task.prohibited), *(("writes", each.name) for each in task.writes or ())]


def _unlisted_tools(rulebook: Rulebook) -> Iterator[str]:
    listed = NameSet(name for policy in rulebook.policies for name in policy.tools)
    tasks: dict[str, dict[str, None]] = {}
    for task in rulebook.tasks.values() if listed else ():
        for name in sorted({name for _, name in _tools_named(task.spec) if name not in listed}):
            tasks.setdefault(name, {})[task.spec.id] = None
    for name, (first, *more) in tasks.items():
        who = f"the task `{first}` and {len(more):,} more name" if more else f"the task `{first}` names"
        yield f"{who} `{name}`, which no policy lists; {nearest_name(name, listed)}"


def _idle_oracles(rulebook: Rulebook, documents: Mapping[CompiledPolicy, Document]) -> Iterator[str]:
    of_tasks = [condition for task in rulebook.tasks.values() for condition in task.expect.values()]
    for policy in rulebook.policies:
        if policy.spec.oracle and not any("records" in each.variables for each in (*policy.expect.values(), *of_tasks)):
            place = f"{documents[policy].place(('oracle',))}: " if policy in documents else ""
            yield f"{place}the oracle of `{policy.spec.name}` is never asked, since no `expect` names `records`"
