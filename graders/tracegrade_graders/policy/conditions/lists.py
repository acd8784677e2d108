"""Lists whose members or order are not wholly known, such as the calls before a call, and sums of them."""

import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from tracegrade_graders.policy.conditions import operations
from tracegrade_graders.policy.conditions.library import Failure
from tracegrade_graders.policy.conditions.operations import Inexact, Undecided, known

Test = Callable[[Any], bool]
"""Raises Undecided."""
_COMPARISONS = {"_<_": operator.lt, "_<=_": operator.le, "_>_": operator.gt, "_>=_": operator.ge}
_ZERO = Decimal(0)
_ARITHMETIC = ("_+_", "_-_", "_*_", "_/_")


@dataclass(slots=True, eq=False)
class Stretch(Inexact):
    """In a list, stands for several items in an unknown order."""

    sure: Sequence[Any] = ()
    possible: Sequence[Any] = ()
    is_open_ended: bool = False
    """It may hold any number of other items too."""


@dataclass(slots=True, eq=False)
class Between(Inexact):
    """A count or a sum of which only the bounds are known."""

    low: float
    high: float


def members(items: Iterable[Any]) -> Iterator[tuple[Any, Undecided | None]]:
    """Each item that is known, with the doubt about whether it is there."""
    for item in items:
        if type(item) is Stretch:
            yield from ((each, None) for each in item.sure)
            yield from ((each, item.doubt) for each in item.possible)
        else:
            yield item, None


def exists(items: list[Any], test: Test) -> bool:
    """Looks at the last items first, as those most often decide."""
    doubt: Undecided | None = None
    for item in reversed(items):
        if (kept := _kept(item, test)) is None:
            continue
        if type(kept) is not Stretch or kept.sure:
            return True
        doubt = doubt.joined(kept.doubt) if doubt else kept.doubt
    if doubt:
        raise doubt
    return False


def projected(items: list[Any], test: Test, output: Callable[[Any], Any]) -> list[Any]:
    def mapped(kept: Any) -> Any:
        if type(kept) is not Stretch:
            return output(kept[0])
        return Stretch(kept.doubt, [*map(output, kept.sure)], [*map(output, kept.possible)], kept.is_open_ended)

    return [mapped(kept) for item in items if (kept := _kept(item, test)) is not None]


def since(items: list[Any], test: Test) -> list[Any]:
    """What follows the last item that passes the test; all where none does."""
    following: list[Any] = []
    doubt: Undecided | None = None  # whether one of those already seen was the last
    for item in reversed(items):
        kept = _kept(item, test)
        is_match = kept is not None and (type(kept) is not Stretch or bool(kept.sure))
        matches = [] if kept is None else kept.sure if type(kept) is Stretch else kept
        if doubt is None and kept is not None and (type(item) is Stretch or not is_match):
            doubt = kept.doubt if type(kept) is Stretch else item.doubt
        if doubt is None:
            following += [] if is_match else [item]
        else:
            others = [each for each, _ in members([item]) if not any(each is match for match in matches)]
            is_open_ended = type(item) is Stretch and item.is_open_ended
            following += [Stretch(doubt, (), others, is_open_ended)] if others or is_open_ended else []
        if is_match:
            break
    return following[::-1]


def latest(items: list[Any], test: Test) -> Any:
    for item in reversed(items):
        if type(kept := _kept(item, test)) is Stretch:
            raise kept.doubt
        if kept is not None:
            return known(kept[0])
    raise Undecided(failure=Failure("`latest` finds nothing, so ask with `exists` first"))


def _kept(item: Any, test: Test) -> Any:
    """What passes the test: None, a tuple of one sure item, or a Stretch."""
    if type(item) is not Stretch:
        try:
            return (item,) if test(item) else None
        except Undecided as undecided:
            return Stretch(undecided, possible=[item])
    sure: list[Any] = []
    possible: list[Any] = []
    doubt = item.doubt
    for each, absence in members([item]):
        try:
            if test(each):
                (possible if absence else sure).append(each)
        except Undecided as undecided:
            possible.append(each)
            doubt = doubt.joined(undecided)
    if possible or item.is_open_ended or len(sure) > 1:
        return Stretch(doubt, sure, possible, item.is_open_ended)
    return tuple(sure) or None


