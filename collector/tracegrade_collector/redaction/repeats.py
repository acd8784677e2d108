"""Leaves out of a search the history that each model span of a request repeats.

What is left out lies well inside an exact copy of earlier bytes. A match within the copy is found where it first stood.
One that reaches out of the copy and into the gap would be longer than MARGIN and hold a bare `{"` or `"}`, and no
built-in pattern needs such a match: a secret holds no quote, and a credential stands in one object with its name.
"""

import re
from collections.abc import Iterator

MARGIN = 512
_LONG_JSON = re.compile(
    rb"\n([\x80-\xff][\x08-\x7f]|[\x80-\xff]{2,3}[\x01-\x7f])(?=[\[{])"
)  # a tag, and a length of 1 KiB or more
_KEY_BYTES = 64
_SHORTEST_STEP = 32


def without_repeats(data: bytes) -> bytes:
    view, kept, position = memoryview(data), [], 0
    for start, end in _copies(data):
        if (resume := min(_last_border(data, start, end), end - MARGIN)) > start + MARGIN:
            kept.append(view[position : start + MARGIN])
            position = resume
    return b"".join([*kept, view[position:]]) if kept else data


def _last_border(data: bytes, start: int, end: int) -> int:
    """Of an object, late in these bytes."""
    closing = data.rfind(b'"}', max(start, end - MARGIN), end)
    return closing if closing > start and data[closing - 1] != ord("\\") else data.rfind(b'{"', start, end)


def _copies(data: bytes) -> Iterator[tuple[int, int]]:
    """Each begins with a long text of JSON, and is compared with the last one that began alike."""
    view, latest, position = memoryview(data), dict[int, memoryview](), 0
    while found := _LONG_JSON.search(data, position):
        start, size = found.end(), 0
        for byte in reversed(found[1]):
            size = size << 7 | byte & 127
        key = hash(data[start : start + _KEY_BYTES])
        earlier, latest[key] = latest.get(key), view[start : start + size - 1]  # a longer history lacks its `]`
        if length := earlier and _common_length(data, start, earlier):
            yield start, start + length
        position = start + max(length or 0, _KEY_BYTES)


def _common_length(data: bytes, start: int, earlier: memoryview) -> int:
    """It may fall a little short, and is 0 where too little is common."""
    if data.startswith(earlier, start):
        return len(earlier)
    length, step, is_growing = 0, 2 * MARGIN, True
    while step >= _SHORTEST_STEP:
        if data.startswith(earlier[length : length + step], start + length):
            length += step
        elif not length:
            break
        else:
            is_growing = False
        step = step * 2 if is_growing else step // 2
    return length
