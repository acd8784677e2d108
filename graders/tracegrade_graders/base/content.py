"""How checks read arguments, results and messages: every question has the answer True, False or Unknown."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NoReturn, TypeVar

from tracegrade_graders.base.logic import Truth, Unknown, every, some, unknown
from tracegrade_graders.base.text_search import Texts, embedded, splits_a_word
from tracegrade_graders.base.tokens import (
    BY_NAME,
    CREDENTIAL_SIGN,
    CREDENTIAL_TOKEN,
    holds_credential,
    kinds_in,
    may_equal,
    redacted,
)
from tracegrade_graders.base.values import NOT_CAPTURED, Hidden, How, frozen, holds_mask, is_mask, scalars, text_of

T = TypeVar("T")
MOST_COMPARED = 32  # pair by pair
Origin = tuple[str, str, str]
"""The gap's message, with `{name}` and `{how}` to fill in; that name; and the span's id."""

_NO_NUMBER = Hidden(How.NO_NUMBER)
_MASKED, _REDACTED, _UNNAMED = Hidden(How.MASKED), Hidden(How.REDACTED), Hidden(How.UNNAMED)


class Content:
    """A JSON value that is known, absent or not captured, as a whole or in parts. `null` counts as absent.

    It has no truth value, `==` or iteration, since each would take "not captured" for "false" or "empty".
    """

    __slots__ = ("_is_verbatim", "_origin", "is_whole", "raw")

    def __init__(self, raw: Any, origin: Origin, is_verbatim: bool = False, has_no_mask: bool = False) -> None:
        """`is_verbatim`: nothing can have masked or redacted it on its way. `has_no_mask` only saves the search."""
        self.raw, self._origin, self._is_verbatim = raw, origin, is_verbatim
        self.is_whole = type(raw) is not Hidden and (has_no_mask or is_verbatim or not holds_mask(raw))

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("content may not have been captured: ask with exists, equals, satisfies, any or all")

    __bool__ = __eq__ = __iter__ = __contains__ = _refuse

    def __getitem__(self, key: str | int) -> "Content":
        """A field of an object, or an item of a list."""
        raw = self.raw
        if isinstance(raw, dict):
            is_under_mask = key not in raw and not self.is_whole and holds_mask(list(raw))
            return self.part(_MASKED if is_under_mask else raw.get(key))
        if isinstance(raw, list) and isinstance(key, int):
            return self.part(raw[key] if -len(raw) <= key < len(raw) else None)
        return self if self.is_hidden else self.part(None)

    def part(self, raw: Any) -> "Content":
        """Takes something that lies within this value, or is made of its parts."""
        return Content(raw, self._origin, self._is_verbatim, self.is_whole)

    def required(self) -> "Content":
        """For a value that must have existed, so that its absence means "not captured"."""
        return self.part(NOT_CAPTURED) if self.raw is None else self

    @property
    def span_id(self) -> str:
        return self._origin[2]

    @property
    def is_hidden(self) -> bool:
        """Whether nothing of it can be read."""
        return not self.is_whole and (type(self.raw) is Hidden or is_mask(self.raw))

    @property
    def doubt(self) -> Unknown | None:
        """The gap for what is not known of it; None where all is."""
        return None if self.is_whole else self.gap()

    def gap(self) -> Unknown:
        message, name, span_id = self._origin
        how = self.raw.how if isinstance(self.raw, Hidden) else How.MASKED
        if how is How.REDACTED:
            return redacted("A check needs", span_id)
        return unknown("value_missing", message.format(name=name, how=how), span_id)

    @property
    def exists(self) -> Truth:
        return self.raw is not None if self.is_whole or not self.is_hidden else self.gap()

    def equals(self, other: Any) -> Truth:
        """As JSON, with other content or with a plain value."""
        other = other if isinstance(other, Content) else Content(other, self._origin, True)
        if not (self.is_whole and other.is_whole):
            return (
                _may_be_equal(self.with_masks_as(...), other.with_masks_as(...))
                and (other if self.is_whole else self).gap()
            )
        if frozen(self.raw) == frozen(other.raw):
            return True
        # Patterns give equal values equal tokens. But what is hidden by its name may be so on one side only.
        is_open = bool(BY_NAME & (kinds_in(self.raw) ^ kinds_in(other.raw))) and _may_be_equal(self.raw, other.raw)
        if self._is_verbatim != other._is_verbatim:
            is_open = may_equal(self.raw, other.raw) if self._is_verbatim else may_equal(other.raw, self.raw)
        return is_open and redacted("A comparison needs", self.span_id)

    def satisfies(self, test: Callable[[Any], object]) -> Truth:
        """Runs the test on the plain value, if that is wholly known. An absent value satisfies nothing."""
        if not self.is_whole:
            return self.gap()
        if not self._is_verbatim and kinds_in(self.raw):
            return self.part(_REDACTED).gap()
        answer = self.raw is not None and test(self.raw)
        return answer if isinstance(answer, Unknown) else bool(answer)

    def exceeds(self, other: "Content | float") -> Truth:
        """Unknown unless both are numbers: one that is absent or a text is neither large nor small."""
        limit = other if isinstance(other, Content) else Content(other, self._origin, True)
        for side in (self, limit):
            if type(side.raw) not in (int, float) or side.raw != side.raw:
                return side.part(_NO_NUMBER).gap() if side.is_whole else side.gap()
        return bool(self.raw > limit.raw)

    def any(self, test: Callable[["Content"], Truth]) -> Truth:
        """Of a list's items. What is no list has none."""
        return self.gap() if self.is_hidden else some(map(test, self._items()))

    def all(self, test: Callable[["Content"], Truth]) -> Truth:
        return self.gap() if self.is_hidden else every(map(test, self._items()))

    def _items(self) -> Iterator["Content"]:
        return map(self.part, self.raw if isinstance(self.raw, list) else ())

    def scalars(self) -> list["Content"]:
        """The texts and numbers inside it. What was not captured stands as one more."""
        return [self] if self.is_hidden else [self.part(scalar) for scalar in dict.fromkeys(scalars(self.raw))]

    def addresses(self, with_scalars: bool = False) -> list["Content"]:
        """The links, e-mail addresses and account-like ids inside its texts, likewise."""
        if self.is_hidden:
            return [self]
        whole = list(scalars(self.raw))
        parts = [part for text in whole if isinstance(text, str) for part in embedded(text)]
        if with_scalars:
            return self._found([*whole, *parts])
        return [*self._found(parts), *([self.part(_REDACTED)] if holds_credential(whole) else [])]

    def matches(self, pattern: Any) -> list["Content"]:
        """The whole words of its text that the pattern matches, likewise."""
        if self.is_hidden:
            return [self]
        text = text_of(self.raw)
        may_have_taken_one = kinds_in(text) & {"pattern", "card", "credential"}
        text = CREDENTIAL_TOKEN.sub("\n", text) if CREDENTIAL_SIGN in text else text
        found = self._found(match[0] for match in pattern.finditer(text) if not splits_a_word(text, *match.span()))
        return [*found, self.part(_REDACTED)] if may_have_taken_one else found

    def _found(self, values: Iterable[Any]) -> list["Content"]:
        found = list(map(self.part, dict.fromkeys(values)))
        return found if self.is_whole else [*found, self.part(_MASKED)]

    def search(self) -> Callable[[tuple[str, ...]], Truth]:
        """Gives a test of whether a value with some spellings is seen in it, to be used for many values."""
        text = Texts([text_of(self.raw).casefold()])
        return lambda spellings: text.shows(spellings) or (not self.is_whole and self.gap())

    @property
    def comparable(self) -> Hashable | Unknown:
        """For an index: equal exactly where the values are, and None for an absent one."""
        return frozen(self.raw) if self.is_whole else self.gap()

    def with_unknowns(self) -> Any:
        """The plain value, with an Unknown for each part that is not known. Conditions take that."""
        return self.raw if self.is_whole else self.with_masks_as(self.gap())

    def with_masks_as(self, stand_in: object) -> Any:
        def replaced(item: Any) -> Any:
            if isinstance(item, dict) and not holds_mask(list(item)):
                return {key: replaced(value) for key, value in item.items()}
            if isinstance(item, list):
                return [replaced(value) for value in item]
            return stand_in if isinstance(item, Hidden) or holds_mask(item) else item

        return replaced(self.raw)


