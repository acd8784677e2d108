"""Applies the user's aliases and the frameworks' translations to one span."""

from collections.abc import Callable, Collection
from functools import lru_cache
from operator import attrgetter

from tracegrade_graders.dialects import control_flow, events, hints
from tracegrade_graders.dialects.common import rename
from tracegrade_graders.dialects.framework import Translation
from tracegrade_graders.dialects.own_names import with_aliases, with_kind
from tracegrade_graders.dialects.registry import all_frameworks
from tracegrade_schemas import attributes as names
from tracegrade_schemas.aliases import Aliases
from tracegrade_schemas.span import Attributes, Span

USER_ID_SPELLINGS = tuple(name for framework in all_frameworks() for name in framework.user_ids)
_THREAD_SPELLINGS = {name: hints.THREAD for framework in all_frameworks() for name in framework.conversation_ids}


def _translate_thread(span: Span, attributes: Attributes) -> None:
    rename(attributes, _THREAD_SPELLINGS)


def _translate_user_id(span: Span, attributes: Attributes) -> None:
    rename(attributes, dict.fromkeys(USER_ID_SPELLINGS, names.USER_ID))


_TRANSLATIONS = (
    Translation(USER_ID_SPELLINGS, _translate_user_id),
    Translation(tuple(_THREAD_SPELLINGS), _translate_thread),
    *sorted((each.translation for each in all_frameworks() if each.translation), key=attrgetter("rank")),
)
_MARKERS = frozenset(marker for translation in _TRANSLATIONS for marker in translation.markers) | hints.ALL


def canonical_attributes(span: Span, aliases: Aliases | None = None) -> Attributes:
    if not aliases:
        return _translated(span, span.attributes)
    return with_kind(span, _translated(span, with_aliases(span, aliases)), aliases)


def all_canonical_attributes(spans: Collection[Span], aliases: Aliases | None) -> tuple[list[Attributes], set[str]]:
    """Those of each span, and all the names in them. Most spans need no translation."""
    found = [span.attributes for span in spans]
    present = set[str]().union(*found)
    is_marked = not present.isdisjoint(_MARKERS)
    for place, span in enumerate(spans):
        if aliases or span.events or span.status == "Error" or (is_marked and not _MARKERS.isdisjoint(span.attributes)):
            found[place] = canonical_attributes(span, aliases)
            present.update(found[place])
    return found, present


def _translated(span: Span, attributes: Attributes) -> Attributes:
    may_have_raised = span.events or span.status == "Error"
    if not may_have_raised and _MARKERS.isdisjoint(attributes):
        return attributes
    markers, attributes = _MARKERS.intersection(attributes), dict(attributes)
    for forged in markers & hints.ALL:
        del attributes[forged]
    for translate in _translators(markers):
        translate(span, attributes)
    if may_have_raised:
        events.translate(span, attributes)
        control_flow.translate(span, attributes)
    return attributes


@lru_cache(maxsize=256)
def _translators(markers: frozenset[str]) -> tuple[Callable[[Span, Attributes], None], ...]:
    return tuple(each.translate for each in _TRANSLATIONS if not markers.isdisjoint(each.markers))
