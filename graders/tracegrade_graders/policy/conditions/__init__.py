"""CEL conditions. One that cannot be evaluated is Unknown: never false, never skipped.

The library runs a condition on values that are wholly known. Where they hold an Unknown or a redacted value,
`evaluator` walks the condition's syntax tree, and hands the library only the operations whose operands are known.
"""

from collections.abc import Iterator
from typing import Any

import orjson

from tracegrade_graders.base.logic import Truth, Unknown, either, unknown
from tracegrade_graders.base.tokens import SECRET_SIGN, SIGN, kinds_in, redacted
from tracegrade_graders.base.values import plain
from tracegrade_graders.policy.conditions import analysis, library
from tracegrade_graders.policy.conditions.analysis import Equation
from tracegrade_graders.policy.conditions.evaluator import evaluate_partly
from tracegrade_graders.policy.conditions.library import ConditionError, Failure
from tracegrade_graders.policy.conditions.operations import Undecided
from tracegrade_graders.policy.conditions.syntax import Variable, read_tree, walk

__all__ = ["Condition", "ConditionError", "Equation"]

_TOKEN_SIGN, _SECRET_SIGN = SIGN.encode(), SECRET_SIGN.encode()
_HOLDS_NUL = Failure("a value holds a NUL character, where the evaluator would cut it")


class Condition:
    def __init__(self, text: str, variables: tuple[str, ...]) -> None:
        self.text = " ".join(text.split())
        self._program = library.compile_condition(text, variables)
        self._tree = read_tree(self._program.serialize(), variables)
        named = {node.name for node in walk(self._tree) if isinstance(node, Variable)}
        self.variables = tuple(name for name in variables if name in named)
        self._read_in_order = analysis.sources_read_in_order(self._tree)

    def fields_of(self, variable: str) -> set[str] | None:
        """The fields of a variable that the condition reads; None where it may read any."""
        return analysis.fields_read(self._tree, variable)

    def equation(self) -> Equation | None:
        return analysis.equation_in(self._tree)

    def reads_order_of(self, variable: str) -> bool:
        """Whether the answer can depend on the order of a list variable's items. In doubt, it can."""
        return analysis.reads_order(self._tree, Variable(variable))

    def evaluate(self, values: dict[str, Any], *span_ids: str) -> Truth:
        """True or False only if that holds whatever each Unknown in the values, at any depth, stands for.

        An Unknown in a list is one item. As the value of a key, it leaves open whether the key is there at all.
        """
        bound = {name: values[name] for name in self.variables}
        must_walk = False
        if not _is_plainly_whole(bound):
            leaves = list(_leaves(bound))
            texts = [leaf for leaf in leaves if isinstance(leaf, str)]
            if any("\0" in text for text in texts):
                return self._unknown(Undecided(failure=_HOLDS_NUL), span_ids)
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

    def _unknown(self, doubt: Undecided, span_ids: tuple[str, ...]) -> Truth:
        if doubt.unknowns:  # what was presumed of a part says nothing of the condition
            return either(*(part.presuming(None) for part in doubt.unknowns))
        if doubt.needs_redacted or doubt.failure is None:
            return redacted(f"`{self.text}` needs", *span_ids)
        message = f"`{self.text}` cannot be evaluated: {doubt.failure.cause}. Emit that value, or guard it with has()."
        return unknown("value_missing", message, *span_ids)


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
