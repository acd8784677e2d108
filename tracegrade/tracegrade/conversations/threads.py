"""Who belongs with whom among stored turns, and which of them were graded beside other turns than they now have."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from tracegrade.conversations.places import moved
from tracegrade_graders import TurnHeader
from tracegrade_graders.runs.conversations import MOST_STRAYS, MOST_TURNS, MOST_TURNS_PAUSED, STRAY, Apart, threads_of
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.conversations import Stray, first_turns, strays_in
from tracegrade_store.verdicts.run_states import RunState
from tracegrade_store.verdicts.turns import Extent, Place, StoredTurn

NAMELESS = "of unknown id"  # stands for the run of a turn that left only its place
_HALF = 2**32


class Member(NamedTuple):
    header: TurnHeader
    """Its user is a digest."""
    turn: StoredTurn


class Thread:
    def __init__(self, members: list[Member], apart: Apart | None = None) -> None:
        self.members, self.apart = members, apart
        # A turn that goes keeps its mark, so that its going regrades no other. Python hashes numbers alike everywhere.
        self._marks = [(turn.place.started_ns, turn.spans) for _, turn in members]
        self._earlier = list(accumulate(self._marks, _chained, initial=apart.value if apart else 0))
        self._later = list(accumulate(reversed(self._marks), _chained, initial=0))[::-1]

    def context(self, position: int, turn: StoredTurn) -> int:
        """A digest of all the turns that this one's verdict can depend on."""
        return self._earlier[position] % _HALF * _HALF + self._after(position, turn) % _HALF

    def _after(self, position: int, turn: StoredTurn) -> int:
        if turn.is_open:
            return self._later[position + 1]
        end = position + 1
        while end < len(self.members) and _may_overlap(turn.extent, self.members[end].turn.extent):
            end += 1
        if turn.is_paused:
            end = max(end, position + 1 + MOST_TURNS_PAUSED)
        # The next one always counts: it may resume this one, or go on with its task.
        return hash(tuple(self._marks[position + 1 : max(end, position + 2)]))


class StoredThreads:
    """The threads that have or had a turn at these places. `in_hand` stands in for what is stored of some runs."""

    def __init__(self, db: Database, places: Collection[Place], in_hand: Mapping[str, StoredTurn | None]) -> None:
        self._in_hand = in_hand
        self.positions: dict[str, tuple[Thread, int]] = {}
        # Those in hand can push as many others out of a thread, or let them in.
        most = MOST_TURNS + 1 + max(Counter(place.conversation for place in places).values(), default=0)
        self.states, self._gone, cut = first_turns(db, places, "turn", most)
        whole = {place for place in (*places, *self._first_named(cut)) if place.speaker and place.conversation in cut}
        states, gone, _ = first_turns(db, whole, "speaker", most)
        self.states |= states
        self._gone |= gone
        speakers = {0, *(place.speaker for place in whole)}
        found = self._members(in_hand)
        strays = self._strays(db, {each for members in found.values() for each in members[0].turn.looser})
        for conversation, members in found.items():
            own = members[0].turn
            stand_ins = [_stand_in(stray, own) for each in own.looser for stray in strays[each][:MOST_STRAYS]]
            for thread in _threads([*members, *stand_ins]):
                if conversation not in cut or all(turn.place.speaker in speakers for _, turn in thread.members):
                    self.positions |= {each.header.run_id: (thread, at) for at, each in enumerate(thread.members)}

    def outdated(self) -> list[RunState]:
        found = []
        for run_id, (thread, position) in self.positions.items():
            turn = thread.members[position].turn
            is_stored = run_id in self.states and run_id not in self._in_hand
            if is_stored and turn.spans and turn.context != thread.context(position, turn):
                found.append(self.states[run_id])
        return found

    def _strays(self, db: Database, conversations: set[int]) -> dict[int, list[Stray]]:
        stored = strays_in(db, conversations) if conversations else []
        strays = [stray for stray in stored if stray.run_id not in self._in_hand]
        strays += [Stray(t.place, run_id, t.opening) for run_id, t in self._in_hand.items() if t and t.is_stray]
        found: dict[int, list[Stray]] = defaultdict(list)
        for stray in sorted(strays, key=lambda stray: (stray.place.started_ns, stray.run_id)):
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
    return Member(
        TurnHeader(started_ns, run_id, "", turn.conversation_id, str(speaker or ""), opening=turn.opening), turn
    )


def _stand_in(stray: Stray, beside: StoredTurn) -> Member:
    place = moved(stray.place, beside.place.conversation)
    extent = Extent(place.started_ns, place.started_ns)
    return _member(STRAY, StoredTurn(beside.conversation_id, place, 0, extent, opening=stray.opening))


def _threads(members: list[Member]) -> Iterator[Thread]:
    """Of one conversation, whose id two policies may have masked differently."""
    name = members[0].header.conversation_id
    by_header = {
        each.header if each.header.conversation_id == name else each.header._replace(conversation_id=name): each
        for each in members
    }
    joined, apart = threads_of(by_header)
    yield from (Thread([by_header[header] for header in headers]) for headers in joined)
    yield from (Thread([by_header[header]], why) for header, why in apart.items())


def _chained(digest: int, mark: tuple[int, int]) -> int:
    return hash((digest, mark))


def _may_overlap(own: Extent, later: Extent) -> bool:
    return later.first_ns < own.last_ns + (0 if own.clock and own.clock == later.clock else own.skew_ns)
