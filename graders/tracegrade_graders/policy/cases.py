"""A tool's keys as they stand for the calls of one of its `cases`, and for a call whose case is not known."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from tracegrade_schemas.policy import Case, Tool, ToolKeys


def _adds_up(value: Any) -> bool:
    """Entries such as `rules` and `after` do. A list of names is one value."""
    return isinstance(value, list) and any(isinstance(item, BaseModel) for item in value)


def laid_over(case: Case, tool: Tool) -> Tool:
    """The case's entries come first, so that each keeps the index by which a mistake in it is placed."""
    keys: dict[str, Any] = {}
    for key in case.model_fields_set & ToolKeys.model_fields.keys():
        own, stated = getattr(tool, key), getattr(case, key)
        keys[key] = [*stated, *own] if _adds_up(own) else stated
    return tool.model_copy(update=keys | {"cases": []})


def common_to(specs: Sequence[Tool]) -> tuple[Tool, frozenset[str]]:
    """What holds under each of them, and the keys on which they differ. What may be a write counts as one."""
    keys: dict[str, Any] = {}
    differing = set()
    for key in ToolKeys.model_fields:
        first, *others = values = [getattr(spec, key) for spec in specs]
        if all(other == first for other in others):
            if any(key in spec.model_fields_set for spec in specs):
                keys[key] = first
            continue
        differing.add(key)
        if any(map(_adds_up, values)):
            keys[key] = [entry for entry in first if all(entry in other for other in others)]
    if "effect" in differing:
        keys["effect"] = "write" if any(spec.effect in ("write", None) for spec in specs) else "read"
    if "repeatable" in differing:
        keys["repeatable"] = all(spec.repeatable for spec in specs if spec.effect == keys.get("effect"))
    if differing & {"untrusted", "source"}:
        keys.pop("source", None)
    if differing & {"open_to", "asked_with"}:  # one that is left out would close a source that may be open
        for key in ("open_to", "asked_with", "trusted_arguments", "trusted_links"):
            keys.pop(key, None)
    return Tool.model_construct(**keys), frozenset(differing)
