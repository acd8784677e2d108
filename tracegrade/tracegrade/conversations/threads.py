"""Who belongs with whom among stored turns, and which of them were graded beside other turns than they now have."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from tracegrade.conversations.cache import TurnCache
from tracegrade.conversations.places import moved
from tracegrade_graders import TurnHeader
from tracegrade_graders.runs.conversations import MOST_TURNS, MOST_TURNS_PAUSED, STRAY, Apart, threads_of
from tracegrade_graders.runs.strays import threads_with_strays
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.conversations import Stray, claims_on, first_turns, strays_in
from tracegrade_store.verdicts.run_states import RunState
from tracegrade_store.verdicts.turns import Extent, Place, StoredTurn

NAMELESS = "of unknown id"  # stands for the run of a turn that left only its place
_HALF = 2**32
_is_stray = attrgetter("is_stray")


class Member(NamedTuple):
    header: TurnHeader
    """Its user is a digest."""
    turn: StoredTurn


class Thread:
    def __init__(self, members: list[Member], apart: Apart | None = None) -> None:
        self.members, self.apart = members, apart
        # A turn that goes keeps its mark, so that its going regrades no other. Python hashes numbers alike everywhere.
        self._marks = [(turn.place.started_ns, turn.spans) for _, turn in members]
        self._earlier = _chain(self._marks, apart.value if apart else 0)

    @cached_property
    def _later(self) -> list[int]:
        return _chain(self._marks[::-1], 0)[::-1]

    def context(self, position: int, extent: Extent, *, is_open: bool, is_paused: bool, awaits_next: bool) -> int:
        """A digest of all the turns that this one's verdict can depend on."""
        return self._earlier[position] % _HALF * _HALF + self._after(position, extent, is_open, is_paused, awaits_next)

    def is_current(self, position: int, turn: StoredTurn) -> bool:
        """Only its digest tells whether a stored turn awaited the next."""
        before, after = divmod(turn.context, _HALF)
        return before == self._earlier[position] % _HALF and (
            after == self._after(position, turn.extent, turn.is_open, turn.is_paused, False)
            or after == self._after(position, turn.extent, turn.is_open, turn.is_paused, True)
        )

    def _after(self, position: int, extent: Extent, is_open: bool, is_paused: bool, awaits_next: bool) -> int:
        if is_open:
            return self._later[position + 1] % _HALF
        end = position + 1
        while end < len(self.members) and _may_overlap(extent, self.members[end].turn.extent):
            end += 1
        if is_paused:
            end = max(end, position + 1 + MOST_TURNS_PAUSED)
        # A stray next to it leaves it in doubt.
        if awaits_next or (position + 1 < len(self.members) and self.members[position + 1].header.run_id == STRAY):
            return hash(tuple(self._marks[position + 1 : max(end, position + 2)])) % _HALF
        return hash((0, *self._marks[position + 1 : end])) % _HALF


