"""Finds the plans that another plan of the same worker has put out of date."""

from weakref import WeakSet

from tracegrade.worker.claims import digest_of, of_states
from tracegrade.worker.regrade import Plan


def marks_of(plan: Plan, trace_ids: list[str]) -> set[int]:
    """Its traces, runs, tasks and conversations. Totals are left out, since each write reckons them again."""
    return set(map(digest_of, {*plan.touched, *trace_ids, *(want.subject for want in of_states(plan.states))}))


class Watch:
    """The marks of all that was written since a plan began to read."""

    def __init__(self) -> None:
        self.written: set[int] = set()


class Watches:
    """For the worker's thread alone. A watch ends when nothing refers to it."""

    def __init__(self) -> None:
        self._open: WeakSet[Watch] = WeakSet()

    def begin(self) -> Watch:
        self._open.add(watch := Watch())
        return watch

    def note(self, plan: Plan, trace_ids: list[str], marks: set[int] | None = None) -> None:
        """Before it is written, as a write that fails may still have been made."""
        for watch in self._open:
            marks = marks or marks_of(plan, trace_ids)
            watch.written |= marks
