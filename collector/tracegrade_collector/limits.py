"""How much the collector takes, and how it says no."""

from dataclasses import dataclass

from tracegrade_collector.otlp.faults import MAX_DEPTH

MIB = 2**20
# Each short field of protobuf has a length below 32, and each JSON value follows one of these three.
PROTOBUF_MARKS, JSON_MARKS = bytes(range(32)), b"{[,"
_COUNTED_BYTES = 2**16


@dataclass(frozen=True, slots=True)
class Limits:
    request_bytes: int = 64 * MIB  # of one request, before and after decompression
    queue_bytes: int = 128 * MIB  # of all requests that await their answer
    batch_bytes: int = 32 * MIB  # of one insert, unless a single request is larger
    receive_seconds: float = 30  # for an HTTP body to arrive, so that stalled senders give their room back
    nesting: int = MAX_DEPTH  # of lists and maps in one value; no more than the default

    @property
    def row_bytes(self) -> int:
        """The most that the rows of one request may weigh."""
        return 4 * self.request_bytes

    def refuse_dense(self, body: bytes, marks: bytes) -> None:
        """An empty field takes two bytes to send and a hundred to parse, so fields are counted before parsing."""
        most = max(self.request_bytes // 8, MIB // 2)
        spare = len(body) - most  # once so many bytes are known to be text, the rest cannot be too many
        for start in range(0, len(body), _COUNTED_BYTES):
            if spare <= 0:
                return
            spare -= len(body[start : start + _COUNTED_BYTES].translate(None, marks))
        if spare > 0:
            raise TooLarge(most, "the request's structure, apart from its text,")


class TooLarge(Exception):
    """The request is over the limit, so sending it again cannot help."""

    def __init__(self, limit: int, what: str = "the request") -> None:
        super().__init__(f"{what} is larger than the limit of {limit:,} bytes; send smaller batches")


class TryLater(Exception):
    """Nothing is wrong with the request, but it was not stored.

    The answer names no delay. An exporter would wait just that long between its few tries, and not back off.
    """
