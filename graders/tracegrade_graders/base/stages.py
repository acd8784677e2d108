"""Work that pauses between its stages, so that many runs can go through one stage before the next begins.

A processor predicts a short stretch of code far better when it repeats, and most runs are too small to repeat any.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

GROUP = 50  # what is worked out of more would leave the processor's caches

Stages = Iterator[None]
"""Each `yield` ends a stage."""


def at_once(stages: Stages) -> None:
    for _ in stages:
        pass


def side_by_side(works: Iterable[Stages]) -> None:
    going = list(works)
    while going:
        going = [stages for stages in going if next(stages, True) is None]


def in_groups(works: Iterable[Stages]) -> None:
    """Side by side, a few at a time."""
    waiting = iter(works)
    while group := list(islice(waiting, GROUP)):
        side_by_side(group)
