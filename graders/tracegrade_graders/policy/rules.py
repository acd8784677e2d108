"""The rules that a policy states itself, compiled."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from tracegrade_graders.base.durations import nanoseconds
from tracegrade_graders.policy.compiling import KeyPath, RuleError, Vocabulary, compile_wording
from tracegrade_graders.policy.conditions import Condition, Equation
from tracegrade_schemas.codes import PREFIXES
from tracegrade_schemas.policy import Tool
from tracegrade_schemas.rules import After, Confirmation, FollowedBy, Named, OtherCall, Rule

MESSAGES = ("user_message", "agent_message", "messages")
GATEWAY_VIEW = ("args", "run", "tool", "agent", "now", "calls")
AFTERWARDS = ("result", *MESSAGES)
"""A gateway sees none of these, so a condition that turns on one is decided only after the call."""
CALL_VIEW = (*GATEWAY_VIEW, "ok", *AFTERWARDS)
RUN_VIEW = ("run", "calls", "answer", *MESSAGES)


def code_of(spec: Named) -> str | None:
    return spec.id and f"{PREFIXES[spec.dimension]}.{spec.id}"


def reads(variables: Collection[str], *conditions: Condition | None) -> bool:
    return any(name in variables for each in conditions if each for name in each.variables)


def _optional(text: str | None, view: tuple[str, ...], vocabulary: Vocabulary, path: KeyPath) -> Condition | None:
    return None if text is None else vocabulary.condition(text, view, path)


class Link:
    """Another call that a call is tied to."""

    def __init__(self, spec: OtherCall, variable: str, vocabulary: Vocabulary, path: KeyPath) -> None:
        vocabulary.require_tool(spec.tool, (*path, "tool"))
        self.tool, self.variable = spec.tool, variable
        self.where = _optional(spec.where, ("args", "run", variable), vocabulary, (*path, "where"))

    @property
    def text(self) -> str:
        return f"{self.tool}, where `{self.where.text}`" if self.where else self.tool


class NamedLink(Link):
    def __init__(self, spec: After | FollowedBy, variable: str, vocabulary: Vocabulary, path: KeyPath) -> None:
        super().__init__(spec, variable, vocabulary, path)
        if spec.id is None and spec.dimension != "planning":
            raise RuleError((*path, "dimension"), "`dimension` is for a finding of your own, so it needs an `id`")
        self.code = code_of(spec)
        self.when = _optional(spec.when, CALL_VIEW, vocabulary, (*path, "when"))


class Prerequisite(NamedLink):
    def __init__(self, spec: After, vocabulary: Vocabulary, path: KeyPath) -> None:
        super().__init__(spec, "prior", vocabulary, path)
        self.spec = spec
        self.equation: Equation | None = self.where.equation() if self.where else None
        self.since = [Link(each, "prior", vocabulary, (*path, "since", i)) for i, each in enumerate(spec.since)]


class Obligation(NamedLink):
    def __init__(self, spec: FollowedBy, vocabulary: Vocabulary, path: KeyPath) -> None:
        super().__init__(spec, "later", vocabulary, path)
        self.spec = spec
        self.within_ns = None if spec.within is None else nanoseconds(spec.within)


class CompiledRule:
    def __init__(self, spec: Rule, view: tuple[str, ...], vocabulary: Vocabulary, path: KeyPath) -> None:
        self.spec, self.code = spec, str(code_of(spec))
        self.when = _optional(spec.when, view, vocabulary, (*path, "when"))
        self.expect = vocabulary.condition(spec.expect, view, (*path, "expect"))
        last_tools: set[str] = set()
        for key, condition in (("when", self.when), ("expect", self.expect)):
            if condition:
                named = condition.fields_of("last")
                for name in sorted(named or ()):
                    vocabulary.require_tool(name, (*path, key))
                last_tools.update(vocabulary.tools if named is None else named)
        self.last_tools = tuple(sorted(last_tools))
        self.reads_history = bool(last_tools) or reads(("calls", "agent", "ok", *AFTERWARDS), self.when, self.expect)
        reads_words = reads(("answer", *MESSAGES), self.when, self.expect)
        reads_outcome = any(
            "outcome" in (fields if (fields := each.fields_of("run")) is not None else ("outcome",))
            for each in (self.when, self.expect)
            if each
        )
        self.reads_only_calls = not (reads_words or reads_outcome)
        self.holds_each_answer = reads_words and not reads_outcome
        """Only a root has an outcome, but below one the agent may answer many times."""


@dataclass(frozen=True, slots=True)
class CompiledConfirmation:
    spec: Confirmation
    when: Condition | None
    words: Any


class CallRules:
    """What a tool's entry asks of one of its calls, and of the calls and messages around it."""

    def __init__(self, spec: Tool, vocabulary: Vocabulary, path: KeyPath) -> None:
        self.after = [Prerequisite(each, vocabulary, (*path, "after", i)) for i, each in enumerate(spec.after)]
        self.followed_by = [
            Obligation(each, vocabulary, (*path, "followed_by", i)) for i, each in enumerate(spec.followed_by)
        ]
        self.own = [
            CompiledRule(each, (*CALL_VIEW, "last"), vocabulary, (*path, "rules", i))
            for i, each in enumerate(spec.rules)
        ]
        self.needs_approval = _optional(
            spec.approval.when if spec.approval else None, GATEWAY_VIEW, vocabulary, (*path, "approval", "when")
        )
        self.confirmation = None
        if asked := spec.confirmation:
            when = _optional(asked.when, CALL_VIEW, vocabulary, (*path, "confirmation", "when"))
            words = compile_wording(asked.words, (*path, "confirmation", "words"), is_whole=True)
            self.confirmation = CompiledConfirmation(asked, when, words)
        self.codes: dict[str, KeyPath] = {}
        """Those that the policy names itself, and where."""
        for key in ("after", "followed_by", "rules"):
            codes = enumerate(map(code_of, getattr(spec, key)))
            self.codes |= {code: (*path, key, index, "id") for index, code in codes if code}
        before_the_call = [*(entry.when for entry in self.after), *(c for r in self.own for c in (r.when, r.expect))]
        self.over_calls = [
            each for each in (*before_the_call, self.needs_approval) if each and "calls" in each.variables
        ]
        """The conditions for which a gateway has to fetch earlier calls."""
