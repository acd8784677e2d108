"""Leaves out of a search the history that each model span of a request repeats.

What is left out lies well inside an exact copy of earlier bytes. A match within the copy is found where it first stood.
One that reaches out of the copy and into the gap would be longer than MARGIN and hold a bare `{"`, and no built-in
pattern needs such a match: a secret holds no quote, and a credential stands close to its name.
"""

import re
from collections.abc import Iterator

MARGIN = 512
_OBJECT = b'{"'
_LONG_JSON = re.compile(
    rb"\n(?:[\x80-\xff][\x08-\x7f]|[\x80-\xff]{2,3}[\x01-\x7f])(?=[\[{])"
)  # a tag, and 1 KiB or more
_KEY_BYTES = 64
_SHORTEST_STEP = 256


def without_repeats(data: bytes) -> bytes:
    view, kept, position = memoryview(data), [], 0
    for start, end in _copies(data):
        if (resume := min(data.rfind(_OBJECT, start, end), end - MARGIN)) > start + MARGIN:
            kept.append(view[position : start + MARGIN])
            position = resume
    return b"".join([*kept, view[position:]]) if kept else data


def _copies(data: bytes) -> Iterator[tuple[int, int]]:
    """Each begins with a long text of JSON, and is compared with the last one that began alike."""
    view, latest, position = memoryview(data), dict[int, int](), 0
    while found := _LONG_JSON.search(data, position):
        start = found.end()
        key = hash(data[start : start + _KEY_BYTES])
        earlier, latest[key] = latest.get(key), start
        length, step, is_growing = 0, 2 * MARGIN, True
        while earlier is not None and step >= _SHORTEST_STEP:
            piece = view[earlier + length : earlier + length + step]
            if data.startswith(piece, start + length):
                length += step
            elif not length:
                break
            else:
                is_growing = False
            step = step * 2 if is_growing else step // 2
        if length:
            yield start, start + length
        position = start + max(length, _KEY_BYTES)