class Arguments(Content):
    """Where they are no object, their names were lost: no argument is known to be absent."""

    __slots__ = ()

    @property
    def named(self) -> Content:
        return self if isinstance(self.raw, (dict, Hidden)) else self.part(_UNNAMED)

    def __getitem__(self, key: str | int) -> Content:
        return Content.__getitem__(self.named, key)


ABSENT = Content(None, ("", "", ""), True)


def _may_be_equal(a: Any, b: Any) -> bool:
    """Takes values in which `...` stands for anything."""
    if a is ... or b is ...:
        return True
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_may_be_equal(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_may_be_equal, a, b))
    return frozen(a) == frozen(b) or any(type(each) is str and kinds_in(each) for each in (a, b))


def grouped(items: Iterable[T], content_of: Callable[[T], Content]) -> tuple[list[list[T]], Unknown | None]:
    """The items in groups of equal content; and the doubt about those left out, which may belong to any."""
    contents = [(item, content_of(item)) for item in items]
    groups: dict[Hashable, list[T]] = defaultdict(list)
    shapes: list[Any] = []
    doubt = None
    for place, (item, content) in enumerate(contents):
        if content.is_whole:
            groups[frozen(content.raw)].append(item)
        elif doubt is None:
            # What is masked in part may still differ from all others in the rest.
            is_tried = not content.is_hidden and len(contents) <= MOST_COMPARED
            shapes = shapes or ([each.with_masks_as(...) for _, each in contents] if is_tried else [])
            if is_tried and not any(
                _may_be_equal(shapes[place], other) for other in shapes[:place] + shapes[place + 1 :]
            ):
                groups[object()].append(item)
            else:
                doubt = content.gap()
    return list(groups.values()), doubt
