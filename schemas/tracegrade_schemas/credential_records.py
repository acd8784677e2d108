"""Credentials in JSON whose name is not their own key: header pairs, `{"value": …, "name": …}`, and cookie jars."""

import re
from collections.abc import Iterator
from typing import Any

from tracegrade_schemas.credential_names import NAMES, is_credential

RECORD_HINT = rf"""{NAMES}"\s*(?:[,}}]|:\s*\{{)"""
"""RE2, for a quick search."""
_JAR = re.compile(r"cookies?\Z", re.IGNORECASE)
_COOKIE_VALUE = re.compile(r"(?=\D*\d)\S{6,}|\S{16,}")  # unlike a flavour, or a setting such as `dark`


def credentials_held_by(value: Any) -> set[str]:
    found: set[str] = set()
    pending = [value]
    while pending:
        if isinstance(holder := pending.pop(), dict | list):
            found.update(_in_record(holder) if isinstance(holder, dict) else _in_pairs(holder))
            pending += holder.values() if isinstance(holder, dict) else holder
    return found


def _in_record(record: dict[str, Any]) -> Iterator[str]:
    yield from _if_credential(record.get("name", record.get("key")), record.get("value"))
    for name, inner in record.items():
        if isinstance(inner, dict):
            yield from _if_credential(name, inner.get("value"))
        if isinstance(inner, dict | list) and _JAR.search(name):
            cookies = inner if isinstance(inner, list) else [inner] if "value" in inner else inner.values()
            values = (each.get("value") if isinstance(each, dict) else each for each in cookies)
            yield from (each for each in values if isinstance(each, str) and _COOKIE_VALUE.fullmatch(each))


def _in_pairs(items: list[Any]) -> Iterator[str]:
    for pair in items:
        if isinstance(pair, list) and len(pair) == 2:
            yield from _if_credential(*pair)


def _if_credential(name: Any, value: Any) -> Iterator[str]:
    if isinstance(name, str) and isinstance(value, str) and is_credential(name, value):
        yield value
