"""The gateway's running totals. A call is counted in the transaction that admits it, and taken off if it comes to
nothing. Each check costs the same however many calls a window holds."""

import sqlite3
import time
from collections.abc import Callable, Iterator

from tracegrade.gateway.calls import Call, digest
from tracegrade.gateway.conversations import thread_of
from tracegrade.gateway.database import unsynced
from tracegrade.gateway.past import read_call
from tracegrade_graders.base.logic import Truth, unknown
from tracegrade_graders.facts.charges import Entry, limits_on
from tracegrade_graders.facts.spending import Reckoning, nameless
from tracegrade_graders.policy.limits import OF_A_TOOL, CompiledLimit
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_schemas.charges import UNBOUNDED

CALLS_PER_TRANSACTION = 100
_NEVER = 2**63 - 1
_UNKNOWN_TOTAL = "An earlier call in a limit's window added an amount that is not known."


class RunningTotals:
    """Amounts are kept as text, since SQLite's numbers are too small. Each is the most that a call may have added."""

    def __init__(
        self, db: sqlite3.Connection, policy: CompiledPolicy, agent: str | None, measure: Callable[[Call], list[Entry]]
    ) -> None:
        self._db, self._policy, self._agent, self._measure = db, policy, agent, measure
        self.edition = digest(agent, [(limit.name, limit.recipe) for limit in policy.totals.all])
        """Of the limits that calls are counted by."""

    def entries_of(self, call: Call) -> list[Entry]:
        return self._measure(call) if self._limits_on(call.tool) else []

    def reckon(self, call: Call, entries: list[Entry]) -> Iterator[Reckoning]:
        """As if the call went ahead."""
        if entries:
            self._join(call)
        for entry in entries:
            scope, account = self._account(call, entry)
            _drop(self._db, "scope = ? AND account = ? AND expires <= ?", scope, account, time.time_ns())
            own, before = entry.charge, _total(self._db, scope, account)
            added = max(own.high - self._amount(scope, account, own.once), 0) if own.once else own.high
            is_over: Truth = added > 0 and before + added > own.at_most
            if added and own.account.is_loose:
                is_over = nameless(entry) if entry.doubt is None else entry.doubt
            elif is_over and entry.doubt is not None:
                is_over = entry.doubt
            elif is_over and before >= UNBOUNDED:
                is_over = unknown("value_missing", _UNKNOWN_TOTAL, call.id)
            yield Reckoning(entry, is_over, before + added)

    def count(self, call: Call, entries: list[Entry], at_ns: int) -> None:
        for entry in entries:
            scope, account = self._account(call, entry)
            within_ns, own = entry.limit.within_ns, entry.charge
            expires = min(at_ns + within_ns, _NEVER) if within_ns else _NEVER
            stays = entry.limit.key != OF_A_TOOL
            self._put(scope, account, own.once or call.id, call.id, call.run, own.high, at_ns, expires, stays)

    def settle(self, call: Call) -> None:
        """Takes a call that has ended."""
        if not self._policy.totals.all:
            return
        self._join(call)
        if not call.allowed:
            _drop(self._db, "call = ?", call.id)
        elif not _may_have_counted(call):
            release(self._db, call.id)

    def catch_up(self) -> None:
        """Counts the journal's calls that were made before a limit was there, or by a gateway without it."""
        if not (limits := [limit for limit in self._policy.totals.all if limit.is_known_beforehand]):
            return
        now_ns = time.time_ns()
        row = self._db.execute("SELECT counted_until FROM counted WHERE edition = ?", (self.edition,)).fetchone()
        since_ns = max(now_ns - max(limit.within_ns or now_ns for limit in limits), row[0] if row else 0)
        query = "SELECT id, tool FROM calls WHERE ended > ? AND status != 'denied' ORDER BY ended"
        found = self._db.execute(query, (since_ns,)).fetchall()
        call_ids = [call_id for call_id, tool in found if self._limits_on(tool)]
        for first in range(0, len(call_ids), CALLS_PER_TRANSACTION):
            with unsynced(self._db):
                for call_id in call_ids[first : first + CALLS_PER_TRANSACTION]:
                    self._count_again(call_id, now_ns)
        with unsynced(self._db):
            self._db.execute("INSERT OR REPLACE INTO counted VALUES (?, ?)", (self.edition, now_ns))

    def forget(self, before_ns: int) -> None:
        """A window outlasts the journal's calls. A total without one goes with its conversation."""
        with unsynced(self._db):
            _drop(self._db, "expires <= ?", time.time_ns())
            thread = "coalesce((SELECT conversation FROM turns WHERE turns.run = charges.run), charges.run)"
            is_over = f"NOT EXISTS (SELECT 1 FROM calls WHERE calls.run = {thread})"
            _drop(self._db, f"expires = {_NEVER} AND at < ? AND {is_over}", before_ns)

    def _count_again(self, call_id: str, now_ns: int) -> None:
        row = self._db.execute("SELECT call, is_open, settled_by FROM calls WHERE id = ?", (call_id,)).fetchone()
        if row is None or (call := read_call(row)).counted_by == self.edition or call.agent not in (None, self._agent):
            return
        was_not_found = call.receipt == "unknown" and not row["is_open"] and not row["settled_by"] and not call.key
        has_counted = _may_have_counted(call) and not was_not_found
        entries = [each for each in self._measure(call) if has_counted or each.limit.key != OF_A_TOOL]
        self.count(
            call, [each for each in entries if call.began > now_ns - (each.limit.within_ns or now_ns)], call.began
        )

    def _limits_on(self, tool: str) -> list[CompiledLimit]:
        limits = limits_on(tool, self._policy) if self._policy.totals.all else []
        return [limit for limit in limits if limit.is_known_beforehand]

    def _account(self, call: Call, entry: Entry) -> tuple[str, str]:
        """Whose total it is, and which of theirs."""
        per, account = entry.limit.spec.per, entry.charge.account
        whose = call.run if per == "run" else thread_of(self._db, call) if per == "conversation" else account[1:3]
        return digest(per, whose), digest(entry.limit.name, account.by)

    def _join(self, call: Call) -> None:
        """What a run added before it named its conversation goes over to that."""
        if (thread := thread_of(self._db, call)) == call.run:
            return
        alone, joined = digest("conversation", call.run), digest("conversation", thread)
        query = "SELECT account, once, call, run, amount, at, expires, stays FROM charges WHERE scope = ?"
        for account, once, call_id, run, amount, *rest in self._db.execute(query, (alone,)).fetchall():
            self._put(joined, account, once, call_id, run, int(amount), *rest)
        _drop(self._db, "scope = ?", alone)

    def _put(
        self, scope: str, account: str, once: str, call_id: str | None, run: str, amount: int, *rest: int | bool
    ) -> None:
        """A repeat under one key takes the first call's place. If it then fails, the first may still have counted."""
        place = scope, account, once
        former = self._db.execute(
            "SELECT call, amount FROM charges WHERE scope = ? AND account = ? AND once = ?", place
        ).fetchone()
        if former and former["call"] != call_id:
            call_id, amount = None, max(amount, int(former["amount"]))
        values = (*place, call_id, run, str(amount), *rest)
        self._db.execute("INSERT OR REPLACE INTO charges VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
        _add(self._db, scope, account, amount - (int(former["amount"]) if former else 0))

    def _amount(self, scope: str, account: str, once: str) -> int:
        query = "SELECT amount FROM charges WHERE scope = ? AND account = ? AND once = ?"
        row = self._db.execute(query, (scope, account, once)).fetchone()
        return int(row[0]) if row else 0


def release(db: sqlite3.Connection, call_id: str) -> None:
    """For a call that was not carried out. It still counts as a call that was made."""
    _drop(db, "call = ? AND NOT stays", call_id)


def _may_have_counted(call: Call) -> bool:
    if call.is_write:
        return call.receipt not in ("none", "replayed")
    return call.is_in_doubt or call.status in ("ok", "malformed")


def _total(db: sqlite3.Connection, scope: str, account: str) -> int:
    row = db.execute("SELECT amount FROM totals WHERE scope = ? AND account = ?", (scope, account)).fetchone()
    return int(row[0]) if row else 0


def _add(db: sqlite3.Connection, scope: str, account: str, amount: int) -> None:
    if total := _total(db, scope, account) + amount:
        db.execute("INSERT OR REPLACE INTO totals VALUES (?, ?, ?)", (scope, account, str(total)))
    else:
        db.execute("DELETE FROM totals WHERE scope = ? AND account = ?", (scope, account))


def _drop(db: sqlite3.Connection, condition: str, *values: object) -> None:
    if rows := db.execute(f"SELECT scope, account, amount FROM charges WHERE {condition}", values).fetchall():
        db.execute(f"DELETE FROM charges WHERE {condition}", values)
        for scope, account, amount in rows:
            _add(db, scope, account, -int(amount))
