"""Writes values as YAML in which hostile text stays text."""

import math
import re
import textwrap
from typing import Any

import yaml

from tracegrade.common.terminal import safe

WIDTH = 110
_BARE = re.compile(r"(?!(?:true|false|null|yes|no|on|off)\Z)[a-z_][a-z0-9_.-]*", re.IGNORECASE | re.ASCII)


def comment(text: str, indent: str = "") -> list[str]:
    return [f"{indent}# {line}" for line in textwrap.wrap(safe(text), WIDTH - len(indent))]


def block(key: str, value: Any, room: int, step: str) -> list[str]:
    line = f"{flow(key)}: {flow(value)}"
    if key == "cases" and isinstance(value, list) and all(isinstance(case, dict) and case for case in value):
        entries = (enumerate(case.items()) for case in value)
        return [
            "cases:",
            *(f"{step}{' ' if i else '-'} {flow(k)}: {flow(v)}" for each in entries for i, (k, v) in each),
        ]
    if len(line) <= room or not isinstance(value, dict) or not value:
        return [line]
    return [
        f"{flow(key)}:",
        *(step + part for name, item in value.items() for part in block(name, item, room - len(step), step)),
    ]


def flow(value: Any) -> str:
    """One line of ASCII. Policies read bare words by JSON's rules, so PyYAML must not choose what to quote."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if isinstance(value, str):
        return value if _BARE.fullmatch(value) else yaml.safe_dump(value, default_style='"', width=math.inf).strip()
    return "null" if value is None else str(value).lower()
