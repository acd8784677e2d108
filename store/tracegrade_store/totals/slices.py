"""Confirms from coarse sums how most charges of a crowded account stand, so that few need be read singly."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from tracegrade_schemas.charges import Meter, Period, Standing


class Slice(NamedTuple):
    """Like charges within one slice of time."""

    number: int
    is_own: bool
    """False for those that only may belong to the account."""
    standing: Standing
    at_most: int
    surely_adds: bool
    may_add: bool
    repeated_at: int
    """Negative unless they share a key with others, so that they may add less than their amounts."""
    first_ns: int
    last_ns: int
    low: int
    high: int


def unconfirmed(slices: Iterable[Slice], meter: Meter, width: int, period: Period) -> Iterator[Period]:
    """The times within the period of the charges that may no longer stand as they did."""
    ordered = sorted(slices)
    numbers = [each.number for each in ordered]
    most_low = [0, *accumulate(each.low * each.is_own for each in ordered)]
    most_high = [0, *accumulate(each.high for each in ordered)]
    least_low = [0, *accumulate(each.low * (each.is_own and each.repeated_at < 0) for each in ordered)]
    least_high = [0, *accumulate(each.high * (each.repeated_at < 0) for each in ordered)]

    def total(sums: list[int], first: int, last: int) -> int:
        return max(sums[bisect_right(numbers, last)] - sums[bisect_left(numbers, first)], 0)

    _, within, skew = meter
    for own in (each for each in ordered if each.is_own and each.standing and each.may_add):
        outer = (own.first_ns - within - skew) // width, (own.last_ns + skew) // width
        inner = (own.last_ns - within + skew) // width + 1, (own.first_ns - skew) // width - 1
        if own.standing == "under":
            stands = total(most_high, *outer) <= own.at_most
        elif own.standing == "over":
            stands = own.repeated_at < 0 and total(least_low, *inner) > own.at_most
        else:
            is_unproven = not own.surely_adds or total(most_low, *outer) <= own.at_most
            stands = own.repeated_at < 0 and is_unproven and total(least_high, *inner) > own.at_most
        first_ns, last_ns = max(own.first_ns, period.first_ns), min(own.last_ns, period.last_ns)
        if not stands and first_ns <= last_ns:
            yield Period(first_ns, last_ns)
