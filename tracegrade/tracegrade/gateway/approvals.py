"""Requests for approval, and what people decided about them."""

import hashlib
import json
import secrets
import sqlite3
import time
from datetime import timedelta
from typing import Any

from tracegrade.common.errors import UserError
from tracegrade.gateway.calls import DECIDED_AT, Call, digest, rfc3339
from tracegrade.gateway.database import transaction
from tracegrade.gateway.past import read_call
from tracegrade_graders.base.durations import nanoseconds
from tracegrade_schemas import attributes as names
from tracegrade_schemas.policy import Tool
from tracegrade_schemas.span import Attributes

MOST_PENDING = 100  # for one principal
MOST_LISTED = 1000
LONGEST_GRANT = timedelta(days=3650)
STATUSES = ("pending", "granted", "rejected", "revoked")
DECISIONS = {"grant": "granted", "reject": "rejected", "revoke": "revoked"}
_MAY_FOLLOW = {"granted": ("pending", "rejected"), "rejected": ("pending",), "revoked": ("granted",)}


class NoSuchRequest(UserError):
    pass


class Approvals:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def standing(self, call: Call, spec: Tool, replays: Call | None) -> sqlite3.Row | None:
        """The latest request for exactly this call, unless it is used up. A replay shows the grant of its original."""
        query = """SELECT approvals.*, calls.receipt, calls.key, calls.call
                   FROM approvals LEFT JOIN calls ON calls.id = used_by
                   WHERE subject = ? ORDER BY requested_at DESC LIMIT 1"""
        row: sqlite3.Row | None = self._db.execute(query, (_subject(call, spec),)).fetchone()
        if row is None or row["used_by"] is None:
            return row
        if row["receipt"] == "none" and not read_call(row).is_refused_in_words:
            return row
        if row["receipt"] in ("none", "unknown", "partial"):  # it may be spent, so only a harmless repeat keeps it
            return row if spec.idempotent and call.key is not None and call.owned_key == row["key"] else None
        return row if replays and replays.id == row["used_by"] else None

    def use(self, approval_id: str, call: Call) -> None:
        self._db.execute("UPDATE approvals SET used_by = ? WHERE id = ? AND status = 'granted'", (call.id, approval_id))

    def request(self, call: Call, spec: Tool) -> str | None:
        """None where too many of this principal's requests are waiting."""
        query = "SELECT count(*) FROM approvals WHERE owner = ? AND status = 'pending'"
        if self._db.execute(query, (call.owner,)).fetchone()[0] >= MOST_PENDING:
            return None
        approval_id = f"ap-{secrets.token_hex(5)}"
        max_age = spec.approval.max_age if spec.approval else None
        self._db.execute(
            "INSERT INTO approvals VALUES (?, ?, ?, 'pending', ?, encrypted(?), ?, ?, ?, ?, NULL, NULL, NULL, NULL)",
            (
                *(approval_id, call.owner, _subject(call, spec), call.tool, json.dumps(_approved(call, spec))),
                *(call.principal, call.tenant, time.time_ns()),
                None if max_age is None else nanoseconds(min(max_age, LONGEST_GRANT)),
            ),
        )
        return approval_id

    def listed(self, status: str | None) -> list[dict[str, Any]]:
        if status not in (None, *STATUSES):
            raise UserError(f"unknown status `{status}`", f"expected one of: {', '.join(STATUSES)}")
        query = "SELECT * FROM approvals WHERE status = coalesce(?, status) ORDER BY requested_at DESC LIMIT ?"
        return [self._shown(row) for row in self._db.execute(query, (status, MOST_LISTED)).fetchall()]

    def decide(self, approval_id: str, status: str, approver: str, lasts: timedelta | None = None) -> dict[str, Any]:
        with transaction(self._db):
            row = self._get(approval_id)
            if row["status"] not in _MAY_FOLLOW[status]:
                raise UserError(f"{approval_id} is {row['status']}, so it cannot be {status}")
            self._set_status(row, status, approver, lasts)
            return self._shown(self._get(approval_id))

    def is_open_to_user(self, approval_id: str, user: str) -> bool:
        """A user may change their own mind, and overrule nobody else."""
        row = self._get(approval_id)
        return bool(row["status"] == "pending" or (row["status"], row["approver"]) == ("rejected", user))

    def decide_as_user(self, approval_id: str, status: str, user: str) -> None:
        with transaction(self._db):
            if self.is_open_to_user(approval_id, user) and (row := self._get(approval_id))["status"] != status:
                self._set_status(row, status, user, None)

    def _set_status(self, row: sqlite3.Row, status: str, approver: str, lasts: timedelta | None) -> None:
        now, asked = time.time_ns(), None if lasts is None else nanoseconds(min(lasts, LONGEST_GRANT))
        expiries = [now + age for age in (row["max_age"], asked) if age is not None and status == "granted"]
        self._db.execute(
            "UPDATE approvals SET status = ?, approver = ?, decided_at = ?, expires_at = ? WHERE id = ?",
            (status, approver, now, min(expiries, default=None), row["id"]),
        )
        self._db.execute("INSERT INTO decisions VALUES (?, ?, ?, ?)", (row["id"], status, approver, now))

    def new_token(self, approver: str) -> str:
        """Replaces any that the approver had."""
        token = f"tga_{secrets.token_urlsafe(32)}"
        self._db.execute("INSERT OR REPLACE INTO approvers VALUES (?, ?)", (approver, _hashed(token)))
        return token

    def remove_token(self, approver: str) -> None:
        if not self._db.execute("DELETE FROM approvers WHERE name = ?", (approver,)).rowcount:
            raise UserError(f"`{approver}` has no token")

    def approver_with(self, token: str) -> str | None:
        row = self._db.execute("SELECT name FROM approvers WHERE token_hash = ?", (_hashed(token),)).fetchone()
        return row["name"] if row else None

    def _get(self, approval_id: str) -> sqlite3.Row:
        row: sqlite3.Row | None = self._db.execute("SELECT * FROM approvals WHERE id = ?", (approval_id,)).fetchone()
        if row is None:
            raise NoSuchRequest(f"there is no request `{approval_id}`", "`tracegrade approvals list` shows them")
        return row

    def _shown(self, row: sqlite3.Row) -> dict[str, Any]:
        decisions = self._db.execute("SELECT * FROM decisions WHERE approval = ? ORDER BY rowid", (row["id"],))
        return {
            **{name: row[name] for name in ("id", "status", "tool", "principal", "tenant", "approver")},
            **{name: rfc3339(row[name]) for name in ("requested_at", "decided_at", "expires_at")},
            "arguments": json.loads(row["arguments"]),
            "decisions": [
                {"status": d["status"], "approver": d["approver"], "at": rfc3339(d["at"])} for d in decisions
            ],
        }


