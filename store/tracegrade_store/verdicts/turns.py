"""What is stored of a run as a turn, so that its conversation is put in order without loading any span."""

from typing import Any, NamedTuple

_FIELDS = (
    "conversation speaker started_ns spans first_ns last_ns clock skew_ns knows_tools tools is_open is_paused context"
    " opening is_stray looser"
)
TURN_COLUMNS = ", ".join(["conversation_id", *(f"turn.{name}" for name in _FIELDS.split())])


class Place(NamedTuple):
    """Digests, which can outlast the run and its ids."""

    conversation: int
    """Of the tenant, the trial and the id."""
    speaker: int
    """That, XOR a digest of the user; 0 where the turn names none."""
    started_ns: int


class Extent(NamedTuple):
    """From the first start to the last end among a turn's spans."""

    first_ns: int
    last_ns: int
    clock: int = 0
    """0 where they were timed by several."""
    skew_ns: int = 0


class StoredTurn(NamedTuple):
    conversation_id: str
    """With secrets masked."""
    place: Place
    spans: int
    """Spans are only ever added, so their number tells versions apart. 0 where they cannot be read."""
    extent: Extent
    tools: tuple[str, ...] | None = None
    """Those that it called; None where that is not known."""
    is_open: bool = False
    """It has a write that any later turn may settle."""
    is_paused: bool = False
    context: int = 0
    """A digest of the other turns as they stood when it was graded."""
    opening: int = 0
    """A digest by which a conversation that begins all over again is known."""
    is_stray: bool = False
    """It has lost a span above its root, or its root is overdue."""
    looser: tuple[int, ...] = ()
    """The conversations in which a stray turn of its own would stand."""


def turn_from(conversation_id: str, *values: Any) -> StoredTurn | None:
    """Takes `TURN_COLUMNS`."""
    if not conversation_id:
        return None
    knows_tools, tools, *rest, looser = values[8:]
    place, extent = Place(*values[:3]), Extent(*values[4:8])
    rest.append(tuple(looser))
    return StoredTurn(conversation_id, place, values[3], extent, tuple(tools) if knows_tools else None, *rest)


def turn_row(turn: StoredTurn) -> dict[str, Any]:
    tools = turn.tools is not None, turn.tools or ()
    values = [*turn.place, turn.spans, *turn.extent, *tools, turn.is_open, turn.is_paused, turn.context, turn.opening]
    return {"conversation_id": turn.conversation_id, "turn": [*values, turn.is_stray, turn.looser]}


def turn_keys(turn: StoredTurn | None) -> set[tuple[str, str, int]]:
    """Its entries in `run_keys`: for people who know the id, and for workers."""
    if turn is None:
        return set()
    conversation, speaker, started_ns = turn.place
    keys = [("conversation", turn.conversation_id), ("turn", conversation), ("speaker", speaker)]
    keys += [("stray", turn.is_stray and conversation), *(("looser", each) for each in turn.looser)]
    return {(kind, str(key), started_ns) for kind, key in keys if key}
