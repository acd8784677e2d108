"""What a condition reads, told from its syntax tree."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from tracegrade_graders.policy.conditions.syntax import (
    AND,
    CHOICE,
    INDEX,
    MAP,
    Call,
    Constant,
    Has,
    Node,
    Projection,
    Quantifier,
    Variable,
    children,
    walk,
)


class Equation(NamedTuple):
    """A condition can hold only if `prior.<side>.<field> == args.<argument>`."""

    side: str
    field: str
    argument: str
    is_all: bool
    """The condition says nothing else."""


def fields_read(tree: Node, variable: str) -> set[str] | None:
    fields, uses = [], 0
    for node in walk(tree):
        match node:
            case Has(Variable(name), field) | Call("_[_]", (Variable(name), Constant(str(field)))) if name == variable:
                fields.append(field)
            case Variable(name) if name == variable:
                uses += 1
    return set(fields) if len(fields) == uses else None


def equation_in(tree: Node) -> Equation | None:
    for conjunct in _conjuncts(tree):
        match conjunct:
            case Call("_==_", sides):
                match sorted(map(_path, sides)):
                    case [("args", argument), ("prior", "args" | "result" as side, field)]:
                        return Equation(side, field, argument, is_all=conjunct is tree)
    return None


def _conjuncts(node: Node) -> Iterator[Node]:
    if isinstance(node, Call) and node.function == AND:
        for argument in node.arguments:
            yield from _conjuncts(argument)
    else:
        yield node


def _path(node: Node) -> tuple[str, ...]:
    """A variable and the fields that are selected from it; empty for anything else."""
    match node:
        case Variable(name):
            return (name,)
        case Call(function, (holder, Constant(str(field)))) if function == INDEX and (path := _path(holder)):
            return (*path, field)
    return ()


def tells_whole_numbers_from_doubles(tree: Node) -> bool:
    """Whether 5 in place of 5.0 can change a value, rather than only cause or cure an error."""
    return any(isinstance(node, Call) and node.function in ("_/_", "type", "string", "format") for node in walk(tree))


class _Change(IntEnum):
    """What shuffling a list can do to a value."""

    NONE = 0
    SHUFFLES = 1
    ANY = 2


def reads_order(tree: Node, of: Node) -> bool:
    return _change(tree, of) is not _Change.NONE


def sources_read_in_order(tree: Node) -> tuple[Node, ...]:
    """What each `map` and `filter` goes through, where the order of its output can change the answer."""
    return tuple(node.items for node in walk(tree) if isinstance(node, Projection) and reads_order(tree, node))


def may_be_map(node: Node, values: dict[str, Any]) -> bool:
    if path := _path(node):
        value: Any = values
        for field in path:
            value = value.get(field) if isinstance(value, dict) else None
        return isinstance(value, dict)
    return node.function in (INDEX, MAP, CHOICE, "dyn") if isinstance(node, Call) else not isinstance(node, Projection)


def _change(node: Node, shuffled: Node) -> _Change:
    parts = [_change(child, shuffled) for child in children(node)]
    most = max(parts, default=_Change.NONE)
    if most is not _Change.SHUFFLES:
        return max(most, _Change.SHUFFLES) if node == shuffled else most
    match node:
        case Quantifier() | Projection() if not any(parts[1:]):
            return _Change.NONE if isinstance(node, Quantifier) else _Change.SHUFFLES
        case Call("size" | "type" | "sum"):
            return _Change.NONE
        case Call("@in") if not parts[0]:
            return _Change.NONE
        case Call("_==_" | "_!=_", sides) if any(map(_has_one_order, sides)):
            return _Change.NONE
        case Call("_+_" | "_?_:_" | "dyn"):
            return _Change.SHUFFLES
    return _Change.ANY


def _has_one_order(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "@list" and len(node.arguments) < 2
