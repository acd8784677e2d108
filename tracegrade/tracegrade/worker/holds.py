"""The subjects that one plan owns, and the traces that wait for subjects of other workers.

No plan waits for long, so there is no deadlock. Traces that must wait keep their place in line, so none starves.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple

from tracegrade.worker.claims import Claim, Taken, Want, digest_of
from tracegrade.worker.coordinator import KEYS_PER_NODE, SHARED, NotOwner, Session, Ticket


class _Place(NamedTuple):
    trace_ids: list[str]
    session: Session
    ticket: Ticket


class Line:
    """Each waiting trace is kept with the position that must be resumed from until it is graded."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: list[_Place] = []
        self._called: list[_Place] = []
        self._positions: dict[str, int] = {}

    @property
    def trace_ids(self) -> set[str]:
        return set(self._positions)

    @property
    def positions(self) -> list[int]:
        return list(self._positions.values())

    def enter(self, trace_ids: list[str], session: Session, keys: list[int]) -> None:
        """Any thread may call it. A place is one node, as two that took turns could wait for each other."""
        place = _Place(trace_ids, session, session.enqueue(keys[:KEYS_PER_NODE]))
        with self._lock:
            self._waiting.append(place)

    def keep(self, trace_ids: list[str], position_ns: int) -> None:
        """Once the plan that entered them has ended."""
        for trace_id in trace_ids:
            self._positions[trace_id] = min(position_ns, self._positions.get(trace_id, position_ns))

    def call(self) -> list[str]:
        """The traces whose subjects are now this worker's."""
        ready = [each for each in self._waiting.copy() if each.session.is_over or not each.session.refused(each.ticket)]
        with self._lock:
            self._waiting = [place for place in self._waiting if place not in ready]
            self._called += ready
        return [trace_id for place in ready for trace_id in place.trace_ids]

    def tickets_for(self, trace_ids: list[str], session: Session) -> Ticket:
        """Hands over those of called traces. Any thread may call it."""
        wanted = set(trace_ids)
        places = self._take_called(lambda place: place.session is session and not wanted.isdisjoint(place.trace_ids))
        return {node: keys for place in places for node, keys in place.ticket.items()}

    def finish(self, unfinished: set[str]) -> None:
        """All that was called has been graded, waits again, or is among these traces."""
        for place in self._take_called(lambda place: unfinished.isdisjoint(place.trace_ids)):
            place.session.withdraw(place.ticket)
        kept = unfinished.union(*(place.trace_ids for place in self._waiting.copy())) if self._positions else ()
        self._positions = {trace_id: at for trace_id, at in self._positions.items() if trace_id in kept}

    def _take_called(self, fits: Callable[[_Place], bool]) -> list[_Place]:
        with self._lock:
            taken = [*filter(fits, self._called)]
            self._called = [place for place in self._called if place not in taken]
        return taken


class Hold:
    """From before a plan reads until it is written. Without a coordinator, all is the one worker's anyway."""

    def __init__(self, term: object = None) -> None:
        self.term = term
        self.claim: Claim | None = None

    def release(self) -> None:
        """It may be called again."""


class CoordinatedHold(Hold):
    """`settle` fences off what former owners left unfinished."""

    def __init__(
        self, term: object, trace_ids: list[str], session: Session, line: Line, settle: Callable[[], object]
    ) -> None:
        super().__init__(term)
        self._trace_ids, self._session, self._line, self._settle = trace_ids, session, line, settle
        self._ticket = line.tickets_for(trace_ids, session)
        self._wanted: list[Want] = []
        self._keys: dict[tuple[object, bool], int] = {}
        self._owned = {key for keys in self._ticket.values() for key in keys}
        self._is_settled = self._is_released = False
        self._lock = threading.Lock()  # a plan can be dropped while another thread claims for it
        self.claim = self._claim

    def release(self) -> None:
        with self._lock:
            ticket, self._ticket, self._is_released = self._ticket, {}, True
        self._session.withdraw(ticket)

    def _claim(self, wanted: list[Want]) -> None:
        self._wanted += wanted
        if new := set(map(self._key, wanted)) - self._owned:
            with self._lock:
                if self._is_released:
                    raise NotOwner("the plan was dropped")
                self._ticket |= (ticket := self._session.enqueue(new))
            self._owned |= new
            if refused := self._session.refused(ticket, waits=True):
                raise self._step_back(refused)
        if new or not self._is_settled:
            self._settle()
            self._is_settled = True

    def _step_back(self, refused: set[int]) -> Taken:
        """The traces concerned get in line for all that they are known to need, so that each try gets further."""
        blamed = {trace for want in self._wanted if self._key(want) in refused for trace in want.trace_ids}
        rest = [trace for trace in self._trace_ids if trace not in blamed]
        if 0 < len(rest) < len(self._trace_ids):
            waiting = [trace for trace in self._trace_ids if trace in blamed]
            keys = {self._key(want) for want in self._wanted if not blamed.isdisjoint(want.trace_ids)}
        else:
            waiting, rest, keys = self._trace_ids, [], self._owned
        self._line.enter(waiting, self._session, sorted(keys, key=lambda key: key not in refused))
        self.release()
        return Taken(waiting, rest)

    def _key(self, want: Want) -> int:
        if (key := self._keys.get(name := (want.subject, want.is_shared))) is None:
            key = self._keys[name] = digest_of(want.subject) & ~SHARED | want.is_shared
        return key
