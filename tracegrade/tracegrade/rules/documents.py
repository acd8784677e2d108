"""YAML and JSON Lines as plain values that remember their lines.

YAML 1.1 guesses types, so that `no` is false, `012` is ten and `1.10` is 1.1. Here a bare word is text for the
models to convert. Only in schemas, arguments and states is it typed, and there as JSON would type it.
"""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from tracegrade.common.errors import UserError

KeyPath = tuple[str | int, ...]
WordReader = Callable[[str, KeyPath], Any]
"""Gives the value of a bare word at a path."""

MAX_DEPTH = 64
MAX_ALIASED_VALUES = 200_000

_CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_NUMBER = re.compile(r"-?(?=\.?[0-9])(?:0|[1-9][0-9]*)?(?P<fraction>(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)")
_QUOTE_THE_CONDITION = "YAML reads a leading `!` as a tag: put the whole condition in quotes, as in '!has(args.to)'"


@dataclass(slots=True)
class Document:
    """One policy or task."""

    file: Path
    line: int
    value: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)
    files: dict[KeyPath, Path] = field(default_factory=dict)
    """Where it is made of several files: the one that states each key."""
    _paths: dict[tuple[str, ...], KeyPath] = field(default_factory=dict, init=False, repr=False, compare=False)
    _indexed: int = field(default=0, init=False, repr=False, compare=False)

    def place(self, path: KeyPath = ()) -> str:
        """`file:line` of a path, passing over parts that the user did not write, such as a lone item's index."""
        if self._indexed != len(self.lines):  # a report may ask for thousands
            self._paths = {tuple(str(key).lower() for key in keys): keys for keys in self.lines}
            self._indexed = len(self.lines)
        paths = self._paths
        written: tuple[str, ...] = ()
        for part in path:
            if (longer := (*written, str(part).lower())) in paths:
                written = longer
        keys = paths.get(written, ())
        return f"{self.files.get(keys, self.file)}:{self.lines.get(keys, self.line)}"


_STAND_INS: ContextVar[dict[Path, str] | None] = ContextVar("stand_ins", default=None)


@contextmanager
def standing_in(texts: Mapping[Path, str]) -> Iterator[None]:
    """Reads these texts in place of their files, to try an edit before it is written."""
    token = _STAND_INS.set({file.resolve(): re.sub(r"\r\n?", "\n", text) for file, text in texts.items()})
    try:
        yield
    finally:
        _STAND_INS.reset(token)


def read_text(file: Path) -> str:
    if (texts := _STAND_INS.get()) and file.resolve() in texts:
        return texts[file.resolve()]
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{file}:{line}: the file is not UTF-8 text", "save it as UTF-8") from None


def read_documents(file: Path, bare_word: WordReader | None = None) -> list[Document]:
    """Each YAML document, each item of a top-level list, or each JSON line."""
    text = read_text(file)
    reader = _YamlReader(file, text, bare_word or _bare_word)
    documents = list(_json_lines(file, text) if is_json_lines(file, text) else reader.documents())
    if not documents:
        raise UserError(f"{file}:1: the file is empty")
    return documents


def is_json_lines(file: Path, text: str) -> bool:
    if text.lstrip().startswith("["):  # a JSON array, whatever the file's name
        return False
    return file.suffix.lower() in (".jsonl", ".ndjson") or bool(re.match(r'\s*\{ *".*\}\s*\n\s*\{', text))


def _json_lines(file: Path, text: str) -> Iterator[Document]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            yield Document(file, number, json.loads(line, object_pairs_hook=_without_repeats))
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            raise UserError(f"{file}:{number}: bad JSON: {cause}", "write one JSON object on each line") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key `{key}` is repeated")
        mapping[key] = value
    return mapping


def _holds_json(path: KeyPath) -> bool:
    if path[:1] in (("state",), ("approved",)) or path[:2] == ("fault", "set"):  # of a suite's task
        return True
    if path[:1] == ("tools",) and path[2:3] == ("cases",):  # with an index, unless it is the only one
        return any(key in ("arguments", "result") for key in path[3:5])
    return len(path) >= 3 and path[0] in ("tools", "writes", "replies") and path[2] in ("arguments", "result")


def _bare_word(text: str, path: KeyPath) -> Any:
    if text.lower() in _CONSTANTS or _holds_json(path):
        return json_word(text)
    return _SWITCHES.get(text.lower(), text) if path and isinstance(path[-1], str) else text


def json_word(text: str) -> Any:
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    number = _NUMBER.fullmatch(text)
    if not number or not math.isfinite(float(text)):
        return text
    return float(text) if number["fraction"] else int(text)


