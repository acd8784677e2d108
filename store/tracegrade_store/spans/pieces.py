"""Cuts long values so that what they repeat is stored once, and joins them again in SQL.

A history only grows, so pieces of one length are the same in each span that repeats it, whatever its format.
"""

PIECE = 2048  # characters
_OPENING, _VERY_LONG = 64, 2**16  # characters: of a text, and of a span

JOINED_ROWS = 256  # at a time, since a row can stand for far more than is stored of it
WHOLE_VALUES = (
    "arrayMap((pieces, rest) -> concat(arrayStringConcat(pieces), rest),"
    " arrayResize(SpanPieces, length(SpanAttributes)), mapValues(SpanAttributes))"
)
PIECE_BYTES = "length(arrayStringConcat(arrayFlatten(SpanPieces)))"


def whole_attributes(parameter: str) -> str:
    """A map of only those attributes that this parameter of the query names."""
    whole = f"mapFromArrays(mapKeys(SpanAttributes), {WHOLE_VALUES})"
    return f"mapFilter((name, _) -> name IN {{{parameter}:Array(String)}}, {whole})"


class Cutter:
    """For one insert. It compares a text with the last one that began alike, which is cheaper than cutting it anew."""

    def __init__(self) -> None:
        self._latest: dict[str, list[str]] = {}

    def cut(self, text: str, span_size: int) -> tuple[list[str], str]:
        """The pieces, and the rest. `span_size` counts the characters of all its span's values."""
        # ClickHouse reads whole granules: 1,024 rows, or 10 MB as stored. This keeps one near 64 MB when joined.
        uncut = len(text) // 6 if span_size > _VERY_LONG else 0
        opening, start, end = text[:_OPENING], 0, (len(text) - uncut) // PIECE * PIECE
        earlier = self._latest.get(opening, [])
        for piece in earlier:
            if not text.startswith(piece, start, end):
                break
            start += PIECE
        pieces = earlier[: start // PIECE] + [text[at : at + PIECE] for at in range(start, end, PIECE)]
        self._latest[opening] = pieces
        return pieces, text[end:]
