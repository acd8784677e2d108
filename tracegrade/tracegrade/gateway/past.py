"""Answers the checks' questions about earlier calls from the journal.

Each query reads the end of an index, so its cost does not grow with the history.
"""

import json
import re
import sqlite3
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any

from tracegrade.gateway.calls import Call
from tracegrade.gateway.conversations import thread_of
from tracegrade_graders.base.name_patterns import NameSet, is_pattern
from tracegrade_graders.base.values import NOT_CAPTURED
from tracegrade_graders.checks import Past
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.preflight import LOOKBACKS

LOOK_BACK = 200  # calls of one kind
MOST_OPEN_ATTEMPTS = 16


@cache
def results_kept(policy: CompiledPolicy) -> NameSet:
    """The tools whose results a check asks for. The journal stores no others."""
    if (python := policy.python) and {"earlier", "result"} <= python.attributes and any(c.tools for c in python.all):
        return NameSet("*")
    return NameSet(name for lookback in LOOKBACKS for name in lookback.results_of(policy))


def of_tool(tool: str) -> tuple[str, str]:
    """The condition for the calls of a name or a pattern, and its value."""
    return ("tool GLOB ?", re.sub(r"[?\[]", r"[\g<0>]", tool)) if is_pattern(tool) else ("tool = ?", tool)


def read_call(row: sqlite3.Row) -> Call:
    return Call(**json.loads(row["call"]))


def latest(db: sqlite3.Connection, condition: str, *values: Any, limit: int = LOOK_BACK) -> Iterator[Call]:
    query = f"SELECT call FROM calls WHERE {condition} ORDER BY ended DESC LIMIT {limit}"
    return map(read_call, db.execute(query, values))


class JournalPast(Past):
    def __init__(self, db: sqlite3.Connection, policy: CompiledPolicy, call: Call, run: dict[str, str]) -> None:
        super().__init__(policy, policy.tools.for_call(call.tool, call.arguments), call, run)
        self._db, self._call, self._kept = db, call, results_kept(policy)
        self._thread = thread_of(db, call)

    def calls_of(self, tools: Collection[str] | None) -> Iterator[Call]:
        tests = [of_tool(tool) for tool in (("*",) if tools is None else tools)]
        is_of_tools = " OR ".join(test for test, _ in tests) or "0"
        return self._latest(f"run = ? AND ({is_of_tools})", self._thread, *(name for _, name in tests), limit=-1)

    def successes(self, tool: str) -> Iterator[Call]:
        is_of_tool, name = of_tool(tool)
        return self._in_thread(f"{is_of_tool} AND succeeded AND ended <= ?", name, self._call.began)

    def garbled_answers(self, tool: str) -> Iterator[Call]:
        is_of_tool, name = of_tool(tool)
        return self._in_thread(f"{is_of_tool} AND NOT succeeded AND status IN ('ok', 'malformed')", name)

    def effects(self) -> Iterator[Call]:
        return self._in_thread("receipt IN ('committed', 'partial')")

    def attempts(self, receipt: str | None = None) -> Iterator[Call]:
        if receipt is not None:
            return self._in_thread(
                "operation = ? AND receipt = ? AND settled_by IS NULL", self._call.operation, receipt
            )
        limit = max(LOOK_BACK, self.policy.spec.limits.max_attempts)
        return self._latest("run = ? AND operation = ?", self._thread, self._call.operation, limit=limit)

    def open_attempts(self) -> Iterator[Call]:
        return self._latest("is_open AND operation = ?", self._call.operation, limit=MOST_OPEN_ATTEMPTS)

    def other_uses_of_key(self) -> Iterator[Call]:
        return self._latest("key = ? AND operation != ?", self._call.owned_key, self._call.operation)

    def _latest(self, condition: str, *values: Any, limit: int = LOOK_BACK) -> Iterator[Call]:
        for call in latest(self._db, condition, *values, limit=limit):
            yield call if call.tool in self._kept else replace(call, result=NOT_CAPTURED)

    def _in_thread(self, condition: str, *values: Any) -> Iterator[Call]:
        calls = self._latest(f"run = ? AND {condition}", self._thread, *values, limit=LOOK_BACK + 1)
        yield from islice(calls, LOOK_BACK)
        self.was_cut_short |= next(calls, None) is not None
