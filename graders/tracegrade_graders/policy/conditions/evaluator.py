"""Walks a condition's tree over values that are not wholly known, which the library cannot do."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tracegrade_graders.policy.conditions import lists
from tracegrade_graders.policy.conditions.library import Failure, Recipe
from tracegrade_graders.policy.conditions.operations import (
    Undecided,
    any_is,
    call,
    has_field,
    in_key_order,
    items_of,
    known,
    truth,
)
from tracegrade_graders.policy.conditions.syntax import (
    Call,
    Constant,
    Has,
    Item,
    Node,
    Projection,
    Quantifier,
    Search,
    Variable,
    Verbatim,
)

MOST_ITERATIONS = 10_000  # as in the library
MOST_ITERATIONS_OF_HISTORY = 200_000
_TOO_MANY = Failure("it goes through too many items")
Scope = dict[str, Any]


def evaluate_partly(tree: Node, values: dict[str, Any], read_in_order: tuple[Node, ...]) -> bool | Undecided:
    try:
        return truth(_Evaluator(values, read_in_order).value(tree, {}))
    except Undecided as undecided:
        return undecided


@dataclass(slots=True)
class Trail:
    """What evaluations went through."""

    iterations: int = 0
    witnesses: list[Any] = field(default_factory=list)
    """The items that a macro was looking for."""


class _Evaluator:
    _operate = staticmethod(call)

    def __init__(self, variables: dict[str, Any], read_in_order: tuple[Node, ...]) -> None:
        self._variables, self._read_in_order = variables, read_in_order
        self._iterations = 0

    def value(self, node: Node, scope: Scope) -> Any:
        match node:
            case Constant(value):
                return value
            case Item(name):
                return known(scope[name])
            case Variable(name):
                return known(self._variables[name])
            case Call():
                return self._call(node, scope)
            case Has(holder, field):
                return has_field(self.value(holder, scope), field)
            case Verbatim(text):
                return Recipe(text)
        return self._macro(node, scope, self.value(node.items, scope))

    def _macro(self, node: Quantifier | Projection | Search, scope: Scope, holder: Any) -> Any:
        scopes = self._scopes(node, scope, holder)
        if isinstance(node, Search):
            raise Undecided(failure=Failure(f"`{node.macro}` is given something that is no list"))
        if isinstance(node, Quantifier):
            return self._quantify(node, scopes)
        return [self.value(node.output, each) for each in scopes if self._holds(node.test, each)]

    def _holds(self, node: Node, scope: Scope) -> bool:
        return truth(self.value(node, scope))

    def _call(self, node: Call, scope: Scope) -> Any:
        match node.function:
            case "_||_":
                return any_is(True, lambda side: self.value(side, scope), node.arguments)
            case "_&&_":
                return not any_is(False, lambda side: self.value(side, scope), node.arguments)
            case "_?_:_":
                test, then, otherwise = node.arguments
                return self.value(then if self._holds(test, scope) else otherwise, scope)
        return self._operate(
            node.function, [self.value(each, scope) for each in node.arguments], is_method=node.is_method
        )

    def _quantify(self, node: Quantifier, scopes: Iterator[Scope]) -> bool:
        def holds(inner: Scope) -> bool:
            return self._holds(node.test, inner)

        if node.macro == "exists_one":
            return sum(map(holds, scopes)) == 1
        return any_is(True, holds, scopes) if node.macro == "exists" else not any_is(False, holds, scopes)

    def _scopes(self, node: Quantifier | Projection | Search, scope: Scope, holder: Any) -> Iterator[Scope]:
        if isinstance(holder, dict) and any(node.items is source for source in self._read_in_order):
            holder = in_key_order(holder)
        for item in items_of(holder):
            self._iterations += 1
            if self._iterations >= MOST_ITERATIONS:
                raise Undecided(failure=_TOO_MANY)
            yield scope | {node.name: item}


class HistoryEvaluator(_Evaluator):
    """Adds `since`, `latest` and `sum`, and lists that hold a `Stretch`."""

    _operate = staticmethod(lists.call)

    def __init__(self, variables: dict[str, Any], read_in_order: tuple[Node, ...], trail: Trail) -> None:
        super().__init__(variables, read_in_order)
        self._trail, self._last_iteration = trail, trail.iterations + MOST_ITERATIONS_OF_HISTORY

    def _macro(self, node: Quantifier | Projection | Search, scope: Scope, holder: Any) -> Any:
        if not isinstance(holder, list):
            return super()._macro(node, scope, holder)
        if self._trail.iterations + len(holder) > self._last_iteration:
            raise Undecided(failure=_TOO_MANY)
        macro = None if isinstance(node, Projection) else node.macro
        is_sought = self._test(node, scope, macro != "all")
        if isinstance(node, Projection):
            return lists.projected(holder, is_sought, lambda item: self.value(node.output, scope | {node.name: item}))
        if isinstance(node, Search):
            return (lists.since if macro == "since" else lists.latest)(holder, is_sought)
        if macro == "exists_one":
            return lists.call("_==_", [lists.call("size", [lists.projected(holder, is_sought, lambda _: None)]), 1])
        return lists.exists(holder, is_sought) is (macro == "exists")

    def _test(self, node: Quantifier | Projection | Search, scope: Scope, answer: bool) -> Callable[[Any], bool]:
        def is_sought(item: Any) -> bool:
            self._trail.iterations += 1
            if found := self._holds(node.test, scope | {node.name: item}) is answer:
                self._trail.witnesses.append(item)
            return found

        return is_sought
