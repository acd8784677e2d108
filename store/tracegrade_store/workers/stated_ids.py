"""The ids that traces state, read without loading their spans."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tracegrade_store.engine.database import Database
from tracegrade_store.spans.pieces import JOINED_ROWS, whole_attributes

_IDS_PER_QUERY = 10_000


class Source(NamedTuple):
    attribute: str
    field: str = ""
    """Where the attribute is a JSON object."""


def stated_ids(db: Database, trace_ids: Collection[str], kinds: Sequence[Sequence[Source]]) -> dict[str, list[int]]:
    """For each trace that states any, a digest of its id of each kind, or 0: from the first source that a span has."""
    names = sorted({source.attribute for sources in kinds for source in sources})
    fields = sorted({source.field for sources in kinds for source in sources})

    def text(source: Source) -> str:
        value = f"stated[{{names:Array(String)}}[{names.index(source.attribute) + 1}]]"
        field = f"{{fields:Array(String)}}[{fields.index(source.field) + 1}]"
        return f"JSONExtractString({value}, {field})" if source.field else value

    firsts = ", ".join(f"arrayFirst(id -> id != '', [{', '.join(map(text, sources))}])" for sources in kinds)
    query = f"""
        SELECT TraceId, arrayMap(id -> if(id = '', 0, cityHash64(id)), [{firsts}]) AS ids
        FROM (
            SELECT TraceId, maxMap({whole_attributes("names")}) AS stated
            FROM spans PREWHERE TraceId IN {{traces:Array(String)}} GROUP BY TraceId
        )
        WHERE arrayMax(ids) > 0 SETTINGS max_threads = 1, max_block_size = {JOINED_ROWS}
    """
    found: dict[str, list[int]] = {}
    ordered = sorted(trace_ids)
    for first in range(0, len(ordered), _IDS_PER_QUERY):
        traces = ordered[first : first + _IDS_PER_QUERY]
        found.update(db.rows(query, {"traces": traces, "names": names, "fields": fields}))
    return found
