"""When Python looks for cyclic garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

ALLOCATIONS_PER_COLLECTION = 300_000


def collect_rarely() -> None:
    """Grading holds many small objects at once. By default they, and all modules, are scanned again and again."""
    gc.freeze()
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION, 5, 5)


def expect_lasting(objects: int) -> None:
    """After `collect_rarely`: a cache of so many objects is no sign of garbage, and scanning it would find none."""
    if gc.get_threshold()[0] >= ALLOCATIONS_PER_COLLECTION:
        gc.set_threshold(ALLOCATIONS_PER_COLLECTION + objects)


@contextmanager
def uncollected() -> Iterator[None]:
    """For making many objects that last. Nor are they scanned later, which would copy them into a forked process."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def abandon(value: object) -> None:
    """It is never freed, which saves time where the process is about to end."""
    cycle = [value]
    cycle.append(cycle)
    gc.freeze()
