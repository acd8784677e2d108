"""Which items of a list variable can matter to a condition, told from its syntax tree."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tracegrade_graders.policy.conditions.syntax import (
    AND,
    INDEX,
    NOT,
    OR,
    Call,
    Constant,
    Has,
    Item,
    Node,
    Projection,
    Quantifier,
    Search,
    Variable,
    children,
    walk,
)

Macro = Quantifier | Projection | Search


class Guard(NamedTuple):
    """An item matters to one macro only if each of these tests, which read nothing else, has its answer."""

    item: str
    tests: tuple[tuple[Node, bool], ...]

    def values_of(self, field: str) -> frozenset[str] | None:
        """The texts that the item's field must be among; None where it may be any."""
        found = (_values(test, answer, Call(INDEX, (Item(self.item), Constant(field)))) for test, answer in self.tests)
        return next((values for values in found if values is not None), None)


_ANY = Guard("", ())


def guards_of(tree: Node, variable: str) -> tuple[Guard, ...]:
    """An item that passes none of them can be left out of the list."""
    return tuple(_guards(tree, Variable(variable), (_ANY,)))


def _guards(node: Node, source: Variable, wanted: tuple[Guard, ...]) -> Iterator[Guard]:
    """`wanted` are the items of the node's value that its reader can tell from none."""
    if node == source:
        yield from wanted
    elif isinstance(node, Macro):
        is_all = isinstance(node, Quantifier) and node.macro == "all"
        tests = tuple(part for part in _parts(node.test, not is_all) if _reads_only(part[0], node.name))
        own = (Guard(node.name, tests),)
        yield from _guards(node.items, source, own + wanted if _is_since(node) else own)
        for child in children(node)[1:]:
            yield from _guards(child, source, (_ANY,))
    else:
        for child in children(node):
            yield from _guards(child, source, (_ANY,))


def _is_since(node: Node) -> bool:
    return isinstance(node, Search) and node.macro == "since"


def _parts(test: Node, answer: bool) -> Iterator[tuple[Node, bool]]:
    """What must each be so, for the test to give this answer."""
    if isinstance(test, Call) and test.function == (AND if answer else OR):
        for side in test.arguments:
            yield from _parts(side, answer)
    elif isinstance(test, Call) and test.function == NOT:
        yield from _parts(test.arguments[0], not answer)
    else:
        yield test, answer


def _reads_only(node: Node, *items: str) -> bool:
    if isinstance(node, Macro):
        source, *inner = children(node)
        return _reads_only(source, *items) and all(_reads_only(each, *items, node.name) for each in inner)
    if isinstance(node, Variable | Item):
        return isinstance(node, Item) and node.name in items
    return all(_reads_only(child, *items) for child in children(node))


def _values(test: Node, answer: bool, field: Node) -> frozenset[str] | None:
    match test:
        case Call("_==_" | "_!=_", (left, Constant(str(text))) | (Constant(str(text)), left)) if left == field:
            return frozenset({text}) if answer == (test.function == "_==_") else None
        case Call("@in", (left, Call("@list", texts))) if left == field and answer:
            constants = [text.value for text in texts if isinstance(text, Constant) and isinstance(text.value, str)]
            return frozenset(constants) if len(constants) == len(texts) else None
        case Call(function, sides) if function == (OR if answer else AND):
            found = [
                next((each for part in _parts(side, answer) if (each := _values(*part, field)) is not None), None)
                for side in sides
            ]
            return None if None in found else frozenset().union(*filter(None, found))
    return None


class ItemUse(NamedTuple):
    fields: set[str]
    """Those that are read by name."""
    texts: set[tuple[str, str]]
    """Each field that is compared with a text, and that text."""


def use_of_items(tree: Node, variable: str) -> ItemUse:
    use = ItemUse(set(), set())
    _note_use(tree, Variable(variable), frozenset(), use)
    return use


def _note_use(node: Node, source: Variable, items: frozenset[str], use: ItemUse) -> None:
    def is_item(part: Node) -> bool:
        is_latest = isinstance(part, Search) and not _is_since(part) and _holds_items(part.items, source)
        return is_latest or (isinstance(part, Item) and part.name in items)

    match node:
        case Has(holder, name) | Call("_[_]", (holder, Constant(str(name)))) if is_item(holder):
            use.fields.add(name)
        case Call("_==_" | "_!=_" | "@in", sides):
            for side, other in (sides, sides[::-1]):
                if (field := _field_given_by(side, is_item, source)) is not None:
                    use.texts.update((field, text) for text in _texts_in(other))
    for place, child in enumerate(children(node)):
        inner = items
        if place and isinstance(node, Macro):
            inner = items | {node.name} if _holds_items(node.items, source) else items - {node.name}
        _note_use(child, source, inner, use)


def _field_given_by(node: Node, is_item: Callable[[Node], bool], source: Variable) -> str | None:
    """Of `c.name`, and of `calls.map(c, c.name)`."""
    mapped = Item(node.name) if isinstance(node, Projection) and _holds_items(node.items, source) else None
    match node.output if isinstance(node, Projection) else node:
        case Call("_[_]", (holder, Constant(str(field)))) if holder == mapped or is_item(holder):
            return field
    return None


def _texts_in(node: Node) -> Iterator[str]:
    for each in node.arguments if isinstance(node, Call) and node.function == "@list" else (node,):
        if isinstance(each, Constant) and isinstance(each.value, str):
            yield each.value


def _holds_items(node: Node, source: Variable) -> bool:
    is_filter = isinstance(node, Projection) and node.output == Item(node.name)
    return node == source or (
        isinstance(node, Macro) and (is_filter or _is_since(node)) and _holds_items(node.items, source)
    )


def names_field(tree: Node, field: str) -> bool:
    """Of any value."""
    return any(node == Constant(field) or (isinstance(node, Has) and node.field == field) for node in walk(tree))
