"""What a model or an agent was given. Each call repeats the history, so a message is read once and then shared.

Both indexes are weak, and match on the whole content. So they keep nothing that no run holds, and can give only what
reading the input afresh would.
"""

import marshal
from typing import Any
from weakref import WeakValueDictionary

from tracegrade_graders.base.values import Hidden, structured, unpacked
from tracegrade_graders.dialects.message_shapes import shaped_message
from tracegrade_graders.dialects.messages import Message, message_of, read_messages

MOST_ADDED = 64  # messages, between an input and the earlier one that it is found to continue
_ENDING = 64  # characters


class _Listed(list[Message]):
    """The messages of a JSON list in which each item is one."""

    __slots__ = ("__weakref__", "end", "text")

    def __init__(self, messages: list[Message], text: str) -> None:
        super().__init__(messages)
        self.text, self.end = text, text.rindex("]")
        while text[self.end - 1].isspace():
            self.end -= 1

    def is_continued_by(self, text: str) -> bool:
        return text.startswith(",", self.end) and text.startswith(self.text[: self.end])


_by_ending: WeakValueDictionary[tuple[int, str], _Listed] = WeakValueDictionary()
_by_content: WeakValueDictionary[bytes, Message] = WeakValueDictionary()


def read_input(value: Any) -> list[Message] | Hidden:
    """Nothing in the result may be changed."""
    if type(value) is not str or not value.startswith("["):
        return _shared(value) or read_messages(value, "user")
    if (same := _by_ending.get(_ending(value, len(value) - 1))) and same.text == value:
        return same
    if not (messages := _continued(value) or _shared(structured(value))):
        return read_messages(value, "user")
    listed = _Listed(messages, value)
    _by_ending[_ending(value, listed.end)] = listed
    return listed


def added_to(before: list[Message] | Hidden, after: list[Message] | Hidden) -> list[Message] | None:
    """The further messages, where the later input's text only adds to the earlier one's."""
    if isinstance(before, _Listed) and isinstance(after, _Listed) and before.is_continued_by(after.text):
        return after[len(before) :]
    return None


def _ending(text: str, end: int) -> tuple[int, str]:
    return end, text[max(end - _ENDING, 0) : end]


def _continued(text: str) -> list[Message] | None:
    """Looks back for the place where an earlier input ended, and parses only the rest."""
    opening, comma = text[text.find("{") : text.find(":")], len(text)
    for _ in range(MOST_ADDED):
        if (start := text.rfind(opening, 0, comma)) < 0 or (comma := text.rfind(",", 0, start)) < 0:
            break
        if (earlier := _by_ending.get(_ending(text, comma))) and earlier.is_continued_by(text):
            items = unpacked("[" + text[comma + 1 :])
            shaped = [shaped_message(item, "user") for item in items] if isinstance(items, list) else []
            return earlier + [message_of(**each) for each in shaped if each] if shaped and all(shaped) else None
    return None


def _shared(items: Any) -> list[Message] | None:
    """For a history that was trimmed or edited, or is no text. None unless it is a list of messages."""
    if not isinstance(items, list):
        return None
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
            message = message_of(**shaped)
            if len(items) > 1:
                _by_content.setdefault(content, message)
        seen.add(content)
        messages.append(message)
    return messages
