"""What holds of conditions whatever they are given. In doubt, nothing does."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise, permutations, product
from math import prod
from typing import Any, NamedTuple, get_args

from tracegrade_graders.policy.conditions.syntax import AND, CHOICE, IN, INDEX, LIST, OR, Call, Constant, Node, Variable
from tracegrade_schemas.codes import Outcome

MOST_ROWS = 4096
NOT = "!_"
_OTHER = object()
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "_==_": operator.eq,
    "_!=_": operator.ne,
    "_<_": operator.lt,
    "_<=_": operator.le,
    "_>_": operator.gt,
    "_>=_": operator.ge,
}
_OUTCOME = Call(INDEX, (Variable("run"), Constant("outcome")))


class _Test(NamedTuple):
    """A comparison of one term with constants."""

    term: Node
    constants: tuple[Any, ...]
    holds: Callable[[Any], bool]


def constant_value(tree: Node) -> bool | None:
    values = set(_column(tree))
    return values.pop() if len(values) == 1 else None


def implies(premise: Node, conclusions: Sequence[Node]) -> bool:
    """Whether one of the conclusions holds wherever the premise does."""
    return constant_value(Call(OR, (Call(NOT, (premise,)), *conclusions))) is True


def _column(tree: Node) -> Iterator[bool | None]:
    """The value in each row of its truth table. A term takes one value from each range that it is cut in."""
    tests = {atom: _as_test(atom) for atom in _atoms(tree)}
    constants: dict[Node, list[Any]] = defaultdict(list)
    for atom, test in tests.items():
        constants[test.term if test else atom] += test.constants if test else (True, False)
    domains = {term: _samples(term, own) for term, own in constants.items()}
    if prod(map(len, domains.values())) > MOST_ROWS:
        yield None
        return
    entailed = [pair for pair in permutations(filter(_is_text_search, tests), 2) if _entails(*pair)]
    for values in product(*domains.values()):
        row = dict(zip(domains, values, strict=True))
        truths = {atom: test.holds(row[test.term]) if test else row[atom] is True for atom, test in tests.items()}
        if all(truths[weak] or not truths[strong] for strong, weak in entailed):
            yield _value(tree, truths)


def _atoms(node: Node) -> Iterator[Node]:
    if isinstance(node, Call) and node.function in (AND, OR, NOT, CHOICE):
        for argument in node.arguments:
            yield from _atoms(argument)
    else:
        yield node


def _value(node: Node, truths: Mapping[Node, bool]) -> bool:
    if not isinstance(node, Call) or node in truths:
        return truths[node]
    parts = [_value(argument, truths) for argument in node.arguments]
    if node.function == CHOICE:
        return parts[1] if parts[0] else parts[2]
    return all(parts) if node.function == AND else any(parts) if node.function == OR else not parts[0]


def _as_test(atom: Node) -> _Test | None:
    match atom:
        case Constant(value):
            return _Test(atom, (), lambda _: value is True)
        case Call(function, (left, right)) if function in _COMPARISONS:
            return _comparison(_COMPARISONS[function], left, right)
        case Call(function, (term, Call(kind, items))) if (function, kind) == (IN, LIST):
            listed = tuple(item.value for item in items if isinstance(item, Constant))
            return _Test(term, listed, lambda value: value in listed) if len(listed) == len(items) else None
    return None


def _comparison(compare: Callable[[Any, Any], Any], left: Node, right: Node) -> _Test | None:
    if left == right:
        return _Test(Constant(None), (), lambda _: compare(0, 0))
    if isinstance(left, Constant) and not isinstance(right, Constant):
        return _comparison(lambda a, b: compare(b, a), right, left) if _is_cut(compare, left.value) else None
    if not (isinstance(right, Constant) and _is_cut(compare, bound := right.value)):
        return None

    def holds(value: Any) -> bool:
        try:
            return bool(compare(value, bound))
        except TypeError:
            return False

    return _Test(left, (bound,), holds)


def _is_cut(compare: Callable[[Any, Any], Any], bound: Any) -> bool:
    """Whether samples can stand for all values. Texts are not sampled for their order."""
    try:
        return type(bound) in (int, float) or compare(_OTHER, bound) in (True, False)
    except TypeError:
        return False


def _samples(term: Node, constants: list[Any]) -> list[Any]:
    if isinstance(term, Constant):
        return [term.value]
    if term == _OUTCOME:
        return [*get_args(Outcome)]
    if constants and all(type(each) is bool for each in constants):
        return [True, False]
    numbers = sorted({each for each in constants if type(each) in (int, float)})
    others = [*dict.fromkeys(each for each in constants if type(each) not in (int, float))]
    if not numbers:
        return [*others, _OTHER]
    samples = [numbers[0] - 1, *numbers, *((a + b) / 2 for a, b in pairwise(numbers)), numbers[-1] + 1]
    if isinstance(term, Call) and term.function == "size":
        return [0, *(each for each in samples if each > 0)]
    return [*samples, *others, _OTHER] if others else samples


def _is_text_search(atom: Node) -> bool:
    return isinstance(atom, Call) and atom.function in ("contains", "startsWith", "endsWith")


def _entails(strong: Node, weak: Node) -> bool:
    """As a text that starts with `git push` contains `git`."""
    match strong, weak:
        case Call(how, (text, Constant(str(long)))), Call(other_how, (other, Constant(str(short)))) if text == other:
            if other_how == "contains":
                return short in long
            return how == other_how and (long.startswith(short) if how == "startsWith" else long.endswith(short))
    return False
