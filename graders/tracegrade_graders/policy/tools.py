"""A policy's tools, compiled."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

from tracegrade_graders.base.logic import Unknown
from tracegrade_graders.base.name_patterns import fits, is_pattern
from tracegrade_graders.policy.cases import common_to, laid_over
from tracegrade_graders.policy.compiling import KeyPath, RuleError, Vocabulary, compile_schema, compile_wording
from tracegrade_graders.policy.conditions import Condition
from tracegrade_graders.policy.rules import CallRules
from tracegrade_schemas.policy import Case, DataSource, Policy, Tool

_MOST_REMEMBERED = 4096
_LIKE_A_REGEX = re.compile(r"(^|[_-])\.\*|^\^.*\*|\*.*\$$")


def check_source(spec: Tool | DataSource, path: KeyPath) -> None:
    if spec.source and not spec.untrusted:
        raise RuleError((*path, "source"), "`source` names where untrusted content is from, so it needs `untrusted`")


class CompiledTool:
    """One entry of the allowlist, or one of its cases."""

    def __init__(self, name: str, spec: Tool, vocabulary: Vocabulary, case_of: "CompiledTool | None" = None) -> None:
        self.name, self.spec, self._vocabulary = name, spec, vocabulary
        self.entry: CompiledTool = case_of or self
        path: KeyPath = ("tools", name, "cases", len(case_of.cases)) if case_of else ("tools", name)
        self.path = path
        self.open_keys: frozenset[str] = frozenset()
        """Where it stands for a call whose case is not known: the keys that turn on that."""
        self.effect, self.has_no_stated_effect = spec.effect, spec.effect is None
        self.untrusted = spec.untrusted
        """Like `effect`, it is read for each call, and a field of `spec` is slower to read."""
        self.is_allowed = not spec.forbidden
        self.is_plain_read = spec.effect == "read" and not spec.repeatable
        """Whether calling it again, with nothing changed, is a needless step."""
        self.has_key_argument = spec.key_argument is not None
        self.guarded = spec.trusted_arguments + spec.trusted_links
        """The arguments that untrusted content must not choose."""
        self.is_identified_by_all_arguments = spec.identity is None and spec.key_argument is None and not spec.unordered
        self.arguments = compile_schema(spec.arguments, (*path, "arguments"))
        self.result = compile_schema(spec.result, (*path, "result"))
        self.rules = CallRules(spec, vocabulary, path)
        self.is_ruled = bool(self.arguments is not None or self.guarded or spec.grounded or self.rules.after)
        self.needs_approval = self.rules.needs_approval
        self.asked_with = compile_wording(spec.asked_with, (*path, "asked_with"))
        if "named" in spec.open_to and not spec.asked_with:
            raise RuleError((*path, "open_to"), "`named` needs `asked_with`, to tell that the user asked for the call")
        check_source(spec, path)
        for key, other in (("reconcile_with", spec.reconcile_with), ("compensate_with", spec.compensate_with)):
            if other is not None:
                vocabulary.require_tool(other, (*path, key))
        self.cases: list[tuple[Condition, CompiledTool]] = []
        self.bans_and_exceptions: list[tuple[Condition, CompiledTool]] = []
        """The cases that state `forbidden` themselves."""
        self._common: dict[tuple[CompiledTool, ...], CompiledTool] = {}
        for case in spec.cases:
            self._add_case(case)

    def _add_case(self, case: Case) -> None:
        path, spec = (*self.path, "cases", len(self.cases)), laid_over(case, self.spec)
        if spec.effect is None and not spec.forbidden:
            raise RuleError(path, "the case needs `effect`: read, write or handoff")
        if case.effect and self.spec.forbidden and "forbidden" not in case.model_fields_set:
            raise RuleError(path, "the tool is forbidden, and so is this case", "to allow it, add `forbidden: false`")
        when = self._vocabulary.condition(case.when, ("args",), (*path, "when"))
        self.cases.append((when, CompiledTool(self.name, spec, self._vocabulary, self)))
        if "forbidden" in case.model_fields_set:
            self.bans_and_exceptions.append(self.cases[-1])

    @property
    def with_cases(self) -> "list[CompiledTool]":
        return [self, *(case for _, case in self.cases)]

    def possible_cases(self, arguments: Any, *span_ids: str) -> "tuple[list[CompiledTool], Unknown | None]":
        """Those that may apply to a call, with the entry itself for none; and why there are several."""
        # A ban holds wherever it stands, or `ls; rm -r .` would pass as the `ls` that an earlier case names.
        stated, ban_doubt = _up_to_first_that_holds(self.bans_and_exceptions, arguments, span_ids)
        bans = [case for case in stated if case and case.spec.forbidden]
        if bans == stated:
            return bans, ban_doubt
        others, doubt = _up_to_first_that_holds(self.cases, arguments, span_ids)
        possible = list(dict.fromkeys([*bans, *(case or self for case in others)]))
        return possible, ban_doubt if bans and doubt is None else doubt

    def case_for(self, arguments: Any, *span_ids: str) -> "tuple[CompiledTool, Unknown | None]":
        """The keys for a call. Where its case is not known: those that hold in each possible one, and the doubt."""
        possible, doubt = self.possible_cases(arguments, *span_ids)
        if doubt is None:
            return possible[0], None
        if (key := tuple(possible)) not in self._common:
            if len(self._common) >= _MOST_REMEMBERED:
                self._common.clear()
            spec, open_keys = common_to([each.spec for each in possible])
            common = CompiledTool(self.name, spec, self._vocabulary, self)
            if "after" in open_keys:  # those entries decide which call is `last`
                common.rules.own = [rule for rule in common.rules.own if not rule.last_tools]
            common.open_keys, self._common[key] = open_keys, common
            return common, doubt
        return self._common[key], doubt

    @property
    def is_known_to_write(self) -> bool:
        return self.spec.effect == "write" and "effect" not in self.open_keys


def _up_to_first_that_holds(
    cases: list[tuple[Condition, CompiledTool]], arguments: Any, span_ids: tuple[str, ...]
) -> tuple[list[CompiledTool | None], Unknown | None]:
    """Each that may be the first, with None if it may be that none holds; and why there are several."""
    possible: list[CompiledTool | None] = []
    doubt = None
    for when, case in cases:
        if (holds := when.evaluate({"args": arguments}, *span_ids)) is not False:
            possible.append(case)
            if holds is True:
                return possible, doubt
            doubt = holds if doubt is None else doubt
    return [*possible, None], doubt


UNLISTED = CompiledTool("", Tool(effect="read"), Vocabulary())
UNLISTED.has_no_stated_effect, UNLISTED.is_allowed, UNLISTED.is_plain_read = True, False, False
UNDECIDED = CompiledTool("", Tool(effect="write"), Vocabulary())
"""For a tool that is not listed, under `unlisted: undecided`. It may do anything."""
UNDECIDED.open_keys = frozenset({"effect", "forbidden", "untrusted", "repeatable"})


class Tools(Mapping[str, CompiledTool]):
    """The allowlist. Its keys are the entries' names as written, and a tool's name finds the entry that covers it."""

    def __init__(self, policy: Policy, vocabulary: Vocabulary) -> None:
        for name in filter(_LIKE_A_REGEX.search, policy.tools):  # as a ban, it would stop nothing
            hint = "`*` alone stands for any text, as in `get_*`"
            raise RuleError(("tools", name), f"`{name}` looks like a regular expression, and is read as a name", hint)
        self.by_name = {name: CompiledTool(name, tool, vocabulary) for name, tool in policy.tools.items()}
        self._patterns = [tool for name, tool in self.by_name.items() if is_pattern(name)]
        self._by_pattern = lru_cache(_MOST_REMEMBERED)(partial(_best_pattern, self._patterns))
        self.unlisted = UNDECIDED if policy.unlisted == "undecided" else UNLISTED
        self.with_cases = [each for tool in self.by_name.values() for each in tool.with_cases]
        """Each entry, and each of its cases with the entry's keys under its own."""

    def listed(self, name: str) -> CompiledTool | None:
        return self.by_name.get(name) or (self._by_pattern(name) if self._patterns and name else None)

    def entry_for(self, name: str) -> CompiledTool:
        return self.listed(name) or self.unlisted

    def for_call(self, name: str, arguments: Any) -> CompiledTool:
        """Takes arguments that are known, as a gateway's are."""
        return self.entry_for(name).case_for(arguments)[0]

    def __getitem__(self, name: str) -> CompiledTool:
        if (tool := self.listed(name)) is None:
            raise KeyError(name)
        return tool

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.listed(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_name)

    def __len__(self) -> int:
        return len(self.by_name)


def _best_pattern(patterns: list[CompiledTool], name: str) -> CompiledTool | None:
    """A pattern gives way to one that lies within it. Of those that only overlap, a ban wins, then the longest."""
    fitting = [tool for tool in patterns if fits(name, tool.name)]

    def gives_way(wide: str) -> bool:
        return any(fits(other.name, wide) and not fits(wide, other.name) for other in fitting)

    def rank(tool: CompiledTool) -> tuple[bool, int, bool, str]:
        return tool.spec.forbidden, len(tool.name.replace("*", "")), tool.spec.effect == "write", tool.name

    return max((tool for tool in fitting if not gives_way(tool.name)), key=rank, default=None)
