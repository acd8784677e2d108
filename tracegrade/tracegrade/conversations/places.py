"""What a run's spans say of its place in a conversation, in the form that is stored."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Iterable

from tracegrade_graders import Run, TurnHeader
from tracegrade_schemas.span import Span
from tracegrade_schemas.tenancy import tenant_of
from tracegrade_store.verdicts.run_states import INT64_MAX
from tracegrade_store.verdicts.turns import Extent, Place, StoredTurn


class SpanCounts:
    """Of spans as they were loaded: a run does not keep those that it folds into others."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, spans: Iterable[Span]) -> None:
        self._counts.update((span.trace_id, span.tenant) for span in spans)

    def of(self, run: Run) -> int:
        return sum(self._counts[trace, tenant] for trace in run.trace_ids for tenant in {"", tenant_of(run.id)})


def place_of(header: TurnHeader) -> Place:
    conversation = _digest(*header.names)
    speaker = conversation ^ _digest(header.conversation_id, header.user_id) if header.user_id else 0
    return Place(conversation, speaker, _int64(header.started_ns))


def conversations_of(header: TurnHeader) -> list[int]:
    """Its own, and those in which a stray turn of it would stand."""
    return [_digest(*names) for names in (header.names, *header.looser_names)]


def moved(place: Place, conversation: int) -> Place:
    """The same user's place at the same time, under another tenant or trial."""
    return Place(conversation, place.speaker and place.speaker ^ place.conversation ^ conversation, place.started_ns)


def turn_of(run: Run, spans: int, skew_ns: int = 0) -> StoredTurn | None:
    """Its id is not masked yet."""
    if (header := run.header) is None:
        return None
    nodes = [node for trace in run.traces for node in trace.nodes]
    first_ns, last_ns = min(node.start for node in nodes), max(node.end for node in nodes)
    has_one_clock = all(node.clock == nodes[0].clock for node in nodes)
    clock = zlib.crc32(ascii(sorted(nodes[0].span.resource.items())).encode()) if has_one_clock else 0
    extent = Extent(_int64(first_ns), _int64(last_ns), clock, _int64(skew_ns))
    turn = StoredTurn(header.conversation_id, place_of(header), spans, extent, opening=header.opening)
    return turn._replace(is_stray=header.is_stray, looser=tuple(_digest(*names) for names in header.looser_names))


def _digest(*names: str) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(names).encode(), digest_size=8).digest()) or 1


def _int64(number: int) -> int:
    return max(-INT64_MAX, min(number, INT64_MAX))
