"""Calls a check, in each order that its calls may have come in, and says what it found."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import Any

from tracegrade.python_checks.host.declaration import Check
from tracegrade.python_checks.host.importing import describe
from tracegrade.python_checks.host.orders import MOST_WAYS
from tracegrade.python_checks.host.view import Call, Reading

MOST_FINDINGS = 10_000
LONGEST_MESSAGE = 2_000
MOST_NAMED = 8


@dataclass
class Judged:
    findings: list[tuple[str, list[int], list[int]]] = field(default_factory=list)
    """Each is a message, the calls that it names, and the latest of those that had been read."""
    doubt: int | None = None
    error: str | None = None
    is_exhaustive: bool = False
    """It went on after each finding, so none hides another."""


def judged(check: Check, reading: Reading, subject: int | None) -> Judged:
    likeliest = _once(check, reading, subject, ())
    if not likeliest.findings and (likeliest.doubt is not None or likeliest.error):
        return likeliest
    for other, doubt in _alternatives(check, reading, subject):
        if not other.findings and (other.doubt is not None or other.error):
            return other
        if bool(other.findings) != bool(likeliest.findings):
            return Judged(doubt=doubt, error="gave two answers for the same run")
        accused = {tuple(named[:1]) for _, named, _ in other.findings}
        common = [each for each in likeliest.findings if tuple(each[1][:1]) in accused]
        likeliest = replace(likeliest, findings=common or likeliest.findings[:1])
    return likeliest


def _alternatives(check: Check, reading: Reading, subject: int | None) -> Iterator[tuple[Judged, int | None]]:
    """What it says in each other way that the run may have gone, with the doubt that leaves that way open."""
    clocks = set(reading.clocks)
    if reading.met:
        for judgement, doubt in _in_each_way(check, reading, subject):
            yield judgement, doubt
            clocks |= reading.clocks
    if len(clocks) > 1:
        skew, doubt = reading.value(None, "skew")
        for clock, offset in product(sorted(clocks), (-skew, skew)):
            yield _once(check, reading, subject, (), {clock: offset}), doubt


def _in_each_way(check: Check, reading: Reading, subject: int | None) -> Iterator[tuple[Judged, int | None]]:
    """Every way that it can tell from another. Past MOST_WAYS it is undecided, since a sample may miss the bad one."""
    orders, tries = reading.orders, 0
    apart = frozenset(orders.open & {subject, *reading.told_apart})
    waiting: list[tuple[int, ...]] = [()]
    while waiting:
        orders.tell_apart(apart)
        judgement, tries = _once(check, reading, subject, choices := waiting.pop()), tries + 1
        counts = [len(orders.ways(stretch)) for stretch in reading.met]
        doubts = [stretch.doubt for stretch, count in zip(reading.met, counts, strict=True) if count > 1]
        doubt = next(reversed(doubts), None)
        yield judgement, doubt
        if prod(counts) > MOST_WAYS or tries > 2 * MOST_WAYS:
            yield Judged(doubt=doubt, error="could not be tried in each order of the calls"), doubt
            return
        if more := orders.open & reading.told_apart - apart:  # calls that looked alike no longer do
            apart, waiting = apart | more, [()]
            continue
        for place in range(len(choices), len(counts)):
            waiting += [(*choices, *[0] * (place - len(choices)), way) for way in range(1, counts[place])]


def _once(
    check: Check, reading: Reading, subject: int | None, choices: Sequence[int], offsets: dict[int, float] | None = None
) -> Judged:
    """What it found before its first unanswered read holds whatever the answer is. Nothing after that counts."""
    result = Judged()
    reading.begin(choices, offsets)
    try:
        returned = check(reading.run if subject is None else reading.call(subject))
        is_several = inspect.isgenerator(returned) or isinstance(returned, list)
        result.is_exhaustive = is_several
        items: Any = returned if is_several else [returned]
        for item in items:
            if reading.doubt is not None:
                break
            if item is not None:
                result.findings.append(_finding(item, reading))
            if len(result.findings) == MOST_FINDINGS:
                result.error = f"gave {MOST_FINDINGS:,} findings and was stopped"
                break
    except _NoFinding as error:
        result.error = str(error)
    except BaseException as error:
        result.error = f"raised {describe(error)[:LONGEST_MESSAGE]}"
    result.doubt = reading.doubt
    return result


class _NoFinding(Exception):
    pass


def _finding(item: object, reading: Reading) -> tuple[str, list[int], list[int]]:
    parts = item if isinstance(item, tuple) else (item,)
    texts = [part for part in parts if isinstance(part, str) and part.strip()]
    calls = [part._number for part in parts if isinstance(part, Call) and part._reading is reading]
    if len(texts) != 1 or len(texts) + len(calls) != len(parts):
        given = repr(item) if isinstance(item, bool | str) else f"a {type(item).__name__}"
        raise _NoFinding(f"gave {given}. It must give a message, with any calls, or nothing if all is well")
    read = [number for number in reading.looked_at if number is not None][-MOST_NAMED:]
    return texts[0][:LONGEST_MESSAGE], [number for number in calls if number is not None], read
