"""CEL conditions. One that cannot be evaluated is Unknown: never false, never skipped.

The library runs a condition on values that are wholly known. Where they hold an Unknown or a redacted value,
`evaluator` walks the condition's syntax tree, and hands the library only the operations whose operands are known.
"""

from collections.abc import Iterator, Mapping
from typing import Any, cast

import orjson

from tracegrade_graders.base.logic import Truth, Unknown, either, unknown
from tracegrade_graders.base.tokens import SECRET_SIGN, SIGN, kinds_in, redacted
from tracegrade_graders.base.values import plain
from tracegrade_graders.policy.conditions import analysis, library, lists, selection
from tracegrade_graders.policy.conditions.analysis import Equation
from tracegrade_graders.policy.conditions.evaluator import HistoryEvaluator, Trail, evaluate_partly
from tracegrade_graders.policy.conditions.expansion import Expansion
from tracegrade_graders.policy.conditions.library import ConditionError, Failure, Recipe
from tracegrade_graders.policy.conditions.lists import Stretch
from tracegrade_graders.policy.conditions.operations import HOLDS_NUL, Undecided, truth
from tracegrade_graders.policy.conditions.syntax import Call, Node, Search, Variable, read_tree, walk

__all__ = [
    "Condition",
    "ConditionError",
    "Equation",
    "Expression",
    "Quantity",
    "Recipe",
    "Stretch",
    "Trail",
    "Undecided",
]

_TOKEN_SIGN, _SECRET_SIGN = SIGN.encode(), SECRET_SIGN.encode()


class Expression:
    def __init__(self, text: str, variables: tuple[str, ...], definitions: Mapping[str, str] | None = None) -> None:
        self.text = " ".join(text.split())
        expansion = Expansion(definitions or {})
        self._program = library.compile_expression(expansion.of(text), variables)
        self.definitions = frozenset(expansion.used)
        """Those that it names, directly or through others."""
        self._tree = read_tree(self._program.serialize(), variables)
        named = {node.name for node in walk(self._tree) if isinstance(node, Variable)}
        self.variables = tuple(name for name in variables if name in named)
        self._read_in_order = analysis.sources_read_in_order(self._tree)
        self.reads_time = "now" in named or ("calls" in named and self.names_field("time"))
        self.needs_trail = self.reads_time or any(
            isinstance(node, Search) or (isinstance(node, Call) and node.function == "sum") for node in walk(self._tree)
        )
        """The library cannot run it."""
        self._guards = selection.guards_of(self._tree, "calls")
        named_tools = [guard.values_of("name") for guard in self._guards]
        self.tools = None if None in named_tools else frozenset[str]().union(*filter(None, named_tools))
        """The tools whose `calls` can matter to it; None where any can."""

    @property
    def tree(self) -> Node:
        return self._tree

    def fields_of(self, variable: str) -> set[str] | None:
        """The fields of a variable that it reads; None where it may read any."""
        return analysis.fields_read(self._tree, variable)

    def names_field(self, field: str) -> bool:
        return selection.names_field(self._tree, field)

    def use_of_items(self, variable: str) -> selection.ItemUse:
        return selection.use_of_items(self._tree, variable)

    def can_turn_on(self, call: dict[str, Any]) -> bool:
        """False for an item of `calls` without which it gives the same, whatever the other values are."""
        evaluator = HistoryEvaluator({}, self._read_in_order, Trail())

        def may_give(test: Node, answer: bool, item: str) -> bool:
            try:
                return truth(evaluator.value(test, {item: call})) is answer
            except Undecided:
                return True

        return any(all(may_give(*test, guard.item) for test in guard.tests) for guard in self._guards)

    def _walked(self, values: Mapping[str, Any], trail: Trail | None) -> Any:
        return HistoryEvaluator(dict(values), self._read_in_order, trail or Trail()).value(self._tree, {})

    def _unknown(self, doubt: Undecided, span_ids: tuple[str, ...]) -> Unknown:
        if doubt.unknowns:  # what was presumed of a part says nothing of the whole
            return cast(Unknown, either(*(part.presuming(None) for part in doubt.unknowns)))
        if doubt.needs_redacted or doubt.failure is None:
            return redacted(f"`{self.text}` needs", *span_ids)
        message = f"`{self.text}` cannot be evaluated: {doubt.failure.cause}. Emit that value, or guard it with has()."
        return unknown("value_missing", message, *span_ids)


