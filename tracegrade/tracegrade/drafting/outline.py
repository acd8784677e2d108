"""Where each value of a YAML text stands, so that text can be put in without touching the rest."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")


@dataclass(eq=False, slots=True)
class Part:
    kind: Literal["scalar", "alias", "mapping", "list"]
    start: int
    end: int
    """Just after its last character, with no comment that follows."""
    column: int
    anchor: str | None
    """Its own, or the one that an alias names."""
    text: str = ""
    is_flow: bool = False
    items: list["Part"] = field(default_factory=list)
    """Of a mapping, keys and values by turns."""

    def entry(self, key: str) -> tuple["Part", "Part"] | None:
        pairs = zip(self.items[::2], self.items[1::2], strict=True)
        return next((pair for pair in pairs if pair[0].text == key), None)

    def walk(self) -> Iterator["Part"]:
        pending = [self]
        while pending:
            yield (part := pending.pop())
            pending += part.items


def outline(text: str) -> list[Part]:
    """The root of each document. Raises YAMLError."""
    line_starts = [0, *(found.end() for found in _BREAK.finditer(text)), len(text)]

    def at(mark: Any) -> int:
        return min(line_starts[mark.line] + int(mark.column), len(text))

    stack = [Part("list", 0, 0, 0, None)]
    for event in yaml.parse(text, yaml.CBaseLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            part = stack.pop()
            part.end = at(event.end_mark) if part.is_flow else part.items[-1].end
        elif isinstance(event, yaml.NodeEvent):
            start: Any = event.start_mark
            part = Part("alias", at(start), at(event.end_mark), start.column, event.anchor)
            stack[-1].items.append(part)
            if isinstance(event, yaml.ScalarEvent):
                part.kind, part.text = "scalar", event.value
            elif isinstance(event, yaml.CollectionStartEvent):
                part.kind = "mapping" if isinstance(event, yaml.MappingStartEvent) else "list"
                part.is_flow = bool(event.flow_style)
                stack.append(part)
    return stack[0].items
