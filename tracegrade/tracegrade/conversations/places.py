"""What a run's spans say of its place in a conversation, in the form that is stored."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from operator import attrgetter

from tracegrade_graders import Run, TurnHeader
from tracegrade_schemas.span import Span
from tracegrade_store.verdicts.run_states import INT64_MAX
from tracegrade_store.verdicts.turns import Extent, Place, StoredTurn
from tracegrade_store.workers.worker_state import run_size

_timing_of = attrgetter("start", "end", "clock")


class SpanCounts:
    """Of spans as they were loaded: a run does not keep those that it folds into others."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, spans: Iterable[Span]) -> None:
        self._counts.update(map(attrgetter("trace_id", "tenant"), spans))

    def of(self, run: Run) -> int:
        return run_size(self._counts, run.id, run.trace_ids)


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


def turn_of(run: Run, spans: int, skew_ns: int = 0, mask: Callable[[str], str] = str) -> StoredTurn | None:
    if (header := run.header) is None:
        return None
    starts, ends, clocks = zip(*map(_timing_of, run.nodes), strict=True)
    has_one_clock = clocks.count(clocks[0]) == len(clocks)
    clock = zlib.crc32(ascii(sorted(run.nodes[0].span.resource.items())).encode()) if has_one_clock else 0
    return StoredTurn(
        mask(header.conversation_id),
        place_of(header),
        spans,
        Extent(_int64(min(starts)), _int64(max(ends)), clock, _int64(skew_ns)),
        opening=header.opening,
        is_stray=header.is_stray,
        looser=tuple(_digest(*names) for names in header.looser_names) if header.tenant_id or header.trial_id else (),
    )


def _digest(*names: str) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(names).encode(), digest_size=8).digest()) or 1


def _int64(number: int) -> int:
    return number if abs(number) <= INT64_MAX else INT64_MAX if number > 0 else -INT64_MAX
