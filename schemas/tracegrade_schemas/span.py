"""One OpenTelemetry span, as graders read it."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

# Values are JSON-like: str, bool, int, float, None, list or dict. Bytes arrive as base64 text.
Attributes = dict[str, Any]
StatusCode = Literal["Unset", "Ok", "Error"]

# The name of the marker that the collector leaves in a trace where it had to reject one of its spans.
REJECTED = "tracegrade.rejected"
# The name of a span that only carries a log record: its one event belongs to its parent.
LOG = "tracegrade.log"
BOOKKEEPING = frozenset({REJECTED, LOG})  # a span of any other name is neither
LOG_POSITION = "tracegrade.log.position"  # orders the records of one request whose times tie
# The sender of an oracle's answer. No key can have this name, so no exporter can send as it.
ORACLE = "tracegrade.oracle"
LONGEST_NS = 10 * 365 * 86400 * 10**9  # beyond it, the span's start is unset
# An attribute of a span that was kept without some part that could not be read. It holds the reason.
UNREADABLE_PART = "tracegrade.unreadable_part"
# Stands in for a parent id that cannot be read.
UNKNOWN_PARENT = b"unknown?".hex()

PARENT_REMOTENESS_KNOWN = 0x100
PARENT_IS_REMOTE = 0x200


class Sender(NamedTuple):
    """The key that sent a span, as it was then. All is empty where there were no keys."""

    name: str = ""
    role: str = ""
    tenant: str = ""


# In a file, the scope attributes that hold a Sender's fields. The collector keeps no scope attributes.
SENDER_ATTRIBUTES = tuple(f"tracegrade.sender.{name}" for name in Sender._fields)


@dataclass(slots=True)
class Event:
    name: str
    time_ns: int = 0
    attributes: Attributes = field(default_factory=dict)


@dataclass(slots=True)
class Link:
    trace_id: str
    span_id: str
    attributes: Attributes = field(default_factory=dict)
    trace_state: str = ""


@dataclass(slots=True)
class Span:
    """Ids are lower-case hex, and a root's parent is empty. Two deliveries of one span compare equal."""

    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start_ns: int
    end_ns: int
    attributes: Attributes = field(default_factory=dict)
    resource: Attributes = field(default_factory=dict)
    kind: str = "Internal"
    status: StatusCode = "Unset"
    status_message: str = ""
    events: tuple[Event, ...] = ()
    links: tuple[Link, ...] = ()
    flags: int = 0
    trace_state: str = ""
    dropped_attributes: int = 0
    dropped_events: int = 0
    dropped_links: int = 0
    scope_name: str = field(default="", compare=False)
    scope_version: str = field(default="", compare=False)
    sender: str = field(default="", compare=False)
    arrived_ns: int = field(default=0, compare=False)
    role: str = field(default="", compare=False)
    tenant: str = field(default="", compare=False)

    @property
    def service(self) -> str:
        """A service that has a key is known by the key's name, whatever it calls itself."""
        return self.sender if self.role in ("agent", "gateway") else str(self.resource.get("service.name", ""))

    @property
    def is_timed(self) -> bool:
        """False where a time is unset, or the end comes first."""
        return self.end_ns > 0 and 0 <= self.end_ns - self.start_ns < LONGEST_NS

    @property
    def sent_by(self) -> Sender:
        return Sender(self.sender, self.role, self.tenant)

    # Never by name alone: some frameworks name a span after the tool that a model asked for.
    @property
    def is_rejection(self) -> bool:
        return self.name == REJECTED and not self.attributes

    @property
    def is_log_record(self) -> bool:
        return self.name == LOG and LOG_POSITION in self.attributes

    @property
    def has_local_parent(self) -> bool:
        """Whether the sender says that the parent was recorded in its own process. One of unknown id may have been."""
        remoteness = self.flags & (PARENT_REMOTENESS_KNOWN | PARENT_IS_REMOTE)
        return self.parent_id == UNKNOWN_PARENT or (bool(self.parent_id) and remoteness == PARENT_REMOTENESS_KNOWN)
