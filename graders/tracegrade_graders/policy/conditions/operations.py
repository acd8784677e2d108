"""CEL's operations on values that hold unknown parts, or tokens. Each is right or raises Undecided.

An Unknown in a list is one item, of any value. An Unknown in a map may be any value, or the key may be absent.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from tracegrade_graders.base.logic import MOST_REASONS, Unknown
from tracegrade_graders.base.tokens import kinds_in, may_stand_in
from tracegrade_graders.policy.conditions import library
from tracegrade_graders.policy.conditions.library import Failure
from tracegrade_graders.policy.conditions.syntax import EQUALS, IN, INDEX, PLUS

T = TypeVar("T")
HOLDS_NUL = Failure("a value holds a NUL character, where the evaluator would cut it")


@dataclass(eq=False)
class Undecided(Exception):
    """It spreads as an error does in CEL, because what is unknown might have caused one."""

    unknowns: tuple[Unknown, ...] = ()
    needs_redacted: bool = False
    failure: Failure | None = None

    def joined(self, other: "Undecided") -> "Undecided":
        unknowns = tuple(dict.fromkeys(self.unknowns + other.unknowns))[:MOST_REASONS]
        return Undecided(unknowns, self.needs_redacted or other.needs_redacted, self.failure or other.failure)


@dataclass(slots=True, eq=False)
class Inexact:
    """A value of which something is known. The operations here cannot use it; those of `lists` can."""

    doubt: Undecided


def known(value: Any) -> Any:
    """The value, whose parts may still be unknown."""
    if isinstance(value, Unknown):
        raise Undecided((value,))
    return value


def truth(value: Any) -> bool:
    if value is True or value is False:
        return value
    raise value.doubt if isinstance(value, Inexact) else Undecided(failure=Failure())


def any_is(decisive: bool, test: Callable[[T], Any], items: Iterable[T]) -> bool:
    """Whether the test gives `decisive` for some item. One that does outweighs all that are undecided."""
    doubt: Undecided | None = None
    for item in items:
        try:
            if truth(test(item)) is decisive:
                return True
        except Undecided as undecided:
            doubt = doubt.joined(undecided) if doubt else undecided
    if doubt:
        raise doubt
    return False


def call(function: str, arguments: list[Any], *, is_method: bool = False) -> Any:
    match function, arguments:
        case "_[_]", [holder, key]:
            return _element(holder, key)
        case "_==_" | "_!=_", [left, right]:
            return _equal(left, right) is (function == EQUALS)
        case "@in", [item, list(items)]:
            return any_is(True, lambda each: _equal(item, each), items)
        case "@in", [key, dict(entries)]:
            return _has_key(entries, key)
        case "size", [list(items)]:
            return len(items)
        case "size", [dict(entries)]:
            return len([known(value) for value in entries.values()])
        case "type", [value]:
            return _apply(function, _emptied(value))
        case "dyn", [value]:
            return value
        case "!_", [bool(value)]:
            return not value
        case "@list", _:
            return arguments
        case "@map", _:
            return _map_of(arguments[::2], arguments[1::2])
        case "@message", _:
            raise Undecided(failure=Failure("it builds a protobuf message, and not all values are known"))
        case _, [list(left), list(right)] if function == PLUS:
            return left + right
    return _apply(function, *arguments, is_method=is_method)


def has_field(holder: Any, field: str) -> bool:
    if not isinstance(holder, dict):
        _require_clear(_emptied(holder))
        raise Undecided(failure=Failure())
    if field in holder:
        known(holder[field])
        return True
    if may_stand_in(field, kinds_in(list(holder))):
        raise Undecided(needs_redacted=True)
    return False


def items_of(holder: Any) -> Iterator[Any]:
    """What a macro goes through. The keys that may be absent come last, as a doubt, so a sure one can decide first."""
    if isinstance(holder, list):
        yield from holder
    elif isinstance(holder, dict):
        yield from (key for key, value in holder.items() if not isinstance(value, Unknown))
        for value in holder.values():
            known(value)
    else:
        _require_clear(holder)
        raise Undecided(failure=Failure())


def in_key_order(entries: dict[Any, Any]) -> dict[Any, Any]:
    if len(entries) > 1:
        _require_clear(list(entries))  # a token sorts elsewhere than the value that it stands for
    return {key: entries[key] for key in sorted(entries, key=lambda key: (isinstance(key, str), key))}


def _apply(function: str, *arguments: Any, is_method: bool = False) -> Any:
    for argument in arguments:
        _require_clear(argument)
    result = library.apply(function, list(arguments), is_method=is_method)
    if isinstance(result, Failure):
        raise Undecided(failure=result)
    return result


def _require_clear(value: Any) -> None:
    if isinstance(known(value), dict | list):
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            _require_clear(part)
    elif isinstance(value, str) and kinds_in(value):
        raise Undecided(needs_redacted=True)
    elif isinstance(value, str) and "\0" in value:
        raise Undecided(failure=HOLDS_NUL)
    elif isinstance(value, Inexact):
        raise value.doubt


def _emptied(value: Any) -> Any:
    """For operations that look only at the type of a list or a map."""
    return type(value)() if isinstance(value, dict | list) else value


def _element(holder: Any, key: Any) -> Any:
    if isinstance(holder, dict):
        if isinstance(key, str) and key in holder:
            return known(holder[key])
        return known(list(holder.values())[_apply(INDEX, _positions(holder), key)])
    if isinstance(holder, list):
        is_plain = type(key) is int and 0 <= key < len(holder)
        return known(holder[key if is_plain else _apply(INDEX, list(range(len(holder))), key)])
    return _apply(INDEX, holder, key)


def _positions(entries: dict[Any, Any]) -> dict[Any, int]:
    """Lets the library find a key by its own rules, without seeing the values."""
    return {key: position for position, key in enumerate(entries)}


def _has_key(entries: dict[Any, Any], key: Any) -> bool:
    if not isinstance(key, str):
        is_there = truth(_apply(IN, key, _positions(entries)))
    else:
        is_there = key in entries or any_is(True, lambda each: _equal(key, each), entries)
    if is_there:
        _element(entries, key)
    return is_there


def _map_of(keys: list[Any], values: list[Any]) -> dict[Any, Any]:
    _require_clear(keys)
    # Python would take `true` and 1 for one key.
    if {type(key) for key in keys} - {str} not in (set(), {int}, {bool}) or len(set(keys)) < len(keys):
        raise Undecided(failure=Failure())
    return dict(zip(keys, values, strict=True))


def _equal(left: Any, right: Any) -> bool:
    match known(left), known(right):
        case str(), str():
            # A value in the clear may be a literal of the condition, or not have been redacted where it stood.
            if left != right and kinds_in(left) != kinds_in(right):
                raise Undecided(needs_redacted=True)
            return bool(left == right)
        case list(), list():
            _require_clear([each for each in (*left, *right) if isinstance(each, Inexact)])
            pairs = zip(left, right, strict=True)
            return len(left) == len(right) and not any_is(False, lambda pair: _equal(*pair), pairs)
        case dict(), dict():
            return not any_is(False, lambda key: _agree_on(key, left, right), left | right)
    return truth(_apply(EQUALS, _emptied(left), _emptied(right)))


def _agree_on(key: Any, left: dict[Any, Any], right: dict[Any, Any]) -> bool:
    if _has_key(left, key) != _has_key(right, key):
        return False
    return _equal(left[key], right[key])
