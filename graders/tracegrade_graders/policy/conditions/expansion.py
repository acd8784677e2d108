"""Rewrites a condition's text as plain CEL: a policy's definitions, and the two macros that CEL lacks."""

import re
from collections.abc import Mapping

from tracegrade_graders.policy.conditions.library import SEARCHES, ConditionError

LONGEST = 50_000
_TOKEN = re.compile(
    r"""[bB]?[rR](?P<raw>'''|\"\"\"|'|").*?(?P=raw)"""
    r"""|[bB]?(?P<quote>'''|\"\"\"|'|")(?:\\.|[^\\])*?(?P=quote)"""
    r"|//[^\n]*"
    rf"|\.\s*(?P<search>{'|'.join(SEARCHES)})\s*\("
    r"|\.\s*\w+|(?P<name>\w+)\b(?!\s*\()|\w+|[()]",
    re.DOTALL,
)


class Expansion:
    def __init__(self, definitions: Mapping[str, str]) -> None:
        self._definitions = definitions
        self.used: dict[str, str | None] = {}
        """The expanded text of each definition that was named; None while it is being expanded."""

    def of(self, text: str) -> str:
        closers: list[str] = []

        def rewritten(token: re.Match[str]) -> str:
            if token["search"]:  # the library takes no macros, so `filter` lends its syntax
                closers.append(f").{token['search']}()")
                return ".filter("
            if token[0] == "(":
                closers.append(")")
            elif token[0] == ")" and closers:
                return closers.pop()
            return f"({self._definition(token[0])}\n)" if token["name"] in self._definitions else token[0]

        if len(expanded := _TOKEN.sub(rewritten, text)) > LONGEST:
            raise ConditionError(f"with its definitions it is over {LONGEST:,} characters long")
        return expanded

    def _definition(self, name: str) -> str:
        if name not in self.used:
            self.used[name] = None
            self.used[name] = self.of(self._definitions[name])
        if (text := self.used[name]) is None:
            raise ConditionError(f"`{name}` is defined by itself")
        return text