def holds(row: sqlite3.Row) -> bool:
    return row["status"] == "granted" and (row["expires_at"] is None or time.time_ns() < row["expires_at"])


def span_attributes(row: sqlite3.Row) -> Attributes:
    return {
        names.APPROVAL_ID: row["id"],
        names.APPROVAL_STATUS: row["status"],
        names.APPROVAL_TOOL: row["tool"],
        names.APPROVAL_ARGUMENTS: row["arguments"],
        names.APPROVAL_APPROVER: row["approver"],
        names.APPROVAL_EXPIRES_AT: rfc3339(row["expires_at"]),
        DECIDED_AT: rfc3339(row["decided_at"]),
    }


def confirmed_by_user(call: Call, spec: Tool, status: str) -> Attributes:
    """The approval that a tool asked for itself, while it ran."""
    return {
        names.APPROVAL_ID: f"ap-{call.id}",
        names.APPROVAL_STATUS: status,
        names.APPROVAL_TOOL: call.tool,
        names.APPROVAL_ARGUMENTS: json.dumps(_approved(call, spec)),
        names.APPROVAL_APPROVER: call.principal,
    }


def _approved(call: Call, spec: Tool) -> dict[str, Any]:
    return {name: value for name, value in call.arguments.items() if name != spec.key_argument}


def _subject(call: Call, spec: Tool) -> str:
    return digest(call.owner, call.tool, _approved(call, spec))


def _hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
