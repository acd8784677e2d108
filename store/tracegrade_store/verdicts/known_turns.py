"""The stored turns of the latest conversations, for the worker of an embedded store, which need not read them again.

Its own writes keep them current. Any other write to their tables, as by erasure or retention, drops them all.
"""

from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from tracegrade_store.engine.database import Database
from tracegrade_store.engine.watches import Watch
from tracegrade_store.verdicts.conversations import FirstTurns, first_turns
from tracegrade_store.verdicts.run_states import Change, RunState
from tracegrade_store.verdicts.turns import Place

MOST_KNOWN = 20_000  # conversations, and the traces and effects of their turns, together


class _Conversation(NamedTuple):
    states: dict[str, RunState]
    gone: dict[Place, int]


class KnownTurns:
    """For one thread. It knows a conversation whole or not at all."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._watch: Watch | None = None
        self._conversations: OrderedDict[int, _Conversation] = OrderedDict()
        self._by_run: dict[str, _Conversation] = {}
        self._size = 0

    def first_turns(self, places: Collection[Place], most: int) -> FirstTurns:
        """As `first_turns` by conversation."""
        self.trim()
        self._watch = self._watch or self._db.watch("run_states", "run_keys", "gone_turns")
        keys = {place.conversation for place in places}
        for key in keys:
            if (known := self._conversations.get(key)) and len(known.states) + len(known.gone) > most:
                self._forget(key)  # so that a long one is cut where the store cuts it
        unknown = [place for place in places if place.conversation not in self._conversations]
        found = first_turns(self._db, unknown, "turn", most, {})
        self._learn({place.conversation for place in unknown} - found.cut, found)
        for key in keys - found.cut:
            self._conversations.move_to_end(key)
            found.states.update(self._conversations[key].states)
            found.gone.update(self._conversations[key].gone)
        return found

    @contextmanager
    def writing(self, changes: Sequence[Change]) -> Iterator[None]:
        """For the block that stores these changes."""
        with self._watch.own_writes() if self._watch else nullcontext():
            yield
            for change in changes:
                self._put(change.after)

    def trim(self) -> None:
        if self._watch and self._watch.is_spoiled:
            self._watch, self._conversations, self._by_run, self._size = None, OrderedDict(), {}, 0
        while self._size > MOST_KNOWN:
            self._forget(next(iter(self._conversations)))

    def _learn(self, keys: set[int], found: FirstTurns) -> None:
        self._conversations.update({key: _Conversation({}, {}) for key in keys})
        self._size += len(keys)
        for state in found.states.values():
            if state.turn and state.turn.place.conversation in keys:
                self._put(state)
        for place, spans in found.gone.items():
            if place.conversation in keys:
                self._conversations[place.conversation].gone[place] = spans
                self._size += 1

    def _put(self, state: RunState) -> None:
        if former := self._by_run.get(state.run_id):
            if former.states[state.run_id].revision > state.revision:  # the store keeps the highest
                return
            self._size -= _size_of(self._by_run.pop(state.run_id).states.pop(state.run_id))
        if state.turn and (known := self._conversations.get(state.turn.place.conversation)):
            known.states[state.run_id], self._by_run[state.run_id] = state, known
            self._size += _size_of(state)

    def _forget(self, key: int) -> None:
        known = self._conversations.pop(key)
        self._size -= 1 + len(known.gone) + sum(map(_size_of, known.states.values()))
        for run_id in known.states:
            del self._by_run[run_id]


def _size_of(state: RunState) -> int:
    return len(state.trace_ids) + len(state.effects)