class StoredThreads:
    """The threads that have or had a turn at these places. `in_hand` stands in for what is stored of some runs."""

    def __init__(
        self,
        db: Database,
        places: Collection[Place],
        in_hand: Mapping[str, StoredTurn | None],
        cache: TurnCache | None = None,
    ) -> None:
        self._in_hand, self._cache = in_hand, cache or TurnCache()
        self.positions: dict[str, tuple[Thread, int]] = {}
        self.states: dict[str, RunState] = {}
        self._gone: dict[Place, int] = {}
        self._cut: set[int] = set()
        self._speakers = {0}
        found = self._read(db, places)
        claimed = {each for members in found.values() for each in members[0].turn.looser}
        strays = self._strays(db, claimed)
        if unaware := [stray.place for each in strays.values() for stray in each if self._is_unaware(stray)]:
            found = self._read(db, unaware)
        with_strays = {key for key, members in found.items() for each in members if each.turn.is_stray}
        claimed.update(claims_on(db, with_strays - claimed))
        for conversation, members in found.items():
            looser = [stray for each in members[0].turn.looser for stray in strays[each]]
            for thread in _threads(members, conversation in claimed, looser):
                if conversation not in self._cut or self._speakers >= {t.place.speaker for _, t in thread.members}:
                    for at, each in enumerate(thread.members):
                        self.positions[each.header.run_id] = thread, at

    def outdated(self) -> list[RunState]:
        found = []
        for run_id, (thread, position) in self.positions.items():
            turn = thread.members[position].turn
            is_stored = run_id in self.states and run_id not in self._in_hand
            if is_stored and turn.spans and not thread.is_current(position, turn):
                found.append(self.states[run_id])
        return found

    def _read(self, db: Database, places: Collection[Place]) -> dict[int, list[Member]]:
        # Those in hand can push as many others out of a thread, or let them in.
        most = MOST_TURNS + 1 + max(Counter(place.conversation for place in places).values(), default=0)
        known, seen = self._cache.known, self._cache.states
        states, gone, cut = known.first_turns(places, most) if known else first_turns(db, places, "turn", most, seen)
        self.states, self._gone, self._cut = self.states | states, self._gone | gone, self._cut | cut
        whole = {place for place in (*places, *self._first_named(cut)) if place.speaker and place.conversation in cut}
        states, gone, _ = first_turns(db, whole, "speaker", most, seen)
        self.states, self._gone = self.states | states, self._gone | gone
        self._speakers.update(place.speaker for place in whole)
        return self._members(self._in_hand)

    def _is_unaware(self, stray: Stray) -> bool:
        """It was graded before another tenant or trial turned up with its id."""
        is_stored = bool(stray.run_id) and stray.run_id not in self._in_hand
        return is_stored and stray.context // _HALF != Apart.OWNER_UNKNOWN.value

    def _strays(self, db: Database, conversations: set[int]) -> dict[int, list[Stray]]:
        stored = strays_in(db, conversations) if conversations else []
        strays = [stray for stray in stored if stray.run_id not in self._in_hand]
        strays += [Stray(t.place, run_id, t.opening, 0) for run_id, t in self._in_hand.items() if t and t.is_stray]
        found: dict[int, list[Stray]] = defaultdict(list)
        for stray in strays:
            found[stray.place.conversation].append(stray)
        return found

    def _first_named(self, conversations: set[int]) -> Iterator[Place]:
        """The first user of an id gets the turns that name none, so any turn can change that user's thread."""
        for in_hand in ({}, self._in_hand) if conversations else ():
            for members in self._members(in_hand).values():
                if named := [member for member in members if member.header.user_id]:
                    yield min(named).turn.place

    def _members(self, in_hand: Mapping[str, StoredTurn | None]) -> dict[int, list[Member]]:
        turns = {run_id: state.turn for run_id, state in self.states.items()} | dict(in_hand)
        found: dict[int, list[Member]] = defaultdict(list)
        for run_id, turn in turns.items():
            if turn:
                found[turn.place.conversation].append(_member(run_id, turn))
        taken = {turn.place for turn in turns.values() if turn} if self._gone else set()
        for place, spans in self._gone.items():
            if place not in taken and (members := found.get(place.conversation)):
                extent = Extent(place.started_ns, place.started_ns)
                members.append(_member(NAMELESS, StoredTurn(members[0].turn.conversation_id, place, spans, extent)))
        return found


def has_same_past(a: StoredTurn, b: StoredTurn) -> bool:
    """Whether two gradings of a turn had the same spans of its own, and the same turns before it."""
    return (a.spans, a.context // _HALF) == (b.spans, b.context // _HALF)


def _member(run_id: str, turn: StoredTurn) -> Member:
    _, speaker, started_ns = turn.place
    user = str(speaker or "")
    return Member(TurnHeader(started_ns, run_id, "", turn.conversation_id, user, "", turn.opening, turn.is_stray), turn)


def _threads(members: list[Member], is_claimed: bool, looser: list[Stray]) -> Iterator[Thread]:
    """Of one conversation, whose id two policies may have masked differently."""
    name, conversation = members[0].turn.conversation_id, members[0].turn.place.conversation
    by_header = {
        each.header if each.header.conversation_id == name else each.header._replace(conversation_id=name): each
        for each in members
    }
    strays = []
    for stray in looser:
        _, speaker, at = moved(stray.place, conversation)
        strays.append(TurnHeader(at, stray.run_id, "", name, str(speaker or ""), "", stray.opening, True))
    strays.sort()

    def stand_in(header: TurnHeader) -> Member:
        at = header.started_ns
        return Member(header, StoredTurn(name, Place(conversation, 0, at), 0, Extent(at, at)))

    if strays or any(map(_is_stray, by_header)):
        joined, apart = threads_with_strays(by_header, lambda _: is_claimed, lambda _: strays)
    else:
        joined, apart = threads_of(by_header)
    for headers in joined:
        yield Thread([by_header.get(header) or stand_in(header) for header in headers])
    for header, why in apart.items():
        yield Thread([by_header[header]], why)


def _chain(marks: list[tuple[int, int]], digest: int) -> list[int]:
    """For each number of marks, a digest of so many."""
    return [digest, *[digest := hash((digest, mark)) for mark in marks]]


def _may_overlap(own: Extent, later: Extent) -> bool:
    return later.first_ns < own.last_ns + (0 if own.clock and own.clock == later.clock else own.skew_ns)
