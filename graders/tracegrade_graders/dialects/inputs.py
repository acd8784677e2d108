"""What a model or an agent was given. Each call repeats the history, so a message is read once and then shared.

Both indexes are weak, and match on the whole content. So they keep nothing that no run holds, and can give only what
reading the input afresh would.
"""

import marshal
from functools import partial
from typing import Any
from weakref import WeakValueDictionary, ref

from tracegrade_graders.base.values import Hidden, structured, unpacked
from tracegrade_graders.dialects.message_shapes import shaped_message
from tracegrade_graders.dialects.messages import Message, each_as_message, message_of, read_messages

MOST_ADDED = 64  # messages, between an input and the earlier one that it is found to continue
_ENDING = 64  # characters
_Piece = tuple["_Piece | None", str, int]  # the one before it, its text, and where its last message ends


class Listed(list[Message]):
    """The messages of a JSON list in which each item is one."""

    __slots__ = ("__weakref__", "_pieces", "_text", "base", "end")

    def __init__(self, messages: list[Message], text: str, base: "Listed | None" = None) -> None:
        """`base` is an earlier input, which these messages continue."""
        super().__init__(base or ())
        self.extend(messages)
        self._text, self.end, self.base = text, text.rindex("]"), ref(base) if base else None
        while text[self.end - 1].isspace():
            self.end -= 1
        # They point only back. Chats that begin alike share an input, which must not hold what one of them said next.
        self._pieces: _Piece = (base._pieces, text[base.end :], self.end - base.end) if base else (None, text, self.end)

    @property
    def text(self) -> str:
        if text := self._text:
            return text
        earlier, last, _ = self._pieces
        parts = [last]
        while earlier:
            earlier, text, end = earlier
            parts.append(text[:end])
        return "".join(reversed(parts))

    def drop_text(self) -> None:
        """From then on it is joined from its pieces."""
        self._text = ""

    def is_continued_by(self, text: str) -> bool:
        return text.startswith(",", self.end) and text.startswith(self.text[: self.end])


_by_ending: dict[tuple[int, str], ref[Listed]] = {}  # a WeakValueDictionary takes longer than reading a message
_by_content: WeakValueDictionary[bytes, Message] = WeakValueDictionary()


def read_input(value: Any, earlier: list[Message] | Hidden | None = None) -> list[Message] | Hidden:
    """Nothing in the result may be changed. `earlier` is an input that this one likely continues."""
    if type(value) is not str or not value.startswith("["):
        return _shared(value) or read_messages(value, "user")
    if not (isinstance(earlier, Listed) and earlier.is_continued_by(value)):
        earlier = _beginning_of(value)
    if earlier and not value.startswith(",", earlier.end):  # the same
        return earlier
    items = unpacked("[" + value[earlier.end + 1 :]) if earlier else None
    if earlier and isinstance(items, list) and (added := each_as_message(items, "user")):
        listed = Listed(added, value, earlier)
    elif messages := _shared(structured(value)):
        listed = Listed(messages, value)
    else:
        return read_messages(value, "user")
    if len(listed) > 1:
        ending = _ending(value, listed.end)
        _by_ending[ending] = ref(listed, partial(_by_ending.pop, ending))
    return listed


def added_to(before: list[Message] | Hidden, after: list[Message] | Hidden) -> list[Message] | None:
    """The further messages, where the later input's text only adds to the earlier one's."""
    if not (isinstance(before, Listed) and isinstance(after, Listed)):
        return None
    is_continued = (after.base and after.base() is before) or before.is_continued_by(after.text)
    return after[len(before) :] if is_continued else None


def _ending(text: str, end: int) -> tuple[int, str]:
    return end, text[max(end - _ENDING, 0) : end]


def _ending_at(text: str, end: int) -> Listed | None:
    found = _by_ending.get(_ending(text, end))
    return found() if found else None


def _beginning_of(text: str) -> Listed | None:
    """An earlier input that is the same, or else the longest that this one continues."""
    opening, comma = text[text.find("{") : text.find(":")], len(text)
    for place in range(MOST_ADDED):
        if (start := text.rfind(opening, 0, comma)) < 0 or (comma := text.rfind(",", 0, start)) < 0:
            break
        if place == 0 and (same := _ending_at(text, len(text) - 1)) and same.text == text:
            return same
        if (earlier := _ending_at(text, comma)) and earlier.is_continued_by(text):
            return earlier
    return None


def _shared(items: Any) -> list[Message] | None:
    """For a history that was trimmed or edited, or is no text. None unless it is a list of messages."""
    if not isinstance(items, list):
        return None
    if len(items) == 1:  # no history
        return each_as_message(items, "user")
    messages, seen = [], set()
    for item in items:
        try:
            content = marshal.dumps(item, 2)  # exact, unlike JSON; later versions also depend on what objects share
        except ValueError:
            return None
        # Calls are told apart by identity, so a message that stands twice in one input is read twice.
        if content in seen or (message := _by_content.get(content)) is None:
            if (shaped := shaped_message(item, "user")) is None:
                return None
            _by_content.setdefault(content, message := message_of(*shaped))
        seen.add(content)
        messages.append(message)
    return messages