class _YamlReader:
    def __init__(self, file: Path, text: str, bare_word: WordReader) -> None:
        self.file, self.text, self.bare_word = file, text, bare_word
        self.values_left = len(text) + MAX_ALIASED_VALUES

    def documents(self) -> Iterator[Document]:
        try:
            self._check_events()
            roots = list(yaml.compose_all(self.text, yaml.CBaseLoader))
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.reader.ReaderError as error:
            line = self.text.encode().count(b"\n", 0, error.position) + 1
            raise UserError(f"{self.file}:{line}: bad YAML: {error.reason}", "save the file as UTF-8 text") from None
        for root in roots:
            for node in root.value if isinstance(root, yaml.SequenceNode) else [root] if root.value != "" else []:
                document = Document(self.file, node.start_mark.line + 1)
                document.value = self._value(node, (), document.lines)
                yield document

    def _check_events(self) -> None:
        """Comes before composing, which recurses in C and forgets a bare `!`."""
        depth = 0
        for event in yaml.parse(self.text, yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise self._error(event.start_mark, f"nested more than {MAX_DEPTH} levels deep")
            if getattr(event, "tag", None):
                message = f"a value begins with an unquoted `!` in `{self._line_at(event.start_mark)}`"
                raise self._error(event.start_mark, message, _QUOTE_THE_CONDITION)

    def _value(self, node: yaml.Node, path: KeyPath, lines: dict[KeyPath, int]) -> Any:
        self._spend(node, len(path))
        if isinstance(node, yaml.ScalarNode):
            # A bare `approval:` asks for one. Any other blank would switch a check off unnoticed.
            if not node.style and not node.value and path and path[-1] != "approval":
                what = f"`{path[-1]}`" if isinstance(path[-1], str) else "the list item"
                raise UserError(f"{self.file}:{lines[path]}: {what} has no value", "give it one, or remove it")
            return node.value if node.style else self.bare_word(node.value, path)
        if isinstance(node, yaml.SequenceNode):
            lines |= {(*path, index): item.start_mark.line + 1 for index, item in enumerate(node.value)}
            return [self._value(item, (*path, index), lines) for index, item in enumerate(node.value)]
        mapping = {}
        for name, (key, value) in self._entries(node, len(path)).items():
            lines[(*path, name)] = key.start_mark.line + 1
            mapping[name] = self._value(value, (*path, name), lines)
        return mapping

    def _entries(self, node: yaml.Node, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's own keys, over those that `<<` merges in."""
        if not isinstance(node, yaml.MappingNode):
            raise self._error(node.start_mark, "`<<` can merge only mappings")
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            self._spend(node, depth)
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key.start_mark, f"a key must be text in `{self._line_at(key.start_mark)}`")
            if key.value in own:
                hint = f"it is also on line {own[key.value][0].start_mark.line + 1}; keep one"
                raise self._error(key.start_mark, f"the key `{key.value}` is repeated", hint)
            own[key.value] = key, value
        if "<<" in own and not getattr(own["<<"][0], "style", None):  # quoted, it is an ordinary key
            _, merged = own.pop("<<")
            for source in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
                self._spend(source, depth)
                own = self._entries(source, depth + 1) | own
        return own

    def _spend(self, node: yaml.Node, depth: int) -> None:
        self.values_left -= 1
        if depth > MAX_DEPTH:
            raise self._error(node.start_mark, f"aliases refer to themselves or nest more than {MAX_DEPTH} levels deep")
        if self.values_left < 0:
            raise self._error(node.start_mark, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values")

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> UserError:
        # An unclosed quote or bracket is noticed lines later, but is mended where it opens.
        unclosed = re.search("flow|quoted|simple key", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        line = self._line_at(mark)
        if re.search(r"[:,\[-] +!", line):
            return self._error(mark, f"a value begins with an unquoted `!` in `{line}`", _QUOTE_THE_CONDITION)
        hint = "check the indentation and brackets, and quote a value that holds `: ` or begins with a quote or symbol"
        if re.search(r"(^|[:,\[{-] *)\*", line):
            hint = 'put a name that begins with `*` in quotes, as in "*_delete"'
        elif re.search(r"^ *\t", self.text, re.MULTILINE):
            hint = "indent with spaces, not tabs"
        elif "\N{NO-BREAK SPACE}" in self.text:
            hint = "the file holds no-break spaces, as text copied from a page often does; use plain ones"
        return self._error(mark, f"bad YAML in `{line}`: {error.problem}", hint)

    def _line_at(self, mark: Any) -> str:
        return "".join(self.text.splitlines()[mark.line : mark.line + 1]).strip()[:120]

    def _error(self, mark: Any, message: str, hint: str = "") -> UserError:
        return UserError(f"{self.file}:{mark.line + 1}: {message}", hint)
