"""What a worker follows: the collectors' inserts by arrival time, and how far it has come."""

import time
import zlib
from collections.abc import Collection, Iterable, Mapping
from itertools import chain, filterfalse

from tracegrade_schemas.attributes import TENANT_ID
from tracegrade_schemas.span import Attributes, Span
from tracegrade_schemas.tenancy import tenant_of
from tracegrade_store.engine.database import Database
from tracegrade_store.spans.pieces import JOINED_ROWS, PIECE_BYTES

SPAN_BYTES = 5000
RESENDS_PER_SPAN = 10
SLICES = 64  # saved cursors depend on it
ALL_SLICES = frozenset(range(SLICES))
_RECENT_NS = 600 * 10**9  # older spans lie in large parts, whose attributes cost too much to read for their tenants

Sizes = dict[tuple[str, str], int]  # by trace, and the tenant of the key that sent the spans


def slice_of(trace_id: str) -> int:
    return zlib.crc32(trace_id.encode()) % SLICES


def in_slices(column: str, slices: Collection[int]) -> str:
    """The condition that agrees with `slice_of`."""
    return "true" if len(slices) == SLICES else f"has({sorted(slices)}, CRC32({column}) % {SLICES})"


def inserts_after(db: Database, after_ns: int, limit: int) -> dict[int, int]:
    """Each arrival time with its number of spans, oldest first. All spans of one insert share a time."""
    rows = db.rows(
        "SELECT toUnixTimestamp64Nano(ArrivedAt), count() FROM spans"
        " WHERE ArrivedAt > fromUnixTimestamp64Nano({after:Int64}, 'UTC')"
        " GROUP BY ArrivedAt ORDER BY ArrivedAt LIMIT {limit:UInt64}",
        {"after": after_ns, "limit": limit},
    )
    return dict(rows)


def traces_of_inserts(
    db: Database, arrivals_ns: Collection[int], slices: Collection[int] = ALL_SLICES, *, by_tenant: bool = False
) -> dict[str, list[str]]:
    """Unless `by_tenant`, all stand under no tenant, and only the index of arrivals is read."""
    stated = "coalesce(nullIf(SpanAttributes[{name:String}], ''), ResourceAttributes[{name:String}])"
    tenant = "max(Tenant)" if by_tenant else "''"
    if by_tenant and min(arrivals_ns) > time.time_ns() - _RECENT_NS:
        tenant = f"coalesce(nullIf({tenant}, ''), leftUTF8(max({stated}), 200))"
    rows = db.rows(
        f"SELECT TraceId, {tenant} FROM spans"
        " WHERE ArrivedAt BETWEEN fromUnixTimestamp64Nano({first:Int64}, 'UTC')"
        " AND fromUnixTimestamp64Nano({last:Int64}, 'UTC')"
        " AND toUnixTimestamp64Nano(ArrivedAt) IN {all:Array(Int64)}"
        f" AND {in_slices('TraceId', slices)} GROUP BY TraceId",
        {"first": min(arrivals_ns), "last": max(arrivals_ns), "all": list(arrivals_ns), "name": TENANT_ID},
    )
    traces: dict[str, list[str]] = {}
    for trace_id, own in rows:
        traces.setdefault(own, []).append(trace_id)
    return traces


def trace_sizes(db: Database, trace_ids: Collection[str]) -> Sizes:
    """What loading each trace costs, in spans. Long values and many versions of one span count as more."""
    query = f"""
        SELECT (TraceId, Tenant), greatest(
            uniqExact(SpanId),
            intDiv(count(), {RESENDS_PER_SPAN}),
            intDiv(sum(byteSize(SpanAttributes.values, `Events.Attributes`) + {PIECE_BYTES}), {SPAN_BYTES})
        )
        FROM spans PREWHERE TraceId IN {{ids:Array(String)}} GROUP BY TraceId, Tenant
        SETTINGS max_block_size = {JOINED_ROWS}
    """
    return dict(db.rows(query, {"ids": list(trace_ids)})) if trace_ids else {}


def sizes_of(traces: Iterable[list[Span]]) -> Sizes:
    """The same, for spans that are in memory."""
    sizes = {}
    for spans in traces:
        for tenant in {span.tenant for span in spans}:
            own = [span for span in spans if span.tenant == tenant]
            held = [span.attributes for span in own] + [event.attributes for span in own for event in span.events]
            sizes[own[0].trace_id, tenant] = max(
                len({span.span_id for span in own}), len(own) // RESENDS_PER_SPAN, _stored_bytes(held) // SPAN_BYTES
            )
    return sizes


def _stored_bytes(held: list[Attributes]) -> int:
    texts = [*map(str, chain.from_iterable(map(dict.values, held)))]
    wide = sum([len(text.encode()) - len(text) for text in filterfalse(str.isascii, texts)])
    return sum(map(len, texts)) + wide + 8 * len(texts)  # and each one's offset


def run_size(sizes: Sizes, run_id: str, trace_ids: Collection[str]) -> int:
    """What other tenants sent under its trace ids does not count."""
    tenant, size = tenant_of(run_id), 0
    for trace in set(trace_ids):
        size += sizes.get((trace, ""), 0) + (sizes.get((trace, tenant), 0) if tenant else 0)
    return size


def load_cursors(db: Database) -> dict[int, int]:
    """For each slice, the time up to which all that arrived has been graded."""
    saved = dict(db.rows("SELECT name, position_ns FROM worker_cursors FINAL"))
    return {number: saved.get(f"slice {number}", 0) for number in ALL_SLICES}


def load_cursor(db: Database) -> int:
    """All that arrived up to this time has been graded, in every slice."""
    return min(load_cursors(db).values())


def first_ungraded_arrival(db: Database) -> int | None:
    """As far as the saved cursors tell."""
    return min(inserts_after(db, load_cursor(db), 1), default=None)


def save_cursors(db: Database, cursors: Mapping[int, int]) -> None:
    """Whatever any worker saves is true, so it does not matter whose is kept."""
    rows = [(f"slice {number}", position_ns) for number, position_ns in cursors.items()]
    db.insert("worker_cursors", rows, ["name", "position_ns"])
