"""The worker of an embedded store remembers its conversations, but only while nothing else changes them."""

import random
import time

import pytest

from support.chats import check, from_file, one_by_one, pay, results, stored, turn
from support.stores import graded, send
from tracegrade.conversations.places import place_of
from tracegrade_graders import TurnHeader
from tracegrade_store.engine.database import StoreError
from tracegrade_store.retention.erasure import Selection, erase
from tracegrade_store.retention.expiry import expire_verdicts
from tracegrade_store.verdicts import known_turns
from tracegrade_store.verdicts.conversations import first_turns
from tracegrade_store.verdicts.known_turns import KnownTurns
from tracegrade_store.verdicts.run_states import states_of

PLACES = [place_of(TurnHeader(0, "", "north", chat, "")) for chat in ("chat-1", "chat-2")]


@pytest.fixture
def asked(monkeypatch):
    """The conversations that were read from the store."""
    keys = []

    def noting(db, places, *rest):
        keys.extend({place.conversation for place in places})
        return first_turns(db, places, *rest)

    monkeypatch.setattr(known_turns, "first_turns", noting)
    return keys


def remembered(worker):
    return worker._writer.known_turns.first_turns(PLACES, 100)


def in_store(db):
    return first_turns(db, PLACES, "turn", 100, {})


def moving(second, *steps):
    """Its other spans name chat-1, and its root, which comes last, names chat-2."""
    run = turn(second, *steps, chat="chat-2")
    for span in run.spans:
        if span.parent_id:
            span.attributes |= {"gen_ai.conversation.id": "chat-1", "trajectory.tenant.id": "north"}
    return run, [span for span in run.spans if span.parent_id], [span for span in run.spans if not span.parent_id]


def test_a_conversation_is_read_once(database, asked):
    runs = [turn(0, check), turn(2, pay), turn(4, pay)]
    worker = one_by_one(database, runs)
    assert asked == [PLACES[0].conversation] and stored(database) == from_file(runs)
    assert remembered(worker) == in_store(database) and len(in_store(database).states) == 3


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_the_store_after_each_write(database, seed):
    runs = [turn(30 * at, pay, chat=f"chat-{at % 2 + 1}") for at in range(3)]
    pieces = [*moving(100, check)[1:], *(piece for run in runs for piece in (run.spans[:1], run.spans[1:]))]
    random.Random(seed).shuffle(pieces)
    worker = graded(database)
    for piece in pieces:
        send(database, piece)
        assert remembered(graded(database, worker)) == in_store(database)


def test_a_turn_that_moved_to_another_conversation_is_still_judged_with_that_one(database):
    first, (second, others, root) = turn(0, check, pay, chat="chat-2"), moving(30, check, pay)
    worker = one_by_one(database, [first])
    for piece in (others, root):
        send(database, piece)
        graded(database, worker)
    assert results(database, [second]) == ["FAIL"]
    database.command("OPTIMIZE TABLE run_keys")  # so that chat-1 is read again, with its stale key
    one_by_one(database, [turn(60, check)], worker)
    assert results(database, [second]) == ["FAIL"]


@pytest.mark.parametrize(
    "change",
    [
        lambda db, run: erase(db, Selection(runs={run.trace_id})),
        lambda db, _: expire_verdicts(db, time.time_ns()),
        lambda db, _: db.command("TRUNCATE TABLE run_states"),
        lambda db, _: one_by_one(db, [turn(9, check)]),
    ],
    ids=["erasure", "retention", "restore", "another worker"],
)
def test_any_other_write_drops_what_it_knows(database, change):
    worker = one_by_one(database, runs := [turn(0, check), turn(2, check)])
    before = remembered(worker)
    change(database, runs[0])
    worker._cache.trim()
    assert not worker._writer.known_turns._by_run
    assert remembered(worker) == in_store(database) != before


def test_a_write_that_fails_after_it_was_stored_drops_what_it_knows(database):
    one_by_one(database, [run := turn(0, check)])
    known = KnownTurns(database)
    assert [*known.first_turns(PLACES, 100).states.values()] == states_of(database, [run.trace_id])
    with pytest.raises(StoreError), known.writing([]):
        database.insert("run_states", [(run.trace_id, 2**63, "retired")], ["run_id", "revision", "state"])
        raise StoreError("the disk is full")
    assert not known.first_turns(PLACES, 100).states


def test_the_conversation_that_was_used_longest_ago_goes_first(database, monkeypatch, asked):
    monkeypatch.setattr(known_turns, "MOST_KNOWN", 4)
    runs = [turn(2 * at, pay, chat=f"chat-{number}") for at, number in enumerate([1, 2, 2, 2, 1])]
    one_by_one(database, runs)
    assert asked == [PLACES[at].conversation for at in (0, 1, 0)] and stored(database) == from_file(runs)
