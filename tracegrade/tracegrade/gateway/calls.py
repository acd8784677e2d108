"""One tool call as the gateway knows it, and the spans that show it."""

import hashlib
import json
import secrets
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from tracegrade_graders.base.values import NOT_CAPTURED, plain
from tracegrade_graders.runs.call_status import UNCERTAIN_STATUSES
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Attributes, Span

DECIDED_AT = "trajectory.approval.decided_at"


def digest(*values: Any) -> str:
    """Equal for values that are equal as JSON."""
    return hashlib.sha256(json.dumps(plain(list(values)), sort_keys=True).encode()).hexdigest()[:32]


_digest_of_names = lru_cache(maxsize=256)(digest)


def rfc3339(instant_ns: int | None) -> str | None:
    return None if instant_ns is None else datetime.fromtimestamp(instant_ns / 1e9, UTC).isoformat()


@dataclass(frozen=True, slots=True)
class Identity:
    principal: str | None
    tenant: str | None
    scopes: tuple[str, ...] = ()


@dataclass(slots=True)
class Call:
    """Until an answer says otherwise, it stands as sent and not answered."""

    tool: str
    arguments: dict[str, Any]
    principal: str | None
    tenant: str | None
    scopes: list[str]
    run: str
    operation: str
    is_write: bool
    key: str | None = None
    task_id: str | None = None
    conversation: str | None = None
    resource_tenant: str | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    began: int = field(default_factory=time.time_ns)
    decided: int = 0
    ended: int = 0
    allowed: bool = True
    approval: Attributes | None = None
    status: str = "timeout"
    succeeded: bool = False
    is_in_doubt: bool = False
    """Its `error` may be only what its result tells of. It lets nothing through, and its span does not state it."""
    is_refused_in_words: bool = False
    """Only the wording of its error says that it wrote nothing, so it is not simply sent again."""
    result: Any = None
    receipt: str | None = None
    record: str | None = None
    retry_after_ms: float | None = None
    as_of: str | None = None
    agent: str | None = None
    counted_by: str | None = None
    """The edition of the limits that its gateway counted it by."""

    @property
    def owner(self) -> str:
        return _digest_of_names(self.tenant, self.principal)

    @property
    def owned_key(self) -> str | None:
        """No two principals or tools share one."""
        return None if self.key is None else _digest_of_names(self.owner, self.tool, self.key)

    @property
    def is_uncertain(self) -> bool:
        return self.receipt in ("unknown", "partial") or (self.is_write and self.status in UNCERTAIN_STATUSES)

    def spans(self) -> list[Span]:
        """The call's span, then those below it."""
        decided = max(self.decided, self.began + 1)
        ended = max(self.ended, decided + 3)
        authorization = {
            names.AUTHORIZATION_VERDICT: "allow" if self.allowed else "deny",
            names.AUTHORIZATION_PRINCIPAL: self.principal,
            names.AUTHORIZATION_SCOPES: json.dumps(self.scopes),
            names.AUTHORIZATION_TENANT: self.resource_tenant,
        }
        receipt = {names.RECEIPT_STATUS: self.receipt, names.RECEIPT_ID: self.record} if self.receipt else None
        below = [
            Span("", f"{self.id}-{kind}", self.id, kind, start, end, _set({names.KIND: kind} | attributes))
            for kind, attributes, start, end in (
                ("authorization", authorization, self.began, decided),
                ("approval", self.approval, decided, decided + 1),
                ("receipt", receipt, ended - 1, ended),
            )
            if attributes
        ]
        own = {
            names.OPERATION: "execute_tool",
            names.TOOL_NAME: self.tool,
            names.TOOL_ARGUMENTS: json.dumps(self.arguments),
            names.TOOL_RESULT: None if self.result is NOT_CAPTURED else json.dumps(self.result),
            names.TOOL_STATUS: None if self.is_in_doubt else self.status,
            names.TENANT_ID: self.tenant,
            names.MCP_METHOD: "tools/call",
            names.IDEMPOTENCY_KEY: self.key,
            names.RETRY_AFTER_MS: self.retry_after_ms,
            names.AS_OF: self.as_of,
            names.SUBTREE_COUNT: len(below),
        }
        return [Span("", self.id, "", f"execute_tool {self.tool}", self.began, ended, _set(own)), *below]


def _set(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}
