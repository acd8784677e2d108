"""A condition's syntax tree, read from the `cel.expr.CheckedExpr` message that CEL's compiler gives.

The library ships no Python classes for that message, so its fields are read by their numbers in CEL's `syntax.proto`.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from tracegrade_graders.policy.conditions.library import SEARCHES


@dataclass(frozen=True, slots=True)
class Constant:
    value: bool | int | float | str | None


@dataclass(frozen=True, slots=True)
class Verbatim:
    """A constant that JSON has no value for, as CEL text: a type, an unsigned number or bytes."""

    text: str


@dataclass(frozen=True, slots=True)
class Variable:
    name: str


@dataclass(frozen=True, slots=True)
class Item:
    """The variable of a macro, such as `c` in `calls.all(c, ...)`."""

    name: str


@dataclass(frozen=True, slots=True)
class Has:
    holder: "Node"
    field: str


@dataclass(frozen=True, slots=True)
class Call:
    """A function or an operator, by CEL's name for it. A method's receiver is its first argument."""

    function: str
    arguments: tuple["Node", ...]
    is_method: bool = False


@dataclass(frozen=True, slots=True)
class Quantifier:
    macro: str
    """`all`, `exists` or `exists_one`."""
    items: "Node"
    name: str
    test: "Node"


@dataclass(frozen=True, slots=True)
class Projection:
    """`filter` and `map`: the `output` for each item that passes the `test`."""

    items: "Node"
    name: str
    test: "Node"
    output: "Node"


@dataclass(frozen=True, slots=True)
class Search:
    macro: str
    """`latest`, the last item that passes the `test`, or `since`, the items after it."""
    items: "Node"
    name: str
    test: "Node"


Node = Constant | Verbatim | Variable | Item | Has | Call | Quantifier | Projection | Search

AND, OR, CHOICE, EQUALS, DIFFERS, IN, PLUS = "_&&_", "_||_", "_?_:_", "_==_", "_!=_", "@in", "_+_"
NOT = "!_"
INDEX = "_[_]"
"""Stands for `a.b` too, as `a["b"]`."""
LIST, MAP, MESSAGE = "@list", "@map", "@message"
"""Literals are calls too. A map's arguments are its keys and values in turn."""


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Has(holder):
            return (holder,)
        case Call(_, arguments):
            return arguments
        case Quantifier(_, items, _, test) | Search(_, items, _, test):
            return items, test
        case Projection(items, _, test, output):
            return items, test, output
    return ()


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from walk(child)


def read_tree(serialized: bytes, variables: tuple[str, ...]) -> Node:
    checked = _Message(serialized).message(2)  # it comes packed in a `google.protobuf.Any`
    return _node(checked.message(4), {name: Variable(name) for name in variables})


class _Message:
    def __init__(self, serialized: bytes) -> None:
        self.fields: dict[int, list[Any]] = defaultdict(list)
        for field in UnknownFieldSet(Empty.FromString(serialized)):  # type: ignore[attr-defined]
            self.fields[field.field_number].append(field.data)

    def messages(self, number: int) -> list["_Message"]:
        return [_Message(each) for each in self.fields[number]]

    def message(self, number: int) -> "_Message":
        return _Message(self.fields[number][0])

    def text(self, number: int) -> str:
        return b"".join(self.fields[number]).decode()


def _node(expression: _Message, scope: dict[str, Node]) -> Node:
    def nodes(holder: _Message, number: int) -> tuple[Node, ...]:
        return tuple(_node(each, scope) for each in holder.messages(number))

    kind = max(expression.fields)  # the only other field is its id, number 2
    body = expression.message(kind)
    match kind:
        case 3:
            return _constant(body)
        case 4 if body.text(1).startswith("."):  # a leading dot reaches past a macro's variable of the same name
            name = body.text(1)[1:]
            return Variable(name) if name in scope else Verbatim(name)
        case 4:
            return scope.get(body.text(1), Verbatim(body.text(1)))
        case 5:
            (holder,), field = nodes(body, 1), body.text(2)
            return Has(holder, field) if any(body.fields[3]) else Call(INDEX, (holder, Constant(field)))
        case 6:
            operands = nodes(body, 1) + nodes(body, 3)
            if body.text(2) in SEARCHES and isinstance(found := operands[0], Projection):
                return Search(body.text(2), found.items, found.name, found.test)
            return Call(body.text(2), operands, is_method=bool(body.fields[1]))
        case 7:
            return Call(LIST, nodes(body, 1))
        case 8:
            parts = tuple(part for entry in body.messages(2) for part in nodes(entry, 3) + nodes(entry, 4))
            return Call(MESSAGE if body.text(1) else MAP, parts)
    name = body.text(1)
    return _macro(_node(body.message(2), scope), name, _node(body.message(6), scope | {name: Item(name)}))


def _macro(items: Node, name: str, step: Node) -> Node:
    """The compiler expands each macro to a loop, whose step tells which one it was."""
    test: Node = Constant(True)
    if isinstance(step, Call) and step.function == CHOICE:
        test, step, _ = step.arguments
    match step:
        case Call("_&&_", (_, test)):
            return Quantifier("all", items, name, test)
        case Call("_||_", (_, test)):
            return Quantifier("exists", items, name, test)
        case Call("_+_", (_, Constant(1))):
            return Quantifier("exists_one", items, name, test)
        case Call("_+_", (_, Call("@list", (output,)))):
            return Projection(items, name, test, output)
    raise ValueError(f"CEL gave a loop of an unknown form: {step}")


def _constant(constant: _Message) -> Node:
    ((kind, (value,)),) = constant.fields.items()
    match kind:
        case 1:
            return Constant(None)
        case 2:
            return Constant(bool(value))
        case 3 | 5:
            return Constant(struct.unpack("<q" if kind == 3 else "<d", value.to_bytes(8, "little"))[0])
        case 4:
            return Verbatim(f"{value}u")
        case 6 if b"\0" not in value:  # the library cuts a text that it is handed at the first NUL
            return Constant(value.decode())
    escaped = 'b"' + "".join(f"\\x{byte:02x}" for byte in value) + '"'
    return Verbatim(f"string({escaped})" if kind == 6 else escaped)