class Quantity(Expression):
    def __init__(self, text: str, variables: tuple[str, ...], definitions: Mapping[str, str] | None = None) -> None:
        super().__init__(text, variables, definitions)
        if not library.may_give_number(self._program):
            raise ConditionError("it gives no number")

    def evaluate(self, values: Mapping[str, Any], *span_ids: str, trail: Trail | None = None) -> float | Unknown:
        """A finite number, which may be an int."""
        try:
            return lists.number(self._walked(values, trail))
        except Undecided as undecided:
            return self._unknown(undecided, span_ids)


class Condition(Expression):
    def __init__(self, text: str, variables: tuple[str, ...], definitions: Mapping[str, str] | None = None) -> None:
        super().__init__(text, variables, definitions)
        if not library.may_give_truth(self._program):
            raise ConditionError("the condition gives a value, not true or false")

    def equation(self) -> Equation | None:
        return analysis.equation_in(self._tree)

    def reads_order_of(self, variable: str) -> bool:
        """Whether the answer can depend on the order of a list variable's items. In doubt, it can."""
        return analysis.reads_order(self._tree, Variable(variable))

    def evaluate(self, values: Mapping[str, Any], *span_ids: str, trail: Trail | None = None) -> Truth:
        """True or False only if that holds whatever each Unknown in the values, at any depth, stands for.

        An Unknown in a list is one item. As the value of a key, it leaves open whether the key is there at all.
        With a trail, a list may hold a `Stretch`.
        """
        if trail or self.needs_trail:
            try:
                return truth(self._walked(values, trail))
            except Undecided as undecided:
                return self._unknown(undecided, span_ids)
        bound = {name: values[name] for name in self.variables}
        must_walk = False
        if not _is_plainly_whole(bound):
            leaves = list(_leaves(bound))
            texts = [leaf for leaf in leaves if isinstance(leaf, str)]
            if any("\0" in text for text in texts):
                return self._unknown(Undecided(failure=HOLDS_NUL), span_ids)
            must_walk = any(isinstance(leaf, Unknown) for leaf in leaves) or any(map(kinds_in, texts))
        # The library goes through a map's keys in another order in each process.
        if self._read_in_order and any(analysis.may_be_map(source, bound) for source in self._read_in_order):
            must_walk = True
        result = self._attempt(bound, must_walk)
        if isinstance(result, Undecided) and result.failure and result.failure.is_type_mismatch:
            result = self._with_other_numbers(bound, must_walk, result)
        return self._unknown(result, span_ids) if isinstance(result, Undecided) else result

    def _attempt(self, bound: dict[str, Any], must_walk: bool) -> bool | Undecided:
        if must_walk:
            return evaluate_partly(self._tree, bound, self._read_in_order)
        result = library.run(self._program, bound)
        return Undecided(failure=result) if isinstance(result, Failure) else result

    def _with_other_numbers(self, bound: dict[str, Any], must_walk: bool, first: Undecided) -> bool | Undecided:
        """CEL's arithmetic tells 80 from 80.0, and JSON does not."""
        doubt = first
        for convert in (plain, _as_doubles):
            # With all known, an earlier attempt might have given an answer, and another one than this would.
            if (doubt.unknowns or doubt.needs_redacted) and analysis.tells_whole_numbers_from_doubles(self._tree):
                break
            result = self._attempt(convert(bound), must_walk)
            if not isinstance(result, Undecided):
                return result
            if must_walk:  # the library's later failures add nothing to its first
                doubt = doubt.joined(result)
        return doubt


def _is_plainly_whole(values: dict[str, Any]) -> bool:
    """Rules out an Unknown, a token and a NUL many times faster than a walk in Python."""
    try:
        as_json = orjson.dumps(values, option=orjson.OPT_PASSTHROUGH_DATACLASS)
    except TypeError:
        return False
    return _TOKEN_SIGN not in as_json and _SECRET_SIGN not in as_json and b"\\u0000" not in as_json


def _leaves(value: Any) -> Iterator[Any]:
    pending = [value]
    while pending:
        part = pending.pop()
        if isinstance(part, dict):
            pending += (*part, *part.values())
        elif isinstance(part, list):
            pending += part
        else:
            yield part


def _as_doubles(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_doubles(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_doubles(item) for item in value]
    return float(value) if type(value) is int and abs(value) < 2**53 else value
