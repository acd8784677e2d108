"""Keeps apart the spans that keys of different tenants sent under one trace id."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from tracegrade_graders.base.values import identifier
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Span


def separated(spans: Iterable[Span]) -> dict[tuple[str, str], list[Span]]:
    """By trace and tenant. Each span's `tenant` is then that of its run, and empty in a run of keys without one."""
    by_trace: dict[str, list[Span]] = defaultdict(list)
    tenants_in: dict[str, set[str]] = defaultdict(set)
    for span in spans:
        by_trace[span.trace_id].append(span)
        if span.tenant:
            tenants_in[span.trace_id].add(span.tenant)
    parts: dict[tuple[str, str], list[Span]] = defaultdict(list)
    for trace_id, own in by_trace.items():
        if trace_id in tenants_in:
            for span in _shared_out(own, tenants_in[trace_id]):
                parts[trace_id, span.tenant].append(span)
        else:
            parts[trace_id, ""] = own
    return parts


def _shared_out(spans: list[Span], tenants: set[str]) -> Iterable[Span]:
    """A span whose key has no tenant goes to the tenant that it names, or else to that of its parent.

    The trace id alone is not enough, or whoever knows it could read another tenant's evidence.
    """
    holders: dict[str, list[Span]] = defaultdict(list)
    below: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        if span.tenant:
            holders[span.span_id].append(span)
            yield span
        elif span.is_rejection:
            yield from (replace(span, tenant=tenant, sender="", role="") for tenant in ("", *tenants))
        else:
            below[span.parent_id].append(span)
    unbound = {span.span_id for children in below.values() for span in children}
    pending: list[tuple[Span, str | None]] = []
    for parent_id in below.keys() - unbound:
        for top in below.pop(parent_id):
            pending.append((top, _first_of(holders[parent_id], top, below) if parent_id else ""))
    has_strays = False
    while pending:
        span, tenant = pending.pop()
        if claimed := identifier(span.attributes.get(names.TENANT_ID, span.resource.get(names.TENANT_ID))):
            tenant = claimed if claimed in tenants else ""
        has_strays = has_strays or (tenant is None and Node(span, None).kind is not None)
        yield replace(span, tenant=tenant) if tenant else span
        pending += ((child, tenant) for child in below.pop(span.span_id, ()))
    yield from (span for cycle in below.values() for span in cycle)
    if has_strays or below:
        arrived_ns = max(span.arrived_ns for span in spans)
        yield from (_stand_in(spans[0].trace_id, tenant, arrived_ns) for tenant in tenants)


def _first_of(parents: list[Span], top: Span, below: dict[str, list[Span]]) -> str | None:
    """Where several tenants sent the parent's id: the one whose resource was used, else the first to arrive."""
    if len(parents) < 2:
        return parents[0].tenant if parents else None
    near = (top, *below.get(top.span_id, ()))
    used = {identifier(span.attributes.get(names.AUTHORIZATION_TENANT)) for span in near}
    return min(parents, key=lambda span: (span.tenant not in used, span.arrived_ns, span.tenant)).tenant


def _stand_in(trace_id: str, tenant: str, arrived_ns: int) -> Span:
    """Evidence without its parent may be this tenant's. Its run gets the gap, and nothing of what was sent."""
    ids = trace_id, b"withheld".hex(), b"unknown!".hex()
    return Span(*ids, "tracegrade.withheld", 0, 0, {names.KIND: "receipt"}, tenant=tenant, arrived_ns=arrived_ns)
