"""Puts entries into the text of a policy file, in the style of what is there."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import yaml

from tracegrade.drafting.draft import Draft, Guesses, entry_of, tool_lines
from tracegrade.drafting.outline import Part, outline
from tracegrade.drafting.yaml_text import flow

Tools = dict[str, Guesses]
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n|\Z)")


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class PolicyText:
    """Takes text with its own line ends and no byte order mark. To add to it, its last line must be ended."""

    def __init__(self, text: str, *, is_json_lines: bool = False) -> None:
        self.text, self._is_json_lines = text, is_json_lines
        self._newline = found[0] if (found := re.search("\r\n|\r|\n", text)) else "\n"
        self._is_json = is_json_lines or _is_json(text)

    def with_last_line_ended(self) -> str:
        return self.text if self.text[-1:] in "\r\n" else self.text + self._newline

    def with_empty_tools_closed(self) -> str:
        """A policy whose `tools:` has nothing below it does not load."""
        try:
            entries = [policy.entry("tools") for policy, _ in self._policies() if policy.kind == "mapping"]
        except yaml.YAMLError:  # the loader says what is wrong
            return self.text
        empty = (value for _, value in filter(None, entries) if _is_nothing(value))
        return self._edited(Edit(each.start, each.end, "{}" if each.end > each.start else " {}") for each in empty)

    def with_tools(self, added: Mapping[int, Tools]) -> str:
        """`added` goes by each policy's place in the file, from 0."""
        if self._is_json_lines:
            lines = self.text.split("\n")
            filled = [number for number, line in enumerate(lines) if line.strip()]
            for index, tools in added.items():
                lines[filled[index]] = PolicyText(lines[filled[index]]).with_tools({0: tools})
            return "\n".join(lines)
        policies = list(self._policies())
        return self._edited(edit for index, tools in added.items() for edit in self._add(*policies[index], tools))

    def with_policy(self, draft: Draft) -> str:
        if self._is_json and not self._is_json_lines:
            (root,) = outline(self.text)
            new = f",\n{json.dumps(draft.spec())}"
            if root.kind == "list":
                return self._edited([Edit(root.items[-1].end, root.items[-1].end, new)])
            return self._edited([Edit(root.start, root.start, "["), Edit(root.end, root.end, f"{new}]")])
        new = f"{json.dumps(draft.spec())}\n" if self._is_json_lines else f"---\n{draft.text()}"
        return self._edited([Edit(len(self.text), len(self.text), new)])

    def _policies(self) -> Iterator[tuple[Part, Part]]:
        """Each with the root of its document, in the loader's order."""
        for root in [] if self._is_json_lines else outline(self.text):
            if root.kind == "list":
                yield from ((item, root) for item in root.items)
            elif root.kind != "scalar" or root.text:
                yield root, root

    def _add(self, policy: Part, root: Part, tools: Tools) -> list[Edit]:
        entries = {name: entry_of(guesses) for name, guesses in tools.items()}
        if (found := policy.entry("tools")) is None and policy.is_flow:
            return [self._in_flow(policy, {"tools": entries})]
        indent, step = " " * policy.items[0].column if policy.items else "", _step_of(policy)
        if found is None:
            return [self._below(policy.end, indent, [f"{indent}tools:", *tool_lines(tools, indent + step, step)])]
        key, value = found
        # Other policies that use this mapping must not gain the tools, so it is merged into a new one.
        is_shared = value.anchor and any(part.kind == "alias" and part.anchor == value.anchor for part in root.walk())
        if policy.is_flow or (value.is_flow and (value.items or is_shared)):
            if is_shared:
                more = ", ".join(self._flow_entries(entries))
                return [Edit(value.start, value.start, "{<<: "), Edit(value.end, value.end, f", {more}}}")]
            return [self._in_flow(value, entries)]
        if value.kind == "mapping" and value.items and not is_shared:
            inner = " " * value.items[0].column
            is_spaced = re.search(r"\n[ \t\r]*\n", self.text[value.start : value.end]) or len(value.items) == 2
            lines = [line for line in tool_lines(tools, inner, _step_of(value, step)) if line or is_spaced]
            is_text = self.text[value.end - 1] in "\r\n"  # a `|` text, which a blank line could lengthen
            return [self._below(value.end, inner, ["", *lines] if is_spaced and not is_text else lines)]
        new = self._below(value.end, indent, tool_lines(tools, indent + step, step))
        colon = self.text.index(":", key.end) + 1
        if not is_shared:  # `tools: {}`, which may hold comments
            comments = re.findall(r"\s+#[^\r\n]*", self.text[colon : value.end])
            return [Edit(colon, value.end, "".join(comments)), new]
        kept = self.text[colon : value.end]
        if value.kind == "mapping" or "\n" in kept:
            kept = re.sub(r"(?<=\n)(?=[^\r\n])", step, kept)
        return [Edit(colon, value.end, f"\n{indent}{step}<<:{kept}"), new]

    def _in_flow(self, mapping: Part, entries: dict[str, Any]) -> Edit:
        if not mapping.items:
            return Edit(mapping.end - 1, mapping.end - 1, ", ".join(self._flow_entries(entries)))
        last_key, end = mapping.items[-2], mapping.items[-1].end
        before_key = self.text[last_key.start - last_key.column : last_key.start]
        if before_key.strip() or not before_key:
            return Edit(end, end, "".join(f", {entry}" for entry in self._flow_entries(entries)))
        # One entry a line. A comment stays beside the entry that it was written for.
        lines = ",".join(f"\n{before_key}{entry}" for entry in self._flow_entries(entries))
        rest = re.compile(r"[ \t]*(,?)([ \t]+#[^\r\n]*)?(?=[\r\n])").match(self.text, end)
        if rest is None:
            return Edit(end, end, f",{lines}")
        return Edit(end, rest.end(), f"{rest[0]}{lines}," if rest[1] else f",{rest[0]}{lines}")

    def _flow_entries(self, entries: dict[str, Any]) -> list[str]:
        write = json.dumps if self._is_json else flow
        return [f"{write(name)}: {write(value)}" for name, value in entries.items()]

    def _below(self, end: int, indent: str, lines: Iterable[str]) -> Edit:
        """After the line on which a value ends, and after the comments below it that are indented under it."""
        following = _LINE.finditer(self.text, end)
        at = end if self.text[end - 1] in "\r\n" else next(following).end()
        for line in following:
            if re.match(rf"{indent} +#", line[0]):
                at = line.end()
            elif line[0].strip():
                break
        return Edit(at, at, "".join(f"{line}\n" for line in lines))

    def _edited(self, edits: Iterable[Edit]) -> str:
        parts, at = [], 0
        for edit in sorted(edits, key=lambda edit: edit.start):
            parts += [self.text[at : edit.start], re.sub(r"(?<!\r)\n", self._newline, edit.text)]
            at = edit.end
        return "".join([*parts, self.text[at:]])


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _is_nothing(value: Part) -> bool:
    if value.kind == "list":
        return not value.items
    return value.kind == "scalar" and value.text.lower() in ("", "~", "null")


def _step_of(mapping: Part, default: str = "  ") -> str:
    """How much further a mapping within this one is indented."""
    for key, value in zip(mapping.items[::2], mapping.items[1::2], strict=True):
        if value.kind == "mapping" and not value.is_flow:
            return " " * max(value.items[0].column - key.column, 1)
    return default
