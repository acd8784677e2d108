"""The traces that are graded again in the next round: their write was fenced off, their conversation waits, or
a total that they were held to has changed."""

from collections.abc import Collection, Iterable


class Contested:
    """Each is kept with the position that must be resumed from until it is graded."""

    def __init__(self) -> None:
        self._waiting: dict[str, int] = {}
        self._repeats: dict[str, int] = {}  # those in hand

    @property
    def waiting(self) -> set[str]:
        return set(self._waiting)

    @property
    def positions(self) -> list[int]:
        return [*self._waiting.values(), *self._repeats.values()]

    def add(self, trace_ids: Iterable[str], position_ns: int) -> None:
        self._waiting = dict.fromkeys(trace_ids, position_ns) | self._waiting

    def take(self, new: set[str], busy: Collection[str] = ()) -> set[str]:
        """All that wait, except the `new` ones: those are graded anyway, and not as mere repeats.

        Those that are `busy` wait on, since a plan that has already read them is yet to be written.
        """
        staying = {trace: self._waiting.pop(trace) for trace in [*self._waiting] if trace in busy}
        self._repeats = {trace: at for trace, at in (self._repeats | self._waiting).items() if trace not in new}
        taken, self._waiting = self._waiting.keys() - new, staying
        return taken

    def forget(self, trace_ids: Collection[str]) -> bool:
        """Says whether all of them were repeats."""
        repeats = [trace_id for trace_id in trace_ids if self._repeats.pop(trace_id, None) is not None]
        return len(repeats) == len(trace_ids)

    def finish(self, unfinished: Collection[str]) -> None:
        """All that was taken has been graded, apart from these traces."""
        self._repeats = {trace_id: at for trace_id, at in self._repeats.items() if trace_id in unfinished}
