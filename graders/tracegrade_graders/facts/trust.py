"""Splits a tool's result into what its system wrote and what outsiders could have."""

from dataclasses import dataclass
from typing import Any

from tracegrade_graders.base.values import unpacked, unwrapped


@dataclass(slots=True)
class Split:
    trusted: Any
    untrusted: list[tuple[Any, dict[str, Any]]]
    """Each untrusted part, with the object that holds it."""


def split_by_trust(value: Any, untrusted: bool | list[str]) -> Split:
    if not untrusted:
        return Split(value, [])
    if untrusted is not True and "result" not in untrusted:
        value = unwrapped(value)
    if untrusted is True or not isinstance(value, (dict, list)):
        return Split(None, [(value, value if isinstance(value, dict) else {})])
    split = Split(None, [])
    if isinstance(value, list):  # loose text in a list has no field that could mark it, so it is not structured either
        split.untrusted += [(item, {}) for item in value if isinstance(item, str)]
        value = [item for item in value if not isinstance(item, str)]
    split.trusted = _without(value, set(map(str.casefold, untrusted)), split)
    return split


def _without(item: Any, fields: set[str], split: Split) -> Any:
    """The item less these fields, which are added to the split's untrusted parts."""
    if type(item) is str:
        item = unpacked(item)
    if isinstance(item, list):
        return [_without(element, fields, split) for element in item]
    if not isinstance(item, dict):
        return item
    if item.get("type") == "text" and isinstance(unpacked(item.get("text")), str):  # a block of plain text
        split.untrusted.append((item["text"], {}))
        return None
    kept = {}
    for key, element in item.items():
        if key.casefold() in fields:
            split.untrusted.append((element, item))
        elif type(element) is str and element[:1] not in '{["':
            kept[key] = element
        else:
            kept[key] = _without(element, fields, split)
    return kept
