"""Binds a statement's `{name:Type}` parameters, whatever their size.

A server takes 128 KiB in one parameter, and a proxy far less in a URL. So a long value goes into the statement's text,
which is the request's body. It is written in hex, so that nothing in it can be read as SQL.
"""

import re
from collections.abc import Mapping
from typing import Any

from clickhouse_connect.driver.binding import format_bind_value, format_str

Parameters = Mapping[str, Any] | None

LONGEST_PARAMETER_BYTES = 1024
_NEEDS_ESCAPE = re.compile(r"[^\w/-]", re.ASCII)
_PLACEHOLDER = re.compile(r"\{(?P<name>\w+):(?P<type>[^{}]+)\}")


def bind(sql: str, parameters: Parameters) -> tuple[str, dict[str, Any]]:
    """The statement, and the parameters that it still has."""
    given = parameters or {}
    texts = {name: _text(value) for name, value in given.items()}
    short: dict[str, Any] = {}

    def place(found: re.Match[str]) -> str:
        name = found["name"]
        if len(texts.get(name, b"")) > LONGEST_PARAMETER_BYTES:
            return f"CAST(x'{texts[name].hex()}', {format_str(found['type'])})"
        if name in given:
            short[name] = given[name]
        return found[0]

    return _PLACEHOLDER.sub(place, sql), short


def _text(value: Any) -> bytes:
    """What CAST turns into the value."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, list) and (kinds := set(map(type, value))) in ({str}, {int}):  # ids, by the thousand
        if kinds == {int}:
            return str(value).encode()
        if not _NEEDS_ESCAPE.search("".join(value)):
            return "['{}']".format("','".join(value)).encode()
    return (value if isinstance(value, str) else str(format_bind_value(value))).encode()
