"""Applies the frameworks' restatements to one trace."""

from tracegrade_graders.dialects.draft import Draft
from tracegrade_graders.dialects.log_records import distinct
from tracegrade_graders.dialects.registry import all_frameworks
from tracegrade_schemas.span import Span

_RESTATEMENTS = [each.restatement for each in all_frameworks() if each.restatement]
_SPAN_NAMES = frozenset(name for each in _RESTATEMENTS for name in each.span_names)
_RECORD_PREFIXES = tuple(each.record_prefix for each in _RESTATEMENTS)


def is_own_name(name: str) -> bool:
    """Whether a framework that is restated knows a span or a log record by this name."""
    return name in _SPAN_NAMES or name.startswith(_RECORD_PREFIXES)


def restated(spans: dict[str, Span], records: list[Span]) -> Draft | None:
    """Takes the spans by id, with their records folded in. None where no framework has anything to restate."""
    span_names = {span.name for span in spans.values() if span.name in _SPAN_NAMES}
    if not (span_names or records):
        return None
    events = {event.name for each in records for event in each.events if event.name.startswith(_RECORD_PREFIXES)}
    if not (span_names or events):
        return None
    draft = Draft(spans, distinct(record for record in records if record.parent_id not in spans))
    for each in _RESTATEMENTS:
        if span_names.intersection(each.span_names) or any(name.startswith(each.record_prefix) for name in events):
            each.restate(draft)
    return draft
