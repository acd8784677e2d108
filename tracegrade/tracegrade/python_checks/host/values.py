"""JSON values that cannot be changed, and that notice when a part which was not captured is read.

Whole and partial values are of the same types, so that no test of type can tell what was hidden.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

Stop = Callable[[int], NoReturn]
"""Records the doubt that has this number, and ends the check."""


class NotCaptured(BaseException):
    """Not an Exception, so that `except Exception` lets it through. To catch it changes no verdict."""


class Hole:
    """Stands where a value is not known. Only code that goes round a container's methods ever holds one."""

    def __init__(self, stop: Stop, doubt: int) -> None:
        self.stop = partial(stop, doubt)

    def _read(self, *_: object) -> Any:
        self.stop()

    __bool__ = __eq__ = __ne__ = __lt__ = __gt__ = __hash__ = __repr__ = __getattr__ = __iter__ = _read
    __class__ = property(_read)  # `isinstance` asks for it, as validators written in C do


def known(value: Any) -> Any:
    return value.stop() if type(value) is Hole else value


def refuse_change(*_: object, **__: object) -> NoReturn:
    raise TypeError("what a check is given is read-only: change a copy")


def _reading_all(method: Any) -> Any:
    def read(self: Any, *others: Any) -> Any:
        for each in (self, *others):
            if type(each) in (Object, Array):
                known(each._hole)
        return method(self, *others)

    return read


class Object(dict[str, Any]):
    __slots__ = ("_hole",)
    _hole: Hole | None

    def __getitem__(self, key: str) -> Any:
        return known(super().__getitem__(key))

    def get(self, key: str, default: Any = None) -> Any:
        return known(super().get(key, default))

    def __iter__(self) -> Iterator[str]:  # without it, `dict(x)` and `**x` would copy the holes
        return super().__iter__()

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return dict, (dict(self),)

    values, items, copy, __repr__ = map(_reading_all, (dict.values, dict.items, dict.copy, dict.__repr__))
    __eq__, __ne__, __or__, __ror__ = map(_reading_all, (dict.__eq__, dict.__ne__, dict.__or__, dict.__ror__))
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = refuse_change


class Array(list[Any]):
    __slots__ = ("_hole",)
    _hole: Hole | None

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [known(item) for item in super().__getitem__(index)]
        return known(super().__getitem__(index))

    def __iter__(self) -> Iterator[Any]:
        return map(known, super().__iter__())

    def __reversed__(self) -> Iterator[Any]:
        return map(known, super().__reversed__())

    def __radd__(self, other: Any) -> Any:
        return other + list(self)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return list, (list(self),)

    __contains__, count, index, copy = map(_reading_all, (list.__contains__, list.count, list.index, list.copy))
    __eq__, __ne__, __add__, __mul__ = map(_reading_all, (list.__eq__, list.__ne__, list.__add__, list.__mul__))
    __repr__ = _reading_all(list.__repr__)
    __setitem__ = __delitem__ = __iadd__ = __imul__ = refuse_change
    append = clear = extend = insert = pop = remove = reverse = sort = refuse_change


def watch_compiled_code(value: Any) -> None:
    """A compiled package, such as a validator, can meet a hole without touching it. It then raises, as for bad data."""
    if type(value) in (Object, Array) and (hole := value._hole) is not None:

        def watch(_: object, event: str, function: Any) -> None:
            if event == "c_exception":
                package = (function.__module__ or type(function.__self__).__module__).partition(".")[0]
                if package != "tracegrade" and package not in sys.stdlib_module_names:
                    hole.stop()

        sys.setprofile(watch)


def value_from(plain: Any, holes: list[tuple[list[str | int], int]], stop: Stop) -> Any:
    """Each hole is a path within the value, and the number of its doubt."""
    for path, doubt in holes:
        if not path:
            return Hole(stop, doubt)
        container = plain
        for key in path[:-1]:
            container = container[key]
        container[path[-1]] = Hole(stop, doubt)
    return _read_only(plain)


def _read_only(plain: Any) -> Any:
    made: Object | Array
    if type(plain) is dict:
        items = [_read_only(item) for item in plain.values()]
        made = Object(zip(plain, items, strict=True))
    elif type(plain) is list:
        made = Array(items := [_read_only(item) for item in plain])
    else:
        return plain
    holes = (item._hole if type(item) in (Object, Array) else item for item in items)
    made._hole = next((each for each in holes if type(each) is Hole), None)
    return made