def _total(items: list[Any], size_of: Callable[[Any], float], least: float) -> float | Between:
    """`least` is the least that items of which nothing is known can add."""
    low = high = _ZERO  # in decimals, 0.1 and 0.2 make 0.3
    doubt = next((item.doubt for item in items if type(item) is Stretch and item.is_open_ended), None)
    is_open_ended = doubt is not None
    for item, absence in members(items):
        size = _exact(size_of(item))
        low, high = low + (min(size, _ZERO) if absence else size), high + (max(size, _ZERO) if absence else size)
        doubt = doubt or absence
    if doubt is None:
        return int(low) if low == int(low) and abs(low) < 2**53 else float(low)
    return Between(doubt, float(low) + least, math.inf) if is_open_ended else Between(doubt, float(low), float(high))


def number(value: Any) -> float:
    if isinstance(value, Inexact):
        raise value.doubt
    if type(known(value)) not in (int, float) or not abs(value) <= sys.float_info.max:
        raise Undecided(failure=Failure("what it counts is no number"))
    return value  # type: ignore[no-any-return]


def _at(items: list[Any], index: int) -> Any:
    for item in items:
        if type(item) is not Stretch:
            if index == 0:
                return known(item)
            index -= 1
        elif item.possible or item.is_open_ended or 0 <= index < len(item.sure):
            raise item.doubt
        else:
            index -= len(item.sure)
    raise Undecided(failure=Failure())


def _bounds(value: Any) -> tuple[float, float]:
    return (value.low, value.high) if type(value) is Between else (number(value), value)


def _with_bounds(function: str, left: Any, right: Any) -> Any:
    doubt = (left if type(left) is Between else right).doubt
    (low, high), (least, most) = _bounds(left), _bounds(right)
    if function == "_+_":
        return Between(doubt, float(_exact(low) + _exact(least)), float(_exact(high) + _exact(most)))
    if (compare := _COMPARISONS.get(function)) and compare(low, most) is compare(high, least):
        return compare(low, most)
    if function in ("_==_", "_!=_") and (high < least or most < low):
        return function == "_!=_"
    raise doubt


def _exact(value: float) -> Decimal:
    return Decimal(repr(value))


def call(function: str, arguments: list[Any], *, is_method: bool = False) -> Any:
    """As `operations.call`, and it does not tell 80 from 80.0."""
    kinds = set(map(type, arguments))
    match function, arguments:
        case _, [left, right] if Between in kinds and function.startswith("_"):
            return _with_bounds(function, left, right)
        case _, [left, right] if kinds <= {int, float} and function in _COMPARISONS:
            return _COMPARISONS[function](left, right)
        case "_+_", [left, right] if float in kinds and kinds <= {int, float}:
            return _total(arguments, number, 0)
        case _, [left, right] if kinds == {int, float} and function in _ARITHMETIC:
            arguments = [float(left), float(right)]
        case "_%_", [left, right] if kinds <= {int, float} and left % 1 == right % 1 == 0:
            arguments = [int(left), int(right)]
        case "size", [list(items)]:
            return _total(items, lambda _: 1, 0) if any(type(item) is Stretch for item in items) else len(items)
        case "sum", [list(items)]:
            return _total(items, number, -math.inf)
        case "sum", _:
            raise Undecided(failure=Failure("`sum` is given something that is no list"))
        case "_[_]", [list(items), int(index)] if type(index) is int:
            return _at(items, index)
        case "@in", [item, list(items)]:
            return exists(items, lambda each: bool(operations.call("_==_", [item, each])))
        case "_==_" | "_!=_", [list(left), list(right)] if not (left and right):
            return exists(left or right, lambda _: True) is (function == "_!=_")
    if list in kinds and function not in ("_+_", "@list", "@map", "dyn"):
        for item in (item for each in arguments if type(each) is list for item in each):
            if type(item) is Stretch:
                raise item.doubt
    return operations.call(function, arguments, is_method=is_method)
