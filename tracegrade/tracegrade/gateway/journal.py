"""The calls that the gateway has seen, and the few of them that bear on the next one."""

import json
import sqlite3
import time
from dataclasses import fields, replace
from typing import Any

from tracegrade.gateway.calls import Call, digest, rfc3339
from tracegrade.gateway.conversations import forget_turns, thread_of
from tracegrade.gateway.lookups import any_new_id
from tracegrade.gateway.past import JournalPast, latest, of_tool, read_call, results_kept
from tracegrade.gateway.totals import release
from tracegrade_graders.base.name_patterns import fits
from tracegrade_graders.facts.identity import without_key_and_order
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.preflight import LOOKBACKS, looked_up

_FIELDS = [field.name for field in fields(Call) if field.name not in ("conversation", "is_in_doubt")]


class Journal:
    def __init__(self, db: sqlite3.Connection, policy: CompiledPolicy) -> None:
        self._db, self._policy = db, policy

    def save(self, call: Call, reply: str | None = None) -> None:
        stored = _stored(call)
        stored["result"] = call.result if call.tool in results_kept(self._policy) else None
        for name in ("arguments", "result", "key"):
            stored[name] = self._policy.secrets.mask_leaks(stored[name])
        key = call.owned_key if call.allowed and call.receipt != "replayed" else None
        self._db.execute(
            """INSERT OR REPLACE INTO calls
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, encrypted(?), encrypted(?), ?, 0)""",
            (
                *(call.id, call.owner, thread_of(self._db, call), call.tool, call.operation, key, call.ended),
                *(call.status, call.succeeded, call.receipt, call.is_uncertain, json.dumps(stored)),
                *((reply, self._request(call.tool, call.arguments)) if key else (None, None)),
            ),
        )

    def prolong(self, call: Call, deadline_ns: int) -> None:
        self._db.execute("UPDATE calls SET ended = ? WHERE id = ?", (deadline_ns, call.id))

    def is_running(self, call: Call) -> bool:
        """Whether a write of the same operation or key may still be answered, by this gateway or another."""
        query = """SELECT 1 FROM calls WHERE is_open AND operation = :operation AND ended > :now
                   UNION ALL SELECT 1 FROM calls WHERE is_open AND key = :key AND ended > :now"""
        values = {"operation": call.operation, "key": call.owned_key, "now": time.time_ns()}
        return self._db.execute(query, values).fetchone() is not None

    def first_reply(self, call: Call) -> tuple[Call, str] | None:
        row = self._db.execute("SELECT * FROM calls WHERE key = ? AND reply IS NOT NULL", (call.owned_key,)).fetchone()
        return (read_call(row), row["reply"]) if row and row["operation"] == call.operation else None

    def committed_under_key(self, call: Call) -> Call | None:
        condition = "key = ? AND operation = ? AND receipt = 'committed'"
        return next(latest(self._db, condition, call.owned_key, call.operation), None)

    def other_request_under_key(self, call: Call) -> Call | None:
        """A write of the same operation and key, with other arguments, that was or may have been made."""
        query = """SELECT call, request FROM calls WHERE key = ? AND operation = ?
                   AND (is_open OR receipt = 'committed')"""
        for row in self._db.execute(query, (call.owned_key, call.operation)).fetchall():
            first = read_call(row)
            request = row["request"]  # an older journal has none
            if not (request == self._request(call.tool, call.arguments) if request else self._are_alike(first, call)):
                return first
        return None

    def is_key_refused_in_words(self, call: Call) -> bool:
        refused = latest(self._db, "key = ? AND receipt = 'none'", call.owned_key, limit=1)
        return any(each.is_refused_in_words for each in refused)

    def is_request_refused_in_words(self, call: Call) -> bool:
        """In this run, and with no write since that may have removed the cause."""
        thread = thread_of(self._db, call)
        for last in latest(self._db, "run = ? AND operation = ? AND receipt = 'none'", thread, call.operation, limit=1):
            if last.is_refused_in_words and last.run == call.run and self._are_alike(last, call):
                since = "run = ? AND receipt IN ('committed', 'partial') AND ended > ?"
                return not any(latest(self._db, since, thread, last.ended, limit=1))
        return False

    def _are_alike(self, stored: Call, call: Call) -> bool:
        """Compares masked arguments, which are what the journal holds."""
        masked = (self._policy.secrets.mask_leaks(each.arguments) for each in (stored, call))
        return len({self._request(call.tool, arguments) for arguments in masked}) == 1

    def with_unread_lookup(self, call: Call) -> list[Call]:
        """The uncertain attempts at the same operation whose look-up showed neither a record nor that there is none."""
        return list(latest(self._db, "is_open AND operation = ? AND has_unread_lookup", call.operation))

    def _request(self, tool: str, arguments: dict[str, Any]) -> str:
        return digest(without_key_and_order(arguments, self._policy.tools.for_call(tool, arguments).spec))

    def bearing_on(self, call: Call, run: dict[str, str]) -> tuple[list[Call], JournalPast]:
        """The earlier calls that the checks ask for, and what is known of those that lay too far back."""
        past = JournalPast(self._db, self._policy, call, run)
        picked = (earlier for lookback in LOOKBACKS for earlier in lookback.calls(past))
        return list({earlier.id: earlier for earlier in picked if isinstance(earlier, Call)}.values()), past

    def close_resolved(self, call: Call) -> None:
        """Takes a successful call: it may have looked an uncertain write up, or finished it under its key."""
        if call.receipt in ("committed", "replayed") and call.key is not None:
            self._db.execute("UPDATE calls SET is_open = 0 WHERE is_open AND key = ?", (call.owned_key,))
        for tool in self._policy.tools.with_cases:
            if tool.spec.reconcile_with and fits(call.tool, tool.spec.reconcile_with):
                is_of_tool, name = of_tool(tool.name)
                condition = f"is_open AND owner = ? AND {is_of_tool} AND ended <= ?"
                if writes := list(latest(self._db, condition, call.owner, name, call.began)):
                    spans = [span for each in [*writes, call] for span in each.spans()]
                    closed = looked_up(spans, self._policy)
                    for write in writes:
                        if write.id in closed:
                            self._apply_lookup(write, call)

    def _apply_lookup(self, write: Call, lookup: Call) -> None:
        record = lookup.record
        if record is None:
            record = any_new_id(lookup.result, [lookup.arguments, write.arguments])
        if record is None:
            self._db.execute("UPDATE calls SET has_unread_lookup = 1 WHERE id = ?", (write.id,))
            return
        if record and write.receipt == "unknown":
            found = json.dumps(_stored(replace(write, status="ok", receipt="committed", record=record)))
            query = "UPDATE calls SET status = 'ok', receipt = 'committed', call = encrypted(?) WHERE id = ?"
            self._db.execute(query, (found, write.id))
        elif write.receipt == "unknown":
            release(self._db, write.id)
        self._db.execute("UPDATE calls SET is_open = 0 WHERE id = ?", (write.id,))

    def forget(self, before_ns: int) -> None:
        self._db.execute("DELETE FROM calls WHERE ended < ? AND NOT is_open", (before_ns,))
        forget_turns(self._db, before_ns)


def _stored(call: Call) -> dict[str, Any]:
    return {name: getattr(call, name) for name in _FIELDS} | {"approval": None}


def uncertain_writes(db: sqlite3.Connection) -> list[dict[str, Any]]:
    rows = db.execute("SELECT call FROM calls WHERE is_open AND ended <= ? ORDER BY ended", (time.time_ns(),))
    shown = ("id", "tool", "arguments", "key", "principal", "tenant")
    return [
        {name: getattr(call, name) for name in shown} | {"at": rfc3339(call.began)} for call in map(read_call, rows)
    ]


def settle(db: sqlite3.Connection, call_id: str, person: str) -> bool:
    """A person has looked the write up. False where no such write is uncertain."""
    query = "UPDATE calls SET is_open = 0, settled_by = ? WHERE id = ? AND is_open AND ended <= ?"
    return db.execute(query, (person, call_id, time.time_ns())).rowcount == 1
