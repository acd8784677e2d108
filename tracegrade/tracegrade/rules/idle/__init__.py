"""Finds the keys of a policy that can never take effect. Each module looks for one kind."""

from collections import Counter
from collections.abc import Iterator, Mapping

from tracegrade.rules.documents import Document
from tracegrade.rules.idle.arguments import absent_fields
from tracegrade.rules.idle.codes import idle_severities, idle_waivers
from tracegrade.rules.idle.conditions import constant_conditions, shadowed_entries, unused_definitions
from tracegrade.rules.idle.keys import Idle
from tracegrade.rules.idle.order import impossible_orders
from tracegrade.rules.idle.tool_keys import idle_policy_keys, idle_tool_keys
from tracegrade_graders.policy.rulebook import CompiledPolicy

_FINDERS = (
    *(idle_tool_keys, idle_policy_keys, impossible_orders, constant_conditions, shadowed_entries),
    *(absent_fields, unused_definitions, idle_severities, idle_waivers),
)


def idle_keys(documents: Mapping[CompiledPolicy, Document]) -> list[str]:
    """Each with its file and line. A key of an included file counts only if no policy that has it has a use for it."""
    readers = Counter(place for document in documents.values() for place in _places_in(document))
    found: Counter[tuple[str, str]] = Counter()
    for policy, document in documents.items():
        found.update({(document.place(idle.path), idle.message) for idle in _idle_in(policy, document)})
    told = (each for each, count in found.items() if count >= readers[each[0]])
    return [f"{place}: {message}" for place, message in sorted(told, key=_in_reading_order)]


def _idle_in(policy: CompiledPolicy, document: Document) -> Iterator[Idle]:
    for idle in (idle for finder in _FINDERS for idle in finder(policy)):
        is_shared = document.files.get(idle.path, document.file) != document.file
        if not (is_shared and idle.path[0] == "define"):  # a shared file offers more than each policy takes
            yield idle


def _places_in(document: Document) -> set[str]:
    return {f"{document.files.get(path, document.file)}:{line}" for path, line in document.lines.items()}


def _in_reading_order(told: tuple[str, str]) -> tuple[str, int, str]:
    file, _, line = told[0].rpartition(":")
    return file, int(line), told[1]
